"""Close a run before its last round, and pay."""

from collections.abc import Callable
from pathlib import Path

from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.home import Home
from fedpact.ledger.database import History, Ledger
from fedpact.offers.folders import PUBLISHER
from fedpact.offers.statements import write_results
from fedpact.publisher.recorder import Recorder
from fedpact.publisher.results import Run
from fedpact.publisher.run_folder import claimed
from fedpact.publisher.runner import Runner
from fedpact.scenario import Scenario


def close_run(folder: Path, scenario: Scenario | None, home: Home, describe: Callable[[Scenario, Run], None]) -> None:
    """With its `scenario`, the last round's model is saved and described too. A closed run stays as it is."""
    history = _closable(folder, has_scenario=scenario is not None)
    if scenario and not history.close:
        Runner(scenario, folder, to_close=True).close(describe)
    else:
        _close_ledger(folder, has_scenario=scenario is not None)
    if history.terms and history.terms.proof and (folder.parent / PUBLISHER).is_dir():
        write_results(folder.parent, folder, home)


def _close_ledger(folder: Path, *, has_scenario: bool) -> None:
    with claimed(folder):
        history = _closable(folder, has_scenario=has_scenario)  # another process may have gone on meanwhile
        assert history.terms
        recorder = Recorder(folder, history.terms.contract, history.rounds, None, history.close)
        recorder.close(None)
    if not history.close and history.terms.contract.training.study:
        warn("No result was saved, as that needs `scenario=`. Its sums stay in the ledger.")
    elif not history.close:
        warn("No model was saved, as that needs `scenario=`. Its weights stay in the ledger.")


def _closable(folder: Path, *, has_scenario: bool) -> History:
    history = Ledger(folder).read()
    if history.fault:
        raise InputError(f"The ledger in {folder} cannot be trusted. {history.fault} Restore it from a copy.")
    if history.terms is None:
        raise InputError(f"{folder} holds no run. Name the folder that has its ledger.")
    if not history.rounds:
        raise InputError(f"The run in {folder} has no finished round, so nothing is owed. Leave it, and begin anew.")
    if history.terms.proof and not (has_scenario or history.close):
        raise InputError(f"The signed contracts in {folder} may promise the model, which needs `scenario=`. Give that.")
    return history
