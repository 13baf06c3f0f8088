"""Hold rows against what the publisher's look like. An owner's check and a saved model both judge by this."""

import difflib
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, combinations
from typing import Literal, NamedTuple

import numpy as np

from fedpact.arrays import Bools, Floats, Ints
from fedpact.data.dictionary import DictionaryEntry
from fedpact.data.encoder import Encoder
from fedpact.data.schema import Schema
from fedpact.data.spellings import currencies_in
from fedpact.tables import Faults, Table, category_places, is_missing, readings_of
from fedpact.tables.text import UNDECODED

_OTHER_UNIT = 8  # times as large or as small
_FAR = 30  # times, which tells even of a single number
_FAR_BELOW_A_RANGE = 50
_MOST_NAMED = 5
_MOST_PAIRED = 30  # columns
_ENOUGH = 10  # different numbers, to judge where they lie
_FEWEST_TO_DOUBT = 5
_BY_CHANCE = 1e-4

Weight = Literal["note", "doubt", "clear"]


class Difference(NamedTuple):
    """A "clear" one does not arise in ordinary rows, however few they are. A "doubt" may, and a "note" often does."""

    column: str
    kind: Literal["unknown-categories", "units", "empty", "swapped"]
    weight: Weight
    message: str
    rows: Ints
    """The indices of those that show it."""


def differences(
    table: Table, encoder: Encoder, entries: Sequence[DictionaryEntry], fewest: int = 3, features: Floats | None = None
) -> list[Difference]:
    """How the columns of `table` differ from their `entries`. One that it lacks is passed over.

    Args:
        table: The rows to judge.
        encoder: The publisher's.
        entries: What the publisher's rows look like.
        fewest: How many rows a judgement needs. By default no single one can cause it.
        features: Those of `table`, if they are read already.
    """
    table = Schema.of(encoder).applied_to(table)
    entries = [entry for entry in entries if table.has(entry.name)]
    amounts, found = _amounts(table, encoder, entries, features), list[Difference]()
    gaps = {column.name: column.gaps for column in encoder.columns or () if column.gaps}
    for entry in entries:
        if entry.categories is not None:
            blanked = gaps[entry.name].blanked(table, entry.name) if entry.name in gaps else table
            found += _category_differences(entry, blanked.texts(entry.name), fewest)
        elif entry.kind == "text":
            found += _gaps(entry, ~table.column(entry.name).filled(), "a text", "Fill it.")
        elif entry.kind == "date":
            found += _gaps(entry, np.isnan(amounts[entry.name]), "a date", "Fill it.")
        else:
            found += number_differences(entry, amounts[entry.name], fewest)
    for column in encoder.columns or ():
        if column.is_numeric and column.unit == "" and table.has(column.name):
            for sign in currencies_in(table, column.name)[:1]:
                words = f"amounts in {sign} are read as they stand. Be sure that the publisher's are in that currency."
                found.append(Difference(column.name, "units", "note", f"{column.name}: {words}", np.arange(len(table))))
    swaps = list(_swaps([entry for entry in entries if entry.usual and entry.name in amounts], amounts))
    return [*swaps, *_swapped_categories(table, entries, found, fewest), *found]


def _amounts(
    table: Table, encoder: Encoder, entries: Sequence[DictionaryEntry], features: Floats | None
) -> dict[str, Floats]:
    columns, found = encoder.columns or (), {}
    numeric = [column.name for column in columns if column.is_numeric and table.has(column.name)]
    for column, end in zip(columns, accumulate(column.width for column in columns), strict=True):
        if column.categories is None and not column.text and table.has(column.name):
            found[column.name] = (
                column.amounts(table, numeric, Faults(refuses=False))
                if features is None
                else features[:, end - column.width]
            )
    for entry in entries:
        if entry.categories is None and entry.kind != "text" and entry.name not in found:  # a regression's label
            ignored = Faults(refuses=False)
            found[entry.name] = table.column_numbers(entry.name, numeric, unit_fault=lambda _: None, faults=ignored)
    return found


def _is_no_chance(share: float, rows: int) -> bool:
    """Whether so many rows would hardly all be of a kind that has this share among the publisher's."""
    return bool(min(max(share, 0.04), 1.0) ** rows < _BY_CHANCE)


def _gaps(entry: DictionaryEntry, missing: Bools, what: str, mend: str) -> Iterator[Difference]:
    is_void = missing.all() and _is_no_chance(entry.missing, len(missing))
    if is_void or (len(missing) and missing.mean() > entry.missing + 0.5):
        words = f"{entry.name}: only {(~missing).sum():,} of {len(missing):,} rows have {what}. {mend}"
        yield Difference(entry.name, "empty", "clear" if is_void else "doubt", words, np.flatnonzero(missing))


