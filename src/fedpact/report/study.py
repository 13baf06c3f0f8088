"""A study's results, as the publisher's page and an owner's both show them."""

from collections.abc import Iterator

from fedpact.contract import StudyTerms
from fedpact.report.document import ReportSection
from fedpact.report.study_curves import curves_sections, log_rank_words
from fedpact.report.study_regression import regression_answer, regression_sections
from fedpact.report.study_summary import summary_sections
from fedpact.studies.results import StudyResult


def study_answer(study: StudyResult, terms: StudyTerms) -> Iterator[str]:
    """What there is to read, in a sentence for each part."""
    yield from regression_answer(study)
    if study.log_rank:
        yield from log_rank_words(study, terms.by)
    elif study.curves:
        yield "The study gives a survival curve."
    if study.summary:
        count, groups = len(terms.describe), f", overall and by “{terms.by}”" * bool(terms.by)
        yield f"The summary table describes {count:,} column{'s' * (count != 1)}{groups}."


def study_sections(study: StudyResult, terms: StudyTerms, own: StudyResult | None = None) -> list[ReportSection]:
    """In a paper's order. `own` is an owner's table of its rows alone."""
    return [*summary_sections(study, terms.by, own), *curves_sections(study, terms), *regression_sections(study)]
