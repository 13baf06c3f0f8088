"""The sections of a report about the forecast: the frontier, the sensitivities and the calibration."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fedpact.forecast.profile import Profile
from fedpact.forecast.records import Calibration
from fedpact.forecast.versioned.boosted import BoostedCurve
from fedpact.forecast.versioned.lift import LiftCurve
from fedpact.forecast.versioned.surface import Surface
from fedpact.forecast.versioned.versions import newest_forecaster
from fedpact.mechanisms.analysis import FrontierPoint
from fedpact.planning.results import Plan
from fedpact.report import charts
from fedpact.report.document import Block, Chart, Document, ReportSection, ReportTable
from fedpact.report.formatting import METRICS, amount, epsilon, measure, number, points, scored

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INPUTS = {
    "unit_cost": "Data costs",
    "fixed_cost": "Fixed costs",
    "capacity": "Capacities",
    "leak_price": "Privacy costs",
    "value": "Value, planned anew,",
}


def _privacy_words(point: FrontierPoint) -> str:
    ends = dict.fromkeys(epsilon(end) for end in (point.least_epsilon, point.most_epsilon) if end is not None)
    return f"ε {' to '.join(ends)}" if ends else "plans"


def frontier_section(plan: Plan, value: float, from_alone: bool) -> ReportSection:
    """The best forecast for each sum of money, and the gain at this `value`: `from_alone`, or from a score of zero."""

    def draw(axes: "Axes") -> None:
        points, forecast = plan.frontier, plan.forecast
        pay, accuracy = np.array([(point.total_pay, point.accuracy) for point in points]).T
        axes.step(pay, accuracy, where="post", color=charts.GREY, linewidth=1)
        words = np.array([_privacy_words(point) for point in points])
        ordered = sorted(points, key=lambda point: (point.most_epsilon or 0, point.least_epsilon or 0))
        for index, label in enumerate(dict.fromkeys(map(_privacy_words, ordered))):
            axes.plot(
                pay[words == label],
                accuracy[words == label],
                "os^vD"[index % 5],
                ms=4.5,
                color=charts.colour(index),
                label=label,
            )
        if plan.alone:
            axes.axhline(plan.alone.accuracy, color=charts.GREY, linestyle="-.", label="going alone")
        if forecast.accuracy is not None:
            if forecast.low is not None and forecast.high is not None:
                axes.vlines(plan.total_pay, forecast.low, forecast.high, color="black", linewidth=1.2)
            axes.plot(
                plan.total_pay, forecast.accuracy, "*", color="white", mec="black", ms=14, label="chosen", zorder=5
            )
        axes.set_xscale("log" if pay.max() > 20 * pay.min() else "linear")
        charts.label_axes(
            axes,
            f"Paid in all ({plan.currency})",
            f"Forecast {METRICS[plan.metric]}",
            "y" * plan.metric.endswith("accuracy"),
        )
        charts.legend(axes)

    caption = (
        "The best model for each sum of money, with the ε at which owners end. Nobody loses money in any of these "
        "plans. The line through the chosen one is its 90% interval, if it was measured."
    )
    gain = "The publisher's utility for those plans: the model's worth less all that is paid."
    baseline = plan.alone.accuracy if plan.alone and from_alone else 0.0
    if from_alone:
        gain = "The gain over going alone for those plans: what the better model is worth, less all that is paid."
    return ReportSection(
        "What money buys", [Chart(caption, draw, 3.4), Chart(gain, partial(_net_gain, plan, value, baseline), 2.6)]
    )


def _net_gain(plan: Plan, value: float, baseline: float, axes: "Axes") -> None:
    pay, accuracy = np.array([(point.total_pay, point.accuracy) for point in plan.frontier]).T
    axes.plot(pay, value * (accuracy - baseline) - pay, ".-", color=charts.BLUE)
    if baseline:
        axes.axhline(0, color=charts.GREY, linestyle="-.")
    axes.set_xscale("log" if pay.max() > 20 * pay.min() else "linear")
    charts.label_axes(axes, f"Paid in all ({plan.currency})", f"Net gain ({plan.currency})")
    if plan.total_pay:
        axes.plot(plan.total_pay, plan.publisher_net or 0, "*", color="white", mec="black", ms=14, label="chosen")
        charts.legend(axes)


def sensitivity_section(plan: Plan) -> ReportSection:
    """The plan's result if an input is off."""
    rows = [
        [
            f"{_INPUTS[entry.input]} {entry.factor - 1:+.0%}",
            scored(plan.metric, entry.accuracy),
            amount(entry.total_pay, plan.currency),
            amount(entry.publisher_net, plan.currency),
            f"{entry.losers:,}",
        ]
        for entry in plan.sensitivities
    ]
    words = (
        "The offer stands as planned, and owners respond to their true costs. The input that moves the forecast "
        "most comes first. An owner at a loss may refuse to join, and a higher base_reward guards against that."
    )
    table = ReportTable(["If", "Forecast", "Paid in all", "Net gain", "At a loss"], rows)
    return ReportSection("If the guesses are off", [words, table])


