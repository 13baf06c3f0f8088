"""Whose row each is. With a person column, all that is decided or bounded for a row is so for a person.

A person's vector is the mean of its rows' clipped vectors. That is no longer than one of them, needs no more than each
row's norm, and depends on no other person.
"""

import hashlib
import math
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats, Ints
from fedpact.tables import Cell, as_text, is_missing, plain_name
from fedpact.tables.cells import is_spreadsheet_error
from fedpact.tables.text import UNDECODED

Persons = NDArray[np.uint64]
"""For each row, a hash of its person's ID."""
NOBODY = 0

_WHOLE = re.compile(r"\+?(\d{1,3}(?:[,'’]\d{3})+|\d+)(?:[.,]0*)?")
_ROUND_NUMBERS = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)


def persons_of(cells: Sequence[Cell]) -> Persons:
    """Each cell's person, from that cell alone. One that names none has `NOBODY`."""
    found = {cell: _person(cell) for cell in set(cells)}
    return np.fromiter(map(found.__getitem__, cells), np.uint64, len(cells))


def _person(cell: Cell) -> int:
    """Spellings are joined freely: two persons taken for one lose no privacy, while one taken for two would."""
    text = unicodedata.normalize("NFKC", as_text(cell)).casefold()
    if UNDECODED in text:  # the same person may be spelt rightly in another row
        return NOBODY
    text = "".join(letter for letter in text if unicodedata.category(letter)[0] not in "ZC")
    if is_missing(text) or is_spreadsheet_error(text):
        return NOBODY
    text = re.sub(r"\D", "", whole[1]).lstrip("0") or "0" if (whole := _WHOLE.fullmatch(text)) else plain_name(text)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) or 1


class PersonGroups(NamedTuple):
    """Some rows, by person."""

    place: Ints
    """Of each row's person, counted from 0."""
    sizes: Ints
    """Each person's number of rows."""

    @classmethod
    def of(cls, persons: Persons) -> "PersonGroups":
        """For the rows that have these `persons`."""
        _, place, sizes = np.unique(persons, return_inverse=True, return_counts=True)
        return cls(place, sizes)

    @property
    def weights(self) -> Floats:
        """Each row's part in its person's mean."""
        return 1 / self.sizes[self.place]

    def rows_of(self, places: Ints) -> Ints:
        """All rows of the persons at these `places`, one person after the other."""
        turn = np.full(len(self.sizes), -1)
        turn[places] = np.arange(len(places))
        rows = np.flatnonzero(turn[self.place] >= 0)
        return rows[np.argsort(turn[self.place[rows]], kind="stable")]

    def rarest(self, strata: Ints) -> Ints:
        """Each person's stratum: the rarest among its rows, so that a split by strata leaves none out."""
        kinds, kind_of_row, counts = np.unique(strata, return_inverse=True, return_counts=True)
        by_rarity, least = np.argsort(counts, kind="stable"), np.full(len(self.sizes), len(kinds))
        np.minimum.at(least, self.place, np.argsort(by_rarity)[kind_of_row])
        return kinds[by_rarity[least]]


def protected(person_column: str | None, owners_per_person: int = 1, unit: str = "record") -> str:
    """What an ε is for, as the end of a sentence that begins "ε protects"."""
    where = "one owner" if owners_per_person == 1 else f"up to {owners_per_person:,} owners, each with this ε or less"
    if unit == "client":
        return "an owner's whole data" + f", for a person who is at {where}" * (owners_per_person > 1)
    if person_column is None:
        return f"one row, of a person who is at {where}"
    return f"one person, with all rows of one value in “{person_column}”, who is at {where}"


def rough(count: float) -> int:
    """A round number within 15% of `count`, to make public in its place."""
    power = 10 ** math.floor(math.log10(max(count, 1)))
    return round(power * min(_ROUND_NUMBERS, key=lambda number: abs(math.log(number * power / max(count, 1)))))


def is_roughly(count: float, declared: int) -> bool:
    """Whether the `declared` number is near enough to the true `count`."""
    return 0.8 <= count / declared <= 1.25
