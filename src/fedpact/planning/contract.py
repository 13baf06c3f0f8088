"""Draw up the contract that a plan leads to."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fedpact.arrays import apportion
from fedpact.contract import RULES, Contract, OwnerContract, Pay, TrainingSettings, Valuation
from fedpact.contract.stopping import Ceiling, ceilings
from fedpact.errors import FedpactError
from fedpact.mechanisms.lists.records import PriceLine
from fedpact.money import decimals_of, split_minor, to_minor
from fedpact.planning.results import MarketPlan, Plan, PrivacyPlan
from fedpact.planning.workers import work
from fedpact.privacy import Noise
from fedpact.scenario.fields import MAX_OWNERS
from fedpact.scenario.job import Job

SERVER_STEP = "training.server_learning_rate"


@dataclass(frozen=True)
class _Terms:
    """One owner's terms, before money is rounded."""

    name: str
    samples: int
    tier: str | None
    data: float = 0.0
    pool: float = 0.0
    base: float = 0.0
    wages: Sequence[float] = ()
    agreed: bool = False


def contract_of(job: Job, plan: Plan) -> Contract:
    """Whole samples and whole minor units for each owner. Owners with workers have them collect their data first."""
    scenario, payments, decimals = job.scenario, job.scenario.payments, decimals_of(plan.currency)
    if plan.market and plan.market.no_deal:
        raise FedpactError(
            " ".join(["There is no deal, so there is nothing to run.", plan.market.no_deal, *plan.advice])
        )
    if plan.total_pay * 10**decimals > 2**53:
        raise scenario.problem("the plan pays too much to count exactly. State money in a larger unit.")
    terms = _market_terms(job, plan.market, plan.privacy) if plan.market else _population_terms(job, plan.privacy)
    noises = {tier.name: job.noise(tier.sigma, tier.local_steps) for tier in job.tiers if tier.sigma}
    appraisals = {
        o.name: o.appraisal for o in (plan.market.owners if plan.market else ()) if o.appraisal and o.appraisal.epsilon
    }
    # An owner who answered no appraisal has spent nothing on one.
    unappraised = {name: replace(noise, appraisal_sigma=None) for name, noise in noises.items()}
    limits = scenario.max_epsilons
    declared = {owner.name: round(owner.capacity) for owner in job.owners if owner.capacity} | job.declared_rows
    owners = []
    for party, pay in zip(terms, _pay(plan, terms, payments.by_contribution), strict=True):
        if party.name in limits and party.tier not in noises:
            mend = "Give the tier an epsilon." if party.tier else "Add a [privacy] section."
            raise scenario.problem(f"{party.name} has a max_epsilon, but no noise is added. {mend}")
        owners.append(
            OwnerContract(
                name=party.name,
                samples=party.samples,
                rows=max(party.samples, declared[party.name]) if party.name in declared else None,
                tier=party.tier,
                noise=(noises if party.name in appraisals else unappraised).get(party.tier or ""),
                appraisal=appraisals.get(party.name),
                max_epsilon=limits.get(party.name),
                pay=pay,
                agreed=party.agreed,
                worker_pay=split_minor(party.wages, decimals),
            )
        )
    lists = {owner.name: owner.price_list or () for owner in (plan.market.owners if plan.market else ())}
    for place, owner in enumerate(owners):
        if (limits_of_pay := ceilings_of(owner, lists.get(owner.name, ()), noises, decimals)) is not None:
            owners[place] = owner.model_copy(update={"ceilings": limits_of_pay})
    method = payments.chosen_valuation
    return Contract(
        currency=plan.currency,
        decimals=decimals,
        training=_settings(job, plan, owners),
        owners=owners,
        outsiders={place: o.name for place, o in enumerate(plan.market.owners if plan.market else ()) if o.excluded},
        by_contribution=payments.by_contribution,
        valuation=Valuation(method=method, **payments.model_dump()) if method else None,
        audit_policy=payments.audit,
        rules=RULES,
    )


def ceilings_of(
    owner: OwnerContract, lines: Sequence[PriceLine], tiers: Mapping[str, Noise], decimals: int
) -> tuple[Ceiling, ...] | None:
    """On its pay for a part of the rounds. None unless it took one of the `lines` of a price list, in a tier."""
    if not lines or owner.noise is None:
        return None
    sold = (x for x in lines if x.price > 0)
    priced = ((x.samples, tiers[x.tier], to_minor(x.price, decimals)) for x in sold if x.tier and x.tier in tiers)
    return ceilings(owner.samples, owner.noise, priced)


