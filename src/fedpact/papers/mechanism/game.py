"""Play P1's game out, and describe it."""

from dataclasses import replace
from decimal import ROUND_CEILING

import numpy as np

from fedpact import evolution
from fedpact.arrays import Bools, Floats, Ints
from fedpact.evolution import Equilibrium, Game
from fedpact.mechanisms.analysis import EquilibriumPlan, GamePlan, TierPlan
from fedpact.mechanisms.tender import PoolSettings, Tender
from fedpact.money import payable
from fedpact.papers.mechanism.tiers import TierChoices, choose_tiers, pool_pay


def play_among_owners(
    tender: Tender, pool: PoolSettings, game: Game, profits: Floats, accepted: Bools | None
) -> tuple[GamePlan, TierChoices]:
    """The game among a market's owners, from the most data to the least, who make `profits` on their data."""
    end, _ = evolution.end_state(game, game.shares(pool.start))
    choices = choose_tiers(game, evolution.assign(game, end), accepted)
    counts = np.bincount(choices.chosen, minlength=game.tiers)
    regrets = np.zeros(game.tiers)
    np.maximum.at(regrets, choices.chosen, choices.regrets)
    game = _with_base_reward(tender, pool, game, choices.gains + profits)
    return _described(tender, pool, game, end, counts, regrets, choices.stable), choices


def play_in_population(tender: Tender, pool: PoolSettings, game: Game) -> GamePlan:
    """The game among owners who have no names and no market. There may be far too many to list."""
    end, _ = evolution.end_state(game, game.shares(pool.start))
    found = evolution.assign(game, end)
    game = _with_base_reward(tender, pool, game, (pool_pay(game, found.counts) - game.cost)[found.counts > 0])
    return _described(tender, pool, game, end, found.counts, found.regrets, found.exists)


def _with_base_reward(tender: Tender, pool: PoolSettings, game: Game, nets: Floats) -> Game:
    """Unless it is stated, the least at which none of `nets` stays below zero."""
    if pool.base_reward is not None:
        return game
    return replace(game, base_reward=payable(max(0.0, round(-nets.min(), 9)), tender.currency, ROUND_CEILING))


def _described(
    tender: Tender, pool: PoolSettings, game: Game, end: Floats, counts: Ints, regrets: Floats, stable: bool | None
) -> GamePlan:
    tiers = [
        TierPlan(**dict(tier), owners=count, pool_pay=pay if count else None, regret=regret if count else None)
        for tier, count, pay, regret in zip(tender.tiers, counts.tolist(), pool_pay(game, counts), regrets, strict=True)
    ]
    return GamePlan(
        tiers=tiers,
        clients=game.clients,
        pool_scale=game.pool_scale,
        loss_floor=game.loss_floor,
        noise_weight=game.noise_weight,
        speed=game.speed,
        base_reward=game.base_reward,
        equilibria=tuple(describe_equilibrium(found) for found in evolution.equilibria(game)),
        start=game.shares(pool.start).tolist(),
        outcome=end.tolist(),
        pure_equilibrium=stable,
        pool=float(game.pool(counts / game.clients)),
    )


def describe_equilibrium(found: Equilibrium) -> EquilibriumPlan:
    """An equilibrium as a plan holds it."""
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


def played_game(plan: GamePlan) -> Game:
    """The game that a plan was made from."""
    sigma, cost = np.array([(tier.sigma, tier.cost) for tier in plan.tiers]).T
    scale, floor, weight = plan.pool_scale or 0.0, plan.loss_floor or 0.0, plan.noise_weight or 0.0
    return Game(sigma, cost, plan.clients, scale, floor, weight, plan.base_reward, plan.speed)
