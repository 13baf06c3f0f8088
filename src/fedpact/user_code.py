"""The user's own code, named as `module:name`."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from fedpact.errors import InputError, suggest
from fedpact.extras import require_torch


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
        if isinstance(error, ModuleNotFoundError) and error.name == "torch":
            require_torch()
        raise InputError(f"{reference} cannot be imported: {error!r}. Mend it, or put it at {file}.") from error
    finally:
        sys.path.remove(str(folder.absolute()))
    return function_in(module, module_name, name)


def function_in(module: ModuleType, module_name: str, name: str) -> Any:
    """The function or class of that `name`. `module_name` is for the message if there is none."""
    if not callable(found := getattr(module, name, None)):
        public = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise InputError(f"{module_name} has no function {name!r}. {suggest(name, public)}")
    return found


def refuse_if_importable(folder: Path) -> None:
    """Refuse a received `folder` that is on Python's path, where any file in it could stand in for a library."""
    if folder.resolve() in (Path(entry).resolve() for entry in sys.path):
        raise InputError(
            f"Python imports from {folder.resolve()}, so a file that the publisher put there could run. Start Python "
            "in another folder, and keep your own scripts out of this one."
        )


def import_torchvision() -> None:
    """Import it, if it is installed, before a library that would.

    Beside a CPU build of PyTorch its compiled operators may not load, and its import then fails on two that are for
    object detection alone. Declaring those lets all the rest work.
    """
    if importlib.util.find_spec("torchvision"):
        try:
            importlib.import_module("torchvision")
        except RuntimeError:
            import torch

            for name in ("nms", "qnms"):
                torch.library.define(
                    f"torchvision::{name}", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"
                )
            importlib.import_module("torchvision")
