"""What `verify` found, as a document."""

from fedpact.report.document import Document, ReportSection
from fedpact.report.formatting import money
from fedpact.report.run import flag_sections
from fedpact.verify.result import Verification

_MOST_PROBLEMS = 50


def verification_document(result: Verification) -> Document:
    """What was paid to how many, or else the mismatches."""
    if not result.ok:
        return Document("", ["Not verified."], [ReportSection("Mismatches", result.problems[:_MOST_PROBLEMS])])
    currency = result.currency or ""
    paid = "the pay" if result.paid is None else money(result.paid, currency)
    owners = {0: "no owner", 1: "one owner"}.get(result.owners or 0, f"{result.owners:,} owners")
    answer = [f"Verified: {paid} to {owners} for {result.rounds:,} rounds."]
    if result.paid == 0 and not result.rounds:
        answer = ["Verified: no round was given, and nothing is paid."]
    if result.head:
        answer.append(f"The ledger ends in {result.head}")
    flags = flag_sections(result.flags, result.withheld or 0, currency)
    return Document("", answer, list(flags), result.notes)
