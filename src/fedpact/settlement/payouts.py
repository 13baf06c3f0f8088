"""Payouts, as a pure function of the contract and the rounds."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from fedpact.basics import apportion
from fedpact.settlement.flags import flags_of
from fedpact.settlement.money import to_major, to_minor
from fedpact.settlement.records import Contract, Contribution, Flag, Payout, Round, WorkerPayout
from fedpact.writing import csv_bytes

AMOUNTS = ("amount", "data_pay", "pool_pay", "base_pay", "withheld")


@dataclass(frozen=True)
class Settlement:
    """`payouts` follow the roster. Other owners go by their place in `Contract.parties`."""

    payouts: list[Payout]
    flags: list[Flag]
    contributions: dict[int, Contribution]
    missed: Counter[int]
    by_contribution: float
    """The part of the budget that really went by contribution."""


def settle(contract: Contract, rounds: Sequence[Round]) -> Settlement:
    """Each party's pay. An owner that misses rounds is paid for the share of them that it gave."""
    parties, decimals = contract.parties, contract.decimals
    contributions, flags = _contributions(rounds), flags_of(contract, rounds)
    merits = [max(0.0, contributions[owner].value) if owner in contributions else 0.0 for owner in range(len(parties))]
    part = contract.by_contribution if any(merits) else 0.0
    planned, earned = apportion(to_minor(contract.budget, decimals), [1 - part, part])
    data = apportion(planned, [party.claim for party in parties])
    bonus = apportion(earned, merits) if earned else [0] * len(parties)
    held = {flag.name for flag in flags if contract.audit and contract.audit.policy == "withhold"}
    pool, base = [0] * len(parties), 0
    if contract.pool:
        sigmas = [party.sigma or math.inf for party in parties]
        loss = contract.pool.loss_floor + contract.pool.noise_weight * math.fsum(s * s for s in sigmas)
        pool = apportion(to_minor(contract.pool.scale / loss, decimals), [1 / s for s in sigmas])
        base = to_minor(contract.pool.base_reward, decimals)

    asked = Counter(owner for round_ in rounds for owner in round_.asked)
    missed = Counter(owner for round_ in rounds for owner in round_.dropped)
    payouts = []
    for owner, party in enumerate(parties):
        gave = asked[owner] - missed[owner]
        parts = [full * gave // asked[owner] if missed[owner] else full for full in (data[owner], pool[owner], base)]
        parts[0] += bonus[owner]  # a missed round has already cost it contribution
        withheld = sum(parts) if party.name in held else 0
        payouts.append(
            Payout(
                name=party.name,
                rounds=gave,
                data_pay=parts[0],
                pool_pay=parts[1],
                base_pay=parts[2],
                withheld=withheld,
                amount=sum(parts) - withheld,
            )
        )
    for place, name in sorted(contract.outsiders.items()):
        payouts.insert(place, Payout(name=name, rounds=0, **dict.fromkeys(AMOUNTS, 0)))
    return Settlement(payouts, flags, contributions, missed, part)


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
    payouts = []
    for party in contract.parties:
        total = to_minor(math.fsum(party.worker_earnings), contract.decimals)
        amounts = apportion(total, party.worker_earnings) if total else [0] * len(party.worker_earnings)
        payouts += [WorkerPayout(owner=party.name, worker=n, amount=amount) for n, amount in enumerate(amounts, 1)]
    return payouts


def payouts_csv(contract: Contract, payouts: Sequence[Payout]) -> bytes:
    return csv_bytes(
        [
            {"name": payout.name}
            | {column: to_major(getattr(payout, column), contract.decimals) for column in AMOUNTS}
            | {"currency": contract.currency, "rounds": payout.rounds}
            for payout in payouts
        ]
    )
