"""A party's home: all that it trusts, apart from all that it is sent."""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock

from fedpact.errors import InputError
from fedpact.files import write_whole

IDENTITY = "identity"
SNAPSHOTS = "snapshots"
"""An owner's rows lie only in folders of this name, which a backup leaves out."""
_SECRET_BYTES = 32


@dataclass(frozen=True)
class Home:
    """The folder with a party's identity, accounts, confirmed peers, acceptances and secrets."""

    path: Path

    @classmethod
    def current(cls) -> "Home":
        """The one that `FEDPACT_HOME` names, or else the one in the user's data folder."""
        return cls(
            Path(os.environ.get("FEDPACT_HOME") or platformdirs.user_data_dir("fedpact")).expanduser().absolute()
        )

    @property
    def has_keys(self) -> bool:
        """Whether its identity has been made."""
        return (self.path / IDENTITY).exists()

    def folder(self, name: str) -> Path:
        """One of its folders, made if need be. Other users cannot read it."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.path / name).mkdir(mode=0o700, exist_ok=True)
        return self.path / name

    def simulation_secret(self) -> bytes:
        """What the noise of this party's simulations is drawn from. It is made when it is first needed."""
        path = self.folder("secrets") / "simulations.key"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                write_whole(path, secrets.token_bytes(_SECRET_BYTES))
        if len(secret := path.read_bytes()) != _SECRET_BYTES:
            raise InputError(f"{path} is damaged. Delete it, and a new one is made. Runs still resume, with new noise.")
        return secret
