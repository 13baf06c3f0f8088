"""An owner's privacy account as a document."""

from fedpact.owner.budget import PrivacyAccount, Spending
from fedpact.report.document import Document, ReportSection, ReportTable
from fedpact.report.formatting import epsilon

_SPENT_ON = (
    "The total is not the sum of these. Where rows are sampled it has a margin of a tenth or more, since a later "
    "contract may be chosen by the results of an earlier one."
)


def account_document(account: PrivacyAccount) -> Document:
    """What is spent and on what, whom that protects, the limit, and whether a contract fits."""
    answer = [*_spent(account), _limit(account)]
    if contract := account.contract:
        reached = "no guarantee at all" if contract.epsilon is None else f"ε = {epsilon(contract.epsilon)}"
        verdict = "fits" if contract.fits else f"does not fit: {contract.rounds_that_fit:,} of them would"
        answer.append(
            f"The contract's {contract.rounds:,} remaining rounds would take it to {reached}, which {verdict}."
        )
    rows = [
        [
            spent.purpose,
            (spent.last or "–")[:10],
            _protects(spent),
            f"{spent.releases:,}",
            "unbounded" if spent.epsilon is None else epsilon(spent.epsilon),
        ]
        for spent in account.spending
    ]
    table = ReportTable(["Purpose", "Last release", "Protects", "Releases", "ε by itself"], rows, 3)
    sections = [ReportSection("Spent on", [table, *[_SPENT_ON] * (account.epsilon is not None)])] if rows else []
    return Document("", answer, [*sections, ReportSection("Kept in", [str(account.path)])])


def _protects(spent: Spending) -> str:
    if spent.epsilon is None:
        return "nobody"
    return f"a person, by {spent.person_column}" if spent.person_column else "a row"


def _spent(account: PrivacyAccount) -> list[str]:
    which = "This file" if account.name is None else f"Your account {account.name!r}"
    if account.epsilon is None:
        return [f"{which} is unbounded, for good: answers have left without noise, so no ε holds for its people."]
    if not account.spending:
        return [f"{which} has spent nothing."]
    row = (
        f"{which} has spent ε = {epsilon(account.epsilon)} at δ = {account.delta:g}, for one row added or removed. "
        f"For one row replaced, that is ε = {epsilon(account.epsilon_replaced)}."
    )
    if account.epsilon_person is None:
        return [row, "No ε is known for a person with several rows, as not every release was for the same persons."]
    return [row, f"For one person with all of their rows, it has spent ε = {epsilon(account.epsilon_person)}."]


def _limit(account: PrivacyAccount) -> str:
    if account.limit is None and account.epsilon is None:
        return "It has no lifetime limit, and with one it would refuse every contract."
    if account.limit is None:
        return "It has no lifetime limit. Set one with `limit=`."
    return (
        f"Its lifetime limit is ε = {account.limit:g} at δ = {account.delta:g}. That protects one row, and a whole "
        "person only while every release is for the same persons."
    )
