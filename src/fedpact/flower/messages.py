"""What passes between the publisher and an owner."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from numpy.typing import NDArray
from torch import Tensor

from fedpact.contract import LocalTraining
from fedpact.identity.signatures import Signed

MALFORMED = (LookupError, TypeError, ValueError, EOFError, MemoryError)
_HEADER = 256  # bytes that NumPy's format may add to an array


class UnfitError(Exception):
    """A message cannot be used. Its text is the reason, and holds nothing private."""


def terms_of(name: str, samples: int, rule: LocalTraining) -> dict[str, Any]:
    """What both sides must agree on before an update is made."""
    own = asdict(rule)
    noise = own.pop("noise") or {"sigma": 0}
    noise.pop("appraisal_sigma", None)  # it is past, and no part of training
    if own["optimizer"] == "sgd":  # the first release knows no other
        del own["optimizer"]
    return {"name": name, "samples": samples} | noise | own


def read_array(content: RecordDict, key: str, size: int, kind: np.dtype[Any]) -> NDArray[Any]:
    """An array of just that size and type."""
    array = content.array_records["arrays"][key]
    if len(array.data) > kind.itemsize * size + _HEADER:
        raise UnfitError(f"its {key} was oversized")
    values = array.numpy()
    if values.shape != (size,) or values.dtype != kind:
        raise UnfitError(f"its {key} had the wrong shape or type")
    if not np.isfinite(values).all():
        raise UnfitError(f"its {key} was not finite")
    return values.copy()


def _vector(content: RecordDict, key: str, size: int) -> Tensor:
    return torch.from_numpy(read_array(content, key, size, np.dtype(np.float32)))


def _arrays(**tensors: Tensor | None) -> ArrayRecord:
    return ArrayRecord({key: Array(value.cpu().numpy()) for key, value in tensors.items() if value is not None})


@dataclass(frozen=True)
class Request:
    """The publisher's call for one owner's update in one round."""

    number: int
    terms: dict[str, Any]
    model: Tensor
    correction: Tensor | None
    place: int
    """The owner's place in the contract. It seeds the batches of an owner who adds no noise."""

    def pack(self, nonce: str) -> RecordDict:
        """The `nonce` keeps other nodes from guessing the message's ID, with which they could answer it."""
        facts = ConfigRecord(
            {"round": self.number, "terms": json.dumps(self.terms), "place": self.place, "nonce": nonce}
        )
        return RecordDict({"facts": facts, "arrays": _arrays(model=self.model, correction=self.correction)})

    @classmethod
    def unpack(cls, content: RecordDict, size: int) -> "Request":
        """The request in `content`, for a model of `size` parameters."""
        try:
            facts: Any = content.config_records["facts"]
            corrected = "correction" in content.array_records["arrays"]
            model, correction = (
                _vector(content, "model", size),
                _vector(content, "correction", size) if corrected else None,
            )
            return cls(
                abs(int(facts["round"])), dict(json.loads(facts["terms"])), model, correction, abs(int(facts["place"]))
            )
        except MALFORMED:
            raise UnfitError("it was malformed") from None


def pack_update(name: str, number: int, samples: int, update: Tensor) -> RecordDict:
    """An owner's answer. All but the update is public."""
    facts = ConfigRecord({"name": name, "round": number, "samples": samples})
    return RecordDict({"facts": facts, "arrays": _arrays(update=update)})


def unpack_update(content: RecordDict, request: Request) -> Tensor:
    """The update in `content`, if it answers `request`."""
    try:
        facts = content.config_records["facts"]
        if facts["name"] != request.terms["name"]:
            raise UnfitError("its node claimed another name")
        if facts["round"] != request.number:
            raise UnfitError("its update was for another round")
        if facts["samples"] != request.terms["samples"]:
            raise UnfitError("its sample count was not the agreed one")
        return _vector(content, "update", len(request.model))
    except MALFORMED:
        raise UnfitError("its reply was malformed") from None


def pack_result(statement: Signed, model: bytes | None) -> RecordDict:
    """A signed statement, with the model's file. That goes as an array, which Flower can send in pieces."""
    content = pack_note("statement", statement.model_dump_json())
    if model is not None:
        content["arrays"] = ArrayRecord({"file": Array(np.frombuffer(model, np.uint8))})
    return content


def model_file_in(content: RecordDict) -> bytes | None:
    """What `pack_result` put there."""
    arrays = content.array_records.get("arrays")
    return arrays["file"].numpy().tobytes() if arrays and "file" in arrays else None


def pack_note(kind: str, text: str) -> RecordDict:
    """A "statement", a "refusal", a "limit" that was reached, or a "failure"."""
    return RecordDict({kind: ConfigRecord({"text": text})})


def note(content: RecordDict, kind: str) -> str | None:
    """The text of a note of this `kind`, if `content` is one."""
    record = content.config_records.get(kind)
    return None if record is None else str(record.get("text", ""))
