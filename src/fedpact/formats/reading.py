"""Read a stored record that has a format number."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from fedpact.errors import InputError

Model = TypeVar("Model", bound=BaseModel)


def read_format(path: Path, kind: type[Model], text: str | bytes, newest: int) -> Model:
    """A stored JSON record, unless it is damaged or from a later release."""
    try:
        stored = json.loads(text)
        if stored["format"] <= newest:
            return kind.model_validate(stored)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is not fedpact's. Restore it, or have it made again.") from error
    raise InputError(f"{path} has format {stored['format']}, from a newer fedpact. Upgrade fedpact.")
