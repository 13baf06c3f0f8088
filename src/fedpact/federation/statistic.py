"""What an owner can be asked: a statistic gives a vector for each person, and the owner clips, sums and noises them.

Adding or removing a person changes one clipped vector, and so moves the sum by at most 1. Gaussian noise then gives the
ε of the contract. That holds for any statistic whose vector depends on its person and the query alone. A person
with several rows has the mean of their clipped vectors, so a statistic itself knows only rows.
"""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats, Ints
from fedpact.batches import batches
from fedpact.contract import OwnerContract, UpdateBounds
from fedpact.data.dataset import Examples
from fedpact.data.persons import PersonGroups
from fedpact.events import warn
from fedpact.federation.randomness import RandomSource
from fedpact.models.metadata import ModelMetadata
from fedpact.privacy import Noise

Arrays = Mapping[str, NDArray[Any]]


class UnfitError(Exception):
    """A query or a message cannot be used. The text is the reason, and holds nothing private."""


@dataclass(frozen=True, eq=False)
class Query:
    """The name of a statistic, and the public arrays that it is to be taken at."""

    statistic: str
    arrays: Arrays = field(default_factory=dict)
    per_owner: Callable[[Ints], Arrays] | None = None
    """Gives more arrays, with a row for each of some owners. A secure sum can have none."""

    def to(self, owners: Ints) -> "Query":
        """The query as these owners get it."""
        return Query(self.statistic, {**self.arrays, **self.per_owner(owners)}) if self.per_owner else self

    def array(self, name: str, *shape: int | None) -> NDArray[Any]:
        """One of the arrays, which is refused unless it has that `shape`. None stands for any length."""
        found = self.arrays.get(name)
        if found is None or found.ndim != len(shape):
            raise UnfitError(f"its {name} was missing, or had the wrong shape")
        if any(wanted not in (None, length) for wanted, length in zip(shape, found.shape, strict=True)):
            raise UnfitError(f"its {name} had the wrong shape")
        return found

    def sha256(self) -> str:
        """A hash that differs for any two queries."""
        arrays = sorted(self.arrays.items())
        layout = [self.statistic, [(name, array.dtype.str, array.shape) for name, array in arrays]]
        digest = hashlib.sha256(json.dumps(layout).encode())
        for _, array in arrays:
            digest.update(array.tobytes())
        return digest.hexdigest()


@dataclass(frozen=True, eq=False)
class Group:
    """Owners in one process who answer a query under one `noise`. Each sequence has an entry for each."""

    examples: Examples
    rows: Sequence[Ints]
    """Its rows of `examples`."""
    samples: Sequence[int]
    """Its public count, which need not be the number of its rows."""
    sources: Sequence[RandomSource]
    noise: Noise | None
    names: Sequence[str] = ()
    """For a statistic that has a term for the site."""


def sampled_rows(group: Group, rows: Ints, source: RandomSource) -> tuple[Ints, Floats | None]:
    """Those of an owner's `rows` that one release reads, and their weights if those are not all 1."""
    noise, persons = group.noise, group.examples.persons
    if noise is None or not (rate := noise.mechanism.sample_rate):
        return rows, None
    if persons is None:
        return rows[source.uniform(len(rows)) < rate], None
    groups = PersonGroups.of(persons[rows])
    used = (source.uniform(len(groups.sizes)) < rate)[groups.place]
    return rows[used], noise.rows_per_person * groups.weights[used]


class Statistic(ABC):
    """Write `size` and `vectors`. The other methods are for a statistic that has a faster way, or another scale."""

    rows: ClassVar[Literal["all", "training", "kept out"]] = "all"
    """Those that it reads, where owners keep some out of training for a private score."""
    dtype: ClassVar[type[np.floating[Any]]] = np.float64
    """Of what `released` gives."""

    def __init__(self, metadata: ModelMetadata) -> None:
        self.metadata = metadata

    @abstractmethod
    def size(self, query: Query) -> int:
        """The length of a person's vector. It raises `UnfitError` for a query that it cannot answer."""

    @abstractmethod
    def vectors(self, rows: Examples, query: Query) -> NDArray[Any]:
        """A vector for each of `rows`, from that row and the query alone. One that is longer than 1 is clipped."""

    def means(self, group: Group, query: Query) -> NDArray[Any]:
        """Each owner's sum of clipped vectors, over its public count. It has no noise yet, and must not leave."""
        size, mechanism = self.size(query), group.noise.mechanism if group.noise else None
        means, errors = np.zeros((len(group.rows), size)), list[Exception]()
        for mean, held, samples, source in zip(means, group.rows, group.samples, group.sources, strict=True):
            rows, weights = sampled_rows(group, held, source)
            for part in batches(len(rows), size):
                vectors = self._clipped(group.examples.take(rows[part]), query, size, errors)
                mean += vectors.sum(axis=0) if weights is None else weights[part] @ vectors
            mean /= mechanism.divisor(samples, len(rows)) if mechanism else samples
        if errors:
            warn(f"The statistic {query.statistic} fails on some rows, which count as zero: {errors[0]!r}")
        return means

    def released(self, group: Group, query: Query) -> NDArray[Any]:
        """`means` with all of each owner's noise, as it may leave."""
        means = self.means(group, query)
        if group.noise:
            deviations = np.array([self.deviation(group.noise, samples) for samples in group.samples])
            means += deviations[:, None] * group.sources[0].normals(group.sources, means.shape[1])
        return means

    def scaled(self, noise: Noise) -> Noise:
        """The contract's `noise`, in the unit of this statistic's releases. That changes no ε."""
        return noise.for_unit_vectors()

    def deviation(self, noise: Noise | None, samples: int) -> float:
        """The noise on each number of a release."""
        return float(self.scaled(noise).mechanism.deviation(samples)) if noise else 0.0

    def bounds(self, noise: Noise | None, samples: int, declared_rows: int | None) -> UpdateBounds:
        """What an honest owner's release is like."""
        return UpdateBounds.of(noise and self.scaled(noise), samples, declared_rows)

    def longest(self, owner: OwnerContract, noise: Noise | None, query: Query) -> float:
        """The length that no honest release passes, but for a chance of about 10⁻¹²."""
        return self.bounds(noise, owner.samples, owner.rows).longest(self.size(query), 1e-12)

    def owners_at_once(self, noise: Noise | None, samples: int) -> int:
        """How many simulated owners, with up to so many `samples`, may make one `Group`."""
        return 1

    def failures(self, rows: Examples) -> dict[int, str]:
        """Each row that is known to fail before any query, with the reason. Only its owner is told."""
        return {}

    def _clipped(self, rows: Examples, query: Query, size: int, errors: list[Exception]) -> Floats:
        """An error or a value that is not finite would show that its row was there, so that row's vector is zero."""
        try:
            with np.errstate(all="ignore"):
                vectors = np.array(self.vectors(rows, query), dtype=np.float64).reshape(len(rows), size)
                vectors[~np.isfinite(np.linalg.norm(vectors, axis=1))] = 0
                return vectors / np.maximum(1, np.linalg.norm(vectors, axis=1, keepdims=True))
        except Exception as error:
            if len(rows) > 1:
                halves = np.array_split(np.arange(len(rows)), 2)
                return np.concatenate([self._clipped(rows.take(half), query, size, errors) for half in halves])
            errors[:] = errors or [error]
            return np.zeros((len(rows), size))
