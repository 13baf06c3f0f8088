"""Every field of a record, found by its type, and what a dishonest writer could put there."""

import copy
import dataclasses
import datetime
import decimal
import functools
import operator
import types
import typing

from pydantic import AwareDatetime, BaseModel

GONE = object()
"""In place of a value: the field is left out."""


def _parts(kind):
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return {name: field.annotation for name, field in kind.model_fields.items()}
    return typing.get_type_hints(kind) if dataclasses.is_dataclass(kind) else None


def plain(value):
    """As JSON holds it, but with the fields that are left out at their defaults."""
    if parts := _parts(type(value)):
        return {name: plain(getattr(value, name)) for name in parts}
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, tuple | list):
        return [plain(part) for part in value]
    return str(value) if isinstance(value, datetime.date | decimal.Decimal) else value


def fields(value, path=(), kind=None):
    """The path of each field, with the values to try there. Of a list, the first entry stands for all."""
    if path:
        yield path, [other for other in _others(plain(value), kind) if repr(other) != repr(plain(value))]
    if parts := _parts(type(value)):
        for name, part in parts.items():
            yield from fields(getattr(value, name), (*path, name), part)
    elif isinstance(value, dict):
        for key, part in value.items():
            yield from fields(part, (*path, key))
    elif isinstance(value, tuple | list) and value:
        yield from fields(value[0], (*path, 0))


def _others(value, kind):
    if value is None:
        return _examples(kind) or [1]
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [0, -1, value + 1, value * 10, 10**12, None]
    if isinstance(value, float):
        return [0.0, -1.0, value / 100, value / 2, value * 100, 0.5, 1e-300, 1e300, None]
    if isinstance(value, str):
        return [*_choices(kind), "", "other", "../other", None]
    if isinstance(value, list):
        return [[], value[1:], value[::-1], value * 2, None] if value else _examples(kind)
    return [{}, None, GONE]


def _choices(kind):
    if typing.get_origin(kind) is typing.Literal:
        return list(typing.get_args(kind))
    return [choice for part in typing.get_args(kind) for choice in _choices(part)]


def _examples(kind):
    """Values of that type, for a field that has none."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Literal:
        return list(arguments)
    if origin is typing.Annotated:
        return _examples(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return [example for part in arguments for example in _examples(part)]
    if origin is tuple and arguments[-1] is ...:
        return [[example] * count for example in _examples(arguments[0]) for count in (1, 2)]
    if origin is tuple:
        return [[_examples(part)[0] for part in arguments]]
    if parts := _parts(kind):
        needed = (name for name in parts if dataclasses.is_dataclass(kind) or kind.model_fields[name].is_required())
        return [{name: _examples(parts[name])[0] for name in needed}]
    simple = {bool: [True], int: [1, -1], float: [0.5, 9.0], str: ["other", "client"], datetime.date: ["2000-01-01"]}
    simple[AwareDatetime] = ["2000-01-01T00:00:00Z", "9999-12-31T23:59:59-23:00"]
    return [{}] if origin is dict else simple.get(kind, [])


def altered(record, changes):
    """A copy of a `plain` record with a new value at each path, but for those that an earlier change has removed."""
    record = copy.deepcopy(record)
    for (*way, last), value in changes.items():
        try:
            holder = functools.reduce(operator.getitem, way, record)
            if value is GONE:
                del holder[last]
            else:
                holder[last] = copy.deepcopy(value)
        except (LookupError, TypeError):
            continue
    return record


def repeats(record, path):
    """All paths at which a `plain` record says the same as at `path`. A lie is told in all, so that they agree."""

    def places(value, way):
        yield way, value
        parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
        for key, part in parts:
            yield from places(part, (*way, key))

    def name(way):
        return " ".join(map(str, way[max(i for i, key in enumerate(way) if isinstance(key, str)) :]))

    said = functools.reduce(operator.getitem, path, record)
    return [way for way, value in places(record, ()) if way and value == said and name(way).endswith(name(path))]
