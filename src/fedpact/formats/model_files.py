"""A model's file as release 0.2 wrote it, so that one which was lost gets the hash that its ledger has."""

import safetensors.numpy
from pydantic_core import from_json, to_json


def without_entries(file: bytes) -> bytes:
    """That release's metadata did not tell what the publisher's rows look like."""
    header = from_json(file[8 : 8 + int.from_bytes(file[:8], "little")])
    if "__metadata__" not in header:
        return file
    metadata = {key: value for key, value in from_json(header["__metadata__"]["fedpact"]).items() if key != "entries"}
    return safetensors.numpy.save(safetensors.numpy.load(file), {"fedpact": to_json(metadata).decode()})
