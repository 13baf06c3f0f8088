"""Split examples: among owners, each with as many as it is to have, and into folds. A person's rows stay together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Ints
from fedpact.data.dataset import Examples
from fedpact.data.persons import PersonGroups, Persons

_MOST_VALIDATION_ROWS = 2000


def partition(
    labels: Ints,
    sizes: Sequence[int],
    rng: np.random.Generator,
    concentration: float | None,
    persons: Persons | None = None,
) -> list[Ints]:
    """Rows for each owner, with none used twice.

    Without `concentration` the rows are a uniform sample. With it, each owner's mix of classes is drawn from
    a Dirichlet distribution. When a class runs out, the owner's other classes make up its count.
    With `persons`, a count is met to within one person's rows.
    """
    if persons is not None:
        return _by_person(labels, sizes, rng, concentration, PersonGroups.of(persons))
    order = rng.permutation(len(labels))
    if concentration is None:
        return np.split(order[: sum(sizes)], np.cumsum(sizes)[:-1])
    pools = [order[labels[order] == label] for label in np.unique(labels)]
    left = np.array([len(pool) for pool in pools])
    prior = concentration * len(pools) * left / left.sum()
    parts = []
    for size in sizes:
        mix = rng.dirichlet(prior) + 1e-12
        counts = np.zeros_like(left)
        while missing := size - counts.sum():
            chances = mix * (counts < left)
            counts = np.minimum(counts + rng.multinomial(missing, chances / chances.sum()), left)
        parts.append(np.concatenate([pool[n - k : n] for pool, n, k in zip(pools, left, counts, strict=True)]))
        left -= counts
    return parts


def _by_person(
    labels: Ints, sizes: Sequence[int], rng: np.random.Generator, concentration: float | None, groups: PersonGroups
) -> list[Ints]:
    """Persons are dealt as rows are, and put in a line that is cut where each owner has its count."""
    counts = [size * len(groups.sizes) // len(labels) for size in sizes]
    line = np.concatenate(partition(groups.rarest(labels), counts, rng, concentration))
    line = np.append(line, rng.permutation(np.setdiff1d(np.arange(len(groups.sizes)), line)))
    ends = np.append(0, np.cumsum(groups.sizes[line]))
    return np.split(groups.rows_of(line), ends[np.searchsorted(ends, np.cumsum(sizes))])[:-1]


def folds(labels: NDArray[Any], count: int, rng: np.random.Generator, persons: Persons | None = None) -> list[Ints]:
    """All rows in `count` parts, each with about the same mix of labels."""
    if persons is not None:
        groups = PersonGroups.of(persons)
        parts = folds(np.bincount(groups.place, labels) / groups.sizes, count, rng)
        return [rng.permutation(groups.rows_of(part)) for part in parts]
    shuffled = rng.permutation(len(labels))
    by_label = shuffled[np.argsort(labels[shuffled], kind="stable")]
    return [rng.permutation(by_label[part::count]) for part in rng.permutation(count)]


def shuffled(rows: Examples, rng: np.random.Generator) -> Ints:
    """All `rows` in a random order, with each person's side by side."""
    if rows.persons is None:
        return rng.permutation(len(rows))
    groups = PersonGroups.of(rows.persons)
    return groups.rows_of(rng.permutation(len(groups.sizes)))


def with_their_persons(rows: Examples, some: Ints) -> Ints:
    """`some` of the `rows`, and then all others of the same persons."""
    if rows.persons is None:
        return some
    return np.append(some, np.setdiff1d(np.flatnonzero(np.isin(rows.persons, rows.persons[some])), some))


def validation_rows(rows: Examples) -> Ints:
    """The publisher's rows that a warm start keeps out of training: a fifth, or half if there are few."""
    fold = folds(rows.labels, 5 if rows.person_count >= 50 else 2, np.random.default_rng(0), rows.persons)[0]
    if rows.persons is not None:  # so that cutting it short parts one person at most
        fold = fold[shuffled(rows.take(fold), np.random.default_rng(0))]
    return with_their_persons(rows, fold[:_MOST_VALIDATION_ROWS])
