"""What data costs its owners."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls

from fedpact.arrays import Floats, Ints, vector
from fedpact.errors import InputError

_BLOCK = 25_000


@dataclass(frozen=True, eq=False)
class CostCurve:
    """A rising, convex cost: the marginal cost is `marginal` at `knots` and linear between them.

    The first knot is zero samples and the last is the capacity.
    """

    knots: Floats
    marginal: Floats

    @cached_property
    def _at_knots(self) -> Floats:
        pieces = np.diff(self.knots) * (self.marginal[:-1] + self.marginal[1:]) / 2
        return np.concatenate([[0.0], np.cumsum(pieces)])

    def total(self, samples: ArrayLike) -> Floats:
        """The integral of the marginal cost from zero to `samples`, or to the capacity if that is less."""
        amount = np.minimum(samples, self.knots[-1])
        piece = np.searchsorted(self.knots, amount, side="right") - 1
        mean_slope = (self.marginal[piece] + np.interp(amount, self.knots, self.marginal)) / 2
        return self._at_knots[piece] + (amount - self.knots[piece]) * mean_slope

    def supply(self, price: Floats, total: Floats) -> Floats:
        """The ζ at which the marginal cost equals price·(1 − ζ/total), for each row."""
        gap = self.marginal - price[:, None] * (1 - self.knots / total[:, None])
        piece = np.clip((gap < 0).sum(axis=1) - 1, 0, len(self.knots) - 2)
        rows = np.arange(len(price))
        left, right = gap[rows, piece], gap[rows, piece + 1]
        fraction = np.clip(-left / np.maximum(right - left, 1e-300 * (1 + np.abs(left))), 0, 1)
        return self.knots[piece] + np.diff(self.knots)[piece] * fraction


class Costs:
    """The costs of all owners, as arrays.

    An owner listed in `curves` has a rising cost, which replaces its unit cost and bounds its capacity.
    """

    def __init__(
        self,
        unit_cost: ArrayLike,
        capacity: ArrayLike = np.inf,
        fixed_cost: ArrayLike = 0.0,
        curves: Mapping[int, CostCurve] | None = None,
    ) -> None:
        self.curves = dict(curves or {})
        self.unit_cost = np.asarray(unit_cost, dtype=float)
        self.capacity: Floats = np.broadcast_to(np.asarray(capacity, dtype=float), self.unit_cost.shape)
        self.fixed_cost: Floats = np.broadcast_to(np.asarray(fixed_cost, dtype=float), self.unit_cost.shape)
        if self.curves:
            self.unit_cost = self.unit_cost.copy()
            self.capacity = self.capacity.copy()
        for owner, curve in self.curves.items():
            self.unit_cost[owner] = curve.marginal[0]
            self.capacity[owner] = min(self.capacity[owner], curve.knots[-1])
        vector("unit cost", self.unit_cost, above=0)
        vector("fixed cost", np.atleast_1d(fixed_cost), least=0)
        if not np.min(capacity) >= 0:
            raise InputError("Every capacity must be at least 0.")

    def __len__(self) -> int:
        return len(self.unit_cost)

    def subset(self, owners: Ints) -> "Costs":
        """A copy with the owners at these indices, numbered again from zero."""
        curves = (
            {new: self.curves[old] for new, old in enumerate(owners) if old in self.curves} if self.curves else None
        )
        return Costs(self.unit_cost[owners], self.capacity[owners], self.fixed_cost[owners], curves)

    @cached_property
    def blocks(self) -> list[tuple[slice, "Costs"]]:
        """The owners in runs short enough for the processor's cache."""
        runs = [slice(start, start + _BLOCK) for start in range(0, len(self), _BLOCK)]
        return [(run, self.subset(np.arange(len(self))[run]) if len(runs) > 1 else self) for run in runs]

    def variable(self, samples: Floats) -> Floats:
        """Each owner's cost of `samples` (owners on the last axis), without the fixed cost."""
        cost = samples * self.unit_cost
        for owner, curve in self.curves.items():
            cost[..., owner] = curve.total(samples[..., owner])
        return cost

    def supply(self, price: Floats, total: Floats) -> Floats:
        """Each owner's ζ with cost'(ζ) = price·(1 − ζ/total), within its capacity: (rows, owners)."""
        samples = self.unit_cost * (-total / price)[:, None]
        samples += total[:, None]
        for owner, curve in self.curves.items():
            samples[:, owner] = curve.supply(price, total)
        np.maximum(samples, 0, out=samples)
        return np.minimum(samples, self.capacity, out=samples)


def fit_cost_curve(samples: Floats, spent: Floats, least_marginal: float, knots: int = 14) -> CostCurve:
    """The rising, convex cost nearest to measurements, by relative error. Measurements may have dips."""
    order = np.argsort(spent, kind="stable")
    samples, spent = samples[order], spent[order]
    # Near capacity, more money buys nothing: keep the cheapest budget for each gain in samples.
    most_before = np.concatenate([[0], np.maximum.accumulate(samples)[:-1]])
    rising = samples > most_before + 1e-3 * samples.max()
    samples, spent = samples[rising], spent[rising]
    if not len(samples):
        return CostCurve(np.array([0.0, 0.0]), np.full(2, least_marginal))
    picks = np.linspace(0, len(samples) - 1, knots).round().astype(int)
    places = np.concatenate([[0.0], samples[np.unique(picks)]])
    # Each column is the cost of one rise of the marginal cost, so no negative coefficient means convex.
    rises = np.tril(np.ones((len(places), len(places))))
    design = np.column_stack([CostCurve(places, rise).total(samples) for rise in rises.T])
    weights = 1 / (spent + 1e-4 * spent.max() + least_marginal)
    found, _ = nnls(design * weights[:, None], spent * weights, maxiter=100 * len(places))
    return CostCurve(places, rises @ found + least_marginal)
