"""A file as bytes or as text."""

import codecs
import math
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import charset_normalizer

from fedpact.errors import InputError

MAX_BYTES = 512 * 2**20
MOST_NESTING = 20
WESTERN = "cp1252"
UNDECODED = "\uffff"  # no character. Python's own stand-in is one, and real texts have it.
_MARKS = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}

codecs.register_error(__name__, lambda error: (UNDECODED, cast(UnicodeDecodeError, error).end))


def read_bytes(path: Path, count: int = -1) -> bytes:
    """A file's content, or its first bytes. One that cannot be read, or is too large, is an `InputError`."""
    return _read(path, count, MAX_BYTES)


def first_bytes(path: Path, count: int) -> bytes:
    """Of a file of any size."""
    return _read(path, count, math.inf)


def _read(path: Path, count: int, limit: float) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB. Use a smaller file.")
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error


def read_text(path: Path) -> str:
    """A file's text, decoded as UTF-8, UTF-16 or Windows-1252."""
    return str(_decoded(path, WESTERN, ""))


def encoding_of(path: Path, usual: str, mend: str) -> str:
    """UTF-8, UTF-16, or else the `usual` one. All of the file decides that. `mend` ends the message if none fits."""
    return "utf-8" if (found := _decoded(path, usual, mend).encoding) in ("ascii", "utf_8") else found


def _decoded(path: Path, usual: str, mend: str) -> charset_normalizer.CharsetMatch:
    # With one character to judge by, the first encoding that decodes it all wins. Given more, ™ in UTF-8 looks odd.
    match = charset_normalizer.from_bytes(
        read_bytes(path),
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        cp_isolation=["utf_8", "utf_16", codecs.lookup(usual).name],
    ).best()
    if match is None:
        name = "Windows-1252" if usual == WESTERN else usual
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or {name}. Save it as UTF-8{mend}.")
    return match


def marked_encoding(path: Path) -> str | None:
    """That which a file states itself, by a mark before its first line."""
    return next((encoding for mark, encoding in _MARKS.items() if first_bytes(path, len(mark)) == mark), None)


def lines_of(path: Path, encoding: str, *, strict: bool) -> Iterator[str]:
    """With their endings. Bytes that are no text in `encoding` raise if it is `strict`, or become `UNDECODED`."""
    try:
        with path.open(encoding=encoding, errors="strict" if strict else __name__, newline="") as file:
            yield from (line.removeprefix("\ufeff") for line in file)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{path} is not text in {encoding}. State its encoding, or save it as UTF-8.") from error


def read_toml(path: Path) -> dict[str, Any]:
    """A user's TOML file."""
    try:
        return parse_toml(read_text(path), path)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. Mend that line.") from None


def parse_toml(text: str, origin: object) -> dict[str, Any]:
    """Its tables and lists may not be nested deeper than `MOST_NESTING`."""
    too_deep = InputError(f"{origin} has lists or tables nested more than {MOST_NESTING} deep. Flatten them.")
    try:
        data = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    level: list[Any] = [data]
    for _ in range(MOST_NESTING):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, dict | list)
        ]
    if level:
        raise too_deep
    return data
