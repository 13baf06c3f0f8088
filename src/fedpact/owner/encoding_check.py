"""The encoding that an owner's file seems to be in. Nothing here changes how it is read."""

import codecs
import math
from collections.abc import Iterable
from pathlib import Path

import charset_normalizer

from fedpact.tables import column_key, read_bytes
from fedpact.tables.text import WESTERN

_COMMON = {
    **{f"cp{page}": f"Windows-{page}" for page in (1252, 1250, 1251, 1253, 1254, 1255, 1256, 1257)},
    **{
        "cp932": "Shift JIS",
        "gbk": "GBK",
        "cp949": "EUC-KR",
        "cp950": "Big5",
        "mac-roman": "Mac Roman",
        "cp850": "DOS",
    },
}
_MOST_LINES = 2000


def encoding_name(encoding: str) -> str:
    """As people know it."""
    return "UTF-8" if encoding == "utf-8" else _COMMON.get(encoding, encoding)


def other_encoding(path: Path, stated: str | None, names: Iterable[str]) -> str | None:
    """That which fits it better than the one in which it is read. `names` are what it should hold, such as classes."""
    content, used = read_bytes(path), codecs.lookup(stated or "utf-8").name.removesuffix("-sig")
    if content.isascii() or (
        _decodes(content, used) and (used == "utf-8" or b"\n,;".decode(used, "replace") != "\n,;")
    ):
        return None  # the second is an encoding such as UTF-16, whose lines cannot be told by their bytes
    lines = [line for line in content.splitlines() if not line.isascii()]
    if 2 * sum(_decodes(line, "utf-8") for line in lines) >= len(lines):
        return None if used == "utf-8" else "utf-8"
    if used != "utf-8":
        lines = [line for line in lines if _decodes(line, used)] or lines
    sample, telling = b"\n".join(lines[:_MOST_LINES]), [column_key(name) for name in names if not name.isascii()]
    texts = {each: column_key(sample.decode(each)) for each in (used, *_COMMON) if _decodes(sample, each)}
    known = {each: sum(name in text for name in telling) for each, text in texts.items()}
    best = [each for each, count in known.items() if count == max(known.values())]
    return None if used in best or not best else _most_like_text(sample, best)


def _most_like_text(sample: bytes, encodings: list[str]) -> str:
    """A few Western letters fit many encodings, so the usual one is kept unless it gives gibberish."""
    words = b" ".join(dict.fromkeys(word for word in sample.replace(b";", b",").split(b",") if not word.isascii()))
    if WESTERN in encodings and charset_normalizer.from_bytes(words, cp_isolation=[WESTERN]):
        return WESTERN
    best = charset_normalizer.from_bytes(words, cp_isolation=encodings, threshold=math.inf).best()
    return next((each for each in encodings if best and words.decode(each, "replace") == str(best)), encodings[0])


def _decodes(content: bytes, encoding: str) -> bool:
    try:
        content.decode(encoding)
    except UnicodeError:
        return False
    return True
