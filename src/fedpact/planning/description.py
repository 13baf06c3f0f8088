"""A mechanism's answer as a plan, with what each owner and the publisher make of it."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fedpact.arrays import Floats, Ints
from fedpact.forecast.accuracy_model import Forecast
from fedpact.forecast.profile import Profile
from fedpact.mechanisms import Allocation, Award, Bid, Tender
from fedpact.mechanisms.analysis import Analysis, GamePlan, TierPlan
from fedpact.money import decimals_of, to_major, to_minor
from fedpact.planning import notes
from fedpact.planning.columns import column_readings
from fedpact.planning.contract import SERVER_STEP
from fedpact.planning.if_secure import if_secure
from fedpact.planning.results import CrewPlan, MarketPlan, OwnerPlan, OwnerTier, Plan, PrivacyPlan
from fedpact.planning.study_description import study_notes, study_plan
from fedpact.planning.study_verdict import StudyJudge
from fedpact.planning.verdict import Proposal, judged, judged_before_bids
from fedpact.scenario.job import Job


def market_plan(
    job: Job,
    tender: Tender,
    agreed: Mapping[str, Award],
    sale: Allocation,
    crews: Mapping[int, CrewPlan],
    declined: Proposal | None = None,
) -> Plan:
    """The plan of a market with the `agreed` terms and the awards of the `sale`.

    `crews` go by place in the roster. `declined` is what the mechanism would have bought at a loss.
    """
    analysis, bids = _with_agreed(sale.analysis, tender, agreed), {bid.name: bid for bid in tender.bids}
    every = {**agreed, **sale.awards}
    awards = {owner.name: every[owner.name] for owner in job.owners if owner.name in every}
    no_deal = None if awards else sale.no_deal or f"The mechanism {job.mechanism_name} buys nothing."
    if tender.model.study and 0 < len(awards) < (fewest := tender.model.study.fewest_owners):
        no_deal = (
            f"Exact sums need at least {fewest} owners, and only {len(awards)} would take part. Add owners, or use "
            "tiers with noise."
        )
        awards, agreed, sale = {}, {}, replace(sale, awards={}, no_deal=no_deal)
    owners = [
        _owner_plan(owner.name, bids[owner.name], awards[owner.name], sale, crews.get(place))
        if owner.name in awards
        else _outsider(
            owner.name,
            "There is no deal." if no_deal and not analysis.lists else _why_out(job, place, bids, sale),
            sale,
        )
        for place, owner in enumerate(job.owners)
    ]

    samples, tiers = tender.arrays(awards.values())
    tender = replace(tender, model=tender.model.of(awards))
    lists, appraisals = analysis.lists, tender.model.unlike.appraisals if tender.model.unlike else {}
    if lists or appraisals:
        offered = lists.price_lists if lists else {}
        unlisted = () if lists else None
        owners = [
            o.model_copy(
                update={
                    "price_list": offered.get(o.name, unlisted),
                    "appraisal": appraisals.get(o.name),
                    "row_worth": tender.model.usefulness(o.name) if o.name in appraisals else None,
                }
            )
            for o in owners
        ]
    budget = math.fsum(award.pay for award in agreed.values())
    budget += math.fsum(award.pay for award in sale.awards.values()) if analysis.budget is None else analysis.budget
    worth: float | None = 0.0
    if awards:
        known = tender.objective.value and (tender.model.stated or tender.model.calibration or tender.model.study)
        worth = tender.objective.value * _added(tender, samples, tiers) if known else None
    market = MarketPlan(
        budget=budget,
        samples=samples.sum(),
        price=budget / samples.sum() if awards else None,
        publisher_utility=None if worth is None else worth - budget,
        no_deal=no_deal,
        owners=owners,
        solver=job.mechanism_name,
        iterations=analysis.iterations,
        utility_by_budget=analysis.utility_by_budget,
        outlook=lists.outlook if lists else None,
        sale=lists.record.model_dump(mode="json") if lists else None,
    )
    privacy = privacy_plan(job, analysis.game, _owner_tiers(job, market, awards, bids, sale))
    could_share = len(awards) > 1 and job.scenario.training.trains_a_model
    if privacy and tiers is not None and could_share and not privacy.secure:
        privacy = privacy.model_copy(update={"if_secure": if_secure(job, tender.model, samples, tiers)})
    side_pay = privacy.pool + privacy.clients * privacy.base_reward if privacy else 0.0
    net = None if market.publisher_utility is None else market.publisher_utility - side_pay
    forecast = tender.model.forecast(samples, tiers) if awards else Forecast()
    total_pay = pay_in_all(tender.currency, budget, privacy)
    deal = Proposal(samples, tiers, total_pay, tuple(awards)) if awards else None
    study = study_plan(job, tender, awards) if tender.model.study else None
    if study:
        judgement = StudyJudge(job, tender, agreed).judged(awards, lists)
    elif lists and lists.outlook.gain:
        guessed = {**agreed, **lists.at_guesses}
        settled, spread = tender.gain(agreed) if agreed else 0.0, lists.outlook.gain
        at_guesses = Proposal.of(tender, guessed) if guessed else None
        judgement = judged_before_bids(tender, deal, at_guesses, (settled + spread.low, settled + spread.high))
    else:
        judgement = judged(tender, deal, analysis.frontier, declined)
    return Plan(
        **judgement,
        columns=column_readings(job),
        tuned=tuned_keys(job, tender.model.profile(samples, tiers) if awards else None),
        currency=tender.currency,
        market=market,
        privacy=privacy,
        forecast=forecast,
        study=study,
        metric=job.design.metric,
        total_pay=total_pay,
        publisher_net=net,
        frontier=analysis.frontier,
        sensitivities=analysis.sensitivities,
        notes=(
            *notes.data_notes(job),
            *(notes.forecast_notes(job, tender.model, forecast, samples, tiers) if awards else ()),
            *(study_notes(job, study) if study else ()),
            *sale.notes,
            *notes.market_notes(job, market, privacy, forecast, net),
            *notes.privacy_notes(job, privacy),
        ),
    )


def _added(tender: Tender, samples: Floats, tiers: Ints | None) -> float:
    """A run keeps the model of the publisher's rows if that is better, but the plan does not count on it."""
    return float(tender.model.accuracy(samples, tiers)) - tender.model.baseline


