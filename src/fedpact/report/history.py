"""A home's past sales as a document."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from fedpact.history.results import PastJob, PastTier, SalesHistory
from fedpact.report import charts
from fedpact.report.document import Block, Chart, Document, ReportSection, ReportTable
from fedpact.report.formatting import amount, epsilon, money, number, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GAIN = {
    "publisher": "Your gain is what the purchase was forecast to be worth, less its price.",
    "owner": "Your gain is your pay less the costs that you bid, which include any price for the ε that is left.",
}
_GAME = (
    "The game is for many owners like {}, who share the pay for privacy as a pool, in which less noise gets more. "
    "Price lists pay each tier by what it adds to the result, so their shares can differ."
)


def history_document(history: SalesHistory) -> Document:
    """Each side and each currency by itself, as their sums do not add up."""
    answer, sections = [], []
    for (side, currency), group in groupby(sorted(history.jobs, key=_kind), _kind):
        jobs = list(group)
        answer.append(_summary(side, currency, jobs))
        title = f"What you {'bought' if side == 'publisher' else 'sold'}, in {currency}"
        sections += [ReportSection(title, [_table(jobs), _GAIN[side], *_money_charts(jobs)]), *_tiers(jobs)]
        sections += [_contracts(jobs)] if side == "publisher" and any(job.contracts for job in jobs) else []
    return Document("History of your jobs", answer or ["No bid has been answered in this home yet."], sections)


def _kind(job: PastJob) -> tuple[str, str]:
    return job.side, job.currency


def _summary(side: str, currency: str, jobs: Sequence[PastJob]) -> str:
    deals = [job for job in jobs if job.contracts]
    words = f"You {'bought' if side == 'publisher' else 'sold'} in {len(deals):,} of {len(jobs):,} job"
    words += f"{'s' * (len(jobs) > 1)}, for {money(sum(job.pay for job in jobs), currency)} in all."
    if deals and all(job.gain is not None for job in deals):
        gain = money(sum(job.gain or 0 for job in deals), currency)
        words += f" Your {'forecast gain' if side == 'publisher' else 'gain over your bids'} is {gain}."
    if len(deals) > 1:
        first, last = (number(job.sample_price, 3) for job in (deals[0], deals[-1]))
        words += f" The price of a sample went from {first} to {last}." * (first != last)
    return words


def _table(jobs: Sequence[PastJob]) -> ReportTable:
    is_owner = jobs[0].side == "owner"

    def row(place: int, job: PastJob) -> list[str]:
        purpose = charts.short(f"{job.publisher}: {job.purpose}" if is_owner else job.purpose, 24)
        who = f"{len(job.contracts):,}"
        if is_owner:
            who = epsilon(job.contracts[0].epsilon) if job.contracts else "–"
        sums = amount(job.pay, job.currency), number(job.sample_price, 3), amount(job.gain, job.currency)
        return [str(place), f"{job.time:%Y-%m-%d}", purpose, who, f"{job.samples:,}", *sums]

    headers = ["Job", "Day", "For", "Tier's ε" if is_owner else "Owners", "Samples", "Pay", "A sample", "Gain"]
    return ReportTable(headers, [row(*pair) for pair in enumerate(jobs, 1)], 3, is_result=True)


def _over_jobs(axes: "Axes", count: int, label: str, percent: str = "") -> None:
    from matplotlib.ticker import MaxNLocator

    axes.set_xlim(0.5, count + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    charts.label_axes(axes, "Job", label, percent)


def _money_charts(jobs: Sequence[PastJob]) -> list[Chart]:
    def drawing(label: str, series: dict[str, list[float | None]]) -> Callable[["Axes"], None]:
        def draw(axes: "Axes") -> None:
            known = {name: np.array(values, dtype=float) for name, values in series.items()}
            charts.lines(axes, range(1, len(jobs) + 1), known, marker="o")
            axes.axhline(0, color=charts.GREY, linewidth=0.8)
            _over_jobs(axes, len(jobs), label)

        return draw

    currency = jobs[0].currency
    prices = drawing(f"{currency} for a sample", {"price": [job.sample_price for job in jobs]})
    gains = drawing(currency, {"pay": [job.pay for job in jobs], "gain": [job.gain for job in jobs]})
    found = [Chart("The price of a sample, with the pay for privacy.", prices), Chart("Pay and gain.", gains)]
    return found if len(jobs) > 1 and any(job.contracts for job in jobs) else []


def _tiers(jobs: Sequence[PastJob]) -> list[ReportSection]:
    rows = [
        [
            str(place),
            tier.name,
            epsilon(tier.epsilon and round(tier.epsilon, 6)),
            percent(tier.share),
            percent(tier.predicted),
        ]
        for place, job in enumerate(jobs, 1)
        for tier in job.tiers
        if tier.share or tier.predicted
    ]
    if not rows:
        return []

    def mean_epsilon(job: PastJob, weight: Callable[[PastTier], float | None]) -> float:
        parts = [(weight(tier), tier.epsilon) for tier in job.tiers]
        return float(np.array(parts, dtype=float).prod(axis=1).sum()) if parts else np.nan

    def draw(axes: "Axes") -> None:
        taken = [mean_epsilon(job, lambda tier: tier.share) for job in jobs]
        predicted = [mean_epsilon(job, lambda tier: tier.predicted) for job in jobs]
        charts.lines(axes, range(1, len(jobs) + 1), {"taken": taken, "the privacy game": predicted}, marker="o")
        axes.set_ylim(0, 1.08 * max([tier.epsilon or 1 for job in jobs for tier in job.tiers]))
        _over_jobs(axes, len(jobs), "Mean ε")

    blocks: list[Block] = [
        ReportTable(["Job", "Tier", "ε", "Taken", "The game"], rows, 2),
        _GAME.format("you" if jobs[0].side == "owner" else "those who sold"),
    ]
    blocks += [Chart("The tiers that were taken, and those that the game ends in.", draw)] * (len(jobs) > 1)
    return [ReportSection("Tiers, beside the privacy game", blocks)]


def _contracts(jobs: Sequence[PastJob]) -> ReportSection:
    rows = [
        [
            str(place),
            one.name,
            one.tier or "–",
            f"{one.samples:,}",
            *(amount(x, job.currency) for x in (one.price, one.paid)),
        ]
        for place, job in enumerate(jobs, 1)
        for one in job.contracts
    ]
    table = ReportTable(["Job", "Owner", "Tier", "Samples", "Price", "Paid"], rows, 3)
    return ReportSection("Each contract", [table], in_terminal=False)
