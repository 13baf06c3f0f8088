"""Validation errors, in words that name the key and say how to correct it."""

from collections.abc import Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from fedpact.errors import suggest

_SHOWN = 8
_BOUNDS = {
    "greater_than": ("above", "gt"),
    "greater_than_equal": ("of at least", "ge"),
    "less_than": ("below", "lt"),
    "less_than_equal": ("of at most", "le"),
}
_KINDS = {
    "finite_number": "a finite number",
    "float": "a number, such as 0.25",
    "int": "a whole number",
    "bool": "true or false",
    "string": "text in quotes",
    "path": "a path in quotes",
    "tuple": "a list in square brackets",
    "model": "a section or a table of keys",
}


def describe(error: ValidationError, model: type[BaseModel], data: Any, where: str) -> str:
    """One line for each problem. `data` is what was validated, and `where` its file or row."""
    # A misspelt key also shows as a missing one, and a bad entry as a list that is too short.
    problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    misspelt = {problem["loc"][:-1] for problem in problems if problem["type"] == "extra_forbidden"}
    lines = [
        f"{where}: {_line(problem, model, data)}"
        for problem in problems
        if not (problem["type"] == "missing" and problem["loc"][:-1] in misspelt)
        and not (problem["type"] == "too_short" and problem["input"])
    ]
    more = [f"... and {len(lines) - _SHOWN} more."] if len(lines) > _SHOWN else []
    return "\n".join(lines[:_SHOWN] + more)


def _line(problem: ErrorDetails, model: type[BaseModel], data: Any) -> str:
    kind = problem["type"]
    location = problem["loc"]
    context = problem.get("ctx", {})
    key = _key(location, data)
    value = f"{problem['input']!r:.80}"
    if kind == "extra_forbidden":
        known = [
            *_section(model, location[:-1]).model_fields,
            *(["roster"] if location[:-1] == ("market",) else []),
        ]
        for name in model.model_fields if len(location) == 1 else ():
            if location[0] in _section(model, [name]).model_fields:
                return f"{key} is not a known key. Did you mean '{name}.{key}'?"
        return f"{key} is not a known key. {suggest(str(location[-1]), known)}"
    if kind == "missing":
        return f"{key} is missing. Add it."
    if kind == "value_error":
        return f"{key} {context['error']}".strip()
    if kind == "literal_error":
        choices = [choice.strip("'") for choice in context["expected"].replace(" or ", ", ").split(", ")]
        return f"{key} is {value}. {suggest(str(problem['input']), choices)}"
    if kind in _BOUNDS:
        words, bound = _BOUNDS[kind]
        if problem["input"] != problem["input"] or problem["input"] in (float("inf"), float("-inf")):
            return f"{key} is {value}. Give a finite number."
        return f"{key} is {value}. Give a number {words} {context[bound]:g}."
    if kind == "string_pattern_mismatch":
        return f"{key} is {value}. Give one that matches {context['pattern']}."
    if kind == "too_short":
        return f"{key} has too few entries. Add one."
    if kind == "too_long":
        return f"{key} has too many entries. The limit is {context['max_length']:,}."
    wanted = _KINDS.get(kind) or _KINDS.get(kind.split("_")[0])
    return f"{key} is {value}. " + (f"Give {wanted}." if wanted else f"{problem['msg']}.")


def _key(location: Sequence[int | str], data: Any) -> str:
    """The dotted key as an override gives it, with an entry's name in place of its number."""
    parts = []
    for step in location:
        try:
            data = data[step]
        except (KeyError, IndexError, TypeError):
            data = None
        name = data.get("name") if isinstance(step, int) and isinstance(data, dict) else None
        parts.append(name if isinstance(name, str) and name.strip() and name.isprintable() else str(step))
    return ".".join(parts)


def _section(model: type[BaseModel], location: Sequence[int | str]) -> type[BaseModel]:
    for step in location:
        if isinstance(step, str):
            options: list[Any] = [model.model_fields[step].annotation]
            while options and not (isinstance(options[0], type) and issubclass(options[0], BaseModel)):
                options = [*options[1:], *get_args(options[0])]
            model = options[0] if options and options[0] else model
    return model
