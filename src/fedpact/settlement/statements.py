"""What each owner is told about its pay, and keeps."""

import math
import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal

from fedpact.results import Record
from fedpact.settlement.money import to_major
from fedpact.settlement.payouts import Settlement
from fedpact.settlement.records import Contract, Flag, Party, Payout

FORMAT = 1


class Statement(Record):
    format: int = FORMAT
    name: str
    samples: int
    rounds: int
    tier: str | None
    epsilon: float | None
    """Spent over the rounds in which an update may have left it."""
    contribution: float | None
    currency: str
    amount: Decimal
    withheld: Decimal
    why: tuple[str, ...]
    flags: tuple[Flag, ...]
    head: str
    """The last hash of the ledger's chain."""


def file_name(place: int, name: str) -> str:
    """The number keeps names apart, and the letters are safe on any file system."""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return "-".join([str(place + 1), *re.findall("[a-z0-9]+", letters.lower()[:40])]) + ".json"


def statements(contract: Contract, settled: Settlement, epsilons: list[float | None], head: str) -> Iterator[Statement]:
    """One for each party."""
    payouts, claims = {p.name: p for p in settled.payouts}, math.fsum(party.claim for party in contract.parties)
    for owner, party in enumerate(contract.parties):
        payout, contribution = payouts[party.name], settled.contributions.get(owner)
        flags = tuple(flag for flag in settled.flags if flag.name == party.name)
        yield Statement(
            name=party.name,
            samples=party.samples,
            rounds=payout.rounds,
            tier=party.tier,
            epsilon=epsilons[owner],
            contribution=contribution.value if contribution else None,
            currency=contract.currency,
            amount=to_major(payout.amount, contract.decimals),
            withheld=to_major(payout.withheld, contract.decimals),
            why=tuple(
                _why(contract, party, payout, party.claim / claims, settled.missed[owner], settled.by_contribution)
            ),
            flags=flags,
            head=head,
        )


def _why(contract: Contract, party: Party, payout: Payout, share: float, missed: int, part: float) -> Iterator[str]:
    def money(minor: int) -> str:
        return f"{to_major(minor, contract.decimals)} {contract.currency}"

    if contract.budget:
        ways = [f"{1 - part:.0%} of the budget goes by the plan, in which your share is {share:.2%}"] * (part < 1)
        ways += [f"{part:.0%} of the budget goes by measured contribution, where that is above zero"] * (part > 0)
        yield f"{money(payout.data_pay)} for data: {', and '.join(ways)}."
    if contract.pool:
        yield f"{money(payout.pool_pay)} from the pool, which is shared by 1/σ. Your σ is {party.sigma:.4g}."
        yield f"{money(payout.base_pay)} for taking part."
    if missed:
        yield f"You gave {payout.rounds:,} of the {payout.rounds + missed:,} rounds asked, and are paid for those."
    if payout.withheld:
        yield f"All of it, {money(payout.withheld)}, is withheld because of the flags below. Nobody else receives it."
