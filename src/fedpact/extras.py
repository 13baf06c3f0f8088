"""PyTorch is an extra. Whatever misses it ends in one message."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager

from fedpact.errors import InputError, missing_extra


def _missing_torch() -> InputError:
    return missing_extra("Work in PyTorch (a network, its features, gradient descent or learning workers)", "torch")


@contextmanager
def naming_the_extra() -> Iterator[None]:
    """A failed import of PyTorch becomes that message."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise _missing_torch() from error


def require_torch() -> None:
    """Refuse work that would miss it later. This does not import it, which takes seconds."""
    if importlib.util.find_spec("torch") is None:
        raise _missing_torch()
