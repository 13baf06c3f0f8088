"""Find a cell among known names: a column's categories, or a label's classes."""

from collections.abc import Sequence

import numpy as np

from fedpact.arrays import Ints
from fedpact.formats.categories import former_places
from fedpact.tables.cells import plain_name

TRUTHS = ("true", "false")


def category_places(texts: Sequence[str], names: Sequence[str]) -> Ints:
    """Each text's place among `names`, or −1. A name also has the spellings that a spreadsheet may give it."""
    places = {name: place for place, name in enumerate(names)}
    truths = {
        spell(name): place
        for name, place in places.items()
        if name.lower() in TRUTHS
        for spell in (str.lower, str.upper, str.title)
    }
    known = former_places(names) | truths | {plain_name(name): place for name, place in places.items()} | places
    found = {text: known.get(text, known.get(plain_name(text), -1)) for text in set(texts)}
    return np.fromiter(map(found.__getitem__, texts), np.int64, len(texts))


def natural_order(text: str) -> tuple[int, str]:
    """The sort key by which 10 comes after 9."""
    return len(text) if text.isdigit() else 0, text
