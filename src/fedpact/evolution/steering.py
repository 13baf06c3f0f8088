"""The inverse question: the pool_scale that brings owners to a target.

A larger pool_scale raises y(t) at all times, so a course can only end quieter. "At the target or beyond it" is
therefore monotone in pool_scale, and each threshold is one bisection.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedpact.arrays import Floats
from fedpact.evolution.branches import thresholds
from fedpact.evolution.dynamics import course, end_shares
from fedpact.evolution.equilibria import equilibria
from fedpact.evolution.finite import assign
from fedpact.evolution.game import Game
from fedpact.evolution.settling import settling

_HOLD_MARGIN = 1.02  # at the bare threshold the held state has no basin of attraction
_PUSHES = (1.25, 2.0, 4.0)


@dataclass(frozen=True, eq=False)
class ShareBound:
    """shares·weights is at least `bound`, or with `at_most` at most. `tier` is set for a tier's share."""

    weights: Floats
    bound: float
    at_most: bool
    tier: int | None = None

    def shortfall(self, shares: Floats) -> float:
        """By how much `shares` miss the bound. It is negative where they do better."""
        return float(shares @ self.weights - self.bound) * (1 if self.at_most else -1)

    def met(self, shares: Floats) -> bool:
        """Whether `shares` keep the bound, within rounding."""
        return self.shortfall(shares) <= 1e-9 * self.bound

    def met_or_passed(self, game: Game, shares: Floats) -> bool:
        """Whether the target is met, or the mean of 1/σ is already at least that of the target's tier.

        Unlike `met`, this is monotone in pool_scale, so a bisection can use it.
        """
        quieter = self.tier is not None and shares @ (1 / game.sigma) >= (1 - 1e-12) / game.sigma[self.tier]
        return self.met(shares) or bool(quieter)


@dataclass(frozen=True)
class PushAndHold:
    """Offer `push` for `time`, then `hold`. `extra` is the pool paid above the final one, times the time."""

    push: float
    time: float
    hold: float
    extra: float


def least_from(game: Game, start: Floats, target: ShareBound) -> float | None:
    """The least pool_scale at which `start` ends at the target or beyond it."""
    return _least(game, lambda trial: target.met_or_passed(trial, end_shares(trial, start)))


def least_for_whole_owners(game: Game, start: Floats, target: ShareBound, least: float) -> float | None:
    """From `least` up. Their best replies need not be monotone in pool_scale, so this goes in steps of 2%."""
    base = least or _span(game)[0]
    larger = [_round_up(base * 1.02**step, 3) for step in range(1, 200)]
    for scale in [least, *larger]:
        trial = game.with_pool_scale(scale)
        if target.met(assign(trial, end_shares(trial, start)).counts / game.clients):
            return scale
    return None


def least_from_anywhere(game: Game, target: ShareBound) -> float | None:
    """The least pool_scale at which every equilibrium meets the target, so every interior start does."""

    def states(trial: Game) -> list[Floats]:
        return [shares for found in equilibria(trial) for shares in (found.shares, *found.corners)]

    scale = _least(game, lambda trial: all(target.met_or_passed(trial, shares) for shares in states(trial)))
    return scale if scale is not None and all(map(target.met, states(game.with_pool_scale(scale)))) else None


def nearest_miss(game: Game, start: Floats, target: ShareBound) -> float:
    """The least pool_scale that brings `start` as near to an unreachable target as any does."""
    jump = least_from(game, start, target)
    scales = [_span(game)[1]] if jump is None else [jump * (1 - 2e-4), jump]
    best = min((end_shares(game.with_pool_scale(scale), start) for scale in scales), key=target.shortfall)
    reachable = ShareBound(target.weights, float(best @ target.weights), target.at_most, target.tier)
    scale = least_from(game, start, reachable)
    if scale is not None and reachable.met(end_shares(game.with_pool_scale(scale), start)):
        return scale
    return scales[0]


def cheapest_schedule(game: Game, start: Floats, target: ShareBound, constant: float) -> PushAndHold | None:
    """A large pool for a while, then the least that holds the target. `constant` is from `least_from`."""
    low, high = _span(game)
    scales = np.union1d(np.geomspace(low, high, 200), [t.pool_scale * (1 + 1e-6) for t in thresholds(game)])
    for scale in scales:
        hold = _round_up(scale * _HOLD_MARGIN, 4)
        if any(e.stable and target.met(e.shares) for e in equilibria(game.with_pool_scale(scale))):
            break
    else:
        return None
    if target.met(end_shares(game.with_pool_scale(constant), start)) and hold * _HOLD_MARGIN > constant:
        return None
    options = [_schedule(game, start, target, _round_up(max(constant, hold) * push, 3), hold) for push in _PUSHES]
    return min(filter(None, options), key=lambda schedule: schedule.extra, default=None)


def follow(game: Game, start: Floats, schedule: PushAndHold) -> Floats:
    """Where `start` ends under a schedule."""
    pushed = course(game.with_pool_scale(schedule.push), start, [schedule.time])[0]
    # A share too small for a float is still there, and may grow again.
    return end_shares(game.with_pool_scale(schedule.hold), np.maximum(pushed, 1e-300 * (start > 0)))


def _schedule(game: Game, start: Floats, target: ShareBound, push: float, hold: float) -> PushAndHold | None:
    def arrives(time: float) -> bool:
        return target.met_or_passed(game, follow(game, start, PushAndHold(push, time, hold, 0)))

    pushing = game.with_pool_scale(push)
    short, long = 0.0, 3 * settling(pushing, start).time
    if not long or arrives(short) or not arrives(long):
        return None
    for _ in range(10):
        middle = (short + long) / 2
        short, long = (short, middle) if arrives(middle) else (middle, long)
    time = _round_up(long * 1.1, 3)  # clear of the tipping point, so that the end is not left to chance
    end = follow(game, start, PushAndHold(push, time, hold, 0))
    pools = pushing.pool(course(pushing, start, np.linspace(0, time, 50)))
    extra = float(pools.mean() - game.with_pool_scale(hold).pool(end)) * time
    return PushAndHold(push, time, hold, extra) if target.met(end) else None


def _span(game: Game) -> tuple[float, float]:
    """Below and above these, pool_scale changes nothing more."""
    scales = [threshold.pool_scale for threshold in thresholds(game)] or [game.pool_scale or 1.0]
    return min(scales) * 1e-3, max(scales) * 2


def _least(game: Game, enough: Callable[[Game], bool]) -> float | None:
    """The threshold, rounded up to five digits: exactly on it the game is tied."""
    low, high = _span(game)
    if enough(game.with_pool_scale(0.0)):
        return 0.0
    while not enough(game.with_pool_scale(high)):
        if high > 1e3 * _span(game)[1]:  # leaving out tiers with no share can raise the thresholds
            return None
        low, high = high, high * 30
    while high > low * (1 + 2e-6):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if enough(game.with_pool_scale(middle)) else (middle, high)
    return _round_up(high * (1 + 1e-7), 5)


def _round_up(value: float, digits: int) -> float:
    step = 10.0 ** (math.floor(math.log10(value)) - digits + 1)
    return float(f"{math.ceil(value / step) * step:.{digits}g}")
