"""The scenarios that the console writes. Each is an ordinary file, in a folder with its table."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import tomli_w

from fedpact.errors import InputError
from fedpact.files import write_whole
from fedpact.home import Home
from fedpact.tables import read_toml

_FOLDER, _FILE = "scenarios", "scenario.toml"


@dataclass(frozen=True)
class Draft:
    """It may still lack keys. Those that the user adds to the file are kept."""

    file: Path

    @property
    def name(self) -> str:
        """Its folder's."""
        return self.file.parent.name

    @property
    def table(self) -> Path:
        """The publisher's."""
        return self.file.parent / self.get("training.dataset")

    @property
    def stamp(self) -> str:
        """It changes with the file, and with the table."""
        return f"{hashlib.sha256(self.file.read_bytes()).hexdigest()} {self.table.stat().st_mtime_ns}"

    def keys(self) -> dict[str, Any]:
        """All that the file states."""
        return read_toml(self.file) if self.file.exists() else {}

    def get(self, key: str, default: Any = None) -> Any:
        """By a key such as "publisher.value"."""
        section, _, name = key.rpartition(".")
        return (self.keys().get(section, {}) if section else self.keys()).get(name, default)

    def changed(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Its keys with these changes, in which None removes one."""
        keys = self.keys()
        for key, value in changes.items():
            section, _, name = key.rpartition(".")
            place = keys.setdefault(section, {}) if section else keys
            place.pop(name, None) if value is None else place.update({name: value})
        return keys

    def change(self, changes: Mapping[str, Any]) -> None:
        """Write them into the file."""
        write_whole(self.file, tomli_w.dumps(self.changed(changes)).encode())


def drafts(home: Home) -> dict[str, Draft]:
    """By name."""
    return {file.parent.name: Draft(file) for file in sorted(home.path.glob(f"{_FOLDER}/*/{_FILE}"))}


def draft_named(home: Home, name: str) -> Draft:
    """It is an error if there is none."""
    if (draft := drafts(home).get(name)) is None:
        raise InputError(f"You have no scenario {name!r}. Pick one from the list of scenarios.")
    return draft


def new_draft(home: Home, name: str) -> Draft:
    """In a folder of that `name`, with a number if that is taken. Its file is not written yet."""
    folders = (home.folder(_FOLDER) / (f"{name}-{number}" if number > 1 else name) for number in count(1))
    return Draft(next(folder for folder in folders if not folder.exists()) / _FILE)
