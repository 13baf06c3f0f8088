"""A scenario's privacy game: its tiers, its equilibria and a tier for each owner."""

from dataclasses import replace
from decimal import ROUND_CEILING

import numpy as np

from fedpact import evolution
from fedpact.basics import Ints
from fedpact.evolution import Equilibrium, Game
from fedpact.planning.results import EquilibriumPlan, OwnerPlan, OwnerTier, PrivacyPlan, TierPlan
from fedpact.scenario import Scenario
from fedpact.scenario.privacy import Privacy, Tier
from fedpact.settlement.money import payable


def resolve_tiers(scenario: Scenario, section: Privacy) -> tuple[TierPlan, ...]:
    return tuple(_resolve(scenario, section, tier) for tier in section.tiers)


def _resolve(scenario: Scenario, section: Privacy, tier: Tier) -> TierPlan:
    """Work out whichever of σ, ε and cost the tier leaves out, from stated settings alone."""
    round_keys = [] if tier.local_steps else ["local_steps"]
    round_keys += ["learning_rate"] if section.unit == "client" else []
    run_keys = [*round_keys, "rounds"]

    def require(keys: list[str], wanted: str) -> None:
        if not scenario.states(*keys):
            missing = " and ".join(f"training.{key}" for key in keys if not scenario.states(key))
            raise scenario.problem(f"privacy.tiers.{tier.name} needs its {wanted}. Give that, or {missing}.")

    rounds = scenario.training.planned_rounds
    noise = scenario.noise(tier.sigma or 1.0, tier.local_steps)
    if tier.epsilon is not None:
        require(run_keys, "sigma")
        noise = noise.calibrated(tier.epsilon, rounds)
    cost = tier.cost
    if cost is None:
        require(round_keys if section.unit == "client" else run_keys, "cost")
        by_epsilon = section.unit == "record" and tier.epsilon
        cost = section.leak_price * (by_epsilon or noise.leakage(rounds))
    return TierPlan(
        name=tier.name,
        sigma=noise.sigma,
        local_steps=noise.local_steps if tier.local_steps or scenario.states("local_steps") else None,
        cost=cost,
        epsilon=tier.epsilon or (noise.epsilon(rounds) if scenario.states(*run_keys) else None),
    )


def missing_constants(section: Privacy) -> list[str]:
    """The keys of the game that are left to be measured or chosen."""
    keys = (
        ()
        if section.a is not None
        else ("pool_scale",)
        if section.bound
        else ("loss_floor", "noise_weight", "pool_scale")
    )
    return [key for key in keys if getattr(section, key) is None]


def game_of(section: Privacy, tiers: tuple[TierPlan, ...], clients: int) -> Game:
    scale, floor, weight = section.pool_scale or 0.0, section.loss_floor or 0.0, section.noise_weight or 0.0
    if section.bound:
        floor, weight = evolution.convergence_bound(**section.bound.model_dump(), tiers=len(tiers))
    if section.a is not None:
        floor, weight = 0.0, weight or 1.0
        scale = section.a * weight * clients**2
    sigma, cost = np.array([(tier.sigma, tier.cost) for tier in tiers]).T
    return Game(sigma, cost, clients, scale, floor, weight, section.base_reward or 0.0, section.speed)


def describe_equilibrium(found: Equilibrium) -> EquilibriumPlan:
    game, shares = found.game, found.shares
    return EquilibriumPlan(
        shares=shares.tolist(),
        stable=found.stable,
        stability=found.stability,
        corners=found.corners.tolist(),
        eigenvalues=found.eigenvalues.tolist(),
        pool=float(game.pool(shares)),
        loss=float(game.loss(shares)),
        utilities=game.utilities(shares).tolist(),
    )


def deal_tiers(game: Game, counts: Ints, samples: list[float]) -> Ints:
    """A tier for each owner. The game treats owners alike, so the most data goes with the least noise."""
    quietest_first = np.argsort(game.sigma, kind="stable")
    tiers = np.empty(len(samples), dtype=np.int64)
    tiers[np.argsort(np.negative(samples), kind="stable")] = np.repeat(quietest_first, counts[quietest_first])
    return tiers


def describe_privacy(
    scenario: Scenario, section: Privacy, tiers: tuple[TierPlan, ...], game: Game, members: list[OwnerPlan]
) -> PrivacyPlan:
    """Play `game`. `members` are the market's owners, or none in a scenario without a market."""
    start = game.shares(section.start)
    outcome, _ = evolution.end_state(game, start)
    assignment = evolution.assign(game, outcome)
    shares = assignment.counts / game.clients
    pool_pay = game.rate(shares) / game.sigma
    chosen = deal_tiers(game, assignment.counts, [m.samples for m in members]) if members else np.flatnonzero(shares)
    net = (pool_pay - game.cost)[chosen] + np.array([member.utility for member in members] or [0.0])
    if section.base_reward is None:
        game = replace(game, base_reward=payable(max(0.0, round(-net.min(), 9)), scenario.currency, ROUND_CEILING))

    def played(index: int) -> TierPlan:
        count = int(assignment.counts[index])
        facts = {"pool_pay": float(pool_pay[index]), "regret": float(assignment.regrets[index])} if count else {}
        return tiers[index].model_copy(update={"owners": count, **facts})

    owners = [
        OwnerTier(
            name=member.name,
            tier=tiers[tier].name,
            epsilon=tiers[tier].epsilon,
            regret=assignment.regrets[tier],
            total_pay=member.payment + pool_pay[tier] + game.base_reward,
            net=before_base + game.base_reward,
        )
        for member, tier, before_base in zip(members, chosen, net, strict=False)
    ]
    return PrivacyPlan(
        unit=section.unit,
        delta=section.delta,
        tiers=tuple(played(index) for index in range(len(tiers))),
        clients=game.clients,
        pool_scale=game.pool_scale,
        loss_floor=game.loss_floor,
        noise_weight=game.noise_weight,
        speed=game.speed,
        base_reward=game.base_reward,
        equilibria=tuple(describe_equilibrium(found) for found in evolution.equilibria(game)),
        start=start.tolist(),
        outcome=outcome.tolist(),
        pure_equilibrium=assignment.exists,
        pool=float(game.pool(shares)),
        owners=tuple(owners),
    )


def played_game(plan: PrivacyPlan) -> Game:
    """The game that a plan was made from."""
    sigma, cost = np.array([(tier.sigma, tier.cost) for tier in plan.tiers]).T
    scale, floor, weight = plan.pool_scale or 0.0, plan.loss_floor or 0.0, plan.noise_weight or 0.0
    return Game(sigma, cost, plan.clients, scale, floor, weight, plan.base_reward, plan.speed)
