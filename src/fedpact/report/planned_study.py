"""A study's plan in words, tables and a chart: the widths and the power that money buys."""

import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fedpact.forecast.study.rehearsal import widths_of
from fedpact.planning.results import Plan
from fedpact.planning.study_question import USUAL_POWER, power_words, width_words
from fedpact.planning.study_results import PlannedInterval, StudyPlan
from fedpact.report import charts
from fedpact.report.document import Block, Chart, ReportSection, ReportTable
from fedpact.report.formatting import amount, money, number
from fedpact.studies.results import StudyResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

OPENINGS = {"federate": "Federate.", "go-alone": "Go alone.", "unclear": "It is unclear whether federating pays."}
_CLEARLY = 0.97  # of a width


def study_verdict(plan: Plan, study: StudyPlan) -> Iterator[str]:
    """The first sentences of its plan."""
    has_nothing = plan.verdict == "go-alone" and not study.alone_width
    opening = "Buy nothing. " if has_nothing else f"{OPENINGS[plan.verdict]} " if plan.verdict else ""
    alone = f"The publisher has {'too few' if study.own_rows else 'no'} rows to estimate {study.term} alone."
    if study.alone_width:
        alone = (
            f"Alone, the publisher's {study.own_rows:,} rows give {study.term} a 95% interval that is "
            f"{_wide(study.alone_width, study.is_ratio)}{_with_power(study, study.alone_power)}."
        )
    if study.width:
        likely = "should" if study.basis == "public rows" else "would, at a guess,"
        yield (
            f"{opening}With this plan, the 95% interval of {study.term} {likely} be "
            f"{_wide(study.width, study.is_ratio)}{_with_power(study, study.power)}."
        )
    yield alone if study.width else opening + alone
    if study.target_width:
        yield f"The target is a width of {width_words(study.target_width)}."
    if (gain := plan.gain) and study.purchases:
        yield (
            f"The plan halves the width {study.halvings:z.2f} times. After all pay, that is a "
            f"{'gain' if gain.amount >= 0 else 'loss'} of {money(abs(gain.amount), plan.currency)} "
            f"({gain.low:+z,.0f} to {gain.high:+z,.0f})."
        )
    if study.if_secure and study.width and study.if_secure < _CLEARLY * study.width and not plan.advice:
        yield f'At the same ε, privacy.aggregation = "secure" would narrow it to {width_words(study.if_secure)}.'


def _wide(width: float, is_ratio: bool) -> str:
    return f"{width_words(width)} wide ({_reach(width, is_ratio)})"


def _reach(width: float | None, is_ratio: bool) -> str:
    """From the estimate to either end."""
    if width is None:
        return "no estimate"
    return f"×/÷ {_ratio(math.exp(min(width / 2, 700)))}" if is_ratio else f"± {width_words(width / 2)}"


def _ratio(ratio: float) -> str:
    """With two digits of its distance from 1."""
    return (
        f"{ratio:.{min(12, max(2, 1 - math.floor(math.log10(max(ratio - 1, 1e-12)))))}f}"
        if ratio < 10
        else number(ratio, 3)
    )


def _with_power(study: StudyPlan, power: float | None) -> str:
    if power is None:
        return ""
    kind = "ratio" if study.is_ratio else "difference"
    return f", with a power of {power_words(power)} for a {kind} of {study.effect:g}"


def study_sections(plan: Plan, study: StudyPlan) -> Iterator[ReportSection]:
    """What each purchase adds, all intervals, and what was guessed."""
    blocks: list[Block] = [*_purchases(plan, study)]
    if any(any(prospect.widths) for prospect in study.prospects):
        caption = (
            "The width against the rows that owners bring, if all were in one tier. Four times the rows about halve "
            "it. A line ends where the study would give no estimate."
        )
        blocks.append(Chart(caption, partial(_draw_widths, plan, study), 3.2))
    if blocks:
        yield ReportSection("What the money buys", blocks, in_terminal=bool(study.purchases))
    if study.purchases or study.alone_width:
        yield ReportSection("All intervals", list(_intervals(study)))
    if study.guesses:
        table = ReportTable(["Column", "Taken to have"], list(map(list, study.guesses.items())), 2)
        words = "To change one, give study.guesses.NAME a rate, { mean = 60, deviation = 12 }, or categories' shares."
        yield ReportSection("What was guessed", [table, words])


