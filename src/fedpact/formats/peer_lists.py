"""The list of peers in an `owner.toml` of release 0.2. It is only shown, and nothing counts on it."""

import tomllib
from pathlib import Path

from fedpact.errors import InputError
from fedpact.identity.keys import Peer, Peers, fingerprint_of
from fedpact.tables import parse_toml, read_text


def stored_peers(path: Path) -> Peers:
    """With the fingerprints that were shown at the time."""
    try:
        secure = parse_toml(read_text(path), path)["secure"]
        shown = {peer["name"]: fingerprint_of(name=peer["name"], mask=peer["key"]) for peer in secure["peers"]}
        return Peers(colluders=secure["colluders"], peers=[Peer(name=n, fingerprint=f) for n, f in shown.items()])
    except (tomllib.TOMLDecodeError, LookupError, TypeError, ValueError):
        raise InputError(f"{path} lists no peers. Name the folder of a contract with secure aggregation.") from None
