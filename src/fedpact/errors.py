"""The errors that fedpact raises on purpose. Each message names the cause and what to do about it."""

import difflib
from collections.abc import Iterable
from importlib.metadata import requires


class FedpactError(Exception):
    """The job could not be done. The command line exits with 1."""


class InputError(FedpactError, ValueError):
    """A file, key or argument is wrong. The command line exits with 2."""


class SettingError(InputError):
    """A scenario's key is wrong, as found by a layer that does not know the scenario's file."""


class ConvergenceError(FedpactError):
    """A solver stopped before it reached an answer."""


def missing_extra(what: str, extra: str) -> InputError:
    """The error for an extra that is missing. It lists libraries, as fedpact on a public index is another project."""
    wanted = [line.partition(";")[0].strip() for line in requires("fedpact") or () if f'extra == "{extra}"' in line]
    return InputError(f"{what} needs the extra {extra!r}. Install it with: pip install {' '.join(map(repr, wanted))}")


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence for an error about an unknown word. It offers the nearest known word, or else lists up to 30."""
    choices = list(known)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    return f"Use one of: {', '.join(choices[:30])}."
