"""The sums for one step of Newton's method: each person's score, its information, and its score's square.

Clipping a score biases the estimate, however many rows there are. So where residuals have a bound, a person first gets
a weight from its inputs alone, by which its score fits the clip whatever its outcome. Elsewhere the clip lies far out.
ε rests on the clips alone: each block has a length of at most 1, and is scaled by the root of its share.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedpact.algorithms.study.regression.families import working
from fedpact.arrays import Floats, Ints, row_products
from fedpact.contract.study import Family
from fedpact.federation.statistic import Arrays, Query, UnfitError
from fedpact.studies.design import DesignRows

MOST_PIECES = 40
_MOST_CLIPPED = 3  # times its clip. Beyond that, Newton's steps would overshoot, so the score shrinks too.
_SIZES = 2.0 ** (np.arange(-3, 9) / 2)
LENGTH_EDGES = np.concatenate([-_SIZES[::-1], _SIZES])
"""For the lengths of scores, signed by their residuals, in a query's `unit`."""


class Blocks(NamedTuple):
    """Something for each block of a person's vector, such as its share of the squared length."""

    score: float
    information: float
    spread: float
    weight: float
    length: float
    lengths: float


@dataclass(frozen=True)
class ScoreSums:
    """Over persons, in whitened coordinates. `noise` is the deviation on each number, or on a matrix's diagonal."""

    score: Floats
    information: Floats
    spread: Floats
    """Of the scores' outer products."""
    weight: float
    length: float
    """Of the scores' squared lengths."""
    lengths: Floats
    """Their histogram, over `LENGTH_EDGES`."""
    noise: Blocks


@dataclass(frozen=True)
class ScoreQuery:
    """Where the scores are taken, and how they are made to fit."""

    beta: Floats
    whitening: Floats
    cuts: Floats
    """The times at which one piece of the baseline hazard gives way to the next."""
    score_clip: float
    information_clip: float
    spread_clip: float
    """That of a score before it is squared. The noise on a square grows with the square of its clip."""
    unit: float
    shares: Blocks

    def arrays(self) -> Arrays:
        """As it is sent."""
        limits = np.array([self.score_clip, self.information_clip, self.spread_clip, self.unit])
        sent = {"beta": self.beta, "whitening": self.whitening, "cuts": self.cuts}
        return sent | {"scales": limits, "shares": np.array(self.shares)}

    @classmethod
    def checked(cls, query: Query, family: Family, width: int) -> "ScoreQuery":
        """For a design of that `width`. It raises `UnfitError` for anything that would void the bound."""
        cuts, limits = query.array("cuts", None).astype(float), query.array("scales", 4).astype(float)
        shares = query.array("shares", len(Blocks._fields)).astype(float)
        if len(cuts) >= (MOST_PIECES if family == "hazards" else 1) or not (np.diff(cuts, prepend=0) >= 0).all():
            raise UnfitError("its pieces of time were too many, or out of order")
        if not ((shares >= 0).all() and shares.sum() <= 1 + 1e-12 and ((limits > 1e-100) & (limits < 1e100)).all()):
            raise UnfitError("its clips or shares were out of range")
        size = width + (len(cuts) + 1) * (family == "hazards")
        beta, whitening = query.array("beta", size).astype(float), query.array("whitening", size, size).astype(float)
        return cls(beta, whitening, cuts, *limits.tolist(), Blocks(*shares.tolist()))  # type: ignore[call-arg]

    @property
    def _lengths(self) -> Ints:
        size = len(self.beta)
        return np.array([size, size * (size + 1) // 2, size * (size + 1) // 2, 1, 1, len(LENGTH_EDGES) + 1])

    @property
    def size(self) -> int:
        """The length of a person's vector."""
        return int(self._lengths.sum())

    @np.errstate(all="ignore")
    def total(self, family: Family, rows: DesignRows, persons: Ints) -> Floats:
        """Over complete `rows`, which are in the order of their `persons`, counted from 0."""
        size, found = len(self.beta), working(family, rows, self.beta, self.cuts)
        pieces, starts = size - rows.inputs.shape[1], np.flatnonzero(np.diff(persons, prepend=-1))
        inputs = row_products(rows.inputs, self.whitening[:, pieces:])[:, None, :]
        inputs = inputs + self.whitening[:, :pieces].T if pieces else inputs

        def by_person(values: Floats) -> Floats:
            return values if len(starts) == len(persons) else np.add.reduceat(values, starts)

        longest = np.einsum("rkp,rkp->rk", inputs, inputs).max(axis=1, initial=0)
        weights = np.minimum(1, self.score_clip / by_person(np.sqrt(longest) * found.reach))
        weights = np.minimum(
            weights, _MOST_CLIPPED * self.information_clip / by_person(longest * found.usual_curvature)
        )
        scores = by_person(np.einsum("rk,rkp->rp", found.residuals, inputs))
        sizes = np.linalg.norm(scores, axis=1) * np.sign(by_person(found.residuals.sum(axis=1))) / self.unit
        scores *= weights[:, None] / self.score_clip
        roots = inputs * np.sqrt(weights[persons, None] / self.information_clip * found.curvatures)[:, :, None]
        # No matrix of this kind is longer than its trace.
        traces = by_person(np.einsum("rkp,rkp->r", roots, roots))
        usable = np.isfinite(np.einsum("np,np->n", scores, scores)) & np.isfinite(traces) & np.isfinite(weights)
        # Each block is clipped last, and at 1. Against a smaller bound, a length that underflows would pass.
        scores = _clipped(np.where(usable[:, None], scores, 0))
        squared = _clipped(scores * (self.score_clip / self.spread_clip))
        roots /= np.sqrt(np.maximum(1, traces))[persons, None, None]
        roots = np.where(usable[persons, None, None], roots, 0).reshape(-1, size)
        blocks = (
            scores.sum(axis=0),
            _flat(roots.T @ roots),
            _flat(squared.T @ squared),
            [weights[usable].sum()],
            [np.square(squared).sum()],
            np.bincount(np.searchsorted(LENGTH_EDGES, sizes), usable, len(LENGTH_EDGES) + 1),
        )
        return np.concatenate(blocks) * np.repeat(np.sqrt(self.shares), self._lengths)

    def sums(self, total: Floats, noise: float) -> ScoreSums:
        """What a `total` of these vectors stands for. A block with no share is zero, with endless noise."""
        square, roots = self.spread_clip**2, np.sqrt(self.shares)
        units = np.array([self.score_clip, self.information_clip, square, 1, square, 1]) / np.where(
            roots, roots, np.inf
        )
        blocks = np.split(total * np.repeat(units, self._lengths), np.cumsum(self._lengths)[:-1])
        score, information, spread, (weight,), (length,), lengths = blocks
        noises = Blocks(*np.where(roots, noise * units, np.inf).tolist())
        return ScoreSums(
            score, _square(information, len(score)), _square(spread, len(score)), weight, length, lengths, noises
        )


def _clipped(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(1, np.linalg.norm(vectors, axis=1, keepdims=True)))


def _flat(matrix: Floats) -> Floats:
    """A symmetric matrix as a vector of the same length."""
    rows, columns = np.triu_indices(len(matrix))
    return np.asarray(matrix[rows, columns] * np.where(rows == columns, 1, np.sqrt(2)))


def _square(flat: Floats, size: int) -> Floats:
    (rows, columns), matrix = np.triu_indices(size), np.zeros((size, size))
    matrix[rows, columns] = matrix[columns, rows] = flat / np.where(rows == columns, 1, np.sqrt(2))
    return matrix
