"""Find a cell among known names: a column's categories, or a label's classes."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from fedpact.arrays import Ints
from fedpact.formats.categories import former_places
from fedpact.tables.cells import is_missing, plain_name

_PAIRS = (
    *(("true", "false"), ("yes", "no"), ("t", "f"), ("y", "n"), ("1", "0")),
    *(("wahr", "falsch"), ("vrai", "faux"), ("verdadero", "falso"), ("ja", "nein"), ("oui", "non"), ("sí", "no")),
)
_TRUTHS = {word: place == 0 for pair in _PAIRS for place, word in enumerate(pair)}
_KIN = {"t": {"f", "true"}, "f": {"t", "false"}, "y": {"n", "yes"}, "n": {"y", "no"}}
_PADDED = re.compile(r"0+([0-9]+)")
_REPEATED_LETTERS = re.compile(r"(?:([^\W\d_])[/|]?\1{1,2}[ /]?)+")
STOPS = ".,;。"
_A_SLIP = 0.1  # of a letter's cells


def truth_of(text: str) -> bool | None:
    """What `TRUE`, `no`, `y` or `1.0` says. None for any other text."""
    return _TRUTHS.get(plain_name(text).casefold())


def category_places(texts: Sequence[str], names: Sequence[str], *, gaps: bool = True) -> Ints:
    """Each text's place among `names`, or −1. Another spelling counts if it fits just one of them.

    With `gaps`, one mark for no value stands for another, since pandas turns `NA` and `None` into blanks.
    """
    places = {name: place for place, name in enumerate(names)}
    exact = former_places(names) | {plain_name(name): place for name, place in places.items()} | places
    truths, fitting = _truths_among(names), defaultdict[str, set[int]](set)
    for name, place in exact.items():
        fitting[loose_name(name)].add(place)
        fitting[truths.get(loose_name(name), loose_name(name))].add(place)
    cased = len({name.casefold() for name in names}) < len(places)
    marks = [place for name, place in places.items() if gaps and is_missing(name) and name != "-"]

    def place_of(text: str) -> int:
        if (place := exact.get(text, exact.get(plain_name(text)))) is not None:
            return place
        key = loose_name(text)
        found = fitting.get(key) or fitting.get(truths.get(key, key)) or set()
        if len(found) == 1 and not (cased and _case_may_matter(key)):
            return min(found)
        return places.get("", marks[0]) if marks and is_missing(text) else -1

    found = {text: place_of(text) for text in set(texts)}
    return np.fromiter(map(found.__getitem__, texts), np.int64, len(texts))


def loose_places(names: Sequence[str]) -> dict[str, int]:
    """Each `loose_name` by which `category_places` finds one of `names`, with its place."""
    keys = [key for key in dict.fromkeys([*map(loose_name, [*names, *former_places(names)]), *_TRUTHS]) if key]
    places = category_places([key + STOPS for key in keys], names).tolist()  # so that none is an exact spelling
    return {key: place for key, place in zip(keys, places, strict=True) if place >= 0}


def usual_spellings(texts: Iterable[str]) -> dict[str, str]:
    """For each of these public texts, the one spelling that stands for its value."""
    counts = Counter(texts)
    truths, groups = _truths_among(counts), defaultdict[str, list[str]](list)
    for text in counts:
        groups[truths.get(key := loose_name(text), key)].append(text)
    usual = {}
    for key, group in groups.items():
        differ = len(group) > 1 and key not in truths.values() and _differ(key, group, counts)
        first: dict[str, str] = {}
        for text in sorted(group, key=lambda t: (plain_name(t) != t, not _PADDED.fullmatch(t), -counts[t], t)):
            usual[text] = first.setdefault(plain_name(text) if differ else key, text)
    return usual


def loose_name(text: str) -> str:
    """What is left of a name without its case, its width, its spacing, its leading zeros and a final stop."""
    key = " ".join(plain_name(unicodedata.normalize("NFKC", text)).casefold().split())
    key = key.rstrip(STOPS) or key
    return padded[1] if (padded := _PADDED.fullmatch(key)) else key


def _truths_among(names: Iterable[str]) -> dict[str, str]:
    """The words that mean true or false beside these names, each with that meaning.

    `F` is no falsehood beside `M`, nor is `0` beside `1` and `2`.
    """
    keys = {loose_name(name) for name in names if not is_missing(name)}
    said = Counter(_TRUTHS[key] for key in keys & _KIN.keys())
    strays = [key for key in keys & _KIN.keys() if said[_TRUTHS[key]] > 1 and not keys & _KIN[key]]
    if keys <= _TRUTHS.keys() and not strays:
        return {word: str(truth) for word, truth in _TRUTHS.items()}
    if len({_TRUTHS[key] for key in keys & _TRUTHS.keys() if len(key) > 1}) < 2:
        return {}
    letters = () if any(len(key) == 1 for key in keys - _KIN.keys()) else _KIN.keys() - set(strays)
    return {word: str(truth) for word, truth in _TRUTHS.items() if len(word) > 1 or word in letters}


def _case_may_matter(key: str) -> bool:
    """As in the genotypes `Aa` and `AABb`, and in other codes of a letter or two."""
    return len(key) <= 2 or bool(_REPEATED_LETTERS.fullmatch(key))


def _differ(key: str, group: Collection[str], counts: Mapping[str, int]) -> bool:
    """Whether spellings that are loosely alike are used for different values."""
    if key.isdecimal():  # 01 and 001 are of two levels of a code
        return len({len(text) for text in group if _PADDED.fullmatch(text)}) > 1
    if len({unicodedata.normalize("NFKC", text).rstrip(STOPS) for text in group}) == 1:
        return False
    if len(key) == 1:
        sizes = sorted(counts[text] for text in group)
        return not {*map(str.casefold, counts)} >= {"m", "f"} and sizes[0] > _A_SLIP * sum(sizes)
    is_odd = len(key) == 2 and any(text not in (key, key.upper(), key.title()) for text in group)
    return is_odd or bool(_REPEATED_LETTERS.fullmatch(key))


def natural_order(text: str) -> tuple[int, str]:
    """The sort key by which 10 comes after 9."""
    return len(text) if text.isdigit() else 0, text
