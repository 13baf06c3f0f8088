"""What the publisher's data looks like, so that an owner can hold its file against that."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from fedpact.arrays import Floats
from fedpact.data.dataset import Dataset
from fedpact.data.encoder import Encoder
from fedpact.records import Record

FORMAT = 1
ARRAY = "features"  # the one entry for data that is no table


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
    """The share of numbers that are missing."""

    @classmethod
    def of_numbers(cls, name: str, values: Floats) -> "DictionaryEntry":
        """NaN stands for a missing one."""
        known = values[np.isfinite(values)].astype(float)
        if not len(known):
            return cls(name=name, missing=1)
        low, high = np.quantile(known, [0.01, 0.99])
        step = 10 ** (np.floor(np.log10(high - low or abs(high) or 1)) - 1)
        usual = [float(f"{end * step:.10g}") for end in (np.floor(low / step), np.ceil(high / step))]
        size = _two_digits(np.median(np.abs(known[known != 0]))) if known.any() else None
        return cls(name=name, usual=usual, size=size, missing=round(1 - len(known) / values.size, 2))


class Dictionary(Record):
    """The columns that a model takes, and how an owner's file is read."""

    format: int = FORMAT
    encoder: Encoder
    label_column: str
    decimal: str | None
    entries: tuple[DictionaryEntry, ...]
    """The inputs, and last a regression's label."""


def dictionary_of(data: Dataset, label_column: str, decimal: str | None) -> Dictionary:
    """From the publisher's rows, or from the stated ranges if it has none."""
    encoder, rows = data.encoder, data.publisher.take(slice(5000))
    entries = list(_columns(encoder, rows.features))
    if not len(rows) and (ends := encoder.target.stated_range):
        entries.append(_stated(label_column, *ends))
    elif (amounts := encoder.target.amounts(rows.labels)) is not None:
        entries.append(DictionaryEntry.of_numbers(label_column, amounts))
    return Dictionary(encoder=encoder, label_column=label_column, decimal=decimal, entries=entries)


def _columns(encoder: Encoder, features: Floats) -> Iterator[DictionaryEntry]:
    if encoder.columns is None and not encoder.extractor:
        yield DictionaryEntry.of_numbers(ARRAY, features[:200].ravel())
    place = 0
    for column in encoder.columns or ():
        if column.text:
            yield DictionaryEntry(name=column.name, kind="text")
        elif column.date:
            yield DictionaryEntry(name=column.name, kind="date")
        elif column.categories is not None:
            marks = features[:, place : place + column.width]
            others = round(1 - float(marks.sum()) / len(features), 2) if len(features) else 0.0
            yield DictionaryEntry(name=column.name, categories=column.categories, others=others)
        elif len(features):
            yield DictionaryEntry.of_numbers(column.name, features[:, place])
        else:
            assert encoder.centre
            centre, reach = encoder.centre[place], encoder.scale[place]
            yield _stated(column.name, centre - reach, centre + reach)
        place += column.width


def _stated(name: str, low: float, high: float) -> DictionaryEntry:
    return DictionaryEntry(name=name, usual=[float(f"{end:.10g}") for end in (low, high)])


def _two_digits(value: float) -> float:
    return float(f"{value:.2g}")
