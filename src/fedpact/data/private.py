"""The former names of `owner_file`."""

from pathlib import Path

from fedpact.data import owner_file
from fedpact.data.encoding import Encoder
from fedpact.data.owner_file import OwnerRows
from fedpact.tables import FileKeys

__all__ = ["OwnerRows", "read_owner_file"]


def read_owner_file(
    path: Path, label_column: str, encoder: Encoder, decimal: str | None, keys: FileKeys | None = None
) -> OwnerRows:
    """Under noise."""
    return owner_file.read_owner_file(path, encoder, label_column, keys or FileKeys(decimal=decimal), private=True)
