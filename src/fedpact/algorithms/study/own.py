"""An owner's own exact table and curves, to set beside the joint ones. They have no noise, and must not leave it."""

from typing import Any

from fedpact.algorithms.study.curves.part import Curves
from fedpact.algorithms.study.part import StudySetting, Total
from fedpact.algorithms.study.summary.part import Summary
from fedpact.algorithms.study.tallies.releases import ROUNDS_ALONE
from fedpact.contract import StudyTerms
from fedpact.data.dataset import Examples
from fedpact.federation.statistic import Arrays, Query
from fedpact.models.metadata import ModelMetadata
from fedpact.studies.results import StudyResult
from fedpact.studies.variables import Variables


def own_study(terms: StudyTerms, metadata: ModelMetadata, rows: Examples) -> StudyResult:
    """What exact sums would give for these `rows` alone. It has no regression, and its histograms have its own bins."""
    most_rows, fields = 1 if rows.persons is None else max(2, len(rows)), dict[str, Any]()
    setting = StudySetting(terms, Variables(metadata.encoder), {"": len(rows)}, ROUNDS_ALONE, most_rows)
    kinds = Summary.STATISTICS | Curves.STATISTICS

    def ask(name: str, arrays: Arrays) -> Total:
        return Total(kinds[name](metadata, terms).total(rows, Query(name, arrays), ""), 0.0)

    for part in (kind(setting) for kind in (Summary, Curves) if kind.rounds_needed(terms)):
        for number in range(1, ROUNDS_ALONE + 1):
            part.play(number, ask)
        fields |= part.result()
    return StudyResult(**fields, exact=True)
