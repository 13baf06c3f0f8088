"""How the plan changes with the value of a point and with a cap on spending, worked out before the page is read."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedpact.mechanisms.lists.pricing import Sale, awards_of
from fedpact.mechanisms.lists.records import SaleRecord
from fedpact.planning.results import Plan
from fedpact.report.document import Outcomes, ReportSection, ReportTable, Sliders
from fedpact.report.formatting import METRICS, amount, listing, money, scored
from fedpact.scenario import Scenario

_FACTORS = (0.03, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 4, 10)
_CAP_SHARES = (0.1, 0.25, 0.5, 0.75, 1, 1.5)
_MOST_OWNERS = 200


@dataclass(frozen=True)
class _Deal:
    pay: float
    score: float
    who: str
    factor: float | None = None
    """The multiple of the value at which price lists gave it."""


def what_if_section(scenario: Scenario, plan: Plan) -> Iterator[ReportSection]:
    """Sliders for the value and the cap, if the plan was chosen among other deals by its gain."""
    market, publisher = plan.market, scenario.publisher
    if not (market and publisher and publisher.value) or publisher.target_accuracy:
        return
    by_lists = market.sale and len(market.owners) <= _MOST_OWNERS
    if by_lists or plan.frontier or market.utility_by_budget:
        words = (
            "These are estimates from the deals that this plan was chosen among. For the exact plan and its verdict, "
            "plan again with another publisher.value, which is a hundred times a point's, or publisher.max_spend."
        )
        step = "One point" if plan.metric.endswith("accuracy") else "0.01"
        sliders = Sliders(f"{step} of {METRICS[plan.metric]} is worth", partial(_outcomes, scenario, plan))
        if (alone := _score_alone(scenario, plan)) is not None:
            start = f"Gains count from {scored(plan.metric, alone)}, which the plan expects of going alone."
        else:
            start = "Gains count from a score of zero, and so are not gains over going alone."
        yield ReportSection("What if", [start, sliders, words], in_terminal=False)


def _score_alone(scenario: Scenario, plan: Plan) -> float | None:
    """The score that the plan counts its gain from, or None if it counts from nothing."""
    return plan.alone.accuracy if plan.alone and scenario.baseline != "none" else None


def _outcomes(scenario: Scenario, plan: Plan) -> Outcomes:
    assert scenario.publisher
    assert scenario.publisher.value
    value, currency = scenario.publisher.value, plan.currency
    alone = _score_alone(scenario, plan)
    base = 0.0 if alone is None else alone
    planned = _planned_deal(plan, value, base)
    deals = [*planned, *_other_deals(plan, value, base)]
    stated = min(
        math.inf if cap is None else cap for cap in (scenario.publisher.max_spend, scenario.publisher.max_budget)
    )
    scale = plan.total_pay or max((deal.pay for deal in deals), default=1.0)
    caps = sorted({stated, *(cap for share in _CAP_SHARES if (cap := float(f"{share * scale:.2g}")) < stated)})

    def best(factor: float, cap: float) -> _Deal | None:
        if (factor, cap) == (1, stated):
            return planned[0] if planned else None
        # Price lists pay more as the value rises, so a deal from a lower value is on offer only under a cap.
        exact = [deal for deal in deals if deal.factor == factor and deal.pay <= cap]
        fitting = exact or [deal for deal in deals if deal.pay <= cap and (deal.factor or 0) <= factor]
        return max((d for d in fitting if gain(d, factor) > 0), key=partial(gain, factor=factor), default=None)

    def gain(deal: _Deal, factor: float) -> float:
        return factor * value * (deal.score - base) - deal.pay

    def sentence(factor: float, cap: float) -> str:
        if (deal := best(factor, cap)) is None:
            return "No deal would gain." if alone is None else "Go alone: no deal would gain."
        left = gain(deal, factor)
        return (
            f"Pay {money(deal.pay, currency)}{deal.who}. Expect {METRICS[plan.metric]} "
            f"{scored(plan.metric, deal.score)}, and a {'gain' if left >= 0 else 'loss'} of "
            f"{money(abs(left), currency)}."
        )

    values, rows = [money(factor * value / 100, currency) for factor in _FACTORS], []
    for label, factor in zip(values, _FACTORS, strict=True):
        deal = best(factor, stated)
        figures = (
            [amount(deal.pay, currency), scored(plan.metric, deal.score), amount(gain(deal, factor), currency)]
            if deal
            else []
        )
        rows.append([label + " (as planned)" * (factor == 1), *(figures or ["no deal", "–", "–"])])
    return Outcomes(
        values=values,
        caps=[money(cap, currency) if cap < math.inf else "no cap" for cap in caps],
        sentences=[[sentence(factor, cap) for cap in caps] for factor in _FACTORS],
        start=(_FACTORS.index(1), len(caps) - 1),
        table=ReportTable(["A point is worth", "Pay", "Forecast", "Gain"], rows),
    )


def _planned_deal(plan: Plan, value: float, base: float) -> list[_Deal]:
    assert plan.market
    if plan.market.no_deal or plan.publisher_net is None:
        return []
    who = f" to {listing([owner.name for owner in plan.market.members], 4)}"
    return [
        _Deal(
            plan.total_pay, base + (plan.publisher_net + plan.total_pay) / value, who, 1 if plan.market.sale else None
        )
    ]


def _other_deals(plan: Plan, value: float, base: float) -> Iterator[_Deal]:
    market = plan.market
    assert market
    for point in plan.frontier:
        yield _Deal(point.total_pay, point.accuracy, f" to {point.owners:,} owners")
    if not plan.frontier:
        side_pay = max(0.0, plan.total_pay - market.budget)
        for budget in market.utility_by_budget:
            if budget.allowed:
                yield _Deal(budget.budget + side_pay, base + (budget.utility + budget.budget) / value, "")
    if market.sale:
        record = SaleRecord.model_validate(market.sale)
        sale, agreed = Sale(record.terms), [owner for owner in market.members if owner.agreed]
        bids = sale.guesses if record.rule.kind == "menu" else sale.table(record.bids)
        for factor in (factor for factor in _FACTORS if factor != 1):
            lists = sale.lists(record.rule.model_copy(update={"scale": factor * record.rule.scale}), bids)
            if names := [*(owner.name for owner in agreed), *awards_of(record.terms, lists)]:
                pay = float(np.sum(lists.pay)) + sum(owner.payment for owner in agreed)
                yield _Deal(pay, float(sale.accuracy(sale.sums(lists.chosen))), f" to {listing(names, 4)}", factor)
