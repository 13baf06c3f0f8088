"""Write what a publisher and its owners need to run a contract on separate machines."""

from collections.abc import Mapping
from importlib.resources import files as package_files
from pathlib import Path

import tomli_w

from fedpact.files import write_whole
from fedpact.flower import keys
from fedpact.identity.keys import PublicKeys
from fedpact.identity.signatures import sha256
from fedpact.offers.folders import CERTIFICATE, METADATA, PUBLISHER
from fedpact.owner import files
from fedpact.publisher.runner import Runner

APP = "app"


def write_app(folder: Path) -> None:
    """A Flower app with fedpact's server and client, for an installation of the user's own."""
    folder.mkdir(parents=True)
    (folder / "pyproject.toml").write_bytes((package_files(__package__) / "app.toml").read_bytes())
    (folder / "fedpact_app.py").write_text(
        "from fedpact.flower import apps\n\nserver = apps.server\nclient = apps.client\n"
    )


def write_deployment(
    runner: Runner,
    folder: Path,
    address: str,
    public: Mapping[str, PublicKeys],
    paths: Mapping[str, Path],
    trusted: bytes | None = None,
) -> dict[str, str]:
    """Write the publisher's files into `folder`, and each owner's into its own of `paths`. Returns their hashes.

    Owners are given the certificate `trusted`, or else a new one.
    """
    kept = folder / PUBLISHER
    kept.mkdir(parents=True)
    if trusted:
        write_whole(kept / CERTIFICATE, trusted)
    else:
        keys.write_certificate(kept, files.split_address(address)[0])
    sent = {
        METADATA: runner.metadata.model_dump_json(indent=1).encode(),
        CERTIFICATE: (kept / CERTIFICATE).read_bytes(),
    }
    for owner in runner.contract.names:
        for name, content in sent.items():
            write_whole(paths[owner] / name, content)
    nodes = {owner: public[owner].node for owner in runner.contract.names}
    settings = tomli_w.dumps({"format": files.PUBLISHER_FORMAT, "address": address, "keys": nodes})
    (kept / files.PUBLISHER).write_text(settings, encoding="utf-8")
    write_app(folder / APP)
    return {name: sha256(content) for name, content in sent.items()}
