"""Check a ledger's payments against those that follow from its terms and its rounds."""

from collections import Counter
from collections.abc import Iterator

from fedpact.contract import Contract
from fedpact.ledger.database import History
from fedpact.ledger.payouts import AMOUNTS, settle_workers
from fedpact.ledger.records import Payout
from fedpact.money import to_major


def payment_problems(history: History, contract: Contract, due: list[Payout]) -> Iterator[str]:
    """Where what the ledger records as paid, to owners and to their workers, is not what is `due`."""
    recorded = {payment["name"]: payment for payment in history.payments}
    for payout in due:
        payment = recorded.pop(payout.name, None)
        if payment is None:
            yield f"{payout.name}: the ledger has no payment."
            continue
        for column, right in payout.model_dump().items():
            if (found := payment[column]) != right:
                if column in AMOUNTS and isinstance(found, int):
                    found, right = to_major(found, contract.decimals), to_major(right, contract.decimals)
                yield f"{payout.name}: the ledger records {column} {found}, but its terms and rounds give {right}."
    for name in recorded:
        yield f"{name}: the ledger has a payment, but its terms have no such owner."
    wages = Counter((payout.owner, payout.worker, payout.amount) for payout in settle_workers(contract))
    wages.subtract(history.worker_payments)
    for owner, worker in dict.fromkeys(wage[:2] for wage, surplus in wages.items() if surplus):
        yield f"{owner}: the ledger's payment to its worker {worker} does not follow from the terms."
    if len(history.payments) > len(due) + len(recorded):
        yield "The ledger pays an owner twice."
    totals = sum(payout.amount for payout in due), sum(payout.withheld for payout in due)
    if history.close and (history.close.paid, history.close.withheld) != totals:
        yield "The ledger's closing total is not the sum of the payouts."
