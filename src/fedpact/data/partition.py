"""Split examples: among owners, each with exactly as many as it is to have, and into folds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Ints

_MOST_VALIDATION_ROWS = 2000


def partition(labels: Ints, sizes: Sequence[int], rng: np.random.Generator, concentration: float | None) -> list[Ints]:
    """Rows for each owner, with none used twice.

    Without `concentration` the rows are a uniform sample. With it, each owner's mix of classes is drawn from
    a Dirichlet distribution. When a class runs out, the owner's other classes make up its count.
    """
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


def folds(labels: NDArray[Any], count: int, rng: np.random.Generator) -> list[Ints]:
    """All rows in `count` parts, each with about the same mix of labels."""
    shuffled = rng.permutation(len(labels))
    by_label = shuffled[np.argsort(labels[shuffled], kind="stable")]
    return [rng.permutation(by_label[part::count]) for part in rng.permutation(count)]


def validation_rows(labels: NDArray[Any]) -> Ints:
    """The publisher's rows that a warm start keeps out of training: a fifth, or half if there are few."""
    return folds(labels, 5 if len(labels) >= 50 else 2, np.random.default_rng(0))[0][:_MOST_VALIDATION_ROWS]
