"""A figure as CSV, PDF and PNG."""

import io
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fedpact.papers.figures.findings import Finding, Panel
from fedpact.report import charts
from fedpact.spreadsheets import csv_bytes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def figure_files(finding: Finding) -> Iterator[tuple[str, bytes]]:
    """Each file's suffix and content."""
    import matplotlib
    from matplotlib.figure import Figure

    yield "csv", csv_bytes(finding.rows)
    count = len(finding.panels)
    columns = count if count <= 3 else 2
    with matplotlib.rc_context(charts.STYLE | {"font.size": 8.5, "legend.fontsize": 8, "lines.linewidth": 1.4}):  # type: ignore[arg-type]
        figure = Figure(figsize=(7 if count > 1 else 3.5, 0.4 + 2.2 * (count // columns)), layout="constrained")
        entries: dict[str, Any] = {}
        for letter, panel, axes in zip(
            "abcdef", finding.panels, figure.subplots(count // columns, columns, squeeze=False).flat, strict=False
        ):
            _draw(finding, panel, axes)
            if count > 1:
                axes.set_title(f"({letter}) {panel.only[1] if panel.only else ''}", loc="left", fontsize=8.5)
            entries |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
        if entries:
            figure.legend(
                list(entries.values()),
                entries,
                loc="outside upper center",
                ncols=min(len(entries), 4 if len(max(entries, key=len)) < 9 else 3),
            )
        for kind, metadata in (("pdf", {"CreationDate": None}), ("png", None)):
            image = io.BytesIO()
            figure.savefig(image, format=kind, dpi=300, metadata=metadata)
            figure.set_layout_engine("none")  # laid out once, for both files
            yield kind, image.getvalue()


def _draw(finding: Finding, panel: Panel, axes: "Axes") -> None:
    lines = defaultdict(list)
    for row in finding.rows:
        if panel.x in row and (panel.only is None or row[panel.only[0]] == panel.only[1]):
            lines[row.get(panel.series or "")].append((row[panel.x], row[panel.y], row.get(panel.error or "", 0)))
    for index, (name, points) in enumerate(lines.items()):
        x, y, half = zip(*points, strict=True)
        marker = "os^vD"[index % 5] if len(points) <= 30 else None
        axes.plot(
            x, y, color=charts.colour(index), linestyle=charts.DASHES[index % 4], marker=marker, ms=2.5, label=name
        )
        if panel.error and marker:
            axes.errorbar(x, y, half, fmt="none", color=charts.colour(index), linewidth=0.7)
        elif panel.error:
            axes.fill_between(x, np.subtract(y, half), np.add(y, half), color=charts.colour(index), alpha=0.2, lw=0)
        if panel.claimed_ends:
            axes.plot(x[-1], panel.claimed_ends[index], "*", color=charts.colour(index), ms=9, mec="black", mew=0.4)
    if panel.claimed_ends:
        axes.plot([], [], "*", color="white", ms=9, mec="black", mew=0.4, label="the paper's end")
    if panel.claimed_step:
        axes.axvline(panel.claimed_step, color="black", lw=0.6, ls=":", label="settled, by the paper")
    low, high = axes.dataLim.intervaly
    axes.set_yscale("log" if panel.log and high > 10 * low else "linear")  # a narrower range would have no labels
    axes.locator_params(axis="x", nbins=5, integer=panel.x in ("iteration", "owners"))
    charts.label_axes(axes, panel.x, panel.y, "y" * panel.y.endswith("accuracy"))
