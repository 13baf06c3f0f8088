"""A party's home: all that it trusts, apart from all that it is sent."""

import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs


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

    def folder(self, name: str) -> Path:
        """One of its folders, made if need be. Other users cannot read it."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.path / name).mkdir(mode=0o700, exist_ok=True)
        return self.path / name
