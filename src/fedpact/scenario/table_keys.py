"""The keys that say how a section's tables are read."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from fedpact.scenario.fields import Section
from fedpact.tables import FileKeys


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f'is {name!r}, which is no encoding. Give one such as "utf-8" or "cp1250".') from None
    return name


Encoding = Annotated[str, AfterValidator(_encoding)]


class TableKeys(Section):
    """`[market]` has these for its roster and bids, and `[training]` for its data."""

    ignore_columns: tuple[str, ...] = ()
    """Tables: columns that are not to be read, such as an ID."""
    decimal: Literal[".", ","] | None = None
    """Tables: the decimal mark, for numbers such as 1,234 that could be read in two ways."""
    encoding: Encoding | None = None
    """Tables: that of text files, such as "cp1250". By default UTF-8 or UTF-16, or else Windows-1252."""
    sheet: str | None = None
    """Tables: the sheet of a workbook. By default the visible one that has the columns; the active one first."""

    def file_keys(self, section: str) -> FileKeys:
        """As the reader takes them."""
        return FileKeys(section, self.encoding, self.sheet, self.decimal)
