"""A plan as a document."""

from collections.abc import Iterator

from fedpact.data.persons import protected
from fedpact.planning.results import Plan, PrivacyPlan
from fedpact.planning.what_if import WhatIf
from fedpact.publisher.run_folder import without_folders
from fedpact.report.asosa import iterations_section
from fedpact.report.document import Document, ReportSection, ReportTable
from fedpact.report.exact import NO_GUARANTEE
from fedpact.report.forecast import frontier_section, sensitivity_section
from fedpact.report.formatting import epsilon, listing, measure, money, points, scored
from fedpact.report.lists import appraisal_section, sale_sections
from fedpact.report.market import budget_section, owners_section
from fedpact.report.planned_study import study_sections
from fedpact.report.privacy import sharing_condition, tiers_section
from fedpact.report.privacy_game import drift_section
from fedpact.report.verdict import alone_section, tuned_section, verdict_words
from fedpact.report.what_if import what_if_section
from fedpact.report.workers import workers_section
from fedpact.scenario import Scenario

_ONE_STEP = " But it allows one local step in a round, which does harm unless training.tune sets the rest."


def plan_document(scenario: Scenario, plan: Plan, what_if: WhatIf | None = None) -> Document:
    """The answer in a few sentences, and then how it came about."""
    sliders = [what_if_section(what_if)] if what_if else []
    title = "Study plan" if plan.study else "Federation plan"
    if plan.market and plan.market.no_deal:
        sale = sale_sections(plan, has_bids=_has_bids(scenario)) if plan.market.outlook else ()
        sections = [
            *sliders,
            *_choice(scenario, plan),
            *sale,
            *appraisal_section(plan.market),
            *(_columns(plan) if plan.study else ()),
            assumptions(scenario),
        ]
        return Document(
            title,
            [*verdict_words(plan), f"No deal. {plan.market.no_deal}", *plan.advice],
            sections,
            plan.notes,
        )
    answer = [
        *verdict_words(plan),
        f"Pay {money(plan.total_pay, plan.currency)} in all{_breakdown(plan)}."
        if plan.total_pay
        else "Nobody is paid.",
        *_who_and_how_private(plan),
    ]
    if plan.forecast.accuracy is not None:
        answer.append(f"Expect {forecast_words(plan)}.")
    answer += plan.advice
    if plan.verdict == "go-alone" and scenario.baseline == "none" and not plan.study:
        answer.append('This is advice only. Set publisher.baseline = "own-rows" to have the plan act on it.')
    return Document(
        title,
        answer,
        [*alone_section(plan), *sliders, *plan_sections(scenario, plan), assumptions(scenario)],
        plan.notes,
    )


def _has_bids(scenario: Scenario) -> bool:
    return scenario.market is not None and scenario.market.bids is not None


def _choice(scenario: Scenario, plan: Plan) -> Iterator[ReportSection]:
    """What the plan was chosen from."""
    if plan.study:
        yield from study_sections(plan, plan.study)
    elif plan.frontier and scenario.publisher and scenario.publisher.value:
        yield frontier_section(plan, scenario.publisher.value, scenario.baseline != "none")
    elif plan.market and plan.market.utility_by_budget:
        yield budget_section(plan.market, plan.currency)


def plan_sections(scenario: Scenario, plan: Plan, *, has_run: bool = False) -> Iterator[ReportSection]:
    """What a plan's report and a run's share."""
    if plan.market:
        if plan.market.iterations:
            yield iterations_section(plan.market, plan.currency)
        yield from _choice(scenario, plan)
        if plan.market.outlook:
            yield from sale_sections(plan, has_bids=_has_bids(scenario), has_run=has_run)
        else:
            yield owners_section(plan)
        yield from appraisal_section(plan.market)
        if any(owner.crew for owner in plan.market.members):
            yield workers_section(plan.market, plan.currency)
    if plan.privacy:
        yield tiers_section(plan.privacy, plan.currency)
    if plan.privacy and plan.privacy.clients:
        yield drift_section(plan.privacy)
    if plan.sensitivities:
        yield sensitivity_section(plan)
    yield from tuned_section(plan)
    yield from _columns(plan)


def _columns(plan: Plan) -> Iterator[ReportSection]:
    if plan.columns:
        table = ReportTable(["Column", "Read as", ""], [[c.name, c.read_as, c.detail] for c in plan.columns], 3)
        words = 'To overrule one, set training.read_as.NAME to "number", "date", "category" or "text".'
        if plan.study:
            words = "To overrule one, state its range or its categories in training.columns."
        yield ReportSection("How the columns were read", [table, words], folded=True)


def forecast_words(plan: Plan) -> str:
    """The forecast and what it rests on, as part of a sentence."""
    forecast, metric = plan.forecast, plan.metric
    basis = "assumed, not measured"
    if forecast.basis == "measured":
        basis = (
            f"90% interval {scored(metric, forecast.low)} to {scored(metric, forecast.high)}, from {forecast.source}"
        )
    return f"{measure(metric, forecast.accuracy)} ({basis})"


