"""Deal one pool of examples to owners, each exactly as many as it is to have."""

from collections.abc import Sequence

import numpy as np

from fedpact.basics import Ints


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
