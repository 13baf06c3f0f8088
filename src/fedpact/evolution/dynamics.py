"""The replicator dynamics in one dimension.

x_n(t) ∝ x_n(0)·exp(speed·(y/σ_n − cost_n·t)) with ẏ = K(x). Integrating y keeps the shares on the simplex.
"""

import warnings
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import ODEintWarning, odeint

from fedpact.arrays import Floats, Ints, vector
from fedpact.errors import ConvergenceError, InputError
from fedpact.evolution.equilibria import Equilibrium, equilibria
from fedpact.evolution.game import Game

_GROWTH = 4.0  # each interval of a course is this many times longer than all before it
_MOST_INTERVALS = 150


@dataclass(frozen=True, eq=False)
class Ends:
    """Where many starts end: `shares[i]`, which belongs to `equilibria[which[i]]`, reached by `time[i]`."""

    equilibria: list[Equilibrium]
    which: Ints
    shares: Floats
    time: Floats


def course(game: Game, starts: ArrayLike, times: ArrayLike, tolerance: float = 1e-9) -> Floats:
    """Follow the shares of the tiers through time.

    Args:
        game: The tiers, their costs and the pool.
        starts: A share for each tier, or a row of them for each of many starts.
        times: When to look, in increasing order.
        tolerance: That of the integration.

    Returns:
        The shares: (times, tiers) for one start, and (times, starts, tiers) for many.

    Example:
        from fedpact.evolution import Game, course

        game = Game(sigma=[0.2, 1], cost=[0.5, 0.02], clients=100, pool_scale=2000, loss_floor=30, noise_weight=1)
        print(course(game, [1, 1], times=[0, 10, 100]))
    """
    moments = vector("time", times, least=0)
    if (np.diff(moments) < 0).any():
        raise InputError("The times must increase.")
    logs = _logs(game, np.atleast_2d(np.asarray(starts, dtype=float)))
    path = np.empty((len(moments), *logs.shape))
    now = 0.0
    done = int((moments == 0).sum())
    path[:done] = logs
    first = 64 * _time_scale(game, logs)
    while done < len(moments):
        end = min(max(first, now * _GROWTH**2), moments[-1])
        reached = int(np.searchsorted(moments, end, side="right"))
        interval = _advance(game, logs, np.append(moments[done:reached], end) - now, tolerance)
        path[done:reached] = interval[:-1]
        logs = interval[-1]
        now = end
        done = reached
    shares = _shares(path).transpose(0, 2, 1)
    return shares[:, 0] if np.ndim(starts) == 1 else shares


def ends(game: Game, starts: Floats, tolerance: float = 1e-7) -> Ends:
    """Follow starts with no zero share until each has reached an equilibrium.

    A start counts as arrived only at an equilibrium that does not repel, so that a slow transient, however
    still it looks, is never taken for the end.
    """
    targets = equilibria(game)
    logs = _logs(game, starts)
    which = np.full(len(starts), -1)
    final = np.empty_like(starts)
    time = np.zeros(len(starts))
    moving = np.arange(len(starts))
    now = 0.0
    span = _time_scale(game, logs)
    for interval in range(_MOST_INTERVALS):
        shares = _shares(logs).T
        for index, target in enumerate(targets):
            arrived = _near(target, shares, _arrival_radius(target, interval))
            if target.is_set:
                kept = shares[arrived] * np.isin(np.arange(game.tiers), target.support)
                final[moving[arrived]] = kept / kept.sum(axis=1, keepdims=True)
            else:
                final[moving[arrived]] = target.shares
            which[moving[arrived]] = index
            time[moving[arrived]] = now
        still_moving = which[moving] < 0
        logs = logs[:, still_moving]
        moving = moving[still_moving]
        if not len(moving):
            return Ends(targets, which, final, time)
        logs = _advance(game, logs, np.array([span]), tolerance)[-1]
        now += span
        span = now * (_GROWTH - 1)
    raise ConvergenceError(
        "The shares did not settle: the game lies within rounding of a tie. Change pool_scale slightly."
    )


def end_state(game: Game, start: ArrayLike | None = None) -> tuple[Floats, float]:
    """Find where one start ends. A tier with no share never gains one.

    Args:
        game: The tiers, their costs and the pool.
        start: A share for each tier. By default they are equal.

    Returns:
        The final shares, and a time by which they are reached.

    Example:
        from fedpact.evolution import Game, end_state

        game = Game(sigma=[0.2, 1], cost=[0.5, 0.02], clients=100, pool_scale=2000, loss_floor=30, noise_weight=1)
        shares, time = end_state(game, [0.4, 0.6])
    """
    shares = game.shares(start)
    used = np.flatnonzero(shares)
    found = ends(game.restricted(used), shares[None, used], tolerance=1e-10)
    final = np.zeros(game.tiers)
    final[used] = found.shares[0]
    return final, float(found.time[0])


def end_shares(game: Game, start: ArrayLike | None = None) -> Floats:
    """Where one start ends. Its course is followed only if there is more than one place to end."""
    if game.shares(start).all():
        targets = equilibria(game)
        if len(targets) == 1 and not targets[0].is_set:
            return targets[0].shares
    return end_state(game, start)[0]


