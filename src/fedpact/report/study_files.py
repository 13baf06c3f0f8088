"""A study's results as files for a paper: tables as CSV, and figures as SVG."""

from collections.abc import Mapping, Sequence

from fedpact.contract import StudyTerms
from fedpact.report import drawing
from fedpact.report.html import render_chart
from fedpact.report.study_curves import curves_chart
from fedpact.report.study_regression import MEASURES, effect_of, forest_plot
from fedpact.report.study_summary import histograms
from fedpact.spreadsheets import csv_bytes
from fedpact.studies.results import StudyResult

PREFIX = "study-"
METHODS = f"{PREFIX}methods.txt"


def study_files(study: StudyResult, terms: StudyTerms) -> dict[str, bytes]:
    """By name. No name holds a user's text, and an unknown number is an empty cell."""
    tables: dict[str, Sequence[Mapping[str, object]]] = {
        "summary": [cell.model_dump() for cell in study.summary],
        "coefficients": _coefficients(study),
        "curves": [point.model_dump() for point in study.curves],
        "medians": [curve.model_dump() for curve in study.medians],
    }
    files = {f"{name}.csv": csv_bytes(rows) for name, rows in tables.items() if rows}
    files |= {f"{chart.name}.svg": render_chart(chart) for chart in (*forest_plot(study), *curves_chart(study, terms))}
    if panels := histograms(study, terms.by):
        files["histograms.svg"] = drawing.sheet([svg for _, svg in panels.pictures]).encode()
    return {PREFIX + name: content for name, content in files.items()}


def _coefficients(study: StudyResult) -> list[dict[str, object]]:
    """On the link's scale, and then as ratios."""
    rows: list[dict[str, object]] = [term.model_dump() for term in study.coefficients]
    if study.fit and (family := study.fit.family) != "gaussian":
        name = MEASURES[family].replace(" ", "_")
        for row, term in zip(rows, study.coefficients, strict=True):
            effect = effect_of(term, family)
            ratios = (effect.estimate, effect.low, effect.high) if effect else (None, None, None)
            row.update(zip((name, f"{name}_low", f"{name}_high"), ratios, strict=True))
    return rows
