"""Make the figures, their data and the table of claims."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fedpact.errors import InputError, suggest
from fedpact.events import Stage, advance
from fedpact.files import write_whole
from fedpact.papers.figures import asosa_figures, data_market, learning, privacy_game
from fedpact.papers.figures.findings import Choice, Claim, Finding, Panel, Reproduction
from fedpact.papers.figures.setting import Setting
from fedpact.report import charts
from fedpact.report.document import Document, ReportSection, ReportTable
from fedpact.spreadsheets import csv_bytes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_P2: dict[str, Callable[[Setting], Finding]] = {
    f"p2-{make.__name__}": make
    for make in (
        data_market.fig2,
        data_market.fig3,
        learning.fig4,
        asosa_figures.fig5,
        asosa_figures.fig6,
        asosa_figures.fig7,
        learning.training,
    )
}
FIGURES = (*privacy_game.FIGURES, *_P2)


def reproduce(names: Sequence[str], out: Path, setting: Setting) -> Reproduction:
    """Write each named figure to `out` as CSV, PDF and PNG, with claims.csv and choices.csv. No names means all."""
    for name in names:
        if name not in FIGURES:
            raise InputError(f"There is no figure {name!r}. {suggest(name, FIGURES)}")
    setting.scenario()  # a bad override is refused before any work
    claims = []
    choices = []
    files: list[Path] = []
    notes: list[str] = []
    wanted = list(dict.fromkeys(names or FIGURES))
    for done, name in enumerate(wanted, 1):
        finding = _P2[name](setting) if name in _P2 else privacy_game.FIGURES[name]()
        claims += [check.judged(name) for check in finding.checks]
        choices += [Choice(figure=name, parameter=key, value=str(value)) for key, value in finding.choices.items()]
        notes += finding.notes
        for suffix, content in _files(finding) if finding.rows else ():
            files.append(out / f"{name}.{suffix}")
            write_whole(files[-1], content)
        advance(Stage.FIGURES, done, len(wanted))
    for name, records in (("claims", claims), ("choices", choices)):
        files.append(out / f"{name}.csv")
        write_whole(files[-1], csv_bytes([record.model_dump() for record in records]))
    if setting.quick:
        notes.append(
            "This is the quick mode. Its verdicts on learning, ASOSA and training show only that the code runs."
        )
    return Reproduction(quick=setting.quick, claims=claims, choices=choices, files=files, notes=notes)


def _files(finding: Finding) -> Iterator[tuple[str, bytes]]:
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


def reproduction_document(result: Reproduction) -> Document:
    """A table of claims and verdicts for each figure, and one of the parameters that the papers leave open."""
    verdicts = [claim.verdict for claim in result.claims]
    answer = [
        f"Of {len(verdicts)} claims, {verdicts.count('reproduced')} are reproduced, "
        f"{verdicts.count('reproduced after a correction')} after a correction, and "
        f"{verdicts.count('not reproduced')} are not.",
        "The papers leave parameters open. A claim that is not reproduced may hold under the authors' own.",
    ]
    figures = defaultdict(list)
    chosen = defaultdict(list)
    for claim in result.claims:
        figures[claim.figure].append(claim)
    for choice in result.choices:
        chosen[choice.parameter, choice.value].append(choice.figure)
    sections = [_claims_section(name, claims) for name, claims in figures.items()]
    table = ReportTable(
        ["Parameter", "Value", "Figures"], [[*key, ", ".join(names)] for key, names in chosen.items()], 3
    )
    return Document(
        "The papers, reproduced", answer, [*sections, ReportSection("What we had to choose", [table])], result.notes
    )


def _claims_section(figure: str, claims: Sequence[Claim]) -> ReportSection:
    rows = [[claim.claim, claim.result, claim.verdict] for claim in claims]
    corrections = dict.fromkeys(f"Correction: {claim.correction}" for claim in claims if claim.correction)
    return ReportSection(figure, [ReportTable(["Claim", "Our result", "Verdict"], rows, 3), *corrections])