def _arrival_radius(target: Equilibrium, interval: int) -> float:
    """How near a start must be to `target`, after so many intervals, to count as having arrived."""
    if interval == 0:  # a start that lies on an equilibrium stays there, even on an unstable one
        return 1e-13
    if target.stability == "unstable" and interval < _MOST_INTERVALS - 1:
        return 0.0
    if target.stability == "neutral" and not target.is_set:  # a zero eigenvalue makes the approach slow
        return 1e-4
    return 1e-7


def _near(target: Equilibrium, shares: Floats, radius: float) -> np.ndarray:
    game = target.game
    # K is compared too: with very unequal σ, a share too small to see can still set it.
    same_rate = np.abs(game.rate(shares) - game.rate(target.shares)) <= radius * game.rate(target.shares)
    if not target.is_set:
        return same_rate & (np.abs(shares - target.shares).max(axis=1) < radius)
    claims = shares @ game.tier_claims
    bounds = target.corners @ game.tier_claims
    within = (claims >= bounds.min() * (1 - 1e-4)) & (claims <= bounds.max() * (1 + 1e-4))
    return same_rate & within & (np.delete(shares, target.support, axis=1).sum(axis=1) < radius)


def _logs(game: Game, starts: Floats) -> Floats:
    """Log shares as (tiers, starts), the layout in which sums over tiers are fastest."""
    if starts.shape[1] != game.tiers or not (starts.min() >= 0 and 0 < starts.sum(axis=1).min() < np.inf):
        raise InputError(f"A start needs {game.tiers} shares, none negative and not all zero.")
    with np.errstate(divide="ignore"):
        return np.log(np.ascontiguousarray(starts.T) / starts.max(axis=1))


def _shares(logs: Floats) -> Floats:
    weights = np.exp(logs - logs.max(axis=-2, keepdims=True))
    return weights / weights.sum(axis=-2, keepdims=True)


def _time_scale(game: Game, logs: Floats) -> float:
    """About the time in which the fastest start's log shares change by one."""
    spread = game.rate(_shares(logs).T).max() * np.ptp(1 / game.sigma) + np.ptp(game.cost)
    return 1 / (game.speed * spread) if spread else 1.0


def _advance(game: Game, logs: Floats, spans: Floats, tolerance: float) -> Floats:
    """Log shares after each of `spans`: (spans, tiers, starts).

    The unknown is z = speed·(y − K₀·t), measured from each start's leading tier, so that it stays small
    however long the interval. All starts go to the solver as one system with a diagonal Jacobian.
    """
    lead = logs.argmax(axis=0)
    claim = (1 / game.sigma)[:, None] - 1 / game.sigma[lead]
    scale = float(np.ptp(1 / game.sigma)) or 1.0
    first_rate = game.rate(_shares(logs).T)
    length = spans[-1] * game.speed
    drift = (first_rate * claim - (game.cost[:, None] - game.cost[lead])) * length
    claim /= scale
    sums = np.stack([np.ones(game.tiers), game.tier_loss, game.tier_claims])
    work, drifted = np.empty_like(logs), np.empty_like(logs)

    @lru_cache(maxsize=1)  # the solver predicts and corrects at the same time
    def drift_to(fraction: float) -> Floats:
        return np.add(logs, np.multiply(drift, fraction, out=drifted), out=drifted)

    def slope(z: Floats, fraction: float) -> Floats:
        np.add(np.multiply(claim, z, out=work), drift_to(fraction), out=work)
        if work.max() > 100:  # the leading tier stays at zero, so only overflow can happen
            np.subtract(work, work.max(axis=0), out=work)
        total, loss, claims = sums @ np.exp(work, out=work)
        return (game.pool_scale * total * total / (loss * claims) - first_rate) * (length * scale)

    def jacobian(z: Floats, fraction: float) -> Floats:
        shares = _shares(logs + claim * z + drift * fraction)
        _, loss, claims = sums @ shares
        _, loss_change, claims_change = sums @ (shares * (claim - (shares * claim).sum(axis=0)))
        rate = game.pool_scale / (loss * claims)
        return -(rate * (loss_change / loss + claims_change / claims) * (length * scale))[None]

    fractions = np.concatenate([[0.0], spans / spans[-1]])
    # The rounding error of K, integrated over the interval, is the finest accuracy that can be asked for.
    floor = 1e-14 * first_rate * length * scale
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ODEintWarning)
        z, report = odeint(
            slope,
            np.zeros(logs.shape[1]),
            fractions,
            Dfun=jacobian,
            ml=0,
            mu=0,
            rtol=1e-13,
            atol=tolerance + floor,
            mxstep=20_000,
            full_output=True,
        )
    if report["message"] != "Integration successful.":
        raise ConvergenceError("The shares could not be followed. Bring the tiers' sigmas closer together.")
    moved = logs + claim * z[1:, None] + drift * fractions[1:, None, None]
    return moved - moved.max(axis=1, keepdims=True)
