"""`design`: what to offer so that owners end at a target."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from fedpact.arrays import Floats
from fedpact.errors import InputError, suggest
from fedpact.events import Stage, advance
from fedpact.evolution import Game, assign, end_state, steering, thresholds
from fedpact.evolution.branches import Change
from fedpact.evolution.hull import lower_hull
from fedpact.evolution.settling import settling
from fedpact.evolution.steering import ShareBound
from fedpact.papers.evolve import game_for
from fedpact.planning.results import PrivacyPlan
from fedpact.records import Record, Tabular
from fedpact.scenario import Scenario, load


class Goal(Record):
    """Where owners should end."""

    measure: Literal["share", "noise", "loss"]
    """A tier's least share, the greatest mean σ, or the greatest loss."""
    bound: float
    tier: str | None = None


class ConstantPool(Record):
    """A pool_scale, and what came of running the game forward with it."""

    pool_scale: float
    a: float | None
    """The same as P1's large-population parameter, where the scenario uses that."""
    base_reward: float
    """The least at which nobody loses in the end state."""
    pool: float
    outcome: tuple[float, ...]
    value: float
    """The goal's measure at the outcome."""
    settling_time: float
    whole_owners_value: float
    """The same measure for whole owners, each of whom moves the pool."""


class Schedule(Record):
    """One pool_scale until `push_time`, and another from then on."""

    push_pool_scale: float
    push_time: float
    hold_pool_scale: float
    base_reward: float
    pool: float
    """In the end state."""
    outcome: tuple[float, ...]


class TippingPoint(Record):
    """A pool_scale at which the equilibria change."""

    pool_scale: float
    change: Change
    shares: tuple[float, ...]


class Design(Tabular):
    """The pools that reach a goal, or why none does."""

    format: int = 1
    goal: Goal
    from_start: ConstantPool | None
    for_whole_owners: float | None
    """The least pool_scale found, from that of `from_start` up, at which a plan's whole owners meet the goal too."""
    from_every_start: ConstantPool | None
    schedule: Schedule | None
    """A large pool for a while and a smaller one afterwards, where that ends cheaper."""
    unreachable: str | None
    """Why no constant pool reaches the goal from the start."""
    nearest: ConstantPool | None
    tipping_points: tuple[TippingPoint, ...]
    privacy: PrivacyPlan

    def _rows(self) -> Sequence[Record]:
        return [offer for offer in (self.from_start, self.from_every_start, self.nearest) if offer]


def goal_of(tier: str | None, share: float | None, max_noise: float | None, max_loss: float | None) -> Goal:
    """The one goal among the arguments of `design`."""
    bounds = {"share": 1.0 if tier and share is None else share, "noise": max_noise, "loss": max_loss}
    given = [(measure, bound) for measure, bound in bounds.items() if bound is not None]
    if len(given) != 1 or (share is not None and tier is None):
        raise InputError("Give one target: `tier=` with `share=`, or `max_noise=`, or `max_loss=`.")
    ((measure, bound),) = given
    if not 0 < bound <= (1 if measure == "share" else 1e300):
        raise InputError(f"The target's {measure} is {bound}. Give a number above 0, and for a share at most 1.")
    return Goal(measure=measure, bound=bound, tier=tier)


def bound_of(goal: Goal, game: Game, names: list[str]) -> ShareBound:
    """`goal` as weights on the tiers, which have these `names`."""
    if goal.tier is None:
        return ShareBound(game.sigma if goal.measure == "noise" else game.tier_loss, goal.bound, at_most=True)
    if goal.tier not in names:
        raise InputError(f"There is no tier {goal.tier!r}. {suggest(goal.tier, names)}")
    tier = names.index(goal.tier)
    return ShareBound(np.eye(1, game.tiers, tier)[0], goal.bound, at_most=False, tier=tier)


def cheapest_pool(scenario: Scenario, goal: Goal, start: Sequence[float] | None) -> Design:
    """Search for the least pool_scale that meets `goal`, and check each answer by running it forward."""
    section = scenario.privacy
    if section and section.pool_scale is None and section.a is None and not scenario.market:
        scenario = load(scenario, {"privacy.pool_scale": 0})
    privacy, game, first = game_for(scenario, start)
    target = bound_of(goal, game, [tier.name for tier in privacy.tiers])

    def offer(pool_scale: float, origin: Floats) -> ConstantPool:
        offered = game.with_pool_scale(pool_scale)
        settled = settling(offered, origin)
        return ConstantPool(
            pool_scale=pool_scale,
            a=pool_scale / (game.noise_weight * game.clients**2) if section and section.a is not None else None,
            base_reward=_least_base_reward(offered, settled.end),
            pool=offered.pool(settled.end),
            outcome=settled.end.tolist(),
            value=settled.end @ target.weights,
            settling_time=settled.time,
            whole_owners_value=assign(offered, settled.end).counts @ target.weights / game.clients,
        )

    constant = steering.least_from(game, first, target)
    advance(Stage.POOL_SEARCH, 1, 3)
    reached = constant is not None and target.met(end_state(game.with_pool_scale(constant), first)[0])
    everywhere = steering.least_from_anywhere(game, target)
    nearest = None if reached else offer(steering.nearest_miss(game, first, target), first)
    advance(Stage.POOL_SEARCH, 2, 3)
    steps, schedule = steering.cheapest_schedule(game, first, target, constant) if constant else None, None
    if steps:
        held, end = game.with_pool_scale(steps.hold), steering.follow(game, first, steps)
        schedule = Schedule(
            push_pool_scale=steps.push,
            push_time=steps.time,
            hold_pool_scale=steps.hold,
            base_reward=_least_base_reward(held, end),
            pool=held.pool(end),
            outcome=end.tolist(),
        )
    advance(Stage.POOL_SEARCH, 3, 3)
    return Design(
        goal=goal,
        from_start=offer(constant, first) if reached and constant is not None else None,
        for_whole_owners=steering.least_for_whole_owners(game, first, target, constant or 0.0) if reached else None,
        from_every_start=None if everywhere is None else offer(everywhere, first if first.all() else game.shares()),
        schedule=schedule,
        unreachable=None if reached else _why_unreachable(game, first, target),
        nearest=nearest,
        tipping_points=tuple(
            TippingPoint(pool_scale=t.pool_scale, change=t.change, shares=t.shares.tolist()) for t in thresholds(game)
        ),
        privacy=privacy,
    )


def _least_base_reward(game: Game, shares: Floats) -> float:
    return max(0.0, float((game.cost - game.rate(shares) / game.sigma)[shares > 0].max()))


def _why_unreachable(game: Game, start: Floats, target: ShareBound) -> str:
    used = np.flatnonzero(start)
    if target.tier is None:
        if target.weights.min() <= target.bound:
            return "Every tier that is quiet enough starts empty, so there is nobody in it to copy."
        return f"Even with every owner in the quietest tier it is {target.weights.min():.6g}. Add a quieter tier."
    if not start[target.tier]:
        return "That tier starts empty, so there is nobody in it to copy. Give it a starting share."
    hull = lower_hull(game.restricted(used))
    best_replies = used[hull.members]
    undercut = (game.sigma <= game.sigma[target.tier]) & (game.cost < game.cost[target.tier]) & (start > 0)
    if target.tier not in best_replies or undercut.any():
        return "Whatever the pool, another tier pays better. Lower this tier's cost or its noise."
    return "As the pool grows, owners pass on to other tiers before this one has that share."
