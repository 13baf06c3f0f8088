"""The results of `compare`, `stress` and `sweep` as documents."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fedpact.experiments.estimates import Estimate, estimate
from fedpact.experiments.results import Cell, Comparison, MechanismResult, Stress, Sweep
from fedpact.report import charts
from fedpact.report.document import Chart, Document, ReportSection, ReportTable
from fedpact.report.formatting import METRICS, amount, listing, scored
from fedpact.report.formatting import points as in_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _count(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")


def _over(seeds: int) -> str:
    return f"± is the 95% interval over {seeds:,} seeds." if seeds > 1 else "One seed gives no interval."


def _spread(found: Estimate | None, show: Callable[[float], str]) -> str:
    if found is None:
        return "–"
    half = 0 if found.high is None else found.high - found.mean
    return show(found.mean) + (f" ±{show(half)}" if half > 1e-9 * abs(found.mean) and show(half) != show(0) else "")


def _interval_bars(axes: "Axes", names: list[str], series: dict[str, list[Estimate]], unit: str) -> None:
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
    """Each cheat's gain, how often it is caught, and what the model loses."""

    def money(value: float) -> str:
        return amount(value, result.currency)

    rules, answer = list(result.honest_profit), [f"{result.owner} cheats, and all others are honest."]
    for rule in rules:
        paying = [entry.cheat for entry in result.cheats if entry.gain[rule].mean > 1e-9]
        answer.append(f"Under the rule “{rule}”, {f'these pay: {listing(paying, 10)}' if paying else 'no cheat pays'}.")
    gains = [[entry.cheat, *(_spread(entry.gain[rule], money) for rule in rules)] for entry in result.cheats]
    harms = [
        [entry.cheat, f"{entry.caught:.0%}", _spread(entry.accuracy_lost, partial(in_points, result.metric))]
        for entry in result.cheats
    ]
    honest = listing([f"{money(found.mean)} under “{rule}”" for rule, found in result.honest_profit.items()])
    words = (
        f"A gain is pay less true costs, above honesty, which nets {honest}. Flagged pay is "
        f"{'' if result.audit == 'withhold' else 'not '}withheld. {_over(result.seeds)}"
    )

    def draw(axes: "Axes") -> None:
        series = {rule: [entry.gain[rule] for entry in result.cheats] for rule in rules}
        _interval_bars(axes, [entry.cheat for entry in result.cheats], series, f"Gain over honesty ({result.currency})")

    chart = Chart("A bar to the right of zero is a cheat that pays.", draw, 4.6)
    harm = ReportTable(
        ["Cheat", "Flagged", f"{'Points of ' * result.metric.endswith('accuracy')}{METRICS[result.metric]} lost"], harms
    )
    sections = [
        ReportSection(
            f"What each cheat gains ({result.currency})", [ReportTable(["Cheat", *rules], gains), words, chart]
        ),
        ReportSection("What it costs the model", [harm]),
    ]
    return Document("Stress test", answer, sections)


def sweep_document(result: Sweep) -> Document:
    """A row for each combination of values, and charts along the keys."""
    groups = defaultdict(list)
    for cell in result.cells:
        groups[tuple(map(str, cell.values.values()))].append(cell)
    money, score = partial(amount, currency=result.currency), partial(scored, result.metric)
    measures: dict[str, tuple[str, Callable[[float], str]]] = {
        "owners": ("Owners", _count),
        "samples": ("Samples", _count),
        "total_pay": (f"Planned pay ({result.currency})", money),
        "publisher_net": (f"Planned net gain ({result.currency})", money),
        "forecast": ("Forecast", score),
        "accuracy": (f"Test {METRICS[result.metric]}", score),
    }
    measures = {key: pair for key, pair in measures.items() if _mean(list(result.cells), key)}
    rows = [
        [*values, *(_spread(_mean(cells, key), show) for key, (_, show) in measures.items())]
        for values, cells in groups.items()
    ]
    blocks: list[str | ReportTable | Chart] = [
        ReportTable(
            [*(key.replace(".", " ") for key in result.keys), *(label for label, _ in measures.values())],
            rows,
            len(result.keys),
        )
    ]
    blocks.append("A value is the mean over seeds, and ± its 95% interval.")
    for key, (label, show) in measures.items():
        if key != "owners":
            percent = show is score and result.metric.endswith("accuracy")
            blocks.append(
                Chart(f"{label}, with 95% intervals.", partial(_sweep_chart, result, groups, key, label, percent))
            )
    failed = [cell for cell in result.cells if cell.error]
    notes = [f"{_named(cell)} failed: {cell.error}" for cell in failed[:20]]
    answer = f"{len(result.cells) - len(failed):,} of {len(result.cells):,} cells are done."
    return Document("Sweep", [answer], [ReportSection("Results", blocks)], notes)


def _named(cell: Cell) -> str:
    return ", ".join(f"{key} = {value}" for key, value in (cell.values | {"seed": cell.seed}).items())


def _mean(cells: list[Cell], key: str) -> Estimate | None:
    values = [value for cell in cells if (value := getattr(cell, key)) is not None]
    return estimate(values) if values else None