def _settings(job: Job, plan: Plan, owners: Sequence[OwnerContract]) -> TrainingSettings:
    """Those for these owners. The step is the one that the plan shows."""
    if not job.design.step_rule:
        return job.training
    noises = [owner.noise for owner in owners if owner.noise]
    sigmas, steps = [noise.sigma for noise in noises], [noise.local_steps for noise in noises]
    profile = job.design.profile([owner.samples for owner in owners], sigmas or None, steps or None)
    payments = job.scenario.payments
    settings = job.design.settings_for(profile, audits=payments.audit != "off" or bool(payments.chosen_valuation))
    return settings.model_copy(
        update={"server_learning_rate": plan.tuned.get(SERVER_STEP, settings.server_learning_rate)}
    )


def _pay(plan: Plan, terms: Sequence[_Terms], by_contribution: float) -> list[Pay]:
    """Each of the plan's sums is rounded once and then split, so the parts add up to it. Agreed pay stays as it is."""
    decimals = decimals_of(plan.currency)
    agreed = [to_minor(party.data, decimals) if party.agreed else 0 for party in terms]
    budget = to_minor(plan.market.budget if plan.market else 0, decimals) - sum(agreed)
    claims = [0 if party.agreed else party.data for party in terms]
    data = apportion(budget, claims)
    guaranteed = apportion(apportion(budget, [1 - by_contribution, by_contribution])[0], claims)
    pool = apportion(to_minor(plan.privacy.pool if plan.privacy else 0, decimals), [party.pool for party in terms])
    return [
        Pay(
            data=agreed[place] + data[place],
            guaranteed=agreed[place] + guaranteed[place],
            pool=pool[place],
            base=to_minor(party.base, decimals),
        )
        for place, party in enumerate(terms)
    ]


def _market_terms(job: Job, market: MarketPlan, privacy: PrivacyPlan | None) -> list[_Terms]:
    tiers = {owner.name: owner for owner in privacy.owners} if privacy else {}
    terms = []
    for place, owner in enumerate(market.owners):
        if owner.excluded:
            continue
        capacity, brought, data, wages = (
            max(job.capacities[place], owner.samples),
            owner.samples,
            owner.payment,
            list[float](),
        )
        if owner.crew:
            brought, wages = work(job.scenario, place, owner.crew)
            shared = job.mechanism.pooled and not owner.agreed
            # Workers may bring more than was planned. Only a shared budget pays for that, and only if they were paid.
            brought = min(brought, capacity if shared and owner.crew.status != "free" else owner.samples)
            data *= (brought or 1.0) / owner.samples if shared else 1
        samples, tier = max(1, math.floor(min(brought + 0.5, capacity))), tiers.get(owner.name)
        side_pay = (tier.pool_pay, tier.base_pay) if tier else (0.0, 0.0)
        terms.append(_Terms(owner.name, samples, tier.tier if tier else None, data, *side_pay, wages, owner.agreed))
    return terms


def _population_terms(job: Job, privacy: PrivacyPlan | None) -> list[_Terms]:
    scenario, samples = job.scenario, job.scenario.training.samples_per_owner
    if privacy is None or (samples is None and not job.rows_held):
        raise scenario.problem("a run needs each owner's samples. Add a [market], or training.samples_per_owner.")
    if privacy.clients > MAX_OWNERS:
        raise scenario.problem(f"a run can have at most {MAX_OWNERS:,} owners. Lower privacy.clients.")
    taken = [tier for tier in privacy.tiers for _ in range(tier.owners or 0)]
    sizes = job.declared_rows or {f"owner {number + 1}": samples or 0 for number in range(len(taken))}
    if len(sizes) != len(taken):
        raise scenario.problem(f"training.dataset has {len(sizes):,} owners. Set privacy.clients to that.")
    return [
        _Terms(name, min(size, samples or size), tier.name, pool=tier.pool_pay or 0.0, base=privacy.base_reward)
        for (name, size), tier in zip(sizes.items(), taken, strict=True)
    ]
