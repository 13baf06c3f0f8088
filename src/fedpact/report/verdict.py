"""A plan or a run beside going alone, in words and in a chart."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

from fedpact.planning.results import Plan
from fedpact.publisher.results import Run
from fedpact.report import charts
from fedpact.report.document import Chart, ReportSection, ReportTable
from fedpact.report.formatting import METRICS, measure, money, points, scored
from fedpact.report.planned_study import OPENINGS, study_verdict
from fedpact.scenario import Scenario
from fedpact.scores import ScoreInterval

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def verdict_words(plan: Plan) -> Iterator[str]:
    """The first sentences of a plan."""
    if plan.study:
        yield from study_verdict(plan, plan.study)
    if plan.alone is None:
        return
    ends = f" ({scored(plan.metric, plan.alone.low)} to {scored(plan.metric, plan.alone.high)})"
    alone = f"Alone, the publisher can expect {measure(plan.metric, plan.alone.accuracy)}"
    alone += f"{ends * (plan.alone.low < plan.alone.high)}."
    if plan.verdict is None or plan.lift is None:
        yield alone
        return
    words = [OPENINGS[plan.verdict], alone]
    if not (plan.market and plan.market.no_deal):
        change = "add" if plan.lift.accuracy >= 0 else "lose"
        words.append(f"This federation should {change} {with_interval(plan.metric, plan.lift)}.")
        if gain := plan.gain:
            ends = f" ({gain.low:+z,.0f} to {gain.high:+z,.0f})" * (gain.low < gain.high)
            kind = "gain" if gain.amount >= 0 else "loss"
            words.append(f"After all pay, that is a {kind} of {money(abs(gain.amount), plan.currency)}{ends}.")
    yield " ".join(words)


def outcome_words(scenario: Scenario, run: Run) -> Iterator[str]:
    """The first sentence of a run: the verdict, now by the trained model."""
    if run.lead is None:
        return
    value = scenario.publisher.value if scenario.publisher else None
    low, high = (value * end - run.paid if value else end for end in (run.lead.low, run.lead.high))
    words = (
        "Federating paid."
        if low > 0
        else "Federating did not pay."
        if high < 0
        else "It is unclear whether federating paid."
    )
    if not value:
        yield words.replace("paid", "helped").replace("pay", "help")
        return
    gain = value * run.lead.accuracy - run.paid
    yield (
        f"{words} After all pay, its lead over going alone is a {'gain' if gain >= 0 else 'loss'} of "
        f"{money(abs(gain), run.plan.currency)} ({low:+z,.0f} to {high:+z,.0f})."
    )


def with_interval(metric: str, change: ScoreInterval) -> str:
    """The size of `change`, for a sentence that gives its direction. One that was only assumed has no interval."""
    ends = (change.low, change.high) if change.accuracy >= 0 else (-change.high, -change.low)
    low, high = (points(metric, end) for end in ends)
    unit = " points" if metric.endswith("accuracy") else ""
    interval = f" (90% interval {low} to {high})" * (change.low < change.high)
    return f"{points(metric, abs(change.accuracy))}{unit}{interval}"


def alone_section(plan: Plan) -> Iterator[ReportSection]:
    """The two scores side by side, if both are known."""
    forecast = plan.forecast
    if plan.alone is None or forecast.accuracy is None:
        return
    low, high = (forecast.accuracy if end is None else end for end in (forecast.low, forecast.high))
    scores = {"federated": ScoreInterval(accuracy=forecast.accuracy, low=low, high=high), "alone": plan.alone}
    caption = (
        "What to expect, with 90% intervals where it was measured. A test set that is hard for one model is hard for "
        "the other, so their difference can be known better than either."
    )
    chart = Chart(caption, partial(_draw_scores, plan.metric, scores), 1.6)
    yield ReportSection("Beside going alone", [chart], in_terminal=False)


def _draw_scores(metric: str, scores: Mapping[str, ScoreInterval], axes: "Axes") -> None:
    for row, (score, colour) in enumerate(zip(scores.values(), (charts.BLUE, charts.GREY), strict=True)):
        axes.plot([score.low, score.high], [row, row], color=colour)
        axes.plot(score.accuracy, row, "o", color=colour)
        axes.annotate(
            scored(metric, score.accuracy), (score.accuracy, row), (0, 6), textcoords="offset points", ha="center"
        )
    axes.set_yticks(range(len(scores)), list(scores))
    axes.set_ylim(-0.5, len(scores) - 0.2)
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="y", visible=False)
    charts.label_axes(axes, f"Expected {METRICS[metric]}", "", "x" * metric.endswith("accuracy"))


def tuned_section(plan: Plan) -> Iterator[ReportSection]:
    """What `training.tune` chose."""
    if plan.tuned:
        rows = [[key, f"{value:g}" if isinstance(value, float) else str(value)] for key, value in plan.tuned.items()]
        words = (
            "They come from the publisher's rows and the plan's size and noise, and cost no ε. State a key to fix it."
        )
        yield ReportSection("Chosen settings", [ReportTable(["Setting", "Value"], rows, 2), words])