def tuned_keys(job: Job, profile: Profile | None) -> dict[str, Any]:
    """What `training.tune` chose, with the publisher's step for a federation of this `profile`."""
    if profile is None or not job.design.tunes_step or not job.design.step_rule:
        return job.tuned
    return job.tuned | {SERVER_STEP: job.design.settings_for(profile).server_learning_rate}


def _with_agreed(analysis: Analysis, tender: Tender, agreed: Mapping[str, Award]) -> Analysis:
    """A mechanism tells of the sale alone, and a plan of all that is paid and gained."""
    if not agreed or not (analysis.frontier or analysis.sensitivities or analysis.utility_by_budget):
        return analysis
    paid = math.fsum(award.pay for award in agreed.values())
    worth = tender.gain(agreed) + paid

    def added(record: Any, **more: float) -> Any:
        return record.model_copy(update={key: getattr(record, key) + value for key, value in more.items()})

    return replace(
        analysis,
        frontier=tuple(added(point, total_pay=paid, budget=paid, owners=len(agreed)) for point in analysis.frontier),
        utility_by_budget=tuple(
            added(point, budget=paid, utility=worth - paid) for point in analysis.utility_by_budget
        ),
        sensitivities=tuple(
            added(entry, total_pay=paid, publisher_net=worth * (entry.factor if entry.input == "value" else 1) - paid)
            for entry in analysis.sensitivities
        ),
    )


def _owner_plan(name: str, bid: Bid, award: Award, sale: Allocation, crew: CrewPlan | None) -> OwnerPlan:
    utility = award.pay - bid.data_cost(award.samples)
    loss = bid.cost(min(award.samples, bid.capacity), award.tier) - award.pay
    return OwnerPlan(
        name=name,
        samples=award.samples,
        payment=award.pay,
        utility=None if math.isnan(utility) else utility,
        regret=sale.analysis.regrets.get(name, loss if loss > 0 else 0.0),
        excluded=None,
        crew=crew,
        agreed=bid.agreed is not None,
    )


