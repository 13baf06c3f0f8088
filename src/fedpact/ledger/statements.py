"""What each owner is told about its pay, and keeps."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import Literal

from fedpact.contract import Contract
from fedpact.ledger.payouts import Settlement
from fedpact.ledger.records import Flag, Payout
from fedpact.money import to_major
from fedpact.records import Record, omitted_if

FORMAT = 1
STATEMENTS = "statements"  # their folder within a run's


class Statement(Record):
    """An owner's part in a finished run, as the publisher tells it."""

    format: int = FORMAT
    name: str
    samples: int
    rounds: int
    stopped: bool = omitted_if(False)
    """Whether it declined a round at its own limit, where that bears on its pay."""
    tier: str | None
    epsilon: float | None
    """Spent over the rounds in which an update may have left it. None if there is no guarantee."""
    epsilon_replaced: float | None = None
    """The same for one record, or a client's whole data, replaced by another."""
    delta: float | None = None
    protects: Literal["a row", "a person", "all of the owner's data"] | None = None
    """What that ε is for. None if there is no ε, and in the statements of release 0.2."""
    owners_per_person: int = omitted_if(1)
    """The ε holds for someone who is at up to so many owners."""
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


def statements(contract: Contract, settled: Settlement, head: str) -> Iterator[Statement]:
    """One for each owner who takes part."""
    payouts = {payout.name: payout for payout in settled.payouts}
    within_an_owner = "a person" if contract.training.person_column else "a row"
    for place, owner in enumerate(contract.owners):
        payout, contribution = payouts[owner.name], settled.contributions.get(place)
        noise = None if contract.repeatable else owner.noise
        yield Statement(
            name=owner.name,
            samples=owner.samples,
            rounds=payout.rounds,
            stopped=owner.ceilings is not None and place in settled.stopped,
            tier=owner.tier,
            epsilon=settled.epsilons[place] if noise else None,
            epsilon_replaced=noise.epsilon_replaced(settled.spent[place]) if noise else None,
            delta=noise.delta if noise else None,
            protects=noise and ("all of the owner's data" if noise.unit == "client" else within_an_owner),
            owners_per_person=contract.training.owners_per_person,
            contribution=contribution.value if contribution else None,
            currency=contract.currency,
            amount=to_major(payout.amount, contract.decimals),
            withheld=to_major(payout.withheld, contract.decimals),
            why=tuple(_why(contract, place, payout, settled)),
            flags=tuple(flag for flag in settled.flags if flag.name == owner.name),
            head=head,
        )


def _why(contract: Contract, place: int, payout: Payout, settled: Settlement) -> Iterator[str]:
    owner, missed, by_contribution = contract.owners[place], settled.missed[place], settled.by_contribution

    def money(minor: int) -> str:
        return f"{to_major(minor, contract.decimals)} {contract.currency}"

    if by_contribution and not owner.agreed:
        yield (
            f"{money(payout.data_pay)} for data. The contract guarantees {money(owner.pay.guaranteed)}, and "
            f"{by_contribution:.0%} of the data budget goes by measured contribution, where that is above zero."
        )
    elif owner.pay.data:
        yield f"{money(payout.data_pay)} for data. The contract gives {money(owner.pay.data)} for all rounds."
    elif not owner.pay.pool and not owner.pay.base:
        yield "The contract gives no pay."
    if owner.pay.pool and owner.noise:
        yield f"{money(payout.pool_pay)} from the pool, which is shared by 1/σ. Your σ is {owner.noise.sigma:.4g}."
    if owner.pay.base:
        yield f"{money(payout.base_pay)} for taking part."
    if missed:
        yield f"You gave {payout.rounds:,} of the {payout.rounds + missed:,} rounds asked, and are paid for those."
    if place in settled.capped:
        yield (
            "That part is paid no more than the best line of your price list that it covers: one with no more rows, "
            "and so much more noise that all its rounds let out no more than yours did."
        )
    if contract.rules > 1 and owner.noise and (unanswered := settled.unanswered[place]):
        yield (
            f"Your ε counts {unanswered:,} of the missed rounds, as you were sent their requests and an answer may "
            "have left you. Your own account has the exact figure."
        )
    if payout.withheld:
        yield f"All of it, {money(payout.withheld)}, is withheld because of the flags below. Nobody else receives it."
    if contract.training.is_exact:
        yield "You gave exact sums, with no noise, so no ε holds."
    elif contract.repeatable:
        yield "This is a simulation with a stated seed or with imagined owners, so it gives no privacy guarantee."
