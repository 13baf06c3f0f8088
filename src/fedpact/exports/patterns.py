"""Regular expressions, as ONNX reads them, for the spellings that fedpact takes for one text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from fedpact.tables.categories import STOPS, loose_name, loose_places
from fedpact.tables.cells import MISSING, plain_name

SPACE = r"[\s\p{Z}\x{b}\x{1c}-\x{1f}\x{85}]"
_WHOLE = re.compile(r"(-?)([0-9])([0-9]*)")
_LONGEST_LIGATURE = 4


def literal(text: str) -> str:
    """Just that text."""
    return "".join(sign if sign.isascii() and sign.isalnum() else rf"\x{{{ord(sign):x}}}" for sign in text)


def either(patterns: Iterable[str]) -> str:
    """Any of them."""
    return f"(?:{'|'.join(dict.fromkeys(patterns))})"


def padded(pattern: str) -> str:
    """With any spaces round it."""
    return f"{SPACE}*(?:{pattern}){SPACE}*"


def in_any_case(words: Iterable[str]) -> str:
    """Any of these words."""
    return f"(?i:{'|'.join(map(literal, sorted(words)))})"


def category_patterns(names: Iterable[str], gap_words: Iterable[str]) -> list[tuple[str, str]]:
    """Patterns, each with a text that stands for all that it matches. The first that fits a cell counts."""
    names, gap_words = list(names), list(gap_words)
    loose = loose_places(names)
    found = [(in_any_case(gap_words), "")] * bool(gap_words)
    # A loose spelling tells no two names apart that differ only in case, or in leading zeros.
    close = [name for place, name in enumerate(names) if loose.get(loose_name(name)) != place]
    found += [(_exactly(name), name) for name in close]
    found += [(_as_a_number(plain_name(name)), plain_name(name)) for name in close if _is_whole(plain_name(name))]
    found += [(_loosely(key), names[place]) for key, place in loose.items()]
    found.append((in_any_case({*MISSING, "<NA>"}), ""))  # pandas prints a gap so
    return [(padded(pattern), text) for pattern, text in found]


def _is_whole(text: str) -> bool:
    return bool(_WHOLE.fullmatch(text)) and str(int(text)) == text


def _exactly(name: str) -> str:
    return either(literal(unicodedata.normalize(form, name)) for form in ("NFC", "NFD"))


def _as_a_number(whole: str) -> str:
    """As programs write a whole number that they took for a float."""
    sign, digits = "-" * whole.startswith("-"), whole.removeprefix("-")
    return rf"{sign}(?:{digits}(?:[.,]00?)?|{digits[0]}\.{digits[1:]}0*e\+{len(digits) - 1:02})"


def _loosely(key: str) -> str:
    pattern = f"{_folding_to(key)}{either(map(_folding_to, STOPS))}*"
    if _is_whole(key):
        return either([f"{_folding_to('0')}*" * key.isdecimal() + pattern, _as_a_number(key)])
    return pattern


def _folding_to(key: str) -> str:
    """The texts that are `key` but for their case, their width and their spacing."""
    pattern, signs = "", _signs_by_folding()
    while key:
        size = next((size for size in range(_LONGEST_LIGATURE, 1, -1) if key[:size] in signs), 1)
        part, key = key[:size], key[size:]
        apart = "".join(map(_letter, part))
        pattern += either([apart, f"[{literal(signs[part])}]"]) if len(part) > 1 else apart
    return pattern


def _letter(letter: str) -> str:
    if letter == " ":
        return f"{SPACE}+"
    whole, parts = f"[{literal(letter + _signs_by_folding().get(letter, ''))}]", unicodedata.normalize("NFD", letter)
    return whole if parts == letter else either([whole, "".join(map(_letter, parts))])


@cache
def _signs_by_folding() -> dict[str, str]:
    found = defaultdict[str, str](str)
    for sign in map(chr, range(0x10000)):
        if (folded := unicodedata.normalize("NFKC", sign).casefold()) != sign:
            found[folded] += sign
    return dict(found)
