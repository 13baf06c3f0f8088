"""What a run brought: its models and its gain in one picture, and all that beside the plan."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

from fedpact.publisher.results import Run
from fedpact.report import charts
from fedpact.report.document import Chart, ReportSection, ReportTable
from fedpact.report.formatting import METRICS, amount, points, scored
from fedpact.report.plan import forecast_words
from fedpact.scenario import Scenario

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def joint_score(run: Run) -> float | None:
    """Of the model that the rounds ended with. Runs of earlier releases kept no such figure."""
    if run.joint is not None:
        return run.joint
    return run.accuracy_by_round[-1] if run.saved == "alone" else run.accuracy


def _value(scenario: Scenario) -> float | None:
    return scenario.publisher.value if scenario.publisher else None


def outcome_chart(scenario: Scenario, run: Run) -> Iterator[Chart]:
    """Going alone, the joint model and the saved one, and below them what the lead is worth."""
    joint, value = joint_score(run), _value(scenario)
    if run.alone is None or run.lead is None or run.accuracy is None or joint is None:
        return
    scores = {"own": run.alone, "joint": joint}
    if run.saved == "alone" or scored(run.plan.metric, run.accuracy) != scored(run.plan.metric, joint):
        scores["saved"] = run.accuracy
    caption = "The publisher's own model and the joint one, on the same test rows."
    if "saved" in scores:
        caption = "The publisher's own model, the joint one and the one that was saved, on the same test rows."
    if value:
        caption += " The gain is what the lead is worth, less the pay."
    caption += " A black line is the 90% interval of the lead" + " or the gain" * bool(value) + "."
    yield Chart(caption, partial(_draw, run, scores, value), 0.7 + 0.35 * len(scores) + (1.7 if value else 0))


def _draw(run: Run, scores: Mapping[str, float], value: float | None, axes: "Axes") -> None:
    metric, figure = run.plan.metric, axes.figure
    if value:
        grid = figure.add_gridspec(2, height_ratios=[len(scores), 3])
        axes.set_subplotspec(grid[0])
        _draw_gain(run, value, figure.add_subplot(grid[1]))
    axes.axvline(scores["own"], color=charts.GREY, linestyle="-.", linewidth=1)
    for row, (score, colour) in enumerate(
        zip(scores.values(), (charts.GREY, charts.ORANGE, charts.BLUE), strict=False)
    ):
        axes.plot(score, row, "o", color=colour, ms=8, zorder=3)
    assert run.lead
    row = 1 if run.saved == "alone" else len(scores) - 1  # the model that the lead is of
    axes.plot([scores["own"] + end for end in (run.lead.low, run.lead.high)], [row, row], "|-", color="black", lw=1.2)
    _name_rows(axes, {name: scored(metric, score) for name, score in scores.items()})
    charts.label_axes(axes, f"Test {METRICS[metric]}", "", "x" * metric.endswith("accuracy"))


def _draw_gain(run: Run, value: float, axes: "Axes") -> None:
    assert run.lead
    worth, currency = value * run.lead.accuracy, run.plan.currency
    sums = {"lead's worth": worth, "pay": -run.paid, "gain": worth - run.paid}
    colours = [charts.BLUE, charts.GREY, charts.GREEN if worth >= run.paid else charts.RED]
    axes.barh(range(3), list(sums.values()), left=[0, worth, 0], color=colours, height=0.6)
    axes.plot([value * end - run.paid for end in (run.lead.low, run.lead.high)], [2, 2], "|-", color="black", lw=1.2)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.use_sticky_edges = False
    _name_rows(axes, {name: amount(part, currency) for name, part in sums.items()})
    charts.label_axes(axes, currency, "")


def _name_rows(axes: "Axes", figures: Mapping[str, str]) -> None:
    axes.set_yticks(range(len(figures)), [f"{name}: {figure}" for name, figure in figures.items()])
    axes.set_ylim(len(figures) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=4)
    axes.grid(axis="y", visible=False)


def beside_the_plan(scenario: Scenario, run: Run) -> ReportSection:
    """Each figure that was planned, and what it came to."""
    plan, value = run.plan, _value(scenario)
    metric, money = plan.metric, partial(amount, currency=plan.currency)
    trained = joint_score(run) if run.saved == "alone" else run.accuracy
    rows = [[f"Pay ({plan.currency})", money(plan.total_pay), money(run.paid)]]
    words = []
    if plan.forecast.accuracy is not None and trained is not None:
        name = METRICS[metric][0].upper() + METRICS[metric][1:]
        rows.append([name, scored(metric, plan.forecast.accuracy), scored(metric, trained)])
        words.append(f"The forecast was {forecast_words(plan)}.")
        if plan.forecast.low is not None and plan.forecast.high is not None:
            inside = plan.forecast.low <= trained <= plan.forecast.high
            words.append(f"The result is {'inside' if inside else 'outside'} that interval.")
    if plan.alone and plan.lift and run.lead:
        rows.append(["Going alone", scored(metric, plan.alone.accuracy), scored(metric, run.alone)])
        name = "Lead" + " (points)" * metric.endswith("accuracy")
        rows.append([name, points(metric, plan.lift.accuracy), points(metric, run.lead.accuracy)])
        if value and (gain := plan.gain):
            rows.append([f"Gain ({plan.currency})", money(gain.amount), money(value * run.lead.accuracy - run.paid)])
            if gain.low < gain.high:
                words.append(f"The planned gain had a 90% interval of {gain.low:+z,.0f} to {gain.high:+z,.0f}.")
    table = ReportTable(["Figure", "Planned", "Happened"], rows)
    return ReportSection("What was planned", [table, *[" ".join(words)] * bool(words)])
