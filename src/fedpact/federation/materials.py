"""The data and the model code that a scenario names. Nothing here imports PyTorch."""

import importlib
import importlib.util
import sys
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import Any

from fedpact.basics import Progress, silent
from fedpact.errors import InputError, suggest
from fedpact.scenario import Scenario
from fedpact.scenario.training import BUILTIN_MODELS
from fedpact.training.data import Dataset
from fedpact.training.named import NAMES, load_named
from fedpact.training.own import Reading, load_own


def load_dataset(scenario: Scenario, progress: Progress = silent) -> Dataset:
    training, source = scenario.training, scenario.training.dataset
    if source is None:
        raise scenario.problem('training.dataset is missing. Name the data to train on, such as "digits".')
    if isinstance(source, Dataset):
        return source
    if isinstance(source, str) and source in NAMES:
        if training.task == "regression":
            raise scenario.problem(f"{source} has classes. Leave training.task out.")
        return load_named(source, training.data_dir, progress)
    reading = Reading(**{field.name: getattr(training, field.name) for field in fields(Reading)})
    private = scenario.privacy is not None
    if isinstance(source, Path) and source.exists():
        files = sorted(source.iterdir()) if source.is_dir() else [source]
        stamps = tuple((file.name, file.stat().st_mtime_ns, file.stat().st_size) for file in files)
        return _read_once(source, reading, private, stamps)
    return load_own(source, reading, private=private)


@lru_cache(maxsize=1)
def _read_once(path: Path, reading: Reading, private: bool, stamps: object) -> Dataset:
    """Planning and training both need the data, and a large table is slow to read."""
    return load_own(path, reading, private=private)


def rows_held(scenario: Scenario) -> dict[str, int] | None:
    """How many rows each owner has, where the data says who owns what. Such counts are public."""
    source = scenario.training.dataset
    if source is None or isinstance(source, str):
        return None
    holdings = load_dataset(scenario).holdings
    if not holdings:
        return None
    names = dict.fromkeys(owner.name for owner in scenario.market.owners) if scenario.market else holdings
    for name in holdings:
        # A stranger's rows are left unused, unless an owner without rows suggests a slip in the name.
        if name not in names and (idle := [other for other in names if other not in holdings]):
            raise scenario.problem(
                f"training.dataset has rows of {name!r}, who is not in the market. {suggest(name, idle)}"
            )
    return {name: len(holdings.get(name, ())) for name in names}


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
