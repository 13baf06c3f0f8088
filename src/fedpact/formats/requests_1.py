"""What an account of release 0.2 calls a request. A round that spans the upgrade must get the reply that it had."""

import hashlib
from collections.abc import Mapping
from typing import Any

import safetensors.numpy
from numpy.typing import NDArray


def earlier_name(number: int, arrays: Mapping[str, NDArray[Any]]) -> str | None:
    """For a request of an update in round `number`. None for any that the release did not have."""
    if not {"parameters"} <= set(arrays) <= {"parameters", "correction"}:
        return None
    then = {"model" if name == "parameters" else name: array.ravel() for name, array in arrays.items()}
    return f"{number} {hashlib.sha256(safetensors.numpy.save(then)).hexdigest()}"