def _purchases(plan: Plan, study: StudyPlan) -> Iterator[Block]:
    if not study.purchases:
        return
    rows = [
        [
            "alone",
            f"{study.own_rows:,}",
            amount(0, plan.currency),
            width_words(study.alone_width),
            power_words(study.alone_power),
        ]
    ]
    count, paid = float(study.own_rows), 0.0
    for step in study.purchases:
        count, paid = count + step.samples, paid + step.pay
        rows.append(
            [
                f"+ {step.name}",
                f"{count:,.0f}",
                amount(paid, plan.currency),
                width_words(step.width),
                power_words(step.power),
            ]
        )
    columns = 4 if study.effect is None else 5
    headers = ["With", "Rows in all", f"Paid in all ({plan.currency})", "Width", "Power"]
    yield ReportTable(headers[:columns], [row[:columns] for row in rows])
    words = [
        f"Each line adds one owner's rows, the cheapest first. Widths are for {study.term}, and a dash is no estimate."
    ]
    if study.low and study.high:
        words.append(f"Nine times in ten, the last comes out at {width_words(study.low)} to {width_words(study.high)}.")
    if study.width and study.without_noise and study.without_noise < study.width:
        words.append(f"With no noise it would be {width_words(study.without_noise)}.")
    yield " ".join(words)


def _intervals(study: StudyPlan) -> Iterator[Block]:
    def cells(one: PlannedInterval) -> dict[str, str]:
        found = {"Term": one.term} | ({"Width alone": width_words(one.alone)} if study.alone_width else {})
        if not study.purchases:
            return found | {"Each way": _reach(one.alone, one.is_ratio)}
        effect = one.smallest_effect
        finds = f"× {_ratio(effect)}" if effect and one.is_ratio else width_words(effect)
        return found | {"Width": width_words(one.width), "Each way": _reach(one.width, one.is_ratio), "Finds": finds}

    rows = list(map(cells, study.intervals))
    yield ReportTable(list(rows[0]), [list(row.values()) for row in rows])
    words = ["Each is for one unit of its column, or for one category against the reference."]
    if any(one.is_ratio for one in study.intervals):
        words.append("A ratio's width is ln(high / low).")
    if study.purchases:
        words.append(f"“Finds” is the smallest effect that the study finds with a power of {USUAL_POWER:.0%}.")
    yield " ".join(words)


def _draw_widths(plan: Plan, study: StudyPlan, axes: "Axes") -> None:
    from matplotlib.ticker import LogLocator

    for index, prospect in enumerate(study.prospects):
        if any(prospect.widths):
            widths, colour, dashes = np.array(prospect.widths, float), charts.colour(index), charts.DASHES[index % 2]
            axes.plot(prospect.samples, widths, label=f"“{prospect.tier}”", color=colour, linestyle=dashes)
    for label, width, dash in (("alone", study.alone_width, "-."), ("target", study.target_width, ":")):
        if width:
            axes.axhline(width, color=charts.GREY if label == "alone" else "black", linestyle=dash, lw=1.2, label=label)
    if study.width and plan.market:
        axes.plot(plan.market.samples, study.width, "*", color="white", mec="black", ms=14, label="this plan", zorder=5)
    axes.set(xscale="log", yscale="log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
    charts.label_axes(axes, "Rows from the owners", f"Width for {charts.short(study.term, 26)}")
    charts.legend(axes)


def beside_the_forecast(planned: StudyPlan | None, found: StudyResult | None) -> Iterator[ReportSection]:
    """For a run's report: each interval's width, and what the plan expected."""
    if planned and found:
        widths = widths_of(found)
        rows = [[one.term, width_words(one.width), width_words(widths.get(one.term))] for one in planned.intervals]
        words = f"The forecast came from {'guesses' if planned.guesses else 'the publisher’s rows'}."
        table = ReportTable(["Term", "Forecast width", "Width"], rows)
        yield ReportSection("Beside the plan", [table, words], in_terminal=False, folded=True)
