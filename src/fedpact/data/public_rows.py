"""The publisher's and the test rows as they were given, for a model that reads them in its own way."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fedpact.arrays import Floats
from fedpact.tables import Table, is_missing

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False)
class GivenRows:
    """Some rows of one table, and the same of its data frame if it was one."""

    table: Table
    frame: Any = None

    def as_frame(self, numbers: Collection[str]) -> "DataFrame":
        """A file's columns are text, but for those that hold only numbers, and those whose key is in `numbers`."""
        import pandas

        if self.frame is not None:
            return self.frame
        table, columns = self.table, {}
        for place, name in enumerate(table.written_headers or table.headers):
            texts = pandas.Series([None if is_missing(text) else text for text in table.texts(place)], dtype=object)
            try:
                columns[name] = pandas.to_numeric(texts)
            except ValueError:
                columns[name] = self._numbers(table.keys[place], numbers) if table.keys[place] in numbers else texts
        return pandas.DataFrame(columns)

    def _numbers(self, key: str, beside: Collection[str]) -> Floats:
        return self.table.column_numbers(key, list(beside), unit_fault=lambda _: None)


@dataclass(frozen=True, eq=False)
class PublicRows:
    """In the order of the data set's two parts."""

    publisher: Sequence[GivenRows]
    test: Sequence[GivenRows]
