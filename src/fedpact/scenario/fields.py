"""The kinds of value that a scenario holds, and the base of its sections."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
)

from fedpact.errors import suggest
from fedpact.names import tidy_name

MAX_OWNERS = 100_000
MAX_CLIENTS = 10**9
MAX_WORKERS = 200
MAX_TIERS = 1_000
MAX_ROUNDS = 100_000
LARGEST = 1e15


class Section(BaseModel):
    """A table of a scenario file. It is frozen, and refuses unknown keys and numbers that are not finite."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    def exactly_one(self, *keys: str) -> None:
        """For a validator: raise `ValueError` unless one of `keys` is set and the others are None."""
        if sum(getattr(self, key) is not None for key in keys) != 1:
            raise ValueError(f"needs exactly one of {' and '.join(keys)}. Give one, and leave the other out.")


def stated_keys(value: Any) -> Any:
    """The keys that were given, as plain containers. The user's data and code are passed on untouched."""
    if isinstance(value, Section):
        return {
            key: stated_keys(getattr(value, key)) for key in type(value).model_fields if key in value.model_fields_set
        }
    if isinstance(value, dict):
        return {key: stated_keys(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple) and value and isinstance(value[0], Section | dict):
        return [stated_keys(entry) for entry in value]
    return list(value) if isinstance(value, list) else value


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"is {str(value).lower()}. Give a number.")
    return value


def _not_tiny(value: float) -> float:
    if value < 1 / LARGEST:
        raise ValueError(f"is {value:g}, too small to compute with. Give at least {1 / LARGEST:g}.")
    return value


def _name(text: str) -> str:
    text = tidy_name(text)
    if not 0 < len(text) <= 200:
        raise ValueError("must have 1 to 200 characters. Give a name.")
    if any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") or c in "\ufffe\uffff" for c in text):
        raise ValueError(f"{text!r} holds a line break or another control character. Remove it.")
    return text


def beside_scenario(path: Path, info: ValidationInfo) -> Path:
    """An absolute path. A relative one is taken from the scenario file's folder, which is in the context."""
    return (Path((info.context or {}).get("folder", "")) / path.expanduser()).absolute()


def refuse_repeats(names: Iterable[str]) -> None:
    """For a validator: raise `ValueError` if any name occurs more than once."""
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"has the name {name!r} {count} times. Give each a name of its own.")


_NUMBER = BeforeValidator(_not_boolean)
Number = Annotated[float, Field(ge=-LARGEST, le=LARGEST), _NUMBER]
NonNegative = Annotated[float, Field(ge=0, le=LARGEST), _NUMBER]
Positive = Annotated[float, Field(gt=0, le=LARGEST), _NUMBER, AfterValidator(_not_tiny)]
Fraction = Annotated[float, Field(gt=0, le=1), _NUMBER]
Whole = Annotated[int, Field(ge=0, lt=2**63), _NUMBER]
Count = Annotated[int, Field(ge=1, le=MAX_ROUNDS), _NUMBER]
Clients = Annotated[int, Field(ge=2, le=MAX_CLIENTS), _NUMBER]
Name = Annotated[str, AfterValidator(_name)]
Location = Annotated[Path, AfterValidator(beside_scenario)]
IN_PYTHON = "(given in Python)"


def code_or(*known: str, optional: bool = False) -> Any:
    """One of the `known` words, a reference such as `my_module:build`, or the Python object itself."""

    def check(value: Any) -> Any:
        if (
            callable(value)
            or (value is None and optional)
            or hasattr(value, "allocate")
            or value in (*known, IN_PYTHON)
            or (isinstance(value, str) and ":" in value)
        ):
            return value
        raise ValueError(f'is {value!r}. {suggest(str(value), known)} Your own goes as "my_module:function".')

    return PlainValidator(check)


def _stored(value: Any) -> str | None:
    if value is None:
        return None
    return str(value) if isinstance(value, str | Path) else IN_PYTHON


AS_TEXT = PlainSerializer(_stored, when_used="json")
TEXT_SCHEMA = WithJsonSchema({"type": "string"})
