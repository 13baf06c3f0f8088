"""The public functions that make a run on this machine, close or check one, and load its model."""

from pathlib import Path
from typing import Any, Literal

from fedpact.api.observed import observed
from fedpact.errors import InputError, suggest
from fedpact.events import Progress
from fedpact.files import Location
from fedpact.home import Home
from fedpact.ledger.database import Ledger
from fedpact.models.loading import read_model
from fedpact.models.predictor import Predictor
from fedpact.offers.folders import RUN, STUDY
from fedpact.publisher.closing import close_run
from fedpact.publisher.results import Run
from fedpact.publisher.run_folder import MODEL, REPORT
from fedpact.publisher.runner import Runner
from fedpact.report.model_card import write_model_card
from fedpact.report.run import write_report
from fedpact.scenario import Scenario
from fedpact.scenario.loading import Source, load
from fedpact.verify.folders import verify_folder
from fedpact.verify.result import Verification

_ENGINES = ("simulation", "flower")


@observed
def run(
    scenario: Source,
    out: Location,
    *,
    engine: Literal["simulation", "flower"] = "simulation",
    progress: Progress | None = None,
) -> Run:
    """Plan, train, pay and report. The same call resumes an unfinished run.

    Args:
        scenario: A TOML file's path, or a `Scenario`.
        out: The run's folder. It gets the ledger, the payouts, the report, and the model or study.json.
        engine: "simulation" trains all owners in this process. "flower" trains through a SuperLink and a SuperNode for
            each owner, all on this machine.
        progress: Called with the name of each long task, its steps done and all its steps.

    Example:
        run = fedpact.run("scenario.toml", "run")
        print(run.accuracy, run.paid)
    """
    if engine not in _ENGINES:
        raise InputError(f"There is no engine {engine!r}. {suggest(engine, _ENGINES)}")
    runner = Runner(load(scenario), Path(out))
    if engine == "flower":
        from fedpact.flower.engines import local

        return runner.carry_out(local(runner), write_report)
    return runner.carry_out(runner.simulation(), write_report, simulated=True)


@observed
def close(run: Location, *, scenario: Source | None = None) -> Verification:
    """End an unfinished run for good, pay for it, and verify it.

    An owner who gave every round that it was asked for gets its whole pay. This is the way out for a run that cannot
    be trained on. A run that is closed already stays as it is.

    Args:
        run: The run's folder, or that of its deployment.
        scenario: The run's scenario. With it, the model of the last round is saved too. Signed contracts need it.

    Example:
        print(fedpact.close("run", scenario="scenario.toml").paid)
    """
    folder = Path(run)
    if not Ledger(folder).path.exists() and Ledger(folder / RUN).path.exists():
        folder /= RUN
    close_run(folder, None if scenario is None else load(scenario), Home.current(), _describe)
    return verify_folder(folder, Home.current())


def _describe(scenario: Scenario, run: Run) -> None:
    (write_report if run.study else write_model_card)(scenario, run)


@observed
def verify(folder: Location, *, statement: Location | None = None) -> Verification:
    """Recompute every price list, payout and ε from a run's ledger, and compare `payouts.csv` and the statements.

    A mismatch is no error: the result lists it.

    Args:
        folder: A run's folder. Or an owner's, in which what the publisher signed is checked against the offer and the
            bid.
        statement: An owner's statement or award, to check that it came from this ledger.

    Example:
        verification = fedpact.verify("run")
        print(verification.ok, verification.problems)
    """
    return verify_folder(folder, Home.current(), statement=statement)


def load_model(run: Location, model: Any = None) -> Predictor:
    """Load the model that a run saved, with its preprocessing.

    Args:
        run: A run's folder, or a model's file in it, such as own.safetensors or joint.safetensors.
        model: If the run trained your model and not a built-in one: that module, or the function that builds it.

    Returns:
        A `Predictor`, with `predict` and `probabilities`.

    Example:
        model = fedpact.load_model("run")
        print(model.predict("new-rows.csv"))
    """
    return read_model(model_file(Path(run)), model)


def model_file(run: Path) -> Path:
    """That in the folder `run`, or else `run` itself."""
    file = run / MODEL if run.is_dir() else run
    if run.name == STUDY or (not file.exists() and (run / STUDY).is_file()):
        raise InputError(f"{run} is of a study, which trains no model. Its results are in {STUDY} and {REPORT}.")
    return file
