"""Check a run folder with nothing but its own files: no data, no PyTorch, and none of the user's code."""

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from fedpact.contract import Contract
from fedpact.errors import InputError
from fedpact.formats.reading import read_format
from fedpact.ledger.database import DamagedLedgerError, History, Ledger
from fedpact.ledger.payouts import AMOUNTS, settle, settle_workers
from fedpact.ledger.records import Close, Flag, Payout, Terms
from fedpact.ledger.statements import FORMAT as STATEMENT_FORMAT
from fedpact.ledger.statements import STATEMENTS, Statement, statements
from fedpact.money import to_major
from fedpact.records import Tabular
from fedpact.tables import read_text
from fedpact.verify.payouts_file import csv_problems

_EPSILON_TOLERANCE = 1e-4  # the accountant's last digits vary with the machine


class Verification(Tabular):
    """What `verify` found. It is true if there are no `problems`."""

    format: int = 1
    ok: bool
    problems: tuple[str, ...]
    paid: float | None = None
    withheld: float | None = None
    flags: tuple[Flag, ...] = ()
    currency: str | None = None
    owners: int | None = None
    rounds: int | None = None
    head: str | None = None
    """The last hash of the chain. It changes if anything before it does."""
    notes: tuple[str, ...] = ()
    """What could not be checked, or is odd but proves nothing."""

    def __bool__(self) -> bool:
        return self.ok


def verify(folder: Path, kept: Statement | None, sale_problems: Callable[[History], Iterable[str]]) -> Verification:
    """Recompute every payout and ε from the ledger, and compare its payments, `payouts.csv` and the statements.

    With a statement that an owner `kept`, also check that the ledger is the one that it came from. `sale_problems`
    checks how the terms came about.
    """
    ledger = Ledger(folder)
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
        settled = settle(contract, history.rounds)
    except (ArithmeticError, LookupError, ValueError):
        return Verification(ok=False, problems=(*problems, "No payouts follow from the ledger's terms."))
    due = settled.payouts
    is_whole = len(history.rounds) == contract.training.rounds
    if not problems and not (0 < len(history.rounds) < contract.training.rounds if history.close.early else is_whole):
        problems.append(
            f"The ledger has {len(history.rounds):,} rounds, but its terms have {contract.training.rounds:,}."
        )
    problems += sale_problems(history)
    problems += _payment_problems(history, contract, due)
    problems += _file_problems(folder, history.terms, history.close)
    right = {told.name: told for told in statements(contract, settled, history.head)}
    problems += _statement_problems(kept, right, history.terms.format) if kept else []
    for path in sorted((folder / STATEMENTS).glob("[!.]*.json")):
        try:
            problems += _statement_problems(read_statement(path), right, history.terms.format)
        except InputError as error:
            problems.append(str(error))
    try:
        problems += csv_problems(folder / "payouts.csv", contract, due)
    except InputError as error:
        problems.append(str(error))
    return Verification(
        ok=not problems,
        problems=tuple(dict.fromkeys(problems)),
        paid=float(to_major(sum(payout.amount for payout in due), contract.decimals)),
        withheld=float(to_major(sum(payout.withheld for payout in due), contract.decimals)),
        flags=tuple(settled.flags),
        currency=contract.currency,
        owners=len(contract.owners),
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
    totals = sum(payout.amount for payout in due), sum(payout.withheld for payout in due)
    if history.close and (history.close.paid, history.close.withheld) != totals:
        yield "The ledger's closing total is not the sum of the payouts."


def _file_problems(folder: Path, terms: Terms, close: Close) -> Iterator[str]:
    """An auditor need not be given the model or the plan. If they are there, they must be this run's."""
    model, plan = folder / "model.safetensors", folder / "plan.json"
    if close.model_sha256 and model.is_file() and hashlib.sha256(model.read_bytes()).hexdigest() != close.model_sha256:
        yield f"{model.name} is not the model that the ledger closed with."
    try:
        if plan.is_file() and json.loads(read_text(plan)) != terms.plan:
            yield f"{plan.name} is not the plan in the ledger's terms."
    except ValueError:
        yield f"{plan.name} is damaged."


def read_statement(path: Path) -> Statement:
    """One that is not signed."""
    return read_format(path, Statement, read_text(path), STATEMENT_FORMAT)


def _statement_problems(told: Statement, by_name: Mapping[str, Statement], ledger_format: int) -> Iterator[str]:
    right = by_name.get(told.name)
    if right is None:
        yield f"{told.name}: it has a statement, but the ledger's terms have no such owner."
        return
    if told.head != right.head:
        yield (
            f"The statement of {told.name} has the head {told.head}, but the ledger ends in {right.head}. The ledger "
            "was rewritten, or the statement is from another run."
        )
    exact = ("amount", "withheld", "currency", "samples", "tier", "rounds", "contribution")
    wrong = [key for key in exact if getattr(told, key) != getattr(right, key)]
    # The first release's statements have no other of these, and its accountant overstated ε at the extremes.
    overstated = ledger_format == 1 and ((right.epsilon or 0) > 50 or (right.delta or 1) < 1e-10)
    for key in ("epsilon", "epsilon_replaced", "delta"):
        stated, due = getattr(told, key), getattr(right, key)
        if stated is None or due is None:
            holds = stated is due or (ledger_format == 1 and stated is None and key != "epsilon")
        else:
            holds = math.isclose(stated, due, rel_tol=_EPSILON_TOLERANCE) or (overstated and stated > due)
        wrong += [] if holds else [key]
    for key in wrong:
        yield f"{told.name}: its statement has {key} {getattr(told, key)}, but the ledger gives {getattr(right, key)}."
    if _flag_facts(told) != _flag_facts(right):
        yield f"{told.name}: its statement's flags are not those that follow from the ledger."
    if ledger_format > 1 and _figures(told.why) != _figures(right.why):
        yield f"{told.name}: its statement's figures in why are not the ledger's, which gives: {' '.join(right.why)}"


def _flag_facts(statement: Statement) -> list[tuple[str, int, list[str]]]:
    return [(flag.kind, flag.round, _figures([flag.evidence])) for flag in statement.flags]


def _figures(sentences: Sequence[str]) -> list[str]:
    """The words may change between releases, but not the numbers."""
    return re.findall(r"\d+(?:[.,]\d+)*", " ".join(sentences))
