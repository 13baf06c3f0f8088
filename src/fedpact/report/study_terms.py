"""What a study asks, for an owner to read before it says yes."""

from collections.abc import Iterator

from fedpact.contract import StudyTerms
from fedpact.report.document import Block, ReportSection, ReportTable
from fedpact.report.formatting import listing
from fedpact.report.study_regression import REGRESSIONS
from fedpact.studies.formula import parse_formula


def quoted(names: tuple[str, ...] | list[str]) -> str:
    """All of the `names`, each in quotation marks."""
    return listing([f"“{name}”" for name in names], len(names))


def asked_sections(terms: StudyTerms | None) -> Iterator[ReportSection]:
    """Nothing, unless it is a study."""
    if terms is None:
        return
    closing = "Your machine answers only for these. The publisher cannot add a column or a term later."
    if terms.formula:
        closing += " The formula is read as data, and never runs as code."
    blocks: list[Block] = [ReportTable(["Part", "What is asked"], list(_asked(terms)), 2), closing]
    if terms.site_term:
        blocks.append(
            "The term for the site shows how your outcomes differ from the other owners', under your name. All who get "
            "the results see that. An ε protects the people in your rows, and not this fact about you."
        )
    yield ReportSection("What the study asks", blocks)


def _asked(terms: StudyTerms) -> Iterator[list[str]]:
    if terms.describe:
        kinds = "Counts, gaps, means, deviations, quantiles, shares and histograms"
        yield ["A table", f"{kinds} of {quoted(terms.describe)}"]
    if terms.by:
        yield ["Groups", f"Overall, and for each value of “{terms.by}”"]
    if not terms.formula:
        return
    formula = parse_formula(terms.formula)
    if terms.family == "hazards":
        time = formula.time or terms.time_column
        yield ["Survival curves", f"How long it is until “{formula.outcome.column}”, by the times in “{time}”"]
    is_fitted = terms.family != "hazards" or formula.terms or terms.site_term
    yield [f"A {REGRESSIONS[terms.family or 'gaussian']}" if is_fitted else "Formula", terms.formula]
    if terms.event:
        yield ["The event", f"The value “{terms.event}”"]
    if terms.site_term:
        yield ["Sites", "Each owner gets a term of its own"]
    if is_fitted:
        kept = "A gap in an input is a category of its own"
        yield [
            "Gaps",
            kept if terms.gaps == "category" else "A row with a gap is left out of the regression, and counted",
        ]
