"""The base of every result and stored record."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, Field

from fedpact.names import visible

if TYPE_CHECKING:
    from pandas import DataFrame


class Record(BaseModel):
    """Frozen and typed. `model_dump()` gives plain values and `model_dump_json()` gives JSON."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


def omitted_if(default: Any) -> Any:
    """A field that is not stored at its `default`, so that a record which does not use it keeps its bytes."""
    return Field(default=default, exclude_if=lambda value: value == default)


class Result(Record):
    """What a public function returns."""

    warnings: tuple[str, ...] = ()
    """What came up during the call. They may tell of private rows, so a stored result has none."""


class Tabular(Result):
    """A result with one main table."""

    def _rows(self) -> Sequence[Record]:
        return [self]

    def to_frame(self) -> "DataFrame":
        """The main table as a pandas data frame. Nested values get dotted column names."""
        import pandas

        return pandas.json_normalize([row.model_dump() for row in self._rows()])

    def _repr_html_(self) -> str:
        # The class keeps a notebook from reading a name with dollar signs as mathematics.
        table = self.to_frame().to_html(index=False, max_rows=60, na_rep="–")
        return f'<div class="tex2jax_ignore mathjax_ignore">{visible(table)}</div>'