def _sweep_chart(
    result: Sweep, groups: dict[tuple[str, ...], list[Cell]], key: str, label: str, percent: bool, axes: "Axes"
) -> None:
    """The first key runs along the axis, and each combination of the others is a line."""
    firsts = {values[0]: cells[0].values[result.keys[0]] for values, cells in groups.items()}
    numbers = {
        text: float(value)
        for text, value in firsts.items()
        if isinstance(value, int | float) and type(value) is not bool
    }
    numeric, lines, entries = len(numbers) == len(firsts), defaultdict(list), {}
    places = numbers if numeric else {text: float(place) for place, text in enumerate(firsts)}
    for (first, *others), cells in groups.items():
        if found := _mean(cells, key):
            name = ", ".join(
                f"{k.rpartition('.')[2]} {value}" for k, value in zip(result.keys[1:], others, strict=True)
            )
            lines[name].append((places[first], found.mean, 0 if found.high is None else found.high - found.mean))
    for index, (name, points) in enumerate(lines.items()):
        x, y, error = np.array(sorted(points)).T
        style = "os^vD"[index % 5] + "-" * numeric
        entries[name] = axes.errorbar(x, y, error, fmt=style, ms=4, capsize=3, color=charts.colour(index))
    if numeric and min(places.values()) > 0 and max(places.values()) > 20 * min(places.values()):
        axes.set_xscale("log")
    charts.label_axes(axes, result.keys[0], label, "y" * percent)
    if not numeric:
        axes.set_xticks(list(places.values()), map(charts.short, places))
        axes.margins(x=0.2)
    if 1 < len(entries) <= 12:
        charts.legend(axes, entries)


def _ranking(rows: Sequence[MechanismResult], currency: str) -> Iterator[str]:
    """`rows` go from the greatest gain down. A mechanism gives that gain only if owners have no reason to leave it."""

    def holds(row: MechanismResult) -> bool:
        temptation = max(row.false_bid_gain or 0, row.regret.mean if row.regret else 0)
        return not row.losers and temptation <= 1e-3 * (row.spending.mean if row.spending else 0)

    gains = {row.name: row.publisher_utility.mean for row in rows if row.publisher_utility}
    sound = next((row.name for row in rows if gains.get(row.name) and holds(row)), None)
    if sound:
        most = f"{amount(gains[sound], currency)} {currency}"
        yield f"Where no owner gains by lying, {sound} leaves the publisher most: {most}."
    if "exact" in gains:
        yield f"The exact plan leaves the publisher {amount(gains['exact'], currency)} {currency}."
    above = [name for name, gain in gains.items() if sound and gain > gains[sound] and name != "welfare-optimum"]
    if above:
        yield f"These leave it more, but only if owners act against their own interest: {listing(above, 10)}."


def comparison_document(result: Comparison) -> Document:
    """The mechanisms side by side, and which leaves the publisher most."""
    rows, money = list(result.mechanisms), partial(amount, currency=result.currency)
    rows.sort(key=lambda row: -row.publisher_utility.mean if row.publisher_utility else math.inf)

    def table(columns: dict[str, tuple[str, Callable[[float], str]]]) -> ReportTable:
        shown = {label: pair for label, pair in columns.items() if any(getattr(row, pair[0]) for row in rows)}
        return ReportTable(
            ["Mechanism", *shown],
            [[r.name, *(_spread(getattr(r, key), show) for key, show in shown.values())] for r in rows],
        )

    gains = {row.name: row.publisher_utility for row in rows if row.publisher_utility}
    answer = list(_ranking(rows, result.currency))
    bought: dict[str, tuple[str, Callable[[float], str]]] = {
        "Spending": ("spending", money),
        "Samples": ("samples", _count),
        "Owners": ("owners", _count),
    }
    bought |= {
        "With privacy pay": ("total_pay", money),
        f"Test {METRICS[result.metric]}": ("accuracy", partial(scored, result.metric)),
    }
    keys = {
        "Publisher": "publisher_utility",
        "Owners": "owners_utility",
        "Workers": "workers_utility",
        "Welfare": "welfare",
    }
    basis = "the trained models, with all pay and privacy" if result.trained else "the data market, without privacy"
    drawn = " Each seed has its own true costs, drawn around the roster's." * result.costs_drawn
    words = (
        f"Utilities are for {basis}, if owners bid truly.{drawn} Welfare is the publisher's and the owners' together. "
        "Its optimum pays owners just their costs. Regret is the most that one owner could gain by bringing another "
        f"amount, and the last column by bidding falsely. {_over(result.seeds)}"
    )
    series = {
        label: [getattr(row, keys[label]) for row in rows if row.name in gains] for label in ("Publisher", "Owners")
    }
    draw = partial(_interval_bars, names=list(gains), series=series, unit=f"Utility ({result.currency})")
    chart = Chart("What the publisher and the owners are left with.", draw, 1.2 + 0.38 * len(gains))
    utilities = table({label: (key, money) for label, key in (keys | {"Regret": "regret"}).items()})
    lies = [[*cells, money(row.false_bid_gain)] for cells, row in zip(utilities.rows, rows, strict=True)]
    utilities = ReportTable([*utilities.headers, "False bid"], lies)
    notes = [f"Under {row.name}, these lose money: {listing(row.losers)}." for row in rows if row.losers]
    notes += [f"Under {row.name}, there is no deal." for row in rows if row.spending and not row.spending.mean]
    notes += [f"{row.name}: {row.problem}" for row in rows if row.problem]
    notes += result.notes
    sections = [
        ReportSection("What is bought", [table(bought)]),
        ReportSection(f"Who gains ({result.currency})", [utilities, words, chart]),
    ]
    return Document("Mechanisms compared", answer, sections, notes)
