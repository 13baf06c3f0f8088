"""The names that release 0.1 gave to categories and classes."""

from collections.abc import Sequence


def former_places(names: Sequence[str]) -> dict[str, int]:
    """It named a cell of bytes as Python prints it, such as b'yes'. This gives the place of each by its text."""
    return {name[2:-1]: place for place, name in enumerate(names) if name.startswith("b'")}
