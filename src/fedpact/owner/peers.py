"""The peers whose keys an owner has confirmed. Any other may be the publisher."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fedpact.errors import InputError, suggest
from fedpact.files import write_whole
from fedpact.home import Home
from fedpact.identity.keys import PublicKeys, read_public
from fedpact.identity.signatures import sha256


@dataclass(frozen=True)
class ConfirmedPeers:
    """A home has a file for each. It holds for that name with just those keys, in every offer."""

    home: Home

    def __contains__(self, peer: PublicKeys) -> bool:
        return self._file(peer).exists()

    def confirm(self, peer: PublicKeys, fingerprint: str) -> None:
        """`fingerprint` is what the peer has read out. It must be that of the keys which the publisher lists."""
        refuse_other_fingerprint(peer, fingerprint)
        write_whole(self._file(peer), peer.model_dump_json(indent=1).encode())

    def withdraw(self, peer: PublicKeys) -> None:
        """Count on it no more."""
        self._file(peer).unlink(missing_ok=True)

    def withdraw_names(self, names: Sequence[str], listed: Sequence[PublicKeys]) -> None:
        """Count on no keys in these names, whether or not a publisher still has them `listed`."""
        files = self.home.folder("peers").glob("*.json") if names else ()
        confirmed = [read_public(file) for file in files]
        known = dict.fromkeys(peer.name for peer in (*listed, *confirmed))
        if unknown := [name for name in names if name not in known]:
            raise InputError(f"You have no peer {unknown[0]!r}. {suggest(unknown[0], known)}")
        for peer in confirmed:
            if peer.name in names:
                self.withdraw(peer)

    def change(self, listed: Sequence[PublicKeys], confirm: Mapping[str, str], withdraw: Sequence[str]) -> None:
        """Confirm some of the `listed` peers by their names, and withdraw that from others."""
        by_name = {peer.name: peer for peer in listed}
        for name in confirm:
            if name not in by_name:
                raise InputError(f"Your contract has no peer {name!r}. {suggest(name, by_name)}")
        self.withdraw_names(withdraw, listed)
        for name, fingerprint in confirm.items():
            self.confirm(by_name[name], fingerprint)

    def _file(self, peer: PublicKeys) -> Path:
        return self.home.folder("peers") / f"{sha256(peer.fingerprint + peer.name)}.json"


def refuse_other_fingerprint(peer: PublicKeys, fingerprint: str) -> None:
    """Raise unless what the `peer` has read out is that of its listed keys."""
    if "".join(fingerprint.lower().split()) != peer.fingerprint.replace(" ", ""):
        raise InputError(
            f"That is not the fingerprint of the keys that the publisher lists for {peer.name}. Have it read out "
            "again. If it is right, someone else has that owner's place: do not join."
        )
