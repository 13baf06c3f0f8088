"""Payouts and spent privacy, as pure functions of the contract and the rounds."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from fedpact.arrays import apportion
from fedpact.contract import Contract
from fedpact.contract.stopping import most_for
from fedpact.ledger.flags import flags_of
from fedpact.ledger.records import AT_LIMIT, Contribution, Flag, Payout, Round, WorkerPayout
from fedpact.money import to_major
from fedpact.spreadsheets import csv_bytes

AMOUNTS = ("amount", "data_pay", "pool_pay", "base_pay", "withheld")


@dataclass(frozen=True)
class Settlement:
    """The end of a run. `payouts` follow the roster, and all else goes by an owner's place in `Contract.owners`."""

    payouts: list[Payout]
    flags: list[Flag]
    contributions: dict[int, Contribution]
    missed: Counter[int]
    """The rounds that an owner was asked for and did not give."""
    spent: list[Counter[float]]
    """The releases that count against its ε, by their shares."""
    epsilons: list[float | None]
    by_contribution: float
    """The part of the data pay that really went by contribution."""
    stopped: set[int]
    """Those who declined a round at their own limit."""
    capped: set[int]
    """Those whose pay for a part of the rounds has met its ceiling."""
    unanswered: Counter[int]
    """The missed rounds that count against its ε, as an answer may have left it."""


def settle(contract: Contract, rounds: Sequence[Round], unfinished: Round | None = None) -> Settlement:
    """Each owner's pay and ε. An owner that misses rounds is paid for the share of them that it gave.

    A run that was closed early has an `unfinished` round, whose releases count. An owner who was absent from that, or
    who gave no round at all, has missed all rounds that were left. So nobody gains by bringing a run to a stop.
    """
    contributions, flags = _contributions(rounds), flags_of(contract, rounds)
    merits = [0.0] * len(contract.owners)
    for place, found in contributions.items():
        merits[place] = 0.0 if contract.owners[place].agreed else max(0.0, found.value)
    by_contribution = contract.by_contribution if any(merits) else 0.0
    data = [owner.pay.guaranteed if by_contribution else owner.pay.data for owner in contract.owners]
    shared = sum(owner.pay.data for owner in contract.owners) - sum(data)
    earned = apportion(shared, merits)

    asked = Counter(place for round_ in rounds for place in round_.asked)
    missed = Counter(place for round_ in rounds for place in round_.dropped)
    for place in range(len(contract.owners)):
        if unfinished and (place in unfinished.dropped or asked[place] == missed[place]):
            left = max(0, contract.training.planned_rounds - asked[place])
            asked[place], missed[place] = asked[place] + left, missed[place] + left
    spent = [Counter[float]() for _ in contract.owners]
    for round_ in [*rounds, unfinished] if unfinished else rounds:
        for statistic, senders in round_.releases(contract.training):
            share = contract.training.quota(statistic).share
            for place in senders:
                spent[place][share] += 1
    held = {flag.name for flag in flags if flag.is_conclusive} if contract.audit_policy == "withhold" else set()
    stopped = {place for round_ in rounds for place, reason in round_.dropped.items() if reason == AT_LIMIT}
    payouts, capped = [], set()
    for place, owner in enumerate(contract.owners):
        gave = asked[place] - missed[place]
        data_pay, pool_pay, base_pay = (
            full * gave // asked[place] if missed[place] else full
            for full in (data[place], owner.pay.pool, owner.pay.base)
        )
        # Most of a contribution shows in the first rounds, so that is no reason to stop after them.
        data_pay += earned[place] * gave // asked[place] if missed[place] and contract.rules > 1 else earned[place]
        if data_pay > (most := most_for(owner.ceilings, gave, asked[place], stopped=place in stopped)):
            data_pay = int(most)
            capped.add(place)
        due = data_pay + pool_pay + base_pay
        withheld = due if owner.name in held else 0
        payouts.append(
            Payout(
                name=owner.name,
                rounds=gave,
                data_pay=data_pay,
                pool_pay=pool_pay,
                base_pay=base_pay,
                withheld=withheld,
                amount=due - withheld,
            )
        )
    for place, name in sorted(contract.outsiders.items()):
        payouts.insert(place, Payout(name=name, rounds=0, **dict.fromkeys(AMOUNTS, 0)))
    epsilons = [o.noise.epsilon(spent[place]) if o.noise else None for place, o in enumerate(contract.owners)]
    unanswered = Counter(place for round_ in rounds for place in round_.dropped if place not in round_.declined)
    return Settlement(
        payouts, flags, contributions, missed, spent, epsilons, by_contribution, stopped, capped, unanswered
    )


def _contributions(rounds: Sequence[Round]) -> dict[int, Contribution]:
    each = defaultdict(list)
    for round_ in rounds:
        for owner, found in round_.contributions.items():
            each[owner].append(found)
    return {
        owner: Contribution(value=math.fsum(c.value for c in found), error=math.hypot(*(c.error for c in found)))
        for owner, found in each.items()
    }


def settle_workers(contract: Contract) -> list[WorkerPayout]:
    """What each owner owes each of its workers, who are numbered from 1."""
    return [
        WorkerPayout(owner=owner.name, worker=number, amount=amount)
        for owner in contract.owners
        for number, amount in enumerate(owner.worker_pay, 1)
    ]


def payouts_csv(contract: Contract, payouts: Sequence[Payout]) -> bytes:
    """The content of `payouts.csv`, in the currency's ordinary units."""
    return csv_bytes(
        [
            {"name": payout.name}
            | {column: to_major(getattr(payout, column), contract.decimals) for column in AMOUNTS}
            | {"currency": contract.currency, "rounds": payout.rounds}
            for payout in payouts
        ]
    )
