"""Every Nash equilibrium of the privacy game, with its stability, in O(N log N)."""

import itertools
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fedpact.arrays import Floats, Ints
from fedpact.evolution.game import Game
from fedpact.evolution.hull import TIE, Hull, lower_hull

Stability = Literal["stable", "unstable", "neutral"]
_Mix = dict[int, float]  # shares by hull point


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """One equilibrium, or one connected set of them.

    `support` lists the tiers in use and `weights` their shares. For a set, these give one member, and
    `corner_weights` has a row for each member that bounds the set; for a single point it has no rows.
    "stable" is evolutionarily stable. "neutral" is a tie that does not repel: a set, or a zero eigenvalue.
    """

    game: Game
    support: Ints
    weights: Floats
    stability: Stability
    corner_weights: Floats

    @property
    def stable(self) -> bool:
        """Whether it is evolutionarily stable. A neutral one is not."""
        return self.stability == "stable"

    @property
    def is_set(self) -> bool:
        """Whether ties between tiers make it a continuum of equilibria and not one point."""
        return len(self.corner_weights) > 0

    @property
    def shares(self) -> Floats:
        """`weights` over all of the game's tiers, with zero outside the support."""
        return self._over_all_tiers(self.weights)

    @property
    def corners(self) -> Floats:
        """`corner_weights` over all of the game's tiers: (corners, tiers)."""
        return self._over_all_tiers(self.corner_weights)

    @property
    def eigenvalues(self) -> Floats:
        """The N − 1 eigenvalues of the dynamics on the simplex, largest first.

        An unused tier contributes its disadvantage. Within the support the Jacobian has rank one.
        """
        game = self.game
        shares = self.shares
        used = shares > 0
        lead = int(shares.argmax())
        claim = 1 / game.sigma - 1 / game.sigma[lead]
        values = (game.rate(shares) * claim - (game.cost - game.cost[lead]))[~used]
        values[np.isin(np.flatnonzero(~used), self.support)] = 0
        if used.sum() > 1:
            within = -game.self_correction(shares) / game.speed
            values = np.concatenate([values, [within], np.zeros(used.sum() - 2)])
        return np.sort(game.speed * values)[::-1] + 0.0

    def _over_all_tiers(self, weights: Floats) -> Floats:
        shares = np.zeros((*weights.shape[:-1], self.game.tiers))
        shares[..., self.support] = weights
        return shares


def equilibria(game: Game) -> list[Equilibrium]:
    """All Nash equilibria, from the noisiest to the quietest.

    A hull corner is one when its K lies between the slopes on either side. A mix on an edge is one when K equals the
    edge's slope, and it is stable when K falls as the quieter tier gains share.

    Args:
        game: The tiers, their costs and the pool.

    Example:
        from fedpact.evolution import Game, equilibria

        game = Game(sigma=[0.2, 1], cost=[0.5, 0.02], clients=100, pool_scale=2000, loss_floor=30, noise_weight=1)
        print([(found.shares, found.stability) for found in equilibria(game)])
    """
    hull = lower_hull(game)
    loss = game.tier_loss[hull.points]
    claims = game.tier_claims[hull.points]
    rate = game.pool_scale / (loss * claims)
    low = np.concatenate([[-np.inf], hull.slopes + hull.slack])
    high = np.concatenate([hull.slopes - hull.slack, [np.inf]])
    strict = hull.corners[(rate[hull.corners] > low) & (rate[hull.corners] < high)]
    found = [_equilibrium(game, hull, [{int(point): 1.0}], "stable") for point in strict]

    # K on an edge is at most its largest value at a point, and at least this bound from the two ends.
    left, right = hull.corners[:-1], hull.corners[1:]
    most = np.maximum(np.maximum.reduceat(rate, hull.corners)[:-1], rate[right])
    least = game.pool_scale / (loss[left] * claims[right])
    for edge in np.flatnonzero((least <= low[1:]) & (most >= high[:-1])):
        points = np.arange(left[edge], right[edge] + 1)
        face = _Face(game, points, loss, claims, float(hull.slopes[edge]), float(hull.slack[edge]))
        found += [_equilibrium(game, hull, mixes, stability, face) for mixes, stability in face.components()]
    return sorted(found, key=lambda e: float(e.weights @ (1 / game.sigma[e.support])))


