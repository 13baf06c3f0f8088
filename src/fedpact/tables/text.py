"""A file as bytes or as text."""

import codecs
import math
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import charset_normalizer

from fedpact.errors import InputError

MAX_BYTES = 512 * 2**20
MOST_NESTING = 20
WESTERN = "cp1252"


def read_bytes(path: Path, count: int = -1) -> bytes:
    """A file's content, or its first bytes. One that cannot be read, or is too large, is an `InputError`."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB. Use a smaller file.")
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error


def read_text(path: Path) -> str:
    """A file's text, decoded as UTF-8, UTF-16 or Windows-1252."""
    return str(_decoded(path))


def encoding_of(path: Path, mend: str) -> str:
    """That in which `read_text` would read it. `mend` is added to the message if there is none."""
    match = _decoded(path, mend)
    return {"utf_8": "utf-8-sig", "ascii": "utf-8-sig"}.get(match.encoding, match.encoding)


def _decoded(path: Path, mend: str = "") -> charset_normalizer.CharsetMatch:
    if (match := _match(read_bytes(path), ["utf_8", "utf_16", WESTERN])) is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8{mend}.")
    return match


def _match(content: bytes, encodings: list[str]) -> charset_normalizer.CharsetMatch | None:
    # With one character to judge by, the first encoding that decodes it all wins. Given more, ™ in UTF-8 looks odd.
    return charset_normalizer.from_bytes(
        content, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=encodings
    ).best()


def lines_of(path: Path, encoding: str) -> Iterator[str]:
    """With their endings."""
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield from (line.removeprefix("\ufeff") for line in file)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{path} is not text in {encoding}. State its own encoding, or save it as UTF-8.") from error


def lines_apart(path: Path, encoding: str | None) -> Iterator[str]:
    """Each line decoded by itself, so that a byte in one private row cannot change the text of another."""
    if read_bytes(path, 2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        encoding = "utf-16"
    with path.open(encoding=encoding or "latin-1", errors="replace", newline="") as file:
        for line in file:
            if encoding or line.isascii():
                yield line.removeprefix("\ufeff")
            else:
                content = line.encode("latin-1")
                yield (
                    content.decode(errors="replace")
                    if (match := _match(content, ["utf_8", WESTERN])) is None
                    else str(match)
                )


def is_unicode(path: Path) -> bool:
    """Whether every line is UTF-8, or the file is marked as UTF-16."""
    return not any("\ufffd" in line for line in lines_apart(path, "utf-8"))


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
