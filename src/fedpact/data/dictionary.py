"""What the publisher's data looks like, so that an owner's file and new rows can be held against that."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Bools, Floats
from fedpact.data.columns import Column
from fedpact.data.dataset import Dataset, Examples
from fedpact.data.encoder import Encoder
from fedpact.records import Record, omitted_if
from fedpact.tables import is_missing

FORMAT = 1
ARRAY = "features"  # the one entry for data that is no table
_MOST_ROWS = 5000
_USUAL_DEVIATIONS = 2.5


class DictionaryEntry(Record):
    """One column. Its figures are from the publisher's rows, rounded, or from its stated ranges."""

    name: str
    kind: Literal["number", "text", "date"] = "number"
    """Unless it has `categories`."""
    categories: tuple[str, ...] | None = None
    others: float = 0.0
    """The share of the publisher's cells that are in none of them."""
    usual: tuple[float, float] | None = None
    """Nearly all numbers lie between these."""
    size: float | None = None
    """The median size of the numbers that are not zero. None for a stated range."""
    missing: float = 0.0
    """The share of cells that have no value."""
    sizes: tuple[float, float] | None = omitted_if(None)
    """Nearly all numbers that are not zero have a size between these."""

    @classmethod
    def of_numbers(cls, name: str, values: Floats) -> "DictionaryEntry":
        """NaN stands for a missing one."""
        known = values[np.isfinite(values)].astype(float)
        if not len(known):
            return cls(name=name, missing=1)
        low, high = np.quantile(known, 0.01, method="lower"), np.quantile(known, 0.99, method="higher")
        step = 10 ** (np.floor(np.log10(high - low or abs(high) or 1)) - 1)
        usual = [float(f"{end * step:.10g}") for end in (np.floor(low / step), np.ceil(high / step))]
        facts: dict[str, Any] = {"usual": usual, "missing": round(1 - len(known) / values.size, 2)}
        if known.any():
            least, size, most = map(_two_digits, np.quantile(np.abs(known[known != 0]), [0.01, 0.5, 0.99]))
            facts |= {"size": size, "sizes": (least, most)}
        return cls(name=name, **facts)


class Dictionary(Record):
    """The columns that a model takes, and how an owner's file is read."""

    format: int = FORMAT
    encoder: Encoder
    label_column: str
    """A file's header is found by it. For a study, which has no label, it is one of the columns."""
    decimal: str | None
    entries: tuple[DictionaryEntry, ...]
    """The inputs, and last a regression's label or the time to an event."""


def dictionary_of(data: Dataset, label_column: str, decimal: str | None) -> Dictionary:
    """From the publisher's rows, or from the stated ranges if it has none."""
    if not data.encoder.has_label:  # a study's ranges are all that owners learn of the publisher's rows
        data = replace(data, publisher=data.publisher.take(slice(0)))
        label_column = min(column.name for column in data.encoder.columns or ())
    encoder, rows, entries = data.encoder, _sample(data), list(input_entries(data))
    if time := encoder.target.time_column:
        times = np.asarray(encoder.target.times(rows.labels))
        entries.append(DictionaryEntry.of_numbers(time, times) if len(rows) else _stated(time, 0, encoder.label_scale))
    elif not len(rows) and (ends := encoder.target.stated_range):
        entries.append(_stated(label_column, *ends))
    elif (amounts := encoder.target.amounts(rows.labels)) is not None:
        entries.append(DictionaryEntry.of_numbers(label_column, amounts))
    return Dictionary(encoder=encoder, label_column=label_column, decimal=decimal, entries=entries)


def _sample(data: Dataset) -> Examples:
    """From all parts, as a table may be sorted."""
    return data.publisher.take(slice(None, None, 1 + len(data.publisher) // _MOST_ROWS))


def array_sample(features: NDArray[Any]) -> Floats:
    """The numbers of a few examples, which stand for all in the entry `ARRAY`."""
    return np.asarray(features[:: 1 + len(features) // 200], dtype=float).ravel()


def input_entries(data: Dataset) -> Iterator[DictionaryEntry]:
    """Those of the columns that a model takes."""
    encoder = data.encoder
    if encoder.columns is None:
        if not encoder.extractor:
            yield DictionaryEntry.of_numbers(ARRAY, array_sample(data.publisher.features))
        return
    features = _sample(data).features
    place = 0
    for column in encoder.columns:
        block = features[:, place : place + column.width]
        if column.text:
            yield DictionaryEntry(name=column.name, kind="text", missing=_share(np.count_nonzero(block, axis=1) == 0))
        elif column.date:
            yield DictionaryEntry(name=column.name, kind="date", missing=_share(np.isnan(block[:, 0])))
        elif column.categories is not None:
            yield _of_categories(column, block.mean(axis=0) if len(block) else None)
        elif len(features):
            yield DictionaryEntry.of_numbers(column.name, features[:, place])
        else:
            assert encoder.centre
            centre, reach = encoder.centre[place], encoder.scale[place]
            yield _stated(column.name, centre - reach, centre + reach)
        place += column.width


def entries_from_scaling(encoder: Encoder) -> list[DictionaryEntry]:
    """What an encoder's means and deviations tell, for a model that was saved with no entries."""
    columns, found = encoder.columns or (), []
    is_scaled = encoder.centre is not None and len(encoder.scale) == len(encoder.centre)
    for column, end in zip(columns, accumulate(column.width for column in columns), strict=True):
        means = np.array(encoder.centre[end - column.width : end]) if is_scaled and encoder.centre else None
        missing = round(float(means[-1]), 2) if means is not None and column.marks_missing else 0.0
        if column.categories is not None:
            found.append(_of_categories(column, means if means is not None and means.any() else None))
        elif column.date:
            found.append(DictionaryEntry(name=column.name, kind="date", missing=missing))
        elif column.is_numeric and means is None:
            found.append(DictionaryEntry(name=column.name))
        elif column.is_numeric and means is not None:
            mean, deviation = float(means[0]), encoder.scale[end - column.width]
            usual = [float(f"{mean + side * _USUAL_DEVIATIONS * deviation:.4g}") for side in (-1, 1)]
            # Only where the mean is well away from zero does it tell how small a number can be.
            size = _two_digits(abs(mean)) if abs(mean) > 1.2 * deviation else None
            least = max(min(map(abs, usual)) * (usual[0] * usual[1] > 0), abs(mean) / 7 * (abs(mean) > 1.8 * deviation))
            sizes = (least, max(map(abs, usual))) if size else None
            found.append(DictionaryEntry(name=column.name, usual=usual, size=size, sizes=sizes, missing=missing))
    return found


def _of_categories(column: Column, shares: Floats | None) -> DictionaryEntry:
    if shares is None:
        return DictionaryEntry(name=column.name, categories=column.categories)
    blank = sum(share for name, share in zip(column.categories or (), shares, strict=False) if is_missing(name))
    others = max(0.0, round(1 - float(shares[: len(column.categories or ())].sum()), 2))
    return DictionaryEntry(name=column.name, categories=column.categories, others=others, missing=round(blank, 2))


def _share(marks: Bools) -> float:
    return round(float(marks.mean()), 2) if len(marks) else 0.0


def _stated(name: str, low: float, high: float) -> DictionaryEntry:
    return DictionaryEntry(name=name, usual=[float(f"{end:.10g}") for end in (low, high)])


def _two_digits(value: float) -> float:
    return float(f"{value:.2g}")
