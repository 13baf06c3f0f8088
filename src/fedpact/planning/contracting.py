"""What a plan commits the publisher and the owners to."""

import math

from fedpact.errors import FedpactError
from fedpact.planning.market import capacities_of
from fedpact.planning.results import Plan
from fedpact.planning.workers import work
from fedpact.scenario import Scenario
from fedpact.scenario.fields import MAX_OWNERS
from fedpact.scenario.job import rows_held
from fedpact.settlement.money import decimals_of
from fedpact.settlement.records import Contract, Party, Pool


def contract_of(scenario: Scenario, plan: Plan) -> Contract:
    if plan.market and plan.market.no_deal:
        raise FedpactError(f"There is no deal, so there is nothing to run. {plan.market.no_deal}")
    privacy, pool = plan.privacy, None
    if privacy:
        pool = Pool(
            scale=privacy.pool_scale,
            loss_floor=privacy.loss_floor,
            noise_weight=privacy.noise_weight,
            base_reward=privacy.base_reward,
        )
    decimals = decimals_of(plan.currency)
    if plan.total_pay * 10**decimals > 2**53:
        raise scenario.problem("the plan pays too much to count exactly. State money in a larger unit.")
    owners = plan.market.owners if plan.market else ()
    return Contract(
        currency=plan.currency,
        decimals=decimals,
        budget=plan.market.budget if plan.market else 0.0,
        pool=pool,
        parties=tuple(_sellers(scenario, plan) if plan.market else _population(scenario, plan)),
        outsiders={place: owner.name for place, owner in enumerate(owners) if owner.excluded},
        rounds=scenario.training.rounds,
        by_contribution=scenario.payments.by_contribution,
    )


def _sellers(scenario: Scenario, plan: Plan) -> list[Party]:
    tiers = {tier.name: tier for tier in plan.privacy.tiers} if plan.privacy else {}
    tier_of = {owner.name: tiers[owner.tier] for owner in plan.privacy.owners} if plan.privacy else {}
    parties, capacities, usual = [], capacities_of(scenario), (plan.market and plan.market.price) or 1.0
    for place, owner in enumerate(plan.market.owners if plan.market else ()):
        if owner.excluded:
            continue
        tier, brought, earnings = tier_of.get(owner.name), owner.samples, list[float]()
        if owner.crew:
            brought, earnings = work(scenario, place, owner.crew)
            # Unpaid workers may bring more than the owner means to sell.
            brought = min(brought, owner.samples if owner.crew.status == "free" else capacities[place])
        # Under a mechanism that pays owners unequally for a sample, claims follow the payments.
        rate = 1 if math.isclose(price := owner.payment / owner.samples, usual, rel_tol=1e-9) else price / usual
        parties.append(
            Party(
                name=owner.name,
                claim=rate * (brought or 1.0),
                samples=max(1, math.floor(min(brought + 0.5, capacities[place]))),
                tier=tier and tier.name,
                sigma=tier and tier.sigma,
                worker_earnings=earnings,
            )
        )
    return parties


def _population(scenario: Scenario, plan: Plan) -> list[Party]:
    samples, tiers = scenario.training.samples_per_owner, plan.privacy.tiers if plan.privacy else ()
    held = rows_held(scenario)
    if samples is None and not held:
        raise scenario.problem("a run needs each owner's samples. Add a [market], or training.samples_per_owner.")
    if sum(tier.owners or 0 for tier in tiers) > MAX_OWNERS:
        raise scenario.problem(f"a run can have at most {MAX_OWNERS:,} owners. Lower privacy.clients.")
    taken = [tier for tier in tiers for _ in range(tier.owners or 0)]
    sizes = held or {f"owner {number + 1}": samples or 0 for number in range(len(taken))}
    if len(sizes) != len(taken):
        raise scenario.problem(f"training.dataset has {len(sizes):,} owners. Set privacy.clients to that.")
    return [
        Party(name=name, claim=1, samples=min(size, samples or size), tier=tier.name, sigma=tier.sigma)
        for (name, size), tier in zip(sizes.items(), taken, strict=True)
    ]
