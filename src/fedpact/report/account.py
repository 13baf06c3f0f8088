"""An owner's privacy account as a document."""

from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fedpact.owner.budget import PrivacyAccount, Spending
from fedpact.owner.freeze import MEND
from fedpact.report import charts
from fedpact.report.document import Chart, Document, ReportSection, ReportTable
from fedpact.report.formatting import epsilon, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DAYS = 20
_SPENT_ON = (
    "The total is not the sum of these. Where rows are sampled it has a margin of a tenth or more, since a later "
    "contract may be chosen by the results of an earlier one."
)


def account_document(account: PrivacyAccount) -> Document:
    """What is spent and on what, whom that protects, the limit, and whether a contract fits."""
    answer = [*_spent(account), _limit(account), *_room(account)]
    if account.frozen:
        answer.insert(0, f"Your home {account.frozen}. {MEND}")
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
            _bounded(spent.epsilon),
        ]
        for spent in account.spending
    ]
    table = ReportTable(["Purpose", "Last release", "Protects", "Releases", "ε by itself"], rows, 3)
    sections = [ReportSection("Spent on", [table, *[_SPENT_ON] * (account.epsilon is not None)])] if rows else []
    sections += [*_reservations(account), *_over_time(account)]
    return Document("", answer, [*sections, ReportSection("Kept in", [str(account.path)])])


def _room(account: PrivacyAccount) -> list[str]:
    if account.epsilon is None:
        return []
    if account.reserved is None:
        return ["You have accepted a contract with no noise, whose first answer makes it unbounded."]
    if account.free is None:
        return [f"Accepted contracts have reserved {epsilon(account.reserved)} more."] * bool(account.reservations)
    spent, reserved, free = epsilon(account.epsilon), epsilon(account.reserved), number(account.free, 3)
    return [f"Of the limit, {spent} is spent, {reserved} is reserved and {free} is free."]


def _reservations(account: PrivacyAccount) -> list[ReportSection]:
    rows = [[one.purpose, one.contract, f"{one.releases:,}", _bounded(one.epsilon)] for one in account.reservations]
    table = ReportTable(["Purpose", "Contract", "Releases to come", "ε by itself"], rows, 2)
    words = "A contract gives this back when it ends or is cancelled. If one never will, give it as `free=`."
    return [ReportSection("Reserved for", [table, words])] if rows else []


def _over_time(account: PrivacyAccount) -> list[ReportSection]:
    """By day while that is short, and then by month."""
    form = "%Y-%m-%d" if len(account.days) <= _MOST_DAYS else "%Y-%m"
    by_end = {f"{day.day:{form}}": _bounded(day.epsilon) for day in account.days}
    table = ReportTable(["By the end of", "ε spent in all"], list(by_end.items()))
    words = f"The ε of the last 365 days by themselves is {_bounded(account.epsilon_year)}."
    chart = Chart("The ε spent in all by each day, against the lifetime limit.", partial(_draw_days, account))
    charted = [chart] * (account.epsilon is not None)
    return [ReportSection("Over time", [*charted, table, words])] if by_end else []


def _draw_days(account: PrivacyAccount, axes: "Axes") -> None:
    from matplotlib.dates import DateFormatter, DayLocator

    first, last = account.days[0].day, account.days[-1].day
    margin = max(timedelta(days=3), (last - first) / 10)
    days = np.array([first - margin, *(day.day for day in account.days), last + timedelta(days=1)], "datetime64[D]")
    spent = [0, *(day.epsilon or 0 for day in account.days), account.epsilon or 0]
    axes.step(days, spent, where="post", color=charts.BLUE, label="spent")
    if account.reserved:
        axes.axhline(spent[-1] + account.reserved, color=charts.ORANGE, linestyle=":", label="with what is reserved")
    if account.limit:
        axes.axhline(account.limit, color=charts.RED, linestyle="--", label="limit")
    axes.set(ylabel="ε", ylim=(0, None))
    axes.xaxis.set_major_locator(DayLocator(interval=(last - first + margin).days // 4 + 2))
    axes.xaxis.set_major_formatter(DateFormatter("%Y-%m-%d"))
    charts.legend(axes)


def _bounded(spent: float | None) -> str:
    return "unbounded" if spent is None else epsilon(spent)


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
