"""A model whose scores are a linear term plus a value from each of many partitions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from fedpact.arrays import Floats, Ints, row_products
from fedpact.data.encoder import Encoder
from fedpact.models.metadata import ModelMetadata
from fedpact.models.trees.bins import MOST_BINS, Binned, BinnedColumn, binned
from fedpact.models.trees.links import IdentityLink, Link, Logarithm, link_for
from fedpact.models.trees.partitions import Partition, decoded

MOST_TERMS = 50_000

_ROWS_AT_ONCE = 2**17  # so that a tree's bytes stay in the cache
_ENDLESS = float(np.finfo(np.float64).max)  # a message holds no infinity

Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Term:
    """`values` are (outputs, cells). They are added to the scores from `first_output` on."""

    partition: Partition
    values: Floats
    first_output: int = 0

    def add_to(self, scores: Floats, cells: NDArray[Any]) -> None:
        """In place, for rows that lie in these `cells`."""
        scores[self.first_output : self.first_output + len(self.values)] += self.values.take(cells, axis=1)

    def times(self, factor: float) -> "Term":
        """With its values scaled."""
        return replace(self, values=self.values * factor)


def add_terms(scores: Floats, terms: Sequence[Term], bins: Binned) -> None:
    """In place and in order, so that a row's score is the same to the last bit however it is reached."""
    for start in range(0, bins.shape[1], _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        for term in terms:
            term.add_to(scores[:, rows], term.partition.cells(bins[:, rows]))


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Boosted trees and a regression in one. With no `terms` it is a plain regression."""

    encoder: Encoder
    link: Link
    columns: tuple[BinnedColumn, ...]
    intercept: Floats
    slopes: Floats
    """(outputs, inputs), on the inputs that the encoder gives."""
    terms: tuple[Term, ...] = ()

    @classmethod
    def constant(cls, encoder: Encoder, link: Link, columns: Sequence[BinnedColumn], scores: Floats) -> "Ensemble":
        """The one that gives every row these `scores`."""
        return cls(encoder, link, tuple(columns), scores, np.zeros((link.width, math.prod(encoder.shape))))

    def inputs(self, features: NDArray[Any]) -> NDArray[np.float32]:
        """What the linear term takes, as (rows, inputs). Steep slopes would show the others' effect on a last bit."""
        inputs = self.encoder.inputs(features, row_by_row=True)
        return inputs.reshape(len(features), self.slopes.shape[1]).astype(np.float32, copy=False)

    def linear_term(self, inputs: NDArray[np.float32]) -> Floats:
        """With the intercept."""
        return row_products(inputs, self.slopes.astype(np.float32)).T + self.intercept[:, None]

    def scores(self, features: NDArray[Any]) -> Floats:
        """(outputs, rows), on the link's scale."""
        scores = np.zeros((self.link.width, len(features)))
        if self.terms:
            add_terms(scores, self.terms, binned(self.columns, features))
        for start in range(0, len(features), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            scores[:, rows] += self.linear_term(self.inputs(features[rows]))
        return scores

    def outputs(self, features: NDArray[Any]) -> Floats:
        """What the target takes from any model, as (rows, width)."""
        return self.link.outputs(self.scores(features))

    def arrays(self) -> dict[str, NDArray[Any]]:
        """All but the encoder, for a file or a query."""
        edges = np.full((len(self.columns), MOST_BINS - 2), _ENDLESS)
        for row, column in zip(edges, self.columns, strict=True):
            row[: len(column.edges)] = column.edges
        limits = self.link.limits if isinstance(self.link, IdentityLink) else (-np.inf, np.inf)
        outputs = [(term.first_output, len(term.values)) for term in self.terms]
        return {
            "link": np.array([isinstance(self.link, Logarithm), *limits]).clip(-_ENDLESS, _ENDLESS),
            "columns": np.array([(c.first, c.categories) for c in self.columns], np.int64).reshape(-1, 2),
            "edges": edges,
            "intercept": self.intercept,
            "slopes": self.slopes,
            **packed("terms", [term.partition for term in self.terms]),
            "term_outputs": np.array(outputs, np.int64).reshape(-1, 2),
            "term_values": np.concatenate([np.zeros(0), *(term.values.ravel() for term in self.terms)]),
        }

    def file(self, metadata: ModelMetadata) -> bytes:
        """The bytes of a safetensors file, with the metadata as JSON."""
        arrays = {name: np.ascontiguousarray(array) for name, array in self.arrays().items()}
        return safetensors.numpy.save(arrays, {"fedpact": metadata.model_dump_json()})

    @classmethod
    def of(cls, arrays: Arrays, encoder: Encoder) -> "Ensemble":
        """What `arrays` gave. They may come from anyone, so any that do not fit raise `ValueError`."""
        logarithmic, low, high = array_in(arrays, "link", "f", 3).tolist()
        link, inputs = (
            link_for(encoder.target, logarithmic=bool(logarithmic), limits=(low, high)),
            math.prod(encoder.shape),
        )
        columns = _columns(arrays, inputs)
        partitions = unpacked("terms", arrays, len(columns))
        outputs = array_in(arrays, "term_outputs", "i", len(partitions), 2).tolist()
        if not all(0 <= first < first + count <= link.width for first, count in outputs):
            raise ValueError("a term is for an output that is not there")
        ends = np.cumsum(
            [0, *(count * part.size for part, (_, count) in zip(partitions, outputs, strict=True))]
        ).tolist()
        values = array_in(arrays, "term_values", "f", ends[-1])
        terms = (
            Term(partition, values[start:end].reshape(count, -1), first)
            for partition, (first, count), start, end in zip(partitions, outputs, ends, ends[1:], strict=False)
        )
        intercept, slopes = (
            array_in(arrays, "intercept", "f", link.width),
            array_in(arrays, "slopes", "f", link.width, inputs),
        )
        return cls(encoder, link, columns, intercept, slopes, tuple(terms))


def array_in(arrays: Arrays, name: str, kind: str, *shape: int | None) -> NDArray[Any]:
    """One of finite floats ("f") or integers ("i") in that `shape`, where None is any length. Or else `ValueError`."""
    found = arrays.get(name)
    if found is None or found.dtype != np.dtype(f"<{kind}8") or found.ndim != len(shape):
        raise ValueError(f"{name} is missing, or of the wrong type")
    if any(wanted not in (None, size) for wanted, size in zip(shape, found.shape, strict=True)):
        raise ValueError(f"{name} has the wrong shape")
    if not np.isfinite(found).all():
        raise ValueError(f"{name} is not finite")
    return found


def _columns(arrays: Arrays, inputs: int) -> tuple[BinnedColumn, ...]:
    places = array_in(arrays, "columns", "i", None, 2).tolist()
    edges = array_in(arrays, "edges", "f", len(places), MOST_BINS - 2)
    # A search through edges that are not sorted would let one row's answer carry over to the next.
    if len(places) > inputs or (edges[:, 1:] < edges[:, :-1]).any():
        raise ValueError("there are too many columns, or edges that are not sorted")
    if not all(0 <= count < MOST_BINS and 0 <= first <= inputs - max(count, 1) for first, count in places):
        raise ValueError("a column lies outside the features")
    return tuple(
        BinnedColumn(first, count, row[row < _ENDLESS]) for (first, count), row in zip(places, edges, strict=True)
    )


def packed(name: str, partitions: Sequence[Partition]) -> dict[str, Ints]:
    """Two arrays that hold `partitions`."""
    codes = [partition.code for partition in partitions]
    lengths = np.array([len(code) for code in codes], np.int64)
    return {name: np.concatenate([np.zeros(0, np.int64), *codes]), f"{name}_lengths": lengths}


def unpacked(name: str, arrays: Arrays, columns: int) -> list[Partition]:
    """What `packed` was given, or else `ValueError`."""
    lengths = array_in(arrays, f"{name}_lengths", "i", None).tolist()
    if len(lengths) > MOST_TERMS or min(lengths, default=1) < 1:
        raise ValueError(f"{name} has too many partitions, or an empty one")
    codes, ends = array_in(arrays, name, "i", sum(lengths)).tobytes(), (8 * np.cumsum([0, *lengths])).tolist()
    return [_decoded(codes[start:end], columns) for start, end in pairwise(ends)]


@lru_cache(maxsize=8192)  # each round's model repeats the last one's partitions
def _decoded(code: bytes, columns: int) -> Partition:
    return decoded(np.frombuffer(code, np.int64), columns)