def _category_differences(entry: DictionaryEntry, texts: list[str], fewest: int) -> Iterator[Difference]:
    categories, distinct = entry.categories or (), set(texts)
    blanks = {text for text in distinct if is_missing(text)}
    is_blank = np.fromiter(map(blanks.__contains__, texts), bool, len(texts))
    is_unknown = category_places(texts, categories) < 0
    # Where most of the publisher's cells are blank, or a blank is a category such as None, it says something.
    if is_blank.all() and not is_unknown.any():
        if not any(texts):
            yield from _gaps(entry, is_blank, "a value", "Fill it.")
        return
    rows = np.array([row for row in np.flatnonzero(is_unknown).tolist() if UNDECODED not in texts[row]], dtype=np.int64)
    if not len(rows):
        return
    unknown, known, named = Counter(texts[row] for row in rows), {name.casefold(): name for name in categories}, []
    for text, _ in unknown.most_common(_MOST_NAMED):
        close = difflib.get_close_matches(text.casefold(), known, 1, 0.7)
        named.append(repr(text[:40]) + (f" (write {known[close[0]]!r})" if close else ""))
    words = (
        f"{entry.name}: {len(rows):,} of {len(texts):,} rows have a category that the model does not know, "
        f"such as {', '.join(named)}. It learns nothing from those. Use: "
        f"{', '.join(map(repr, [name for name in known.values() if name][:12]))}."
    )
    weight: Weight = "doubt" if len(rows) / len(texts) > entry.others + 0.3 else "note"
    if (is_unknown | is_blank).all() and len(rows) >= fewest:
        strangers = [text for text in unknown if text not in blanks]
        is_typical = 10 * len(rows) >= len(texts) or entry.missing > 0.5
        if is_typical and (_is_no_chance(entry.others, len(rows)) or _cannot_be_new(entry, strangers)):
            weight = "clear"
    if weight != "note" or not blanks.issuperset(unknown):  # a few gaps are no news
        yield Difference(entry.name, "unknown-categories", weight, words, rows)


def _cannot_be_new(entry: DictionaryEntry, strangers: Sequence[str]) -> bool:
    """One row may well have a new city, but no third answer to yes or no, and no number where the others are words."""
    names = [name for name in entry.categories or () if not is_missing(name)]
    are_codes = all(map(readings_of, strangers)) and not any(map(readings_of, names))
    is_yes_or_no = len(names) == 2 and category_places(["true", "false"], names).min() >= 0
    return bool(strangers) and not entry.others and (is_yes_or_no or are_codes)


