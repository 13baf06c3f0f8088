"""Studies as documents."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from fedpact.report import charts
from fedpact.report.document import METRICS, Chart, Document, Section, Table, amount, listing
from fedpact.studies.estimates import Estimate
from fedpact.studies.results import Stress

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def spread(found: Estimate | None, show: Callable[[float], str]) -> str:
    if found is None:
        return "–"
    half = 0 if found.high is None else found.high - found.mean
    return show(found.mean) + (f" ±{show(half)}" if half > 1e-9 * abs(found.mean) and show(half) != show(0) else "")


def interval_bars(axes: "Axes", names: list[str], series: dict[str, list[Estimate]], unit: str) -> None:
    height = 0.8 / len(series)
    for index, (label, found) in enumerate(series.items()):
        places = np.arange(len(names)) + (index + 0.5) * height - 0.4
        errors = [0 if entry.high is None else entry.high - entry.mean for entry in found]
        means = [entry.mean for entry in found]
        axes.barh(places, means, height, xerr=errors, error_kw={"lw": 0.8}, color=charts.colour(index), label=label)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(names)), map(charts.short, names))
    axes.invert_yaxis()
    axes.grid(axis="y", visible=False)
    charts.label_axes(axes, unit, "")
    if len(series) > 1:
        charts.legend(axes)


def stress_document(result: Stress) -> Document:
    def money(value: float) -> str:
        return amount(value, result.currency)

    rules, answer = list(result.honest_profit), [f"{result.owner} cheats, and all others are honest."]
    for rule in rules:
        paying = [entry.cheat for entry in result.cheats if entry.gain[rule].mean > 1e-9]
        answer.append(f"Under the rule “{rule}”, {f'these pay: {listing(paying, 10)}' if paying else 'no cheat pays'}.")
    gains = [[entry.cheat, *(spread(entry.gain[rule], money) for rule in rules)] for entry in result.cheats]
    harms = [
        [entry.cheat, f"{entry.caught:.0%}", spread(entry.accuracy_lost, lambda value: f"{100 * value:z.1f}")]
        for entry in result.cheats
    ]
    honest = listing([f"{money(found.mean)} under “{rule}”" for rule, found in result.honest_profit.items()])
    words = (
        f"A gain is pay less true costs, above honesty, which nets {honest}. Flagged pay is "
        f"{'' if result.audit == 'withhold' else 'not '}withheld. ± is the 95% interval over {result.seeds:,} seeds."
    )

    def draw(axes: "Axes") -> None:
        series = {rule: [entry.gain[rule] for entry in result.cheats] for rule in rules}
        interval_bars(axes, [entry.cheat for entry in result.cheats], series, f"Gain over honesty ({result.currency})")

    chart = Chart("A bar to the right of zero is a cheat that pays.", draw, 4.6)
    harm = Table(["Cheat", "Flagged", f"Points of {METRICS[result.metric]} lost"], harms)
    sections = [
        Section(f"What each cheat gains ({result.currency})", [Table(["Cheat", *rules], gains), words, chart]),
        Section("What it costs the model", [harm]),
    ]
    return Document("Stress test", answer, sections)
