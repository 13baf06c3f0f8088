"""`reproduce`'s verdicts as a document."""

from collections import defaultdict
from collections.abc import Sequence

from fedpact.papers.figures.findings import Claim, Reproduction
from fedpact.report.document import Document, ReportSection, ReportTable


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
