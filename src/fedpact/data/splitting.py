"""Which rows are the publisher's, which the test's, and which each owner's."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Bools, Ints
from fedpact.data.dataset import joined_hashes
from fedpact.data.persons import PersonGroups, Persons
from fedpact.data.selection import person_draws, row_draws
from fedpact.data.sources import SourceRows
from fedpact.errors import InputError
from fedpact.tables import plain_name
from fedpact.targets import Target

PUBLISHER, TEST = "publisher", "test"
HOLDOUT = 0.3

Names = NDArray[np.object_]


class Split(NamedTuple):
    """The indices of each part's rows, counted through all sources."""

    owners: Ints
    publisher: Ints
    test: Ints

    @classmethod
    def stated(cls, row_owners: Names) -> "Split":
        """As the rows' owners say."""
        places = {name: {PUBLISHER: 1, TEST: 2}.get(name.lower(), 0) for name in set(row_owners)}
        part_of_row = np.fromiter(map(places.__getitem__, row_owners), np.int8, len(row_owners))
        return cls(*(np.flatnonzero(part_of_row == part) for part in range(3)))

    def completed(self, classes: Sequence[str], holdout: float, persons: Persons | None = None) -> "Split":
        """With rows for the publisher and for the test. `classes` has each row's, and none of the rows is private."""
        owners, publisher, test = self
        strata = np.unique(np.array(classes, dtype=object), return_inverse=True)[1]
        if not len(publisher):
            publisher, owners = _set_aside(owners, strata, holdout, persons)
        if not len(test):
            publisher, test = _set_aside(publisher, strata, 0.5, persons)
        if min(len(publisher), len(test)) < 2:
            raise InputError("training.dataset leaves fewer than two rows for the publisher or the test. Add rows.")
        return Split(owners, publisher, test)


def _set_aside(rows: Ints, strata: Ints, share: float, persons: Persons | None = None) -> tuple[Ints, Ints]:
    """`share` of each class, rounded up so that a rare one is there, and the rest. No scenario's seed moves it."""
    if persons is not None:
        by_person = PersonGroups.of(persons[rows])
        places, _ = _set_aside(np.arange(len(by_person.sizes)), by_person.rarest(strata[rows]), share)
        is_chosen = np.isin(by_person.place, places)
        return rows[is_chosen], rows[~is_chosen]
    shuffled = np.random.default_rng(0).permutation(rows)
    groups = [shuffled[strata[shuffled] == stratum] for stratum in np.unique(strata[rows])]
    chosen = np.sort(np.concatenate([group[: math.ceil(share * len(group))] for group in groups] or [rows]))
    return chosen, np.setdiff1d(rows, chosen)


def held_out(sources: Sequence[SourceRows], owned: Bools, share: float, kind: type[Target]) -> Bools:
    """Which of the private rows that are `owned` are made public: each person's with the chance `share`.

    So is one person of each class that would have none. Removing a person who stays private then changes no other.
    """
    if (persons := persons_in(sources)) is None:
        draws = row_draws((content for source in sources for content in source.contents()), "holdout")
    else:
        draws = person_draws(persons, "holdout")
    public = owned & (draws < share)
    classes = [plain_name(kind.class_of(label)) for source in sources for label in source.labels]
    seen = {"", *(classes[row] for row in np.flatnonzero(public))}
    for row in np.flatnonzero(owned)[np.argsort(draws[owned])]:
        public[row] |= classes[row] not in seen
        seen.add(classes[row])
    return public if persons is None else owned & np.isin(persons, persons[public])


def taken(sources: Sequence[SourceRows], rows: Ints) -> list[SourceRows]:
    """Of each source, the `rows` that lie in it. They are counted through all sources."""
    ends = pairwise(np.cumsum([0, *(len(part.labels) for part in sources)]))
    return [
        part.take(rows[(low <= rows) & (rows < high)] - low) for part, (low, high) in zip(sources, ends, strict=True)
    ]


def owners_of(sources: Sequence[SourceRows]) -> Names:
    """Each row's owner. An array of fixed width would give every row the room of the longest name."""
    return np.array([name for part in sources for name in part.row_owners], dtype=object)


def persons_in(sources: Sequence[SourceRows]) -> Persons | None:
    """Each row's person, if a column tells that."""
    return joined_hashes([part.persons for part in sources])


def rows_by_owner(row_owners: Names) -> dict[str, Ints]:
    """The places of each owner's rows."""
    places = {name: place for place, name in enumerate(sorted(set(row_owners)))}
    owner_of_row = np.fromiter(map(places.__getitem__, row_owners), np.int32, len(row_owners))
    groups = np.split(np.argsort(owner_of_row, kind="stable"), np.cumsum(np.bincount(owner_of_row))[:-1])
    return dict(zip(places, groups, strict=False))
