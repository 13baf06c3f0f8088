"""Payouts, as a pure function of the contract and the rounds."""

import csv
import io
import math
from collections import Counter
from collections.abc import Sequence

from fedpact.basics import apportion
from fedpact.settlement.money import to_major, to_minor
from fedpact.settlement.records import Contract, Payout, Round, WorkerPayout

AMOUNTS = ("amount", "data_pay", "pool_pay", "base_pay")


def settle(contract: Contract, rounds: Sequence[Round]) -> list[Payout]:
    """Each party's pay. An owner that misses rounds is paid for the share of them that it gave."""
    parties, decimals = contract.parties, contract.decimals
    data = apportion(to_minor(contract.budget, decimals), [party.claim for party in parties])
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
        payouts.append(
            Payout(
                name=party.name,
                rounds=gave,
                data_pay=parts[0],
                pool_pay=parts[1],
                base_pay=parts[2],
                amount=sum(parts),
            )
        )
    for place, name in sorted(contract.outsiders.items()):
        payouts.insert(place, Payout(name=name, rounds=0, data_pay=0, pool_pay=0, base_pay=0, amount=0))
    return payouts


def settle_workers(contract: Contract) -> list[WorkerPayout]:
    payouts = []
    for party in contract.parties:
        total = to_minor(math.fsum(party.worker_earnings), contract.decimals)
        amounts = apportion(total, party.worker_earnings) if total else [0] * len(party.worker_earnings)
        payouts += [WorkerPayout(owner=party.name, worker=n, amount=amount) for n, amount in enumerate(amounts, 1)]
    return payouts


def spreadsheet_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "'")) else text


def payouts_csv(contract: Contract, payouts: Sequence[Payout]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    # Excel needs the byte order mark. It falls on "row", so that no reader finds it in "name".
    writer.writerow(["row", "name", *AMOUNTS, "currency", "rounds"])
    for row, payout in enumerate(payouts, 1):
        amounts = [to_major(getattr(payout, column), contract.decimals) for column in AMOUNTS]
        writer.writerow([row, spreadsheet_text(payout.name), *amounts, contract.currency, payout.rounds])
    return text.getvalue().encode("utf-8-sig")
