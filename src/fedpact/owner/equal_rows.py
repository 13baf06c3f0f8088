"""Find the rows that several exports share. A person who is in two of them would be two rows of ε."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from fedpact.arrays import Ints
from fedpact.batches import batches
from fedpact.tables import Cell, Table, is_missing, readings_of

_EXACT_DIGITS = 15
_DEVIATIONS = 4


def row_hashes(table: Table) -> list[bytes]:
    """Equal for two rows that one program would have written alike."""
    hashes = []
    for part in batches(len(table), 100 * len(table.headers)):
        some = table.take(np.arange(len(table))[part])
        columns = [map(_plain, some.cells(place)) for place in range(len(table.headers))]
        hashes += [hashlib.blake2b(repr(row).encode(), digest_size=12).digest() for row in zip(*columns, strict=True)]
    return hashes


def _plain(cell: Cell) -> Cell:
    if isinstance(cell, float) or len(cell) > _EXACT_DIGITS:
        return cell
    return "" if is_missing(cell) else next(iter(readings_of(cell).values()), cell.casefold())


def overlaps(exports: Sequence[list[bytes]]) -> Iterator[tuple[int, int, int]]:
    """Two exports, and how many rows they share, if that is more than chance. One row alone is never enough.

    In a table of few columns many persons have equal rows. How often that is so within the exports gives the chance.
    """
    counts = [Counter(rows) for rows in exports]
    equal = sum(math.comb(count, 2) for each in counts for count in each.values())
    chance = (equal + 1) / (sum(math.comb(len(rows), 2) for rows in exports) + 1)
    for (first, one), (second, other) in combinations(enumerate(counts), 2):
        both = one.keys() & other.keys()
        pairs, expected = sum(one[row] * other[row] for row in both), chance * one.total() * other.total()
        beyond_chance = pairs > expected + _DEVIATIONS * math.sqrt(expected * (1 + expected / (equal + 1)))
        if len(both) > 1 and (beyond_chance or one == other):
            yield first, second, sum(min(one[row], other[row]) for row in both)


def new_rows(exports: Sequence[list[bytes]]) -> Iterator[Ints]:
    """For each export, the rows that no earlier one has as often. So one more person adds at most one row."""
    most = Counter[bytes]()
    for rows in exports:
        seen, new = Counter[bytes](), []
        for place, row in enumerate(rows):
            seen[row] += 1
            if seen[row] > most[row]:
                new.append(place)
        most |= seen
        yield np.array(new, dtype=np.int64)
