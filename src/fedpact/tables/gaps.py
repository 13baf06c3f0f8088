"""Codes that stand for a gap, such as −999 and 9999-12-31."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from typing import Annotated

import numpy as np
from pydantic import Field

from fedpact.arrays import Bools, Floats
from fedpact.records import Record, omitted_if
from fedpact.tables.arrow import blanked, of_texts, to_numpy
from fedpact.tables.cells import Cell, as_text, column_key, readings_of
from fedpact.tables.table import Table
from fedpact.tables.wild import wild

MOST_CODES = 100
ZERO_DATES = ("0000-00-00", "0000-00-00 00:00:00", "00/00/0000", "00.00.0000")
_EPOCH = date(1970, 1, 1)
_NINES = [10**digits - 1 for digits in range(2, 16)]
_SIGNED = [
    *_NINES,
    *(float(f"{nines}.{tail}") for nines in _NINES[:6] for tail in ("9", "99", "999")),
    *(nines - less for nines in _NINES[:6] for less in (1, 2)),
    *(nines // 9 * digit for nines in _NINES[:6] for digit in (7, 8)),
    *(2**bits - less for bits in (15, 16, 31, 32, 63, 64) for less in (0, 1, 2)),
    999.25,
    1e20,
]
_NUMBERS = np.array([sign * float(code) for code in _SIGNED for sign in (1, -1)])
FILL = 1e30  # the largest 32-bit float, and what else programs fill a gap with
_SMALL = (-1.0, -2.0, -7.0, -8.0, -9.0, -9.9, -9.99)
_DATES = (
    "0001-01-01 1111-11-11 1582-10-14 1601-01-01 1753-01-01 1800-01-01 1899-12-30 1899-12-31 1900-01-01 1901-01-01 "
    "1904-01-01 1969-12-31 1970-01-01 2099-01-01 2099-12-31 2100-01-01 2199-12-31 2262-04-11 2999-01-01 2999-12-31 "
    "3000-01-01"
)
_DAYS = np.array([(date.fromisoformat(day) - _EPOCH).days for day in _DATES.split()], dtype=float)
FAR_FUTURE = (date(3000, 1, 1) - _EPOCH).days
_REACH, _LONG_REACH = 3, 9  # times the range of a column, beyond its ends
_DAYS_OF_REACH = 15 * 365
_LEAST_IF_POSITIVE = -50.0
_REPEATS = 3
_LONELY = 20  # times as far out as all others. Whatever repeats there is a code.


class Gaps(Record):
    """Which cells of a column stand for no value. A cell is judged by this alone."""

    codes: Annotated[tuple[float, ...], Field(max_length=2 * MOST_CODES)] = omitted_if(())
    """Stated, or found in the public rows. Those of dates are days since 1970."""
    words: Annotated[tuple[str, ...], Field(max_length=2 * MOST_CODES)] = omitted_if(())
    """Codes that are blanked before a cell is read, in lower case."""
    plausible: tuple[float, float] | None = omitted_if(None)
    """Outside these ends a usual code is a gap too, though no public row has it."""

    @classmethod
    def stated(cls, codes: Sequence[Cell], *, of_numbers: bool = True) -> "Gaps":
        """From `training.missing`. In a column `of_numbers`, a number is a code however it is written."""
        numbers = {code: readings_of(code).get(".") if of_numbers else None for code in codes}
        words = {as_text(code).lower() for code, number in numbers.items() if number is None}
        return cls(codes=sorted({number for number in numbers.values() if number is not None}), words=sorted(words))

    def has(self, cell: Cell) -> bool:
        """Whether a cell is one of the `codes` or `words`, however it is written."""
        return as_text(cell).lower() in self.words or any(n in self.codes for n in readings_of(cell).values())

    def blanked(self, table: Table, column: str) -> Table:
        """`table` with an empty cell for each of the `words` in that column."""
        if not self.words:
            return table
        import pyarrow.compute as compute

        stored, place = list(table.stored), table.keys.index(column_key(column))
        texts, values = stored[place].texts, stored[place].values
        if texts is not None:
            coded = compute.is_in(compute.utf8_lower(texts), of_texts(self.words).cast(texts.type))
            texts = blanked(texts, to_numpy(coded))
        if values is not None:
            numbers = [number for word in self.words for number in readings_of(word).values()]
            values = np.where(np.isin(values, numbers), np.nan, values)
        stored[place] = replace(stored[place], texts=texts, values=values)
        return replace(table, stored=stored)

    def among(self, amounts: Floats, *, dates: bool = False) -> Bools:
        """Marks the numbers or days that are gaps."""
        coded = np.isin(np.floor(amounts) if dates else amounts, self.codes)
        if self.plausible:
            outside = np.flatnonzero((amounts < self.plausible[0]) | (amounts > self.plausible[1]))
            coded[outside] |= are_usual_codes(amounts[outside], dates=dates)
        return coded

    def with_found(self, amounts: Floats, *, dates: bool = False) -> "Gaps":
        """With the codes that stand out among these public numbers or days, and with what is plausible beside them."""
        known = amounts[np.isfinite(amounts) & ~self.among(amounts, dates=dates)]
        known = np.floor(known) if dates else known
        values, counts = np.unique(known, return_counts=True)
        lonely = values[wild(values, _LONELY) & (counts >= _REPEATS) & (values != 0)]
        usual = are_usual_codes(known, dates=dates) | np.isin(known, lonely)
        suspect = usual if dates else usual | np.isin(known, _SMALL)
        rest = np.sort(known[~suspect])
        rest = rest[~wild(rest)]
        if len(rest) < _REPEATS or len(np.unique(known[np.abs(known) >= FILL])) > _REPEATS + len(rest):
            return self
        low, high = float(rest[0]), float(rest[-1])
        if dates:
            ends = low - _DAYS_OF_REACH, high + _DAYS_OF_REACH
        else:
            ends = plausible_beside(low, high, reach=_LONG_REACH if _has_a_long_tail(rest) else _REACH)
        found = [
            code
            for code, count in zip(*np.unique(known[suspect], return_counts=True), strict=True)
            if (not ends[0] <= code <= ends[1] and code not in _SMALL)
            or (count >= _REPEATS and _stands_out(code, count, rest, dates=dates))
        ]
        codes = sorted([*self.codes, *map(float, found[:MOST_CODES])])
        return Gaps(codes=codes, words=self.words, plausible=ends)


def usual_codes(*, dates: bool = False) -> Floats:
    """Those of `are_usual_codes`, but for numbers from `FILL` on and days after `FAR_FUTURE`."""
    return _DAYS if dates else _NUMBERS


def are_usual_codes(amounts: Floats, *, dates: bool = False) -> Bools:
    """Marks the numbers or days that programs and surveys often write for a gap. Many are also true values."""
    if dates:
        return np.asarray(np.isin(np.floor(amounts), _DAYS) | (amounts > FAR_FUTURE))
    return np.asarray(np.isin(amounts, _NUMBERS) | (np.abs(amounts) >= FILL))


def plausible_beside(low: float, high: float, *, reach: float) -> tuple[float, float]:
    """How far other rows may truly lie from these ends: `reach` times their range. It is rounded, as owners see it."""
    reach *= high - low
    least, most = low - max(reach, abs(low) / 2), high + max(reach, abs(high) / 2)
    least = max(least, _LEAST_IF_POSITIVE) if low >= 0 else least
    return float(f"{max(least, -1e308):.2g}"), float(f"{min(most, 1e308):.2g}")


def _has_a_long_tail(rising: Floats) -> bool:
    first, median, third = (float(rising[len(rising) * quarter // 4]) for quarter in (1, 2, 3))
    return float(rising[-1]) - median > 10 * (third - first)


def _stands_out(code: float, count: int, rest: Floats, *, dates: bool) -> bool:
    """Whether a code that could be a true value is too lonely or too common for one. `rest` is sorted."""
    low, high = float(rest[0]), float(rest[-1])
    values, counts = np.unique(rest, return_counts=True)
    is_spike = count >= 5 * counts[values != 0].max(initial=1)
    if code in _SMALL:  # −1 is true among −1, 0 and 1, and at the end of a scale that thins out
        return bool(low >= 0 and len(values) >= 10 and (is_spike or low >= 10 or code < -2))
    if is_spike and (dates or code < 0 or code > 9000):
        return True
    beyond = max(low - code, code - high)
    return bool(beyond > max(high - low, 0 if dates else abs(high) / 2) / 2 and not _has_a_long_tail(rest))


def written(codes: Sequence[float], *, dates: bool = False) -> str:
    """The first few, for people."""
    days = (date.min - _EPOCH).days, (date.max - _EPOCH).days
    texts = [
        str(_EPOCH + timedelta(int(np.clip(code, *days)))) if dates else as_text(float(code)) for code in codes[:5]
    ]
    return " or ".join(dict.fromkeys(texts))
