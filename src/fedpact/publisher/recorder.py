"""Keep a run's folder: its ledger, and the files that follow from that. Whoever trains, this records."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from secrets import token_hex

from fedpact.contract import Contract
from fedpact.data.dataset import PRIVATE_PARTS
from fedpact.events import warn
from fedpact.files import cache_folder, write_whole
from fedpact.formats.model_files import without_entries
from fedpact.identity.signatures import sha256
from fedpact.ledger.database import Ledger
from fedpact.ledger.journal import unfinished_round
from fedpact.ledger.payouts import Settlement, payouts_csv, settle, settle_workers
from fedpact.ledger.records import Close, Round, SaleProof, Terms
from fedpact.ledger.statements import STATEMENTS, file_name, statements
from fedpact.offers.folders import result_name
from fedpact.planning.contract import contract_of
from fedpact.planning.planner import Planner
from fedpact.planning.results import Plan
from fedpact.publisher import run_folder as files
from fedpact.scenario import Scenario
from fedpact.scenario.earlier_run import OTHER_MODELS
from fedpact.scenario.job import Job


def plan_and_contract(job: Job, folder: Path) -> tuple[Plan, Contract]:
    """Those of the run that `folder` has begun, or else new ones for a simulation. The folder is not touched."""
    if terms := files.history_for(job.scenario, folder).terms:
        return Plan.model_validate(terms.plan), terms.contract
    plan = Planner(job).plan()
    contract = contract_of(job, plan)
    if not job.scenario.adds_noise:
        return plan, contract
    return plan, contract.model_copy(update={"nonce": token_hex(16)} if job.secret else {"repeatable": True})


@dataclass
class Recorder:
    """An open ledger. `rounds` and `checkpoint` are those that it holds so far."""

    folder: Path
    contract: Contract
    rounds: list[Round]
    checkpoint: bytes | None
    closed_with: Close | None

    @property
    def rounds_left(self) -> int:
        """Until the contract is fulfilled. A closed run has none."""
        return 0 if self.closed_with else self.contract.training.rounds - len(self.rounds)

    def add_round(self, round_: Round, checkpoint: bytes) -> None:
        """Record a round and the state after it."""
        Ledger(self.folder).add_round(round_, checkpoint)
        self.rounds.append(round_)
        self.checkpoint = checkpoint

    def close(self, model: bytes | None, others: Mapping[str, bytes] | None = None) -> tuple[Settlement, str]:
        """Pay, unless that is done, and write the files that are missing. Returns the ledger's head too."""
        ledger, contract = Ledger(self.folder), self.contract
        unfinished = self.closed_with.unfinished if self.closed_with else None
        if self.rounds_left:
            unfinished = unfinished_round(self.folder, len(self.rounds) + 1)
        settled = settle(contract, self.rounds, unfinished)
        if not self.closed_with:
            ledger.close(settled.payouts, settle_workers(contract), model, unfinished)
        head = ledger.head()
        # The user may have added to the payouts, and a later release might write the others in other bytes.
        if model is not None:
            self._restore_model(model, (others or {}).values())
        for role, content in (others or {}).items():
            self._restore(OTHER_MODELS[role], content)
        self._restore(files.PAYOUTS, payouts_csv(contract, settled.payouts))
        for place, statement in enumerate(statements(contract, settled, head)):
            name = f"{STATEMENTS}/{file_name(place, statement.name)}"
            self._restore(name, statement.model_dump_json(indent=2).encode())
        return settled, head

    def _restore_model(self, model: bytes, others: Iterable[bytes]) -> None:
        """Only the one that the ledger closed with gets its name. An earlier release saved one of the `others`."""
        path, is_study = self.folder / result_name(self.contract.training), bool(self.contract.training.study)
        due, what = (
            self.closed_with.model_sha256 if self.closed_with else sha256(model),
            "result" if is_study else "model",
        )
        found = path.read_bytes() if path.exists() else b""
        made = chain([model], map(without_entries, () if is_study else (model, *others)))
        if due is None:
            self._restore(path.name, model)
        elif sha256(found) == due:
            return
        elif right := next((file for file in made if sha256(file) == due), None):
            if not right.startswith(found):
                aside = path.replace(path.with_name(f"{path.name}.{sha256(found)[:8]}.changed"))
                warn(f"{path} was not the run's {what}. It is now {aside.name}, and the {what} is written again.")
            write_whole(path, right)
        else:
            write_whole(remade := path.with_stem("remade"), model)
            warn(
                f"{path} is {'damaged' if found else 'missing'}, and this release or machine does not make the very "
                f"bytes that the ledger vouches for. Restore it from a copy. {remade.name} is made from the same "
                "rounds."
            )

    def _restore(self, name: str, content: bytes) -> None:
        """Write a file that is missing or cut off."""
        path = self.folder / name
        found = path.read_bytes() if path.exists() else b""
        if found != content and (content.startswith(found) or not found.strip(b"\0 \r\n\xef\xbb\xbf")):
            write_whole(path, content)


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
        libraries = ["torch"] if scenario.training.is_gradient_descent else []
        terms = history.terms or Terms(
            contract=contract,
            scenario=files.as_stored(scenario),
            plan=plan.model_dump(mode="json"),
            fingerprints={key: value for key, value in fingerprints.items() if key not in PRIVATE_PARTS},
            versions={name: version(name) for name in ("fedpact", *libraries, "numpy", "dp-accounting")},
            proof=proof,
        )
        if history.terms is None:
            Ledger(folder).open(terms)
        changed = [key for key, value in terms.fingerprints.items() if fingerprints.get(key) != value]
        private = {key: value for key, value in fingerprints.items() if key in PRIVATE_PARTS}
        if changed or _owners_rows_changed(folder, private, begun=history.terms is not None):
            what = "model" if {"model", "frozen weights", "earlier model"} & set(changed) else "data"
            raise scenario.problem(
                f"the {what} has changed since the run in {folder} began, or is now read otherwise. Use another "
                "folder. `verify()` and `close()` can do without the scenario."
            )
        write_whole(folder / files.PLAN, json.dumps(terms.plan, indent=2, ensure_ascii=False).encode())
        yield Recorder(folder, terms.contract, history.rounds, history.checkpoint, history.close)


def _owners_rows_changed(folder: Path, fingerprints: dict[str, str], begun: bool) -> bool:
    """Whoever knows all rows but one could confirm that one by its hash. So that stays in this user's cache."""
    note = cache_folder("runs") / hashlib.sha256(bytes(folder.resolve())).hexdigest()
    now = json.dumps(fingerprints, sort_keys=True).encode()
    with suppress(OSError):  # without a cache, the change goes unnoticed
        if begun and note.exists():
            return note.read_bytes() != now
        write_whole(note, now)
    return False