def calibration_document(calibration: Calibration) -> Document:
    """The fitted constants, and the pilots beside the fit."""
    surface, errors = calibration.surface, calibration.held_out_errors
    if not isinstance(surface, Surface):
        return _lift_document(calibration, surface)
    (other,) = set(errors) - {surface.curve}
    answer = [
        f"Measured on {calibration.source}, with up to {surface.most[0]:,.0f} samples.",
        f"The {surface.curve} curve was chosen: it misses the largest pilots by "
        f"{points(calibration.metric, errors[surface.curve])}{' points' * calibration.metric.endswith('accuracy')} "
        f"when they are held out, and the {other} curve by "
        f"{points(calibration.metric, errors[other])}.",
    ]
    constants = {f"accuracy.{key}": value for key, value in vars(calibration.without_noise).items()}
    if calibration.loss_floor is not None:
        constants |= {"privacy.loss_floor": calibration.loss_floor, "privacy.noise_weight": calibration.noise_weight}
    table = ReportTable(["Key", "Value"], [[key, number(value)] for key, value in constants.items()])
    caption = "Dots are pilots. The line is the fit with no noise and the most owners, beyond them too."
    blocks: list[Block] = [Chart(caption, partial(_against, calibration, surface, "samples"))]
    if surface.most[2]:
        blocks.append(
            Chart(
                "The larger pilots by their noise, and the fit at the largest size.",
                partial(_against, calibration, surface, "noise"),
            )
        )
    sections = [
        ReportSection("The constants, with no noise in the curve", [table]),
        ReportSection("The pilots", blocks),
    ]
    return Document("Calibration", answer, sections, list(calibration.doubts))


def _lift_document(calibration: Calibration, surface: LiftCurve | BoostedCurve) -> Document:
    metric, alone, endless = calibration.metric, surface.own, float(calibration.without_noise(np.inf))

    bought = surface.bought if isinstance(surface, BoostedCurve) else 0

    def draw(axes: "Axes") -> None:
        added = np.geomspace(alone.rows / 5, 100 * alone.rows, 60)
        axes.plot(*np.array(alone.learning_curve).T, "o", color=charts.BLUE, label="the publisher's rows")
        axes.plot(
            alone.training_rows + bought + added,
            calibration.without_noise(added),
            color="black",
            label="with owners' rows",
        )
        axes.set_xscale("log")
        charts.label_axes(axes, "Rows trained on", f"Held-out {METRICS[metric]}", "y" * metric.endswith("accuracy"))
        charts.legend(axes)

    answer = [
        f"Measured on {calibration.source}. Alone, the publisher can expect {measure(metric, alone.best.score)}.",
        f"Endless data without noise should give {measure(metric, endless)}.",
    ]
    rows = [[f"{rows:,}", scored(metric, score)] for rows, score in alone.learning_curve]
    table = ReportTable(["Rows trained on", "Held-out score"], rows, 0)
    chart = Chart("Dots are measured. The line is the forecast with no noise.", draw)
    return Document("Calibration", answer, [ReportSection("The pilots", [table, chart])], list(calibration.doubts))


def _against(calibration: Calibration, surface: Surface, what: str, axes: "Axes") -> None:
    shape, scores = calibration.arrays()
    values, most = getattr(shape, what), Profile(*np.array(surface.most)[:, None])
    if what == "samples":
        noisy = shape.noise > surface.most[2] / 8
        groups, line = (
            {"little or no noise": ~noisy, "more noise": noisy},
            np.geomspace(values.min(), 8 * values.max(), 60),
        )
    else:
        size = shape.samples / most.samples
        groups = {
            "largest": (size > 0.6) & (values > 0),
            "about half that": (size > 0.3) & (size <= 0.6) & (values > 0),
        }
        line = np.geomspace(values[values > 0].min(), values.max(), 60)
    for index, (label, rows) in enumerate(groups.items()):
        if rows.any():
            axes.plot(values[rows], scores[rows], "os"[index], ms=4, color=charts.colour(index), label=label)
    axes.plot(
        line,
        newest_forecaster().measured_score(surface, most._replace(**{"noise": 0 * line, what: line})),
        color="black",
        linewidth=1.2,
        label="fit",
    )
    axes.set_xscale("log")
    name = "Samples" if what == "samples" else "Noise on a round's joined update"
    charts.label_axes(
        axes, name, f"Pilots' {METRICS[calibration.metric]}", "y" * calibration.metric.endswith("accuracy")
    )
    charts.legend(axes)