@dataclass(frozen=True, eq=False)
class _Face:
    """The mixes of the points on one hull edge. They map to a polygon in the (loss, claims) plane."""

    game: Game
    points: Ints
    loss: Floats
    claims: Floats
    slope: float
    slack: float

    def components(self) -> list[tuple[list[_Mix], Stability]]:
        """The connected pieces of {K = slope}, each as the mixes that bound it."""
        points = self.points.tolist()
        if not self.game.pool_scale:
            return [([{point: 1.0} for point in points], "neutral")]
        sides = {*itertools.pairwise(points), (points[0], points[-1])}
        crossings = [crossing for side in sorted(sides) for crossing in self._between(*side)]
        crossings += [({point: 1.0}, self._tie_stability(point)) for point in points if not self._excess(point)]
        crossings.sort(key=lambda crossing: _mean(self.claims, crossing[0]))
        pieces: list[list[tuple[_Mix, Stability]]] = []
        previous: _Mix = {}
        for crossing in crossings:
            mix, _ = crossing
            if pieces and self._joined(previous, mix):
                pieces[-1].append(crossing)
            else:
                pieces.append([crossing])
            previous = mix
        return [self._classify(piece) for piece in pieces]

    def _classify(self, piece: list[tuple[_Mix, Stability]]) -> tuple[list[_Mix], Stability]:
        piece.sort(key=lambda crossing: crossing[1] == "unstable")
        stability = piece[0][1]
        if stability == "stable" and len(self.points) > 2:
            stability = "neutral"
        return [mix for mix, _ in piece], stability

    @property
    def _level(self) -> float:
        """The product loss·claims at which K equals the slope."""
        return self.game.pool_scale / self.slope

    def _excess(self, point: int) -> float:
        product = float(self.loss[point] * self.claims[point])
        return 0.0 if abs(self.game.pool_scale / product - self.slope) <= self.slack else product / self._level - 1

    def _cross(self, a: int, b: int) -> float:
        return float(self.loss[a] * self.claims[b] + self.loss[b] * self.claims[a]) / self._level - 2

    def _between(self, noisy: int, quiet: int) -> list[tuple[_Mix, Stability]]:
        # In the odds t of quiet to noisy the condition is a·t² + b·t + c = 0, exact for tiny shares too.
        a, b, c = self._excess(quiet), self._cross(noisy, quiet), self._excess(noisy)
        discriminant = b * b - 4 * a * c
        roots: list[tuple[float, Stability]] = []
        if a and c and abs(discriminant) <= 4 * TIE * abs(a + c - b):
            roots = [(-b / (2 * a), "neutral")]
        elif discriminant > 0:
            q = -(b + math.copysign(math.sqrt(discriminant), b)) / 2
            roots = [(c / q, "stable" if b > 0 else "unstable")]
            if a:
                roots.append((q / a, "unstable" if b > 0 else "stable"))
        return [({noisy: 1 / (1 + t), quiet: t / (1 + t)}, stability) for t, stability in roots if t > 0]

    def _tie_stability(self, point: int) -> Stability:
        """A pure state with K on the slope repels if a tied tier gains by its own arrival."""
        for other in self.points.tolist():
            if other != point and (other - point) * self._cross(point, other) < -TIE:
                return "unstable"
        return "neutral"

    def _joined(self, one: _Mix, other: _Mix) -> bool:
        """Whether the curve K = slope stays inside the polygon between two crossings."""
        if len(self.points) == 2:
            return False
        middle = (_mean(self.claims, one) + _mean(self.claims, other)) / 2
        claims = self.claims[self.points]
        loss = self.loss[self.points]
        lower, upper = np.interp(middle, claims, loss), np.interp(middle, claims[[0, -1]], loss[[0, -1]])
        return bool(lower * (1 - TIE) <= self._level / middle <= upper * (1 + TIE))


def _mean(values: Floats, mix: _Mix) -> float:
    return float(sum(values[point] * share for point, share in mix.items()))


def _equilibrium(
    game: Game, hull: Hull, mixes: list[_Mix], stability: Stability, face: _Face | None = None
) -> Equilibrium:
    """Spread mixes of hull points over tiers. Duplicate tiers turn a point into a set."""
    points = face.points.tolist() if face and len(mixes) > 1 else list(mixes[0])
    support = np.sort(np.concatenate([hull.duplicates(point) for point in points]))
    weights = np.zeros(len(support))
    for point, share in mixes[0].items():
        weights[np.searchsorted(support, hull.duplicates(point))] = share / len(hull.duplicates(point))
    corners = []
    for mix in mixes:
        for tiers in itertools.product(*(hull.duplicates(point) for point in mix)):
            corners.append(np.zeros(len(support)))
            corners[-1][np.searchsorted(support, tiers)] = list(mix.values())
    if len(corners) == 1:
        return Equilibrium(game, support, weights, stability, np.zeros((0, len(support))))
    return Equilibrium(game, support, weights, "neutral" if stability == "stable" else stability, np.array(corners))
