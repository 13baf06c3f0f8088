"""The look that all charts share, and the shapes that several use."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fedpact.names import visible
from fedpact.report.formatting import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8c7b00", "#000000")
BLUE, ORANGE, GREEN, PINK, RED = COLOURS[:5]
GREY = "#7a8591"
DASHES = ("-", "--", "-.", ":")
STYLE = {
    "text.parse_math": False,  # a name such as $x_$ is text
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fedpact",
    "pdf.fonttype": 42,
    "font.size": 10.5,
    "legend.fontsize": 9.5,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8ebee",
    "lines.linewidth": 1.8,
}
MOST_BARS = 20


def short(name: str, most: int = 22) -> str:
    """`name` cut to `most` characters, ending in an ellipsis if it was longer."""
    name = visible(name)
    return name if len(name) <= most else f"{name[: most - 1]}…"


def colour(index: int) -> str:
    """The colour of the series at `index`. The palette repeats after eight."""
    return COLOURS[index % len(COLOURS)]


def legend(axes: "Axes", entries: Mapping[str, Any] | None = None) -> None:
    """A legend above the chart. Explicit entries keep names that start with an underscore."""
    handles, labels = (list(entries.values()), list(entries)) if entries else axes.get_legend_handles_labels()
    labels = [short(label, 28) for label in labels]
    columns = min(len(labels), 4, max(1, 62 // (max(map(len, labels)) + 6)))
    axes.figure.legend(handles, labels, loc="outside upper center", ncols=columns, columnspacing=1.2)


def label_axes(axes: "Axes", x: str, y: str, percent: str = "") -> None:
    """Name the axes, and format those listed in `percent` ("x", "y") as percentages."""
    from matplotlib.ticker import NullFormatter, PercentFormatter

    axes.set(xlabel=x, ylabel=y)
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        low, high = sorted(axis.get_view_interval())
        if name in percent:
            axis.set_major_formatter(PercentFormatter(1))
        elif axis.get_scale() != "linear" or max(-low, high) >= 1e4:
            axis.set_major_formatter(lambda value, _: _compact(value))
            axis.set_minor_formatter(NullFormatter())


def _compact(value: float) -> str:
    for size, suffix in ((1e12, ""), (1e9, "bn"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{suffix}" if suffix else f"{value:.3g}"
    return number(value, 3)


def lines(axes: "Axes", x: ArrayLike, series: Mapping[str, ArrayLike], **style: Any) -> None:
    """Plot each series against `x` in its own colour and dash, with a legend if there are 2 to 12."""
    entries = {}
    for index, (name, y) in enumerate(series.items()):
        dash = DASHES[(index + index // len(COLOURS)) % len(DASHES)]
        (entries[name],) = axes.plot(x, y, color=colour(index), linestyle=dash, **style)
    if 1 < len(entries) <= 12:
        legend(axes, entries)


def stacked_bars(
    axes: "Axes", names: Sequence[str], parts: Mapping[str, ArrayLike], unit: str, colours: Sequence[str] = COLOURS
) -> None:
    """Horizontal bars for the largest owners, in their given order."""
    values = np.array([np.asarray(part, dtype=float) for part in parts.values()])
    shown = np.sort(np.argsort(-values.sum(axis=0), kind="stable")[:MOST_BARS])
    left = np.zeros(len(shown))
    for index, (label, row) in enumerate(zip(parts, values[:, shown], strict=True)):
        if row.any():
            axes.barh(range(len(shown)), row, left=left, color=colours[index], label=label, height=0.65)
        left = left + row
    axes.set_yticks(range(len(shown)), [short(names[index]) for index in shown])
    axes.set_xlim(0, left.max() * 1.04 or 1)
    axes.invert_yaxis()
    axes.grid(axis="y", visible=False)
    label_axes(axes, unit, "")
    if left.any():
        legend(axes)


def bars_height(count: int) -> float:
    """The height in inches that `stacked_bars` needs for `count` owners."""
    return 1.1 + 0.3 * min(count, MOST_BARS)