def _breakdown(plan: Plan) -> str:
    if not plan.privacy or not plan.privacy.clients:
        return ""
    parts = {
        "for data": plan.market.budget if plan.market else 0,
        "as a reward for adding less noise": plan.privacy.pool,
        "for taking part": plan.privacy.base_reward * plan.privacy.clients,
    }
    words = [f"{money(value, plan.currency)} {purpose}" for purpose, value in parts.items() if value]
    return f": {listing(words)}" if words else ""


def _who_and_how_private(plan: Plan) -> Iterator[str]:
    if market := plan.market:
        out = [owner.name for owner in market.owners if owner.excluded]
        staying = f"; {listing(out, 4)} {'stays' if len(out) == 1 else 'stay'} out" if out else ""
        count = f"{len(market.members):,} of {len(market.owners):,}" if out else f"All {len(market.owners):,}"
        who = {"All 1": "The one owner takes part with", "All 2": "Both owners take part and bring"}
        yield f"{who.get(count, f'{count} owners take part and bring')} {market.samples:,.0f} samples{staying}."
    if plan.privacy and not plan.privacy.tiers[0].sigma:
        yield NO_GUARANTEE
    elif plan.privacy:
        yield _tier_choices(plan.privacy)
        yield from _aggregation(plan.privacy, plan.metric)


def _aggregation(privacy: PrivacyPlan, metric: str) -> Iterator[str]:
    if secure := privacy.secure:
        count = len(secure.open_rounds)
        apart = f", but for {count:,} open {'round' if count == 1 else 'rounds'}" if count else ""
        yield f"The publisher sees only sums{apart}.{sharing_condition(secure)}"
    elif (prospect := privacy.if_secure) and prospect.noise < 1:
        words = f'At the same ε, privacy.aggregation = "secure" would cut the noise by {1 - prospect.noise:.0%}'
        if prospect.accuracy is not None and float(points(metric, prospect.accuracy)):
            words += f", and add {points(metric, prospect.accuracy)}{' points' * metric.endswith('accuracy')}"
        yield f"{words}." + _ONE_STEP * prospect.needs_one_step


def _tier_choices(privacy: PrivacyPlan) -> str:
    used = [tier for tier in privacy.tiers if tier.owners]
    verbs = ("chooses", "choose") if privacy.clients else ("is in", "are in")
    choices = [
        f"{'all' if len(used) == 1 and t.owners != 1 else f'{t.owners:,}'} {verbs[t.owners != 1]} “{t.name}”"
        + (f" (ε = {epsilon(t.epsilon)})" if t.epsilon is not None else "")
        for t in used
    ]
    hint = " A smaller ε means stronger privacy." if used[0].epsilon is not None else ""
    return f"For privacy, {listing(choices)}.{hint}"


def assumptions(scenario: Scenario, *, simulated: bool = True) -> ReportSection:
    """What the numbers take for granted, and the settings that the scenario states."""
    blocks: list[str | ReportTable] = []
    if scenario.study and scenario.market and scenario.market.buys:
        blocks.append(
            "Each owner seeks its own profit, and bids alone and under one name. The publisher keeps the bids secret. "
            "Power is for a two-sided test at the 5% level."
        )
    elif scenario.solver in ("auction", "vcg", "menu"):
        blocks.append(
            "Each owner seeks its own profit, bids alone and under one name, and answers its appraisal truly. The "
            "publisher keeps the bids secret. The value of accuracy is its own figure."
        )
    elif scenario.market and scenario.market.buys:
        blocks.append(
            "Costs and capacities are as the owners state them. Each owner seeks its own profit, knows the "
            "others' costs, and joins only if invited. The value of accuracy is the publisher's own figure."
        )
    if (privacy := scenario.privacy) and all(tier.sigma != 0 for tier in privacy.tiers):
        noise = "Each owner drew its noise on its own machine."
        if simulated:
            noise = (
                "A simulation gives that guarantee only on named owners' rows, and only if no seed is stated: its "
                "noise is then secret."
            )
        subject = protected(scenario.training.person_column, privacy.owners_per_person, privacy.unit)
        blocks.append(
            f"ε protects {subject}. It bounds what an owner's {'answers' if scenario.study else 'updates'} reveal "
            f"over the whole run, at δ = {privacy.delta:g}. Contracted counts are public. {noise}"
        )
    blocks.append("The scenario states these settings. All others are tuned, or have their defaults.")
    stated = without_folders(scenario.model_dump(mode="json", exclude_none=True, exclude_unset=True))
    rows = []
    for section, values in stated.items():
        for key, value in values.items() if isinstance(values, dict) else [("", values)]:
            is_roster = isinstance(value, list) and key in ("owners", "tiers", "bids")
            if not is_roster and (simulated or section != "seed"):
                rows.append([f"{section}.{key}".rstrip("."), f"{value:.10g}" if type(value) is float else str(value)])
    return ReportSection(
        "Assumptions", [*blocks, ReportTable(["Setting", "Value"], rows, 2)], in_terminal=False, folded=True
    )
