"""The data and the code that a scenario names. Nothing here imports PyTorch."""

import importlib
import importlib.util
import math
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

from fedpact.basics import Progress, silent
from fedpact.data.dataset import Dataset
from fedpact.data.named import NAMES, load_named
from fedpact.data.own import PUBLISHER, Reading, load_own
from fedpact.errors import InputError, suggest
from fedpact.market import Mechanism
from fedpact.market.baselines import MECHANISMS
from fedpact.scenario import Scenario
from fedpact.scenario.training import BUILTIN_MODELS

_LAST_READ: dict[tuple[Any, ...], Dataset] = {}


def load_dataset(scenario: Scenario, progress: Progress = silent) -> Dataset:
    training, source = scenario.training, scenario.training.dataset
    if source is None:
        raise scenario.problem('training.dataset is missing. Name the data to train on, such as "digits".')
    if isinstance(source, Dataset):
        return source
    reading = Reading(**{field.name: getattr(training, field.name) for field in fields(Reading)})
    private, named = scenario.privacy is not None, isinstance(source, str) and source in NAMES
    if named and training.task == "regression":
        raise scenario.problem(f"{source} has classes. Leave training.task out.")
    # Planning and training ask several times, and reading is slow. An object in memory may have changed unseen.
    place = training.data_dir if named else source
    files = [place, *sorted(place.glob("*"))] if isinstance(place, Path) and place.exists() else []
    key = (
        source,
        training.data_dir,
        reading,
        private,
        *((file.stat().st_mtime_ns, file.stat().st_size) for file in files),
    )
    if not isinstance(source, str | Path):
        return _with_its_owners(scenario, load_own(source, reading, private=private))
    if (data := _LAST_READ.get(key)) is None:
        data = (
            load_named(str(source), training.data_dir, progress)
            if named
            else load_own(source, reading, private=private)
        )
        _LAST_READ.clear()
        _LAST_READ[key] = data
    return data if named else _with_its_owners(scenario, data)


def _with_its_owners(scenario: Scenario, data: Dataset) -> Dataset:
    """Data without owners is dealt out, and partly made public. That must not follow from a slip in a name."""
    if data.owner_rows is None:
        training, columns = scenario.training, data.encoder.columns or ()
        if "owner_column" in training.model_fields_set:
            mend = suggest(training.owner_column, [column.name for column in columns]) if columns else "Leave it out."
            raise scenario.problem(f"training.owner_column is {training.owner_column!r}, which the data lacks. {mend}")
        names = {PUBLISHER, *(owner.name for owner in (scenario.market.owners if scenario.market else ()))}
        for column in columns:
            if len(names.intersection(column.categories or ())) > 1:
                raise scenario.problem(
                    f"the data's column {column.name!r} holds owners' names. Give it as training.owner_column, or "
                    "list it in training.ignore_columns."
                )
    return data


def with_data(scenario: Scenario) -> Scenario:
    """The scenario with data that was given as a Python object read once, for all steps of one job."""
    source = scenario.training.dataset
    if source is None or isinstance(source, str | Path | Dataset):
        return scenario
    return scenario.model_copy(
        update={"training": scenario.training.model_copy(update={"dataset": load_dataset(scenario)})}
    )


def pool_size(scenario: Scenario) -> float:
    """The most samples that a simulation can deal out, or infinity where that is no limit."""
    data = None if scenario.training.dataset is None or scenario.calibration.measurements else load_dataset(scenario)
    return len(data.owners) if data and data.owner_rows is None else math.inf


def rows_held(scenario: Scenario) -> dict[str, int] | None:
    """How many rows each owner has, where the data says who owns what. Such counts are public."""
    source = scenario.training.dataset
    if source is None or isinstance(source, str):
        return None
    owner_rows = load_dataset(scenario).owner_rows
    if not owner_rows:
        return None
    names = dict.fromkeys(owner.name for owner in scenario.market.owners) if scenario.market else owner_rows
    for name in owner_rows:
        # A stranger's rows are left unused, unless an owner without rows suggests a slip in the name.
        if name not in names and (idle := [other for other in names if other not in owner_rows]):
            raise scenario.problem(
                f"training.dataset has rows of {name!r}, who is not in the market. {suggest(name, idle)}"
            )
    return {name: len(owner_rows.get(name, ())) for name in names}


def portable(scenario: Scenario, *, public_only: bool = False) -> Scenario:
    """The scenario with its data and its own code inside it, for a worker that shares no disk."""
    if scenario.market and ":" in str(scenario.market.solver):
        market = scenario.market.model_copy(update={"solver": mechanism_of(scenario)})
        scenario = scenario.model_copy(update={"market": market})
    if scenario.training.dataset is None:
        return scenario
    data = load_dataset(scenario)
    if public_only:
        data = Dataset(data.publisher.take(slice(0)), data.publisher, data.publisher.take(slice(0)), data.encoder)
    training = scenario.training.model_copy(
        update={"dataset": data, "model": own_model(scenario) or scenario.training.model}
    )
    return scenario.model_copy(update={"training": training})


def mechanism_of(scenario: Scenario) -> Mechanism:
    solver = scenario.market.solver if scenario.market else "exact"
    if not isinstance(solver, str):
        return solver
    return MECHANISMS.get(solver) or import_object(solver, scenario.folder)


def own_model(scenario: Scenario) -> Any:
    """The user's module, or the function that builds it. None for a built-in model."""
    model = scenario.training.model
    if not isinstance(model, str):
        return model
    return None if model in BUILTIN_MODELS else import_object(model, scenario.folder)


def import_object(reference: str, folder: Path) -> Any:
    """What `module:name` refers to. This runs the module, which is looked for in `folder` first."""
    module_name, _, name = reference.partition(":")
    module_name = module_name.removesuffix(".py")
    file = folder / f"{module_name.replace('.', '/')}.py"
    sys.path.insert(0, str(folder.absolute()))
    try:
        # Read from its file, it cannot be confused with another folder's module of the same name.
        spec = importlib.util.spec_from_file_location(module_name, file) if file.is_file() else None
        if spec and spec.loader:
            module, known = importlib.util.module_from_spec(spec), module_name in sys.modules
            sys.modules.setdefault(module_name, module)  # dataclasses look their module up as they are defined
            try:
                spec.loader.exec_module(module)
            finally:
                if not known:
                    del sys.modules[module_name]
        else:
            module = importlib.import_module(module_name)
    except Exception as error:
        raise InputError(f"{reference} cannot be imported: {error!r}. Mend it, or put it at {file}.") from error
    finally:
        sys.path.remove(str(folder.absolute()))
    if not callable(found := getattr(module, name, None)):
        public = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise InputError(f"{module_name} has no function {name!r}. {suggest(name, public)}")
    return found