def _outsider(name: str, why: str, sale: Allocation) -> OwnerPlan:
    regret = sale.analysis.regrets.get(name, 0.0)
    return OwnerPlan(name=name, samples=0, payment=0, utility=0, regret=regret, excluded=why)


def _why_out(job: Job, place: int, bids: Mapping[str, Bid], sale: Allocation) -> str:
    owner = job.owners[place]
    if owner.agreed_samples == 0:
        return "It has agreed to bring nothing."
    if not job.capacities[place]:
        return "It has no data to bring."
    has_bids = job.scenario.market is not None and job.scenario.market.bids is not None
    if owner.name not in bids and (has_bids or owner.name in sale.reasons):
        return "It did not bid."
    if job.mechanism.binding and not job.tiers and owner.name in job.scenario.max_epsilons:
        return "It has a max_epsilon, and no noise is on offer. Add a [privacy] section."
    if job.tiers and not (owner.name in bids and bids[owner.name].tier_costs):
        if owner.refuses or not owner.max_epsilon:
            return "It refuses every tier."
        if not job.tiers[0].sigma:
            return "It has a max_epsilon, and exact sums have no ε."
        return f"Every tier's ε is above its max_epsilon of {owner.max_epsilon:g}. Add a tier with more noise."
    return sale.reasons.get(owner.name) or sale.no_deal or "The mechanism buys nothing from it."


def _owner_tiers(
    job: Job, market: MarketPlan, awards: Mapping[str, Award], bids: Mapping[str, Bid], sale: Allocation
) -> list[OwnerTier]:
    game, tiers = sale.analysis.game, {tier.name: tier for tier in job.tiers}
    pool_pay = {tier.name: tier.pool_pay or 0.0 for tier in game.tiers} if game else {}
    found = []
    for owner in market.members if tiers else ():
        tier = tiers[str(awards[owner.name].tier)]
        noise = job.noise(tier.sigma, tier.local_steps)
        pool, base = (pool_pay[tier.name], game.base_reward) if game and not owner.agreed else (0.0, 0.0)
        found.append(
            OwnerTier(
                name=owner.name,
                tier=tier.name,
                epsilon=tier.epsilon,
                epsilon_replaced=tier.epsilon and noise.epsilon_replaced(job.training.planned_releases),
                regret=sale.analysis.tier_regrets.get(owner.name, 0.0),
                pool_pay=pool,
                base_pay=base,
                total_pay=owner.payment + pool + base,
                net=None
                if owner.utility is None
                else owner.utility + pool + base - bids[owner.name].tier_costs[tier.name],
            )
        )
    return found


def privacy_plan(job: Job, game: GamePlan | None, owners: Sequence[OwnerTier]) -> PrivacyPlan | None:
    """The tiers with the `owners` who take them, and the `game` if a pool sets them. None without privacy."""
    if (section := job.scenario.privacy) is None:
        return None
    game = game or GamePlan(tiers=[TierPlan(**dict(tier)) for tier in job.tiers])
    counts = Counter(owner.tier for owner in owners)
    tiers = [tier.model_copy(update={"owners": counts[tier.name]}) for tier in game.tiers] if owners else game.tiers
    return PrivacyPlan(
        **dict(game) | {"tiers": tiers},
        unit=section.unit,
        delta=section.delta,
        person_column=job.training.person_column,
        owners_per_person=section.owners_per_person,
        owners=owners,
        secure=job.training.secure,
    )


def pay_in_all(currency: str, budget: float, privacy: PrivacyPlan | None) -> float:
    """The `budget`, the pool and the base rewards, each rounded to whole minor units."""
    decimals = decimals_of(currency)
    minor = to_minor(budget, decimals)
    if privacy:
        minor += to_minor(privacy.pool, decimals) + privacy.clients * to_minor(privacy.base_reward, decimals)
    return float(to_major(minor, decimals))
