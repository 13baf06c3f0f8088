"""Tell whether an owner's file is still the one that it bid with. Its hash never leaves the home."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from fedpact.data.sources import data_files, image_files
from fedpact.files import write_whole
from fedpact.formats.reading import read_format
from fedpact.owner.dealing import Dealing
from fedpact.owner.findings import FileFinding
from fedpact.records import Record
from fedpact.tables import read_bytes

FORMAT = 1
_FILE = "bid-file.json"


class _BidFile(Record):
    format: int = FORMAT
    sha256: str
    rows: int


def remember_file(dealing: Dealing, rows: int) -> None:
    """As the one that the owner bids with. It has so many usable `rows`."""
    kept = _BidFile(sha256=_hash(dealing.data), rows=rows)
    write_whole(dealing.kept.path / _FILE, kept.model_dump_json().encode())


def change_findings(dealing: Dealing, rows: int) -> Iterator[FileFinding]:
    """Only a note, since one person's row is enough to change a file."""
    if not (path := dealing.kept.path / _FILE).exists():
        return
    before, bid = read_format(path, _BidFile, read_bytes(path), FORMAT), dealing.kept.bid()
    if bid and not bid[1].declines and before.sha256 != _hash(dealing.data):
        appraised = " Your appraisal was of the earlier rows, and is not answered again." * bool(bid[1].counts)
        words = (
            f"{dealing.data} has changed since your bid, or is another file. It has {rows:,} usable rows, and you bid "
            f"with {before.rows:,}.{appraised} If that is a mistake, name the earlier file with `data=`."
        )
        yield FileFinding(severity="note", kind="changed", message=words)


def _hash(data: Path) -> str:
    """An image's folder is its label, so that counts too."""
    digest = hashlib.sha256()
    for path in image_files(data) or data_files(data) if data.is_dir() else [data]:
        with path.open("rb") as file:
            digest.update(bytes(path.relative_to(data)) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
