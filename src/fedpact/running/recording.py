"""Keep a run's folder: its ledger, and the files that follow from that. Whoever trains, this records."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from fedpact.basics import cache_folder, write_whole
from fedpact.contract import Contract
from fedpact.data.dataset import PRIVATE_PARTS
from fedpact.planning.contracting import contract_of
from fedpact.planning.planner import Planner
from fedpact.planning.results import Plan
from fedpact.running import folder as files
from fedpact.scenario import Scenario
from fedpact.scenario.job import Job
from fedpact.settlement.ledger import Ledger
from fedpact.settlement.payouts import Settlement, payouts_csv, settle, settle_workers
from fedpact.settlement.records import Round, SaleProof, Terms
from fedpact.settlement.statements import STATEMENTS, file_name, statements


def plan_and_contract(job: Job, folder: Path) -> tuple[Plan, Contract]:
    """Those of the run that `folder` has begun, or else new ones. The folder is not touched."""
    if terms := files.history_for(job.scenario, folder).terms:
        return Plan.model_validate(terms.plan), terms.contract
    plan = Planner(job).plan()
    return plan, contract_of(job, plan)


@dataclass
class Recorder:
    """An open ledger. `rounds` and `checkpoint` are those that it holds so far."""

    folder: Path
    contract: Contract
    rounds: list[Round]
    checkpoint: bytes | None
    closed: bool

    @property
    def rounds_left(self) -> int:
        """Until the contract is fulfilled."""
        return self.contract.training.rounds - len(self.rounds)

    def add_round(self, round_: Round, checkpoint: bytes) -> None:
        """Record a round and the state after it."""
        Ledger(self.folder).add_round(round_, checkpoint)
        self.rounds.append(round_)
        self.checkpoint = checkpoint

    def close(self, model: bytes) -> tuple[Settlement, str]:
        """Pay, unless that is done, and write the files that are missing. Returns the ledger's head too."""
        ledger, contract = Ledger(self.folder), self.contract
        settled = settle(contract, self.rounds)
        if not self.closed:
            ledger.close(settled.payouts, settle_workers(contract), model)
        head = ledger.head()
        # The user may have added to the payouts, and a later release might write the others in other bytes.
        self._write_if_missing(files.MODEL, model)
        self._write_if_missing(files.PAYOUTS, payouts_csv(contract, settled.payouts))
        for place, statement in enumerate(statements(contract, settled, head)):
            name = f"{STATEMENTS}/{file_name(place, statement.name)}"
            self._write_if_missing(name, statement.model_dump_json(indent=2).encode())
        return settled, head

    def _write_if_missing(self, name: str, content: bytes) -> None:
        if not (self.folder / name).exists():
            write_whole(self.folder / name, content)


@contextmanager
def recording(
    folder: Path,
    scenario: Scenario,
    plan: Plan,
    contract: Contract,
    fingerprints: dict[str, str],
    proof: SaleProof | None = None,
) -> Iterator[Recorder]:
    """Claim `folder`, and write the terms unless they are there. `fingerprints` are of the data and the model."""
    with files.claimed(folder):
        history = files.history_for(scenario, folder)
        terms = history.terms or Terms(
            contract=contract,
            scenario=files.as_stored(scenario),
            plan=plan.model_dump(mode="json"),
            fingerprints={key: value for key, value in fingerprints.items() if key not in PRIVATE_PARTS},
            versions={name: version(name) for name in ("fedpact", "torch", "numpy", "dp-accounting")},
            proof=proof,
        )
        if history.terms is None:
            Ledger(folder).open(terms)
        changed = [key for key, value in terms.fingerprints.items() if fingerprints.get(key) != value]
        private = {key: value for key, value in fingerprints.items() if key in PRIVATE_PARTS}
        if changed or _owners_rows_changed(folder, private, begun=history.terms is not None):
            what = "model" if {"model", "frozen weights"} & set(changed) else "data"
            raise scenario.problem(f"the {what} has changed since the run in {folder} began. Use another folder.")
        write_whole(folder / files.PLAN, json.dumps(terms.plan, indent=2, ensure_ascii=False).encode())
        yield Recorder(folder, terms.contract, history.rounds, history.checkpoint, history.close is not None)


def _owners_rows_changed(folder: Path, fingerprints: dict[str, str], begun: bool) -> bool:
    """Whoever knows all rows but one could confirm that one by its hash. So that stays in this user's cache."""
    note = cache_folder("runs") / hashlib.sha256(bytes(folder.resolve())).hexdigest()
    now = json.dumps(fingerprints, sort_keys=True).encode()
    with suppress(OSError):  # without a cache, the change goes unnoticed
        if begun and note.exists():
            return note.read_bytes() != now
        write_whole(note, now)
    return False
