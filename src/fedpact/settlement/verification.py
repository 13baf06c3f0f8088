"""Check a run folder with nothing but its own files: no data, no PyTorch, and none of the user's code."""

import os
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from fedpact.errors import InputError
from fedpact.results import Record
from fedpact.settlement.ledger import DamagedLedgerError, History, Ledger
from fedpact.settlement.money import to_major
from fedpact.settlement.payouts import AMOUNTS, settle, settle_workers, spreadsheet_text
from fedpact.settlement.records import Contract, Payout
from fedpact.tables import read_table


class Verification(Record):
    format: int = 1
    ok: bool
    problems: tuple[str, ...]
    paid: float | None = None
    currency: str | None = None
    owners: int | None = None
    rounds: int | None = None
    head: str | None = None
    """The last hash of the chain. It changes if anything before it does."""


def verify(folder: str | os.PathLike[str]) -> Verification:
    """Recompute every payout from the ledger, and compare the recorded payments and `payouts.csv` with it."""
    ledger = Ledger(Path(folder))
    if not ledger.path.is_file():
        raise InputError(f"{ledger.path} does not exist. Name the folder that `fedpact run --out` wrote.")
    try:
        history = ledger.read()
    except DamagedLedgerError as error:
        return Verification(ok=False, problems=(str(error),))
    problems = [history.fault] if history.fault else []
    if not history.terms or not history.close:
        problems.append(
            f"The ledger stops before record {len(history.hashes)}: it was cut off, or the run is unfinished. "
            "An unfinished run resumes with the same `fedpact run` command."
        )
        return Verification(ok=False, problems=tuple(problems[:1]))

    contract = history.terms.contract
    try:
        due = settle(contract, history.rounds)
    except ArithmeticError:
        return Verification(ok=False, problems=(*problems, "No payouts follow from the ledger's terms."))
    problems += _payment_problems(history, contract, due)
    try:
        problems += _csv_problems(Path(folder) / "payouts.csv", contract, due)
    except InputError as error:
        problems.append(str(error))
    return Verification(
        ok=not problems,
        problems=tuple(problems),
        paid=float(to_major(sum(payout.amount for payout in due), contract.decimals)),
        currency=contract.currency,
        owners=len(contract.parties),
        rounds=len(history.rounds),
        head=history.head,
    )


def _payment_problems(history: History, contract: Contract, due: list[Payout]) -> Iterator[str]:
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
    if history.close and history.close.paid != sum(payout.amount for payout in due):
        yield "The ledger's closing total is not the sum of the payouts."


def _csv_problems(path: Path, contract: Contract, due: list[Payout]) -> Iterator[str]:
    table = read_table(path, ["name", "amount"])
    columns = [column for column in (*AMOUNTS, "rounds") if column in table.keys]
    numbers = table.numbers(columns)
    currencies = table.texts("currency") if "currency" in table.keys else None
    # A spreadsheet may drop the protecting apostrophe when it saves the file again.
    owners = {payout.name: payout for payout in due} | {spreadsheet_text(payout.name): payout for payout in due}
    unseen = {payout.name: True for payout in due}
    for row, name in enumerate(table.texts("name")):
        payout = owners.get(name)
        if payout is None or not unseen.pop(payout.name, False):
            yield f"{name}: {path.name} has a row that the ledger does not."
            continue
        for column in columns:
            right = to_major(getattr(payout, column), contract.decimals if column in AMOUNTS else 0)
            if numbers[column][row] != float(right):
                found = Decimal(repr(numbers[column][row]))
                yield f"{payout.name}: {path.name} has {column} {found}, but the ledger gives {right}."
        if currencies and currencies[row] != contract.currency:
            yield f"{payout.name}: {path.name} has the currency {currencies[row]!r}, not {contract.currency}."
    for name in unseen:
        yield f"{name}: {path.name} has no row."
