"""Check a run's folder with nothing but its files."""

import json
from collections.abc import Iterator
from pathlib import Path

from fedpact.contract import Contract
from fedpact.errors import InputError
from fedpact.identity.signatures import Signed, sha256
from fedpact.ledger.database import DamagedLedgerError, History, Ledger
from fedpact.ledger.payouts import settle
from fedpact.ledger.records import Close, Payout, Terms
from fedpact.ledger.statements import Statement
from fedpact.money import to_major
from fedpact.offers.folders import result_name
from fedpact.tables import read_text
from fedpact.verify.exact import exact_sum_problems
from fedpact.verify.payments import payment_problems
from fedpact.verify.payouts_file import csv_problems
from fedpact.verify.price_lists import sale_problems
from fedpact.verify.result import Verification
from fedpact.verify.signatures import bidder_notes, signature_problems
from fedpact.verify.statements import statement_problems

_MOST_NAMED = 10


def verify_run_folder(folder: Path, statement: Statement | None, signed: Signed | None) -> Verification:
    """Recompute every price, payout and ε from the ledger, and compare all that the folder says of them.

    An owner may have kept a `statement`, or a `signed` award or statement. Those must be from this ledger.
    """
    ledger = Ledger(folder)
    if not ledger.path.is_file():
        raise InputError(f"{ledger.path} does not exist. Name the folder of a run, of a deployment or of an owner.")
    try:
        history = ledger.read()
    except DamagedLedgerError as error:
        return Verification.failed(str(error))
    if not history.terms or not history.close:
        return Verification.failed(
            history.fault
            or f"The ledger stops before record {len(history.hashes)}: it was cut off, or the run is unfinished. An "
            "unfinished run resumes with `run()` or `serve()`, or `close()` pays for the rounds that it has."
        )
    contract, problems = history.terms.contract, list(_length_problems(history))
    try:
        settled = settle(contract, history.rounds, history.close.unfinished)
    except (ArithmeticError, LookupError, ValueError):
        return Verification.failed(*problems, "No payouts follow from the ledger's terms.")
    due = settled.payouts
    problems += sale_problems(history.terms)
    problems += signature_problems(history, signed)
    problems += exact_sum_problems(history)
    problems += payment_problems(history, contract, due)
    problems += _file_problems(folder, history.terms, history.close)
    problems += statement_problems(folder, history, settled, statement)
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
        owners=sum(payout.amount > 0 for payout in due),
        rounds=len(history.rounds),
        head=history.head,
        notes=(
            *bidder_notes(history),
            *_result_notes(folder / result_name(contract.training), history.close),
            *_unpaid_notes(contract, due),
        ),
    )


def _length_problems(history: History) -> Iterator[str]:
    """A broken chain, or else a closed one with too few or too many rounds."""
    assert history.terms
    assert history.close
    found, planned = len(history.rounds), history.terms.contract.training.rounds
    if history.fault:
        yield history.fault
    elif not (0 < found < planned if history.close.unfinished else found == planned):
        yield f"The ledger has {found:,} rounds, but its terms have {planned:,}."


def _unpaid_notes(contract: Contract, due: list[Payout]) -> Iterator[str]:
    members = set(contract.names)
    if unpaid := [payout.name for payout in due if payout.name in members and not payout.amount]:
        more = f" and {len(unpaid) - _MOST_NAMED:,} more" * (len(unpaid) > _MOST_NAMED)
        yield f"With a contract, but paid nothing: {', '.join(unpaid[:_MOST_NAMED])}{more}."


def _result_notes(file: Path, close: Close) -> Iterator[str]:
    if close.model_sha256 is None and file.is_file():
        yield f"The run was closed without a model, so its ledger does not vouch for {file.name}."


def _file_problems(folder: Path, terms: Terms, close: Close) -> Iterator[str]:
    """An auditor need not be given the model or the plan. If they are there, they must be this run's."""
    model, plan = folder / result_name(terms.contract.training), folder / "plan.json"
    if close.model_sha256 and model.is_file() and sha256(model.read_bytes()) != close.model_sha256:
        what = "result" if terms.contract.training.study else "model"
        yield f"{model.name} is not the {what} that the ledger closed with."
    try:
        if plan.is_file() and json.loads(read_text(plan)) != terms.plan:
            yield f"{plan.name} is not the plan in the ledger's terms."
    except ValueError:
        yield f"{plan.name} is damaged."