def number_differences(entry: DictionaryEntry, values: Floats, fewest: int = 3) -> Iterator[Difference]:
    """For one column, or for all numbers of an array. NaN stands for a missing one."""
    rows = np.flatnonzero(np.isfinite(values))
    yield from _gaps(entry, ~np.isfinite(values), "a number", "Fill it as the publisher does.")
    if entry.usual is None or len(rows) < max(1, fewest):
        return
    known, (low, high) = values[rows].astype(float), entry.usual
    if low == high == 0 and np.count_nonzero(known) <= 0.3 * len(known) + 2:  # zeros show no unit, and others are rare
        return
    outside, sizes = (known < low) | (known > high), np.sort(np.abs(known[known != 0]))
    size = float(sizes[len(sizes) // 2]) if len(sizes) >= max(1, fewest) else 0.0
    ratio = min(max(size / _size_of(entry), 1e-300), 1e300) if size else 1.0
    limit = _FAR_BELOW_A_RANGE if entry.size is None and ratio < 1 else _OTHER_UNIT
    seen = f"{entry.name}: your numbers are around {size:,.6g}, and "
    theirs = f"the publisher's lie from {low:,.10g} to {high:,.10g}."
    far = _far(entry, known)
    is_far = far.sum() >= max(fewest, min(3, len(known)), len(sizes) / 10)
    weight: Weight
    is_few = len(known) < _FEWEST_TO_DOUBT and fewest == 1  # they often lie all on one side
    is_near = low - (high - low) <= known.min() and known.max() <= high + (high - low)
    if is_few and is_near and not (far.any() or _lies_apart(entry, known) or _has_other_sizes(entry, sizes, ratio)):
        return
    if not 1 / limit < ratio < limit:
        factor = 10 ** abs(round(math.log10(ratio)))
        mend = f"If the unit differs, {'divide' if ratio > 1 else 'multiply'} yours by {factor:,}."
        words = f"{seen}{theirs} {'Check the unit.' if is_few else mend}"
        weight = "clear" if is_far or _has_other_sizes(entry, sizes, ratio) else "doubt"
        yield Difference(entry.name, "units", weight, words, rows[known != 0])
    elif outside.mean() > 0.3:
        words = f"{seen}{theirs} {outside.mean():.0%} of yours are outside that. Check the unit."
        weight = "note" if outside.mean() <= 0.8 else "clear" if _lies_apart(entry, known) else "doubt"
        yield Difference(entry.name, "units", "clear" if is_far else weight, words, rows[outside])
    elif is_far or (far & outside).any():
        count = f"{far.sum():,} of {len(known):,} rows have a number such as {known[far][0]:,.6g}"
        words = f"{entry.name}: {count}, and {theirs} Check their unit."
        yield Difference(entry.name, "units", "clear" if is_far else "note", words, rows[far])


def _size_of(entry: DictionaryEntry) -> float:
    low, high = entry.usual or (0.0, 0.0)
    return abs(entry.size or max(-low, high) / 2) or 1.0


def _far(entry: DictionaryEntry, known: Floats) -> Bools:
    """The numbers of which each alone is in another unit. A small one can tell that only where none is near zero."""
    (low, high), usual = entry.usual or (0.0, 0.0), _size_of(entry)
    least, most = entry.sizes or (max(low, 0.0), max(-low, high))
    sizes = np.abs(known)
    far = (sizes > _FAR * usual) & (sizes > 10 * most) & (most > 0)
    if least > usual / 8:
        far |= (sizes > 0) & (sizes < usual / _FAR) & (sizes < least / 5)
    if entry.size and high > low and most < 4 * usual:  # with no long tail, as an age or a body's temperature
        widths = np.maximum(low - known, known - high) / (high - low)
        far |= (sizes > 0) & ((widths > 10) | ((widths > 3) & (sizes > 2 * most)))
    return np.asarray(far)


def _has_other_sizes(entry: DictionaryEntry, sizes: Floats, ratio: float) -> bool:
    """A batch may be of the small loans alone, but then the publisher has such loans too. Equal numbers count once."""
    low, high = entry.usual or (0.0, 0.0)
    least, most = entry.sizes or (max(low, 0.0), max(-low, high))
    strange = (sizes < least) | (sizes > most)
    is_centred = abs(low + high) < 0.1 * (high - low)  # a long tail would make every ordinary number look small
    is_off_by_far = len(np.unique(sizes)) >= _ENOUGH and bool(
        not 1 / 70 < ratio < 70 if entry.size else is_centred and sizes[-1] < most / _FAR_BELOW_A_RANGE
    )
    return is_off_by_far or bool(
        2 * strange.sum() > len(sizes) and len(np.unique(sizes[strange])) >= (3 if low > 0 else 5)
    )


def _lies_apart(entry: DictionaryEntry, known: Floats) -> bool:
    """As pounds do from kilograms. Next year lies just beside the publisher's years, and is one number."""
    low, high = entry.usual or (0.0, 0.0)
    middle, count = float(np.median(known)), len(np.unique(known))
    widths = max(low - middle, middle - high) / (high - low) if high > low else 0.0
    return (count >= _ENOUGH and widths > 0.1) or (count >= 3 and widths > 2)


def _swaps(entries: Sequence[DictionaryEntry], amounts: Mapping[str, Floats]) -> Iterator[Difference]:
    """Two columns, of which each fits the other's range far better than its own."""

    def outside(entry: DictionaryEntry, name: str) -> float:
        (low, high), known = entry.usual or (0.0, 0.0), amounts[name][np.isfinite(amounts[name])]
        return float(((known < low) | (known > high)).mean()) if len(np.unique(known)) >= 3 else math.nan

    own = {entry.name: outside(entry, entry.name) for entry in entries}
    for one, other in combinations([entry for entry in entries if own[entry.name] > 0.1][:_MOST_PAIRED], 2):
        crossed = max(outside(one, other.name), outside(other, one.name))
        if own[one.name] + own[other.name] > 0.6 and crossed < min(own[one.name], own[other.name], 0.5) / 4:
            words = f"{one.name} and {other.name} seem to be swapped: each has the other's numbers. Check the header."
            yield Difference(one.name, "swapped", "clear", words, np.flatnonzero(np.isfinite(amounts[one.name])))


def _swapped_categories(
    table: Table, entries: Sequence[DictionaryEntry], found: Sequence[Difference], fewest: int
) -> Iterator[Difference]:
    """Two columns, of which each has the other's categories alone. Even one row tells that."""
    strange = {one.column for one in found if one.kind == "unknown-categories" and len(one.rows) == len(table)}
    unknown = [entry for entry in entries if entry.name in strange and len(table) >= fewest][:_MOST_PAIRED]
    texts = {entry.name: list(set(table.texts(entry.name))) for entry in unknown}
    for one, other in combinations(unknown, 2):
        pairs = ((one, other), (other, one))
        if all(category_places(texts[a.name], b.categories or ()).min() >= 0 for a, b in pairs):
            words = f"{one.name} and {other.name} seem to be swapped: each has the other's values. Check the header."
            yield Difference(one.name, "swapped", "clear", words, np.arange(len(table)))
