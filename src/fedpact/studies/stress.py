"""What one owner gains by each way of cheating, and what that costs the model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, get_args

from fedpact.basics import Progress
from fedpact.errors import suggest
from fedpact.parallel import Compute
from fedpact.planning.contracting import contract_of
from fedpact.planning.planner import Planner
from fedpact.planning.results import Plan
from fedpact.scenario import Scenario, load
from fedpact.scenario.job import load_dataset, portable
from fedpact.scenario.payments import Cheat
from fedpact.settlement.records import Party
from fedpact.studies.dry_run import DryRun, rehearse
from fedpact.studies.estimates import estimate, seeds_from
from fedpact.studies.results import CheatResult, Stress

_FALSE_COSTS = {"overstated-cost": 1.25, "understated-cost": 0.8}


@dataclass(frozen=True)
class _Ploy:
    dry_run: DryRun | None
    """None if there is then no deal."""
    names: frozenset[str]
    cost: float
    """What the owner really bears: its data, its fixed cost and its privacy."""


def stress(scenario: Scenario, owner: str | None, seeds: int, compute: Compute, progress: Progress) -> Stress:
    valuation = scenario.market and (scenario.payments.valuation or "shapley")
    scenario = portable(load(scenario, {"cheats": None, "payments.valuation": valuation}))
    plan = Planner(scenario, progress, compute).plan()
    honest, numbers = DryRun({}, plan, contract_of(scenario, plan)), seeds_from(scenario.seed, seeds)
    parties = {party.name: party for party in honest.contract.parties}
    name = max(parties, key=lambda name: parties[name].samples) if owner is None else owner
    if name not in parties:
        raise scenario.problem(f"{name!r} does not take part. {suggest(name, parties)}")
    ploys = dict(_ploys(scenario, honest, parties[name], progress))
    tasks = {
        (cheat, seed): replace(ploy.dry_run, overrides=ploy.dry_run.overrides | {"seed": seed})
        for cheat, ploy in ploys.items()
        for seed in numbers
        if ploy.dry_run
    }
    done = {}
    for key, rehearsed in compute.each(rehearse, scenario, tasks):
        done[key] = rehearsed
        progress("Playing cheats", len(done), len(tasks))

    def profit(cheat: str, seed: int, rule: str) -> float:
        pay = done[cheat, seed].pay[rule] if (cheat, seed) in done else {}
        return sum(pay.get(alias, 0.0) for alias in sorted(ploys[cheat].names)) - ploys[cheat].cost

    def lost(cheat: str, seed: int) -> float:
        return done["honest", seed].accuracy - (done[cheat, seed].accuracy if (cheat, seed) in done else 0)

    rules = ("papers", "blend", "contribution") if scenario.market else ("papers",)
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
                caught=sum(bool(done[cheat, seed].flagged & ploy.names) for seed in numbers if ploy.dry_run) / seeds,
                accuracy_lost=estimate(lost(cheat, seed) for seed in numbers),
                gain={r: estimate(profit(cheat, s, r) - profit("honest", s, r) for s in numbers) for r in rules},
            )
            for cheat, ploy in ploys.items()
            if cheat != "honest"
        ),
    )


def _ploys(scenario: Scenario, honest: DryRun, party: Party, progress: Progress) -> Iterator[tuple[str, _Ploy]]:
    name, names = party.name, frozenset([party.name])
    yield "honest", _Ploy(honest, names, _cost(scenario, honest.plan, party))
    for cheat in get_args(Cheat):
        cheating = replace(honest, overrides={"cheats": {name: cheat}})
        yield cheat, _Ploy(cheating, names, _cost(scenario, honest.plan, party, cheat))
    if party.samples > 1:
        yield "two-names", _two_names(scenario, honest, party)
    owners = scenario.market.owners if scenario.market else ()
    if unit_cost := next((owner.unit_cost for owner in owners if owner.name == name), None):
        for cheat, factor in _FALSE_COSTS.items():
            overrides: dict[str, Any] = {f"market.owners.{name}.unit_cost": unit_cost * factor}
            told = load(scenario, overrides)
            plan = Planner(told, progress).plan()
            lie = DryRun(overrides, plan, contract_of(told, plan)) if plan.market and plan.market.budget else None
            parties = [other for other in lie.contract.parties if other.name == name] if lie else []
            yield cheat, _Ploy(lie, names, sum(_cost(scenario, plan, other) for other in parties))


def _cost(scenario: Scenario, plan: Plan, party: Party, cheat: str = "") -> float:
    """A cheat saves the data that it does without, and the privacy that it does not give up."""
    data = fixed = privacy = 0.0
    for owner in scenario.market.owners if scenario.market else ():
        if owner.name == party.name:
            data = owner.unit_cost * party.samples if owner.unit_cost else sum(party.worker_earnings)
            fixed = owner.fixed_cost
    rounds = scenario.training.planned_rounds
    for tier in plan.privacy.tiers if plan.privacy else ():
        if tier.name == party.tier:
            given = {"zeros": 0, "pure-noise": 0, "replay": 1, "drop-out": rounds // 2}.get(cheat, rounds)
            real = scenario.noise(tier.sigma * (2 if cheat == "extra-noise" else 1), tier.local_steps)
            leaked = real.leakage(given) * (given / rounds if real.unit == "client" else 1) if given else 0
            privacy = tier.cost * leaked / scenario.noise(tier.sigma, tier.local_steps).leakage(rounds)
    return data * {"zeros": 0, "pure-noise": 0, "inflated-samples": 0.5}.get(cheat, 1) + fixed + privacy


def _two_names(scenario: Scenario, honest: DryRun, party: Party) -> _Ploy:
    """The owner splits its samples between two names in the same tier."""
    alias, half, data = f"{party.name}\n2", party.samples // 2, load_dataset(scenario)  # no roster has such a name
    first = party.model_copy(update={"claim": party.claim / 2, "samples": party.samples - half})
    second = first.model_copy(update={"name": alias, "samples": half})
    parties = (*(first if other is party else other for other in honest.contract.parties), second)
    overrides = {}
    if data.owner_rows:
        rows = data.owner_rows[party.name]
        owner_rows = {**data.owner_rows, party.name: rows[::2], alias: rows[1::2]}
        overrides["training.dataset"] = replace(data, owner_rows=owner_rows)
    dry_run = DryRun(overrides, honest.plan, honest.contract.model_copy(update={"parties": parties}))
    return _Ploy(dry_run, frozenset([party.name, alias]), _cost(scenario, honest.plan, party))
