"""Sliders for the value of a point and for a cap on spending. All their plans are made before the page is read."""

import math
from functools import partial

from fedpact.planning.results import Plan
from fedpact.planning.study_question import power_words, width_words
from fedpact.planning.what_if import Variant, WhatIf
from fedpact.report.document import Outcomes, ReportSection, ReportTable, Sliders
from fedpact.report.formatting import METRICS, amount, listing, measure, money

_VERDICTS = {"federate": "Federate", "go-alone": "Go alone", "unclear": "Unclear", None: "Buy"}


def what_if_section(what_if: WhatIf) -> ReportSection:
    """Only a page has it, as it takes several plans."""
    plan = what_if.plan
    words = "Each of these is a whole plan, made for another value or cap."
    if len(what_if.caps) > 1:
        words += " Where the plan for a lower cap gains more, that one is shown, as it keeps to the higher cap too."
    if plan.alone is None and not plan.study:
        words += " Nothing is known of going alone, so gains count from a score of zero."
    step = _step(plan) if plan.study else f"{_step(plan)} of {METRICS[plan.metric]}"
    sliders = Sliders(f"{step} is worth", partial(_outcomes, what_if))
    return ReportSection("What if", [words, sliders], in_terminal=False)


def _step(plan: Plan) -> str:
    return "Halving the width" if plan.study else "One point" if plan.metric.endswith("accuracy") else "0.01"


def _outcomes(what_if: WhatIf) -> Outcomes:
    currency, start = what_if.plan.currency, what_if.values.index(what_if.value)
    grid = [list(what_if.best_within_caps(value)) for value in what_if.values]
    steps = 1 if what_if.plan.study else 100
    values = [money(value / steps, currency) for value in what_if.values]
    caps = [money(cap, currency) if cap < math.inf else "no cap" for cap in what_if.caps]
    rows = [
        [
            amount(value / steps, currency),
            (amount(cap, currency) if cap < math.inf else "none")
            + " (as planned)" * ((value, cap) == (what_if.value, what_if.caps[-1]) and not variant.settings),
            *_figures(variant),
        ]
        for value, row in zip(what_if.values, grid, strict=True)
        for cap, variant in zip(what_if.caps, row, strict=True)
    ]
    headers = [f"{_step(what_if.plan)} is worth", "Cap", "Verdict", f"Pay ({currency})", "Gain", "90% interval"]
    columns = len(headers) - all(row[-1] == "–" for row in rows)
    return Outcomes(
        values=values,
        caps=caps,
        sentences=[[" ".join([*_words(variant), _settings_words(variant)]) for variant in row] for row in grid],
        start=(start, len(caps) - 1),
        table=ReportTable(headers[:columns], [row[:columns] for row in rows], 3),
    )


def _figures(variant: Variant) -> list[str]:
    plan, gain = variant.plan, variant.plan.gain
    verdict = "No deal" if _is_no_deal(plan) and plan.verdict is None else _verdict(plan)
    ends = f"{gain.low:+z,.0f} to {gain.high:+z,.0f}" if gain and gain.low < gain.high else "–"
    return [verdict, amount(plan.total_pay, plan.currency), amount(variant.gain, plan.currency), ends]


def _verdict(plan: Plan) -> str:
    has_nothing = plan.study and plan.study.alone_width is None
    return "Buy nothing" if has_nothing and plan.verdict == "go-alone" else _VERDICTS[plan.verdict]


def _is_no_deal(plan: Plan) -> bool:
    return bool(plan.market and plan.market.no_deal)


def _words(variant: Variant) -> list[str]:
    plan, market = variant.plan, variant.plan.market
    assert market
    words = [f"{_verdict(plan)}."] if plan.verdict else []
    if market.no_deal:
        return [*words, f"No deal. {market.no_deal}"]
    who, gain = listing([owner.name for owner in market.members], 4), plan.gain
    ends = f" ({gain.low:+z,.0f} to {gain.high:+z,.0f})" if gain and gain.low < gain.high else ""
    words.append(
        f"Pay {money(plan.total_pay, plan.currency)} to {who}. Expect {_expected(plan)}, "
        f"and a {'gain' if variant.gain >= 0 else 'loss'} of {money(abs(variant.gain), plan.currency)}{ends}."
    )
    if market.outlook and market.outlook.chance_of_loss is not None:
        words.append(f"Before the bids, the chance of a loss is {market.outlook.chance_of_loss:.0%}.")
    return words


def _expected(plan: Plan) -> str:
    if (study := plan.study) is None:
        return measure(plan.metric, plan.forecast.accuracy)
    if study.width is None:
        return "no estimate"
    return f"a width of {width_words(study.width)}" + f", a power of {power_words(study.power)}" * bool(study.power)


def _settings_words(variant: Variant) -> str:
    parts = [
        f'{key} = "{value}"' if isinstance(value, str) else f"{key} = {value:.15g}"
        for key, value in variant.settings.items()
    ]
    return f"For this plan, set {listing(parts)}." if parts else "This is the plan above."
