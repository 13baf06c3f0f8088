"""The content of a report, for HTML or the terminal. All text is plain, and each renderer keeps it so."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fedpact.files import Location
from fedpact.money import decimals_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 200
METRICS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "auc": "AUC",
    "average_precision": "average precision",
    "r2": "R²",
}


@dataclass(frozen=True)
class ReportTable:
    """The first `text_columns` columns are words, and the rest are numbers."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1

    @property
    def shown(self) -> Sequence[Sequence[str]]:
        """The rows that a renderer prints: at most `MOST_ROWS`."""
        return self.rows[:MOST_ROWS]

    @property
    def remark(self) -> str:
        """A sentence that counts the rows left out, or nothing if all are shown."""
        hidden = len(self.rows) - len(self.shown)
        return f"{hidden:,} more rows are in the JSON result." if hidden else ""


@dataclass(frozen=True)
class Chart:
    """A figure that is drawn only when a renderer calls `draw` with its axes. `height` is in inches."""

    caption: str
    draw: Callable[["Axes"], None]
    height: float = 3.0


@dataclass(frozen=True)
class Folded:
    """One line, which a reader can open to see the `details`."""

    summary: str
    details: Sequence[str]


@dataclass(frozen=True)
class Outcomes:
    """What a reader's two settings lead to: `sentences[i][j]` is for the i-th of `values` and the j-th of `caps`."""

    values: Sequence[str]
    caps: Sequence[str]
    sentences: Sequence[Sequence[str]]
    start: tuple[int, int]
    table: ReportTable
    """For print, and for a reader without scripts."""


@dataclass(frozen=True)
class Sliders:
    """Its outcomes are worked out only when a renderer calls for them."""

    value_label: str
    outcomes: Callable[[], Outcomes]


Block = str | ReportTable | Chart | Folded | Sliders


@dataclass(frozen=True)
class ReportSection:
    """Paragraphs, tables and charts under a heading. Without `in_terminal`, only the HTML report has it."""

    title: str
    blocks: Sequence[Block]
    in_terminal: bool = True


@dataclass(frozen=True)
class Document:
    """A whole report: the sentences that `answer` the question, then the sections, then the notes."""

    title: str
    answer: Sequence[str]
    sections: Sequence[ReportSection]
    notes: Sequence[str] = ()


def save_page(document: Document, path: Location | None) -> None:
    """Write it as HTML, if there is a `path`."""
    if path is not None:
        from fedpact.report import html  # imports Matplotlib

        html.write(document, Path(path))


def amount(value: float | None, currency: str) -> str:
    """A sum with the currency's decimals and no code: `1,234.50`. None is a dash."""
    return "–" if value is None else f"{value:z,.{decimals_of(currency)}f}"


def money(value: float, currency: str) -> str:
    """A sum with its currency's code: `1,234.50 USD`."""
    return f"{amount(value, currency)} {currency}"


def number(value: float | None, digits: int = 4) -> str:
    """`value` to `digits` significant digits, but whole if it has that many before the point. None is a dash."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:z.{digits}g}"


def epsilon(value: float | None) -> str:
    """Rounded up, since a guarantee must not look better than it is."""
    if not value:
        return number(value)
    step = 10.0 ** (math.floor(math.log10(value)) - 2)
    return number(math.ceil(value / step * (1 - 1e-12)) * step, 3)


def percent(fraction: float | None) -> str:
    """0.319 as `31.9%`. None is a dash."""
    return "–" if fraction is None else f"{fraction:z.1%}"


def measure(metric: str, value: float | None) -> str:
    """A score in words: `an accuracy of 91.0%`, or `an AUC of 0.874`."""
    return f"{'a' if metric == 'balanced_accuracy' else 'an'} {METRICS[metric]} of {scored(metric, value)}"


def scored(metric: str, value: float | None) -> str:
    """An accuracy as a percentage, and any other metric to three decimals."""
    return percent(value) if metric.endswith("accuracy") or value is None else f"{value:z.3f}"


def points(metric: str, change: float, more_digits: int = 0) -> str:
    """A difference of scores: in points for an accuracy, and to three decimals for any other metric."""
    return f"{100 * change:z.{1 + more_digits}f}" if metric.endswith("accuracy") else f"{change:z.{3 + more_digits}f}"


def listing(items: Sequence[str], most: int = 6) -> str:
    """`a, b and c`. Items beyond `most` are only counted."""
    if len(items) > most:
        return f"{', '.join(items[:most])} and {len(items) - most:,} more"
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def mix(names: Sequence[str], shares: Sequence[float]) -> str:
    """Shares in words: `all strict`, or `31.9% open and 68.1% guarded`."""
    used = [(name, share) for name, share in zip(names, shares, strict=True) if share > 0]
    if len(used) == 1:
        return f"all {used[0][0]}"
    return listing([f"{percent(share) if share >= 5e-4 else '<0.1%'} {name}" for name, share in used], 8)
