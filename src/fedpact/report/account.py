"""An owner's privacy account as a document."""

from fedpact.owner.budget import PrivacyAccount
from fedpact.report.document import Document, ReportSection, ReportTable
from fedpact.report.formatting import epsilon


def account_document(account: PrivacyAccount) -> Document:
    """What is spent and on what, the limit, and whether a contract fits."""
    if account.epsilon is None:
        answer = ["Updates from this data have left without noise, so no ε holds for it."]
    elif not account.spending:
        answer = ["Nothing has been released from this data."]
    else:
        answer = [
            f"This data has spent ε = {epsilon(account.epsilon)} at δ = {account.delta:g}, for one record added or "
            f"removed. For one record replaced, that is ε = {epsilon(account.epsilon_replaced)}."
        ]
    unlimited = "It has no lifetime limit. Set one with `limit=`."
    answer.append(unlimited if account.limit is None else f"Its lifetime limit is ε = {account.limit:g}.")
    if contract := account.contract:
        reached = "no guarantee at all" if contract.epsilon is None else f"ε = {epsilon(contract.epsilon)}"
        verdict = "fits" if contract.fits else f"does not fit: {contract.rounds_that_fit:,} of them would"
        answer.append(
            f"The contract's {contract.rounds:,} remaining rounds would take it to {reached}, which {verdict}."
        )
    rows = [[s.purpose, (s.last or "–")[:10], f"{s.releases:,}", epsilon(s.epsilon)] for s in account.spending]
    table = ReportTable(["Purpose", "Last release", "Releases", "ε by itself"], rows, 2)
    sections = [ReportSection("Spent on", [table, "Together they spend less than their sum."])] if rows else []
    return Document("", answer, [*sections, ReportSection("Kept in", [str(account.path)])])
