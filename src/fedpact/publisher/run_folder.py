"""A run's folder: one process at a time, and one scenario for good."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fedpact.errors import FedpactError, InputError
from fedpact.formats.scenarios import with_later_keys
from fedpact.ledger.database import History, Ledger
from fedpact.ledger.statements import STATEMENTS
from fedpact.offers.folders import STUDY
from fedpact.scenario import Scenario
from fedpact.scenario.earlier_run import MODEL as MODEL
from fedpact.scenario.earlier_run import OTHER_MODELS
from fedpact.scenario.gradient_keys import GRADIENT_KEYS
from fedpact.scenario.loading import as_meant_for
from fedpact.scenario.market import PublisherSection

PLAN, PAYOUTS, REPORT = "plan.json", "payouts.csv", "report.html"
EXPLANATION, MODEL_CARD = "explanation.json", "model-card.html"
# Files may move. The data's fingerprints are compared instead, and the plan is the ledger's own.
_LOCATIONS = (
    "training.data_dir",
    "training.dataset",
    "training.device",
    "training.features",
    "training.start_from",
    "training.tokenizer",
    "calibration.file",
    "calibration.measurements",
)
_NOT_READ_BY_A_RUN = ("custom_currency", "market.draw_costs")


def make_folder(folder: Path) -> None:
    """Create `folder` and its parents, unless they are there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder} cannot be used as a folder ({error.strerror}). Choose another.") from error


def refuse_used_folder(folder: Path) -> None:
    """Refuse a `folder` that holds anything. It is made when its first file is written."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty. Name a new folder.")


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, and clear away what a kill left half written."""
    make_folder(folder)
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise FedpactError(f"Another process is running in {folder}. Wait for it, or use another folder.") from None
    try:
        for partial in [*folder.glob(".*.part"), *(folder / STATEMENTS).glob(".*.part")]:  # left by a kill
            partial.unlink()
        yield
    finally:
        lock.release()


def as_stored(scenario: Scenario) -> dict[str, Any]:
    """The scenario for the ledger, with every default spelled out, even those that depend on other keys."""
    stored = without_folders(scenario.model_dump(mode="json"))
    stored["training"]["local_steps"] = scenario.training_settings().local_steps
    stored["training"] |= {"tune": scenario.tunes, "warm_start": scenario.starts_warm}
    stored["publisher"] = (stored["publisher"] or PublisherSection().model_dump()) | {"baseline": scenario.baseline}
    if "seed" not in scenario.model_fields_set:
        del stored["seed"]
    if scenario.privacy:
        stored["privacy"]["sample_rate"] = scenario.noise(1.0).sample_rate
    if scenario.market and isinstance(scenario.solver, str):
        stored["market"]["solver"] = scenario.solver
    if scenario.training.is_boosting:  # it would refuse these, and chooses a model that is not stated by the data
        unused = {*GRADIENT_KEYS["training"], *({"model"} - scenario.training.model_fields_set)}
        stored["training"] = {key: value for key, value in stored["training"].items() if key not in unused}
    return stored


def without_folders(keys: dict[str, Any]) -> dict[str, Any]:
    """A scenario's `keys` with only the name of each file. Others read them, and a path tells of the publisher."""
    for section, key in (location.split(".") for location in _LOCATIONS):
        if isinstance(value := keys.get(section, {}).get(key), str) and Path(value).is_absolute():
            keys[section][key] = f"./{Path(value).name}"
    return keys


def scenario_for(scenario: Scenario, folder: Path) -> Scenario:
    """`scenario` with the defaults under which the run in `folder` began. Without a run there, it is unchanged."""
    history = Ledger(folder).read()
    return as_meant_for(history.terms.scenario, scenario) if history.terms and not history.fault else scenario


def history_for(scenario: Scenario, folder: Path) -> History:
    """What `folder` holds of this scenario's run. Anything else there is left alone."""
    history = Ledger(folder).read()
    if history.fault:
        raise FedpactError(f"The ledger in {folder} cannot be trusted. {history.fault} Restore it from a copy.")
    if history.terms is None:
        tables = (path.name for path in folder.glob("study-*.*") if path.suffix in (".csv", ".svg", ".txt"))
        results = MODEL, *OTHER_MODELS.values(), EXPLANATION, MODEL_CARD, STUDY, *(tables if scenario.study else ())
        for name in (PLAN, PAYOUTS, REPORT, STATEMENTS, *results):
            if (folder / name).exists():
                raise InputError(f"{folder} holds a {name} that is not from this run. Choose another folder.")
        return history
    if changes := changes_since(history.terms.scenario, scenario):
        raise InputError(
            f"{folder} holds the run of another scenario: {'; '.join(changes[:5])}. "
            "Choose another folder, or change the scenario back."
        )
    return history


def changes_since(stored: dict[str, Any], scenario: Scenario) -> list[str]:
    """Each key in which `scenario` differs from a `stored` one, in words."""
    then = Scenario.model_validate(with_later_keys(stored, stored))
    before, after = (
        _flat(as_stored(one) | {"seed": one.seed, "having training.start_from": bool(one.training.start_from)})
        for one in (then, scenario)
    )
    return [
        f"{key} was {before.get(key)!r} and is now {after.get(key)!r}"
        for key in before | after
        if before.get(key) != after.get(key) and not key.startswith(_LOCATIONS + _NOT_READ_BY_A_RUN)
    ]


def _flat(value: Any, prefix: str = "") -> dict[str, Any]:
    if not isinstance(value, dict | list):
        return {prefix.rstrip("."): value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for step, inner in items for key, leaf in _flat(inner, f"{prefix}{step}.").items()}
