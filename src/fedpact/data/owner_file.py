"""Read a real owner's file by the publisher's schema."""

from dataclasses import dataclass
from pathlib import Path

from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.data.schema import Schema
from fedpact.data.sources import SourceRows, read_source
from fedpact.data.total_rows import total_rows
from fedpact.errors import InputError
from fedpact.tables import Faults, FileKeys, Table, column_key

_NO_KEYS = FileKeys()


@dataclass(frozen=True)
class OwnerRows:
    """An owner's usable rows, each one's place for messages, and what is wrong with each of the others."""

    examples: Examples
    places: list[str]
    faults: list[str]


@dataclass(frozen=True)
class OwnerSource:
    """An owner's file, split into rows and cells. `faults` names the rows that could not be."""

    rows: SourceRows
    label_column: str
    faults: list[str]

    @classmethod
    def open(
        cls, path: Path, label_column: str, keys: FileKeys, *, private: bool, person_column: str | None = None
    ) -> "OwnerSource":
        """Nothing is detected from its rows. If it is `private`, not even a merged cell fills another row."""
        faults: list[str] = []
        rows, *others = read_source(
            path, label_column, "", "owner", person=person_column, private=private, keys=keys, faults=faults
        )
        if others:
            raise InputError(f"{path} holds several tables. Name the one that is yours.")
        if person_column is not None:
            if column_key(person_column) == column_key(label_column):
                raise InputError(f"{person_column!r} is the label. Name the column that tells whose row each is.")
            rows.refuse_unless_it_has_persons(person_column)
        return cls(rows.as_private(), label_column, faults)

    def read(self, encoder: Encoder, faults: Faults) -> OwnerRows:
        """Its usable rows. The others go to `faults`."""
        if faults.refuses and self.faults:
            raise InputError(self.faults[0])
        if isinstance(table := self.rows.body, Table):
            for row, words in total_rows(table, encoder, self.label_column).items():
                faults.add(row, words)
        examples, usable = Schema.of(encoder).read(self.rows, self.label_column, faults)
        named = [faults.by_row[row] for row in sorted(faults.by_row)]
        return OwnerRows(examples, [self.rows.where(row) for row in usable.tolist()], self.faults + named)


def read_owner_file(
    path: Path,
    encoder: Encoder,
    label_column: str,
    keys: FileKeys = _NO_KEYS,
    *,
    private: bool,
    person_column: str | None = None,
) -> OwnerRows:
    """An owner's rows as examples.

    Args:
        path: A table, an .npz file or a folder of images.
        encoder: The publisher's. It holds the schema.
        label_column: The label's name in this file.
        keys: What the owner states about the file.
        private: Whether the owner adds noise. A bad row is then left out and named, since it must not show in whether
            the owner joins. Otherwise the first one raises, as does any fault of the whole file.
        person_column: The column that tells whose row each is. With None, each row stands for itself.
    """
    source = OwnerSource.open(path, label_column, keys, private=private, person_column=person_column)
    return source.read(encoder, Faults(refuses=not private))
