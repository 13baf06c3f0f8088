"""Open and close a claimed folder's ledger, with the files that follow from it."""

import json
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from fedpact.basics import write_whole
from fedpact.planning.results import Plan
from fedpact.running import folder as files
from fedpact.scenario import Scenario
from fedpact.settlement.ledger import History, Ledger
from fedpact.settlement.payouts import Settlement, payouts_csv, settle, settle_workers
from fedpact.settlement.records import Contract, Round, Terms
from fedpact.settlement.statements import file_name, statements


def open_books(folder: Path, scenario: Scenario, plan: Plan, contract: Contract, prints: dict[str, str]) -> History:
    """Write the terms, unless they are there. `prints` are the fingerprints of the data and the model."""
    history = files.history_for(scenario, folder)
    terms = history.terms or Terms(
        contract=contract,
        scenario=scenario.model_dump(mode="json"),
        plan=plan.model_dump(mode="json"),
        fingerprints=prints,
        versions={name: version(name) for name in ("fedpact", "torch", "numpy", "dp-accounting")},
    )
    if history.terms is None:
        Ledger(folder).open(terms)
    elif terms.fingerprints != prints:
        changed = "model" if terms.fingerprints.get("model") != prints.get("model") else "data"
        raise scenario.problem(f"the {changed} has changed since the run in {folder} began. Use another folder.")
    write_whole(folder / files.PLAN, json.dumps(terms.plan, indent=2, ensure_ascii=False).encode())
    return history


def close_books(
    folder: Path,
    contract: Contract,
    rounds: Sequence[Round],
    model: bytes,
    epsilons: list[float | None],
    *,
    closed: bool,
) -> tuple[Settlement, str]:
    """Pay, unless the ledger is `closed`, and write the files. Returns the ledger's head too."""
    ledger, settled = Ledger(folder), settle(contract, rounds)
    if not closed:
        ledger.close(settled.payouts, settle_workers(contract), model)
    head = ledger.head()
    if not (folder / files.MODEL).exists():  # a later release might write the same weights as other bytes
        write_whole(folder / files.MODEL, model)
    if not (folder / files.PAYOUTS).exists():  # the user may have added to it
        write_whole(folder / files.PAYOUTS, payouts_csv(contract, settled.payouts))
    for place, statement in enumerate(statements(contract, settled, epsilons, head)):
        path = folder / files.STATEMENTS / file_name(place, statement.name)
        write_whole(path, statement.model_dump_json(indent=2).encode())
    return settled, head
