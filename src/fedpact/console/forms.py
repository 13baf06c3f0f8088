"""A form as a page shows it, and what a browser sends back."""

import math
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from starlette.datastructures import FormData, UploadFile

from fedpact.console.wording import LABELS
from fedpact.errors import InputError
from fedpact.files import writing_whole

Kind = Literal["text", "number", "lines", "file", "choice", "tick", "ticks", "hidden"]


@dataclass(frozen=True)
class Control:
    """One field. Its label is that of its name in `LABELS`, unless it states one."""

    name: str
    kind: Kind = "text"
    value: object = None
    hint: str = ""
    choices: Mapping[str, str] | None = None
    """The words for each value."""
    required: bool = False
    label: str = ""

    @property
    def words(self) -> str:
        """Its label."""
        return self.label or LABELS[self.name]

    @property
    def values(self) -> list[str]:
        """As a browser would send them."""
        given = self.value if isinstance(self.value, list | tuple) else [self.value]
        shown = (f"{one:.15g}" if type(one) is float else "on" if one is True else one for one in given)
        return [str(one) for one in shown if one is not None and one is not False]


@dataclass(frozen=True)
class Fieldset:
    """Fields under a heading."""

    legend: str
    fields: Sequence["Control | Fieldset"]
    hint: str = ""
    layout: Literal["stack", "row", "folded"] = "stack"


@dataclass(frozen=True)
class Form:
    """It is sent to `action`, a path of the console. What that will spend stands right above its `button`."""

    action: str
    button: str
    fields: Sequence[Control | Fieldset] = ()
    spends: Sequence[str] = ()
    is_main: bool = True


def reading_fields(now: Mapping[str, object], prefix: str = "") -> list[Control]:
    """How a file is written, where it does not show that by itself."""
    choices = {
        "decimal": {"": "as the file shows", ".": "a point: 1.5", ",": "a comma: 1,5"},
        "date_order": {"": "as the file shows", "day": "the day first", "month": "the month first"},
    }
    return [
        Control(f"{prefix}sheet", value=now.get("sheet"), hint="Of a workbook with several."),
        Control(f"{prefix}encoding", value=now.get("encoding"), hint="Such as cp1252, if it is not UTF-8."),
        *(Control(f"{prefix}{name}", "choice", now.get(name), choices=words) for name, words in choices.items()),
    ]


class Answers:
    """A form that has come back. An empty field is None."""

    def __init__(self, data: FormData) -> None:
        self._data = data
        self.typed = {name: [one for one in data.getlist(name) if isinstance(one, str)] for name in data}
        self.files = [(one.filename, one.size) for one in data.values() if isinstance(one, UploadFile)]

    def many(self, name: str) -> list[str]:
        """All that are ticked."""
        return self.typed.get(name, [])

    def text(self, name: str) -> str | None:
        """Without spaces around it."""
        return "".join(self.many(name)[:1]).replace("\r\n", "\n").strip() or None

    def lines(self, name: str) -> list[str]:
        """Those that are not empty."""
        return [line.strip() for line in (self.text(name) or "").split("\n") if line.strip()]

    def ticked(self, name: str) -> bool:
        """For a single box."""
        return bool(self.text(name))

    def number(self, name: str) -> int | float | None:
        """A browser sends it with a decimal point, whatever its language."""
        if (text := self.text(name)) is None:
            return None
        if not re.fullmatch(r"-?\d*\.?\d+([eE][-+]?\d+)?", text) or not math.isfinite(value := float(text)):
            raise InputError(f"{text!r:.40} is no number. Write one with digits and a point, such as 1250.5.")
        return int(value) if value.is_integer() and abs(value) < 2**53 else value

    def whole(self, name: str) -> int | None:
        """A number with no decimals."""
        if isinstance(value := self.number(name), float):
            raise InputError(f"{value:g} is no whole number. Round it.")
        return value

    def file_name(self, name: str) -> str | None:
        """That of the chosen file, made safe for any disk."""
        if not (isinstance(upload := self._data.get(name), UploadFile) and upload.filename):
            return None
        return re.sub(r"[^\w .()-]+", "-", upload.filename)[-60:].strip(" .-") or "table"

    def save(self, name: str, path: Path) -> None:
        """Write the chosen file there."""
        upload = self._data[name]
        assert isinstance(upload, UploadFile)
        with writing_whole(path) as file:
            shutil.copyfileobj(upload.file, file)
