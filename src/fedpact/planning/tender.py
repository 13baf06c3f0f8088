"""A scenario as the tender that a mechanism answers."""

import math
from collections.abc import Mapping
from dataclasses import replace
from decimal import ROUND_FLOOR
from functools import lru_cache
from statistics import fmean

from fedpact.contract import PrivacyTier
from fedpact.errors import SettingError, suggest
from fedpact.forecast.accuracy_model import AccuracyModel
from fedpact.forecast.design import FederationDesign
from fedpact.mechanisms.lists.learning import corrections
from fedpact.mechanisms.tender import Award, Bid, Objective, Tender
from fedpact.money import payable
from fedpact.planning.papers import pool_settings
from fedpact.planning.workers import Supply
from fedpact.scenario.job import Job
from fedpact.scenario.market import Market, Owner
from fedpact.tables import column_key

_TYPICAL_ROWS = 2000


def tender_of(job: Job, supplies: Mapping[int, Supply]) -> Tender:
    """Its model knows no accuracy yet. `supplies` are those of the owners with workers, by place in the roster."""
    scenario = job.scenario
    guesses = tuple(filter(_is_for_sale, (_bid(job, place, owner, supplies) for place, owner in enumerate(job.owners))))
    bids = guesses
    if scenario.market and scenario.market.bids is not None:
        said, known = scenario.market.as_bid(), {guess.name for guess in guesses}
        every = (_bid(job, place, owner, supplies) for place, owner in enumerate(said) if owner and owner.name in known)
        bids = tuple(every)
    return Tender(
        bids=bids,
        tiers=job.tiers,
        objective=_objective(job),
        model=AccuracyModel(job.design),
        currency=scenario.currency,
        pool=pool_settings(scenario.privacy) if scenario.privacy else None,
        guesses=guesses,
        uncertainty=scenario.market.uncertainty if scenario.market else 0.0,
        learned=learned_from(scenario.market, job.design) if scenario.market else {},
    )


def learned_from(market: Market, design: FederationDesign) -> dict[str, float]:
    """`Tender.learned`. A bid is held against the roster at half its rows, as the lines follow from past sales."""
    if not market.earlier_bids:
        return {}
    said, ratios = market.model_copy(update={"bids": market.earlier_bids}).as_bid(), {}
    for guess, bid in zip(market.owners, said, strict=True):
        if bid and guess.unit_cost and not guess.has_agreed_terms:
            samples = (bid.capacity or bid.rows or _TYPICAL_ROWS) / 2
            theirs, ours = tier_costs(design, bid), tier_costs(design, guess)
            shared = [name for name in ours if name in theirs]
            then, guessed = (
                (owner.unit_cost or 0) * samples + owner.fixed_cost + fmean([costs[name] for name in shared] or [0])
                for owner, costs in ((bid, theirs), (guess, ours))
            )
            ratios[guess.name] = then / guessed
    return corrections([owner.name for owner in market.owners], ratios, market.uncertainty)


def _is_for_sale(bid: Bid) -> bool:
    return bool(bid.capacity) or not math.isnan(bid.unit_cost)


def _bid(job: Job, place: int, owner: Owner, supplies: Mapping[int, Supply]) -> Bid:
    """`owner` is the roster's at `place`, or that with its bid."""
    capacity = min(math.inf if owner.capacity is None else owner.capacity, job.declared_rows.get(owner.name, math.inf))
    curve = supplies[place].curve if place in supplies else None
    accepted = tier_costs(job.design, owner)
    agreed = _agreed(job, owner, capacity, accepted) if owner.has_agreed_terms else None
    capacity = min(capacity, curve.knots[-1]) if curve else capacity
    if agreed and agreed.samples > capacity:
        raise SettingError(f"the workers of {owner.name} collect at most {capacity:,.0f}. Lower agreed_samples.")
    # A run would refuse such an owner, and so undo a sale that binds the others.
    unprotected = owner.max_epsilon and not job.tiers and job.mechanism.binding and not agreed
    if (job.tiers and not accepted) or owner.agreed_samples == 0 or unprotected:
        capacity = 0
    unit_cost = curve.marginal[0] if curve else owner.unit_cost or math.nan
    return Bid(owner.name, unit_cost, owner.fixed_cost, capacity, accepted, curve, agreed)


