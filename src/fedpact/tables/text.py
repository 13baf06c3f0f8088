"""A file as bytes or as text."""

import codecs
import math
from pathlib import Path

import charset_normalizer

from fedpact.errors import InputError

MAX_BYTES = 512 * 2**20


def read_bytes(path: Path) -> bytes:
    """A file's content. One that cannot be read, or is larger than `MAX_BYTES`, is an `InputError`."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB. Use a smaller file.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error


def read_text(path: Path) -> str:
    """A file's text, decoded as UTF-8, UTF-16 or Windows-1252."""
    text = _decoded(read_bytes(path), ["utf_8", "utf_16", "cp1252"])
    if text is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return text


def _decoded(content: bytes, encodings: list[str]) -> str | None:
    # With one character to judge by, the first encoding that decodes it all wins. Given more, ™ in UTF-8 looks odd.
    match = charset_normalizer.from_bytes(
        content, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=encodings
    ).best()
    return None if match is None else str(match)


def lines_apart(path: Path) -> list[str]:
    """Each line decoded by itself, so that a byte in one private row cannot change the text of another."""
    content = read_bytes(path)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content.decode("utf-16", "replace").encode()
    return [
        (not line.isascii() and _decoded(line, ["utf_8", "cp1252"])) or line.decode(errors="replace")
        for line in content.splitlines(keepends=True)
    ]
