"""What one owner gains by each way of cheating, and what that costs the model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from fedpact.arrays import apportion
from fedpact.contract import OwnerContract, Pay
from fedpact.errors import suggest
from fedpact.events import Stage, advance
from fedpact.experiments.dry_run import DryRun, DryRunResult, dry_run
from fedpact.experiments.estimates import Estimate, estimate, seeds_from
from fedpact.experiments.results import CheatResult, Stress
from fedpact.mechanisms.analysis import GamePlan
from fedpact.money import decimals_of, split_minor, to_major
from fedpact.papers.mechanism.game import played_game
from fedpact.papers.mechanism.tiers import pool_pay
from fedpact.parallel import Compute
from fedpact.planning.contract import contract_of
from fedpact.planning.planner import Planner
from fedpact.planning.results import Plan
from fedpact.planning.tender import tier_costs
from fedpact.scenario import Scenario, load
from fedpact.scenario.job import Job
from fedpact.scenario.market import Owner
from fedpact.scenario.payments import Cheat

_FALSE_COSTS = {"overstated-cost": 1.25, "understated-cost": 0.8}


@dataclass(frozen=True)
class _Strategy:
    run: DryRun | None
    """None if there is then no deal."""
    names: frozenset[str]
    cost: float
    """What the owner really bears: its data, its fixed cost and its privacy."""


def stress(scenario: Scenario, owner: str | None, seeds: int, compute: Compute) -> Stress:
    """Train once for each cheat and seed, and set each against honesty at the same seed."""
    if scenario.study:
        raise scenario.problem("is a study, which has no audits and no score to try cheats on. Give that of a model.")
    valuation = (
        (scenario.payments.valuation or "shapley") if scenario.market and not scenario.training.columns else None
    )
    job = Job(Job(load(scenario, {"cheats": None, "payments.valuation": valuation})).portable())
    scenario, plan = job.scenario, Planner(job, compute).plan(tries_values=False)
    honest, numbers = DryRun(contract_of(job, plan)), seeds_from(scenario.seed, seeds)
    owners = {terms.name: terms for terms in honest.contract.owners}
    name = max(owners, key=lambda name: owners[name].samples) if owner is None else owner
    if name not in owners:
        raise scenario.problem(f"{name!r} does not take part. {suggest(name, owners)}")
    strategies = dict(_strategies(job, plan, honest, owners[name]))
    tasks = {
        (cheat, seed): replace(strategy.run, overrides=strategy.run.overrides | {"seed": seed})
        for cheat, strategy in strategies.items()
        for seed in numbers
        if strategy.run
    }
    done = {}
    for key, result in compute.each(dry_run, scenario, tasks):
        done[key] = result
        advance(Stage.CHEATS, len(done), len(tasks))

    def profit(cheat: str, seed: int, rule: str) -> float:
        pay = done[cheat, seed].pay[rule] if (cheat, seed) in done else {}
        return sum(pay.get(alias, 0.0) for alias in sorted(strategies[cheat].names)) - strategies[cheat].cost

    def lost(cheat: str) -> Estimate | None:
        losses = [_score_lost(done["honest", seed], done.get((cheat, seed))) for seed in numbers]
        known = [loss for loss in losses if loss is not None]
        return estimate(known) if known else None

    rules = ("papers", "blend", "contribution") if valuation else ("papers",)
    return Stress(
        owner=name,
        currency=plan.currency,
        metric=plan.metric,
        seeds=seeds,
        audit=scenario.payments.audit,
        honest_profit={rule: estimate(profit("honest", seed, rule) for seed in numbers) for rule in rules},
        cheats=tuple(
            CheatResult(
                cheat=cheat,
                caught=sum(bool(done[cheat, seed].flagged & strategy.names) for seed in numbers if strategy.run)
                / seeds,
                accuracy_lost=lost(cheat),
                gain={r: estimate(profit(cheat, s, r) - profit("honest", s, r) for s in numbers) for r in rules},
            )
            for cheat, strategy in strategies.items()
            if cheat != "honest"
        ),
    )


def _score_lost(honest: DryRunResult, cheated: DryRunResult | None) -> float | None:
    """None if either score is unknown. A cheat that leads to no deal leaves the publisher with its baseline."""
    left = cheated.federated if cheated else honest.baseline
    return None if honest.federated is None or left is None else honest.federated - left


def _strategies(job: Job, plan: Plan, honest: DryRun, owner: OwnerContract) -> Iterator[tuple[str, _Strategy]]:
    name, names = owner.name, frozenset([owner.name])
    yield "honest", _Strategy(honest, names, _cost(job, owner))
    for cheat in (cheat for cheat in get_args(Cheat) if cheat != "false-appraisal" or owner.appraisal):
        yield cheat, _Strategy(replace(honest, overrides={"cheats": {name: cheat}}), names, _cost(job, owner, cheat))
    if owner.samples > 1:
        yield "two-names", _two_names(job, plan, honest, owner)
    market, stated = job.scenario.market, _as_it_bid(job, name)
    if stated and stated.unit_cost and not stated.has_agreed_terms:
        for cheat, factor in _FALSE_COSTS.items():
            overrides: dict[str, Any] = {f"market.owners.{name}.unit_cost": stated.unit_cost * factor}
            if market and (job.mechanism.binding or market.bids is not None):  # the roster is the publisher's guess
                said = [bid.model_dump(exclude_none=True) for bid in market.bids or ()]
                said = said or [{"name": other.name} for other in job.owners]
                false_cost = {"unit_cost": stated.unit_cost * factor}
                overrides = {"market.bids": [bid | false_cost if bid["name"] == name else bid for bid in said]}
            misled = Job(load(job.scenario, overrides))
            plan = Planner(misled).plan(tries_values=False)
            lie = None if plan.market and plan.market.no_deal else DryRun(contract_of(misled, plan), overrides)
            won = [other for other in lie.contract.owners if other.name == name] if lie else []
            yield cheat, _Strategy(lie, names, sum(_cost(job, terms) for terms in won))


def _as_it_bid(job: Job, name: str) -> Owner | None:
    owners = job.scenario.market.as_bid() if job.scenario.market else []
    return next((owner for owner in owners if owner and owner.name == name), None)


def _cost(job: Job, owner: OwnerContract, cheat: str = "") -> float:
    """A cheat saves the data that it does without, and the privacy that it does not give up."""
    data = fixed = privacy = 0.0
    if stated := _as_it_bid(job, owner.name):
        wages = float(to_major(sum(owner.worker_pay), decimals_of(job.scenario.currency)))
        data = stated.unit_cost * owner.samples if stated.unit_cost else wages
        fixed = stated.fixed_cost
    if noise := owner.noise:
        rounds = job.training.planned_rounds
        given = {"zeros": 0, "pure-noise": 0, "replay": 1, "drop-out": rounds // 2}.get(cheat, rounds)
        real = replace(noise, sigma=2 * noise.sigma) if cheat == "extra-noise" else noise
        leaked = real.leakage(given) * (given / rounds if real.unit == "client" else 1) if given else 0
        (tier,) = (tier for tier in job.tiers if tier.name == owner.tier)
        privacy = (tier_costs(job.design, stated)[tier.name] if stated else tier.cost) * leaked / noise.leakage(rounds)
    return (
        data * {"zeros": 0, "pure-noise": 0, "false-appraisal": 0, "inflated-samples": 0.5}.get(cheat, 1)
        + fixed
        + privacy
    )


def _two_names(job: Job, plan: Plan, honest: DryRun, owner: OwnerContract) -> _Strategy:
    """The owner splits its samples and its data pay between two names in the same tier. Each claims on the pool."""
    alias, contract = f"{owner.name}\n2", honest.contract  # no roster has such a name
    halves = [
        owner.model_copy(
            update={
                "name": name,
                "samples": samples,
                "rows": owner.rows and max(samples, owner.rows // 2),
                "pay": owner.pay.model_copy(update=pay),
            }
        )
        for name, samples, pay in zip(
            (owner.name, alias), apportion(owner.samples, [1, 1]), _halved(owner.pay), strict=True
        )
    ]
    owners = [*(halves[0] if other is owner else other for other in contract.owners), halves[1]]
    if plan.privacy and owner.pay.pool:
        owners = _with_pool_shared_anew(plan.privacy, owners, contract.decimals)
    overrides = {}
    if owner_rows := job.dataset.owner_rows:
        rows = owner_rows[owner.name]
        split = {**owner_rows, owner.name: rows[::2], alias: rows[1::2]}
        overrides["training.dataset"] = replace(job.dataset, owner_rows=split)
    posing = DryRun(contract.model_copy(update={"owners": tuple(owners)}), overrides)
    return _Strategy(posing, frozenset([owner.name, alias]), _cost(job, owner))


def _halved(pay: Pay) -> list[dict[str, int]]:
    pairs = zip(apportion(pay.data, [1, 1]), apportion(pay.guaranteed, [1, 1]), strict=True)
    return [{"data": data, "guaranteed": guaranteed} for data, guaranteed in pairs]


def _with_pool_shared_anew(game: GamePlan, owners: list[OwnerContract], decimals: int) -> list[OwnerContract]:
    places = {tier.name: place for place, tier in enumerate(game.tiers)}
    tiers = {owner.name: places[str(owner.tier)] for owner in owners if owner.pay.pool}
    counts = np.bincount(list(tiers.values()), minlength=len(places))
    each = pool_pay(replace(played_game(game), clients=len(tiers)), counts)
    shares = split_minor([each[tiers[owner.name]] if owner.name in tiers else 0 for owner in owners], decimals)
    return [
        owner.model_copy(update={"pay": owner.pay.model_copy(update={"pool": share})})
        for owner, share in zip(owners, shares, strict=True)
    ]