def _objective(job: Job) -> Objective:
    stated, currency = job.scenario.publisher, job.scenario.currency
    if stated is None:
        return Objective(0.0)
    caps = {
        key: math.inf if cap is None else payable(cap, currency, ROUND_FLOOR)
        for key, cap in (("max_budget", stated.max_budget), ("max_spend", stated.max_spend))
    }
    return Objective(stated.value or 0.0, target_accuracy=stated.target_accuracy, **caps)


def tier_costs(design: FederationDesign, owner: Owner) -> dict[str, float]:
    """What each tier that `owner` accepts costs it, by name."""
    if owner.leak_price is None and not owner.tier_costs and not owner.refuses:
        return _common_costs(design.tiers, owner.max_epsilon)
    names = {column_key(tier.name): tier.name for tier in design.tiers} | {
        tier.name: tier.name for tier in design.tiers
    }

    def tier_named(text: str) -> str:
        if (name := names.get(text) or names.get(column_key(text))) is None:
            raise SettingError(
                f"{owner.name} names the tier {text!r}, which is not on offer. {suggest(text, names.values())}"
            )
        return name

    costs = dict(_common_costs(design.tiers, owner.max_epsilon))
    if not design.tiers:
        return costs
    if owner.leak_price is not None and design.tiers[0].sigma:  # exact sums have no ε to price
        costs = {tier.name: owner.leak_price * _leakage(design, tier) for tier in design.tiers if tier.name in costs}
    stated, refused = (
        {tier_named(text): cost for text, cost in owner.tier_costs.items()},
        set(map(tier_named, owner.refuses)),
    )
    return {name: stated.get(name, cost) for name, cost in costs.items() if name not in refused}


@lru_cache(maxsize=64)  # most owners share theirs
def _common_costs(tiers: tuple[PrivacyTier, ...], max_epsilon: float | None) -> dict[str, float]:
    """A tier's ε is unknown only in a scenario that trains nothing, and there it rules nobody out."""
    limit = max_epsilon or math.inf
    return {tier.name: tier.cost for tier in tiers if ((tier.epsilon or 0) if tier.sigma else math.inf) <= limit}


def _leakage(design: FederationDesign, tier: PrivacyTier) -> float:
    if design.noise and design.noise.unit == "client":
        noise = replace(design.noise, sigma=tier.sigma, local_steps=tier.local_steps or design.noise.local_steps)
        return noise.leakage(design.training.planned_releases)
    if tier.epsilon is None:
        raise SettingError(f"an owner's leak_price needs the ε of {tier.name}. Give training.rounds and local_steps.")
    return tier.epsilon


def _agreed(job: Job, owner: Owner, capacity: float, accepted: Mapping[str, float]) -> Award | None:
    key, names = f"market.owners.{owner.name}", [tier.name for tier in job.tiers]
    samples = math.floor(capacity) if owner.agreed_samples is None and capacity < math.inf else owner.agreed_samples
    if samples is None:
        raise SettingError(f"{key}.agreed_samples is missing. Add it, or give the owner's capacity.")
    if samples > capacity:
        raise SettingError(f"{key}.agreed_samples is {samples:,}, but it has {capacity:,.0f}. Lower that, or add rows.")
    if not samples:
        return None
    tier = owner.agreed_tier or (names[0] if len(names) == 1 else None)
    if tier is None and names:
        raise SettingError(f"{key}.agreed_tier is missing. Give one of: {', '.join(names[:30])}.")
    if tier is not None and tier not in names:
        mend = suggest(tier, names) if names else "Add a [privacy] section with that tier, or leave it out."
        raise SettingError(f"{key}.agreed_tier is {tier!r}, which is not on offer. {mend}")
    if tier is not None and tier not in accepted:
        raise SettingError(
            f"{key}.agreed_tier is {tier!r}, which it refuses or is above its max_epsilon. Change one of them."
        )
    pay = owner.agreed_pay or 0.0
    if pay != payable(pay, job.scenario.currency):
        raise SettingError(f"{key}.agreed_pay is {pay}, which cannot be paid in {job.scenario.currency}. Round it.")
    return Award(samples, pay, tier)
