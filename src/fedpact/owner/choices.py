"""What an owner decides for itself. It comes from arguments, is kept in the home, and never comes in a folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from fedpact.errors import InputError
from fedpact.files import write_whole
from fedpact.formats.reading import read_format
from fedpact.records import Record
from fedpact.scenario.fields import Count, Positive
from fedpact.scenario.table_keys import Encoding
from fedpact.tables import read_text
from fedpact.tables.layouts import DateOrder

FORMAT = 1
_FILE = "choices.json"
_MENDS = {
    "encoding": "is no encoding of text. Give `encoding=` one such as cp1252",
    "decimal": "is no decimal mark. Give `decimal=` a point or a comma",
    "date_order": "is no order of dates. Give `date_order=` day or month, whichever comes first",
    "max_epsilon": "is no limit on ε. Give `max_epsilon=` a number above 0",
    "colluders": "is no number of owners. Give `colluders=` a whole number from 1",
}


class Choices(Record):
    """For one offer. The fields are arguments of `check`, `bid` and `join`, and None is the default."""

    format: int = FORMAT
    data: Path | None = None
    encoding: Encoding | None = None
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: DateOrder | None = None
    person_column: str | None = None
    ignore_columns: tuple[str, ...] = ()
    account: str | None = None
    max_epsilon: Positive | None = None
    colluders: Count | None = None
    device: str | None = None

    @classmethod
    def kept_at(cls, folder: Path) -> "Choices":
        """Those in a `folder` of the home."""
        return read_format(path, cls, read_text(path), FORMAT) if (path := folder / _FILE).exists() else cls()

    def keep_at(self, folder: Path) -> None:
        """For the commands that follow."""
        write_whole(folder / _FILE, self.model_dump_json(indent=1).encode())

    def changed(self, given: dict[str, Any]) -> "Choices":
        """With each of the `given` arguments that is not None."""
        try:
            return Choices(**self.model_dump() | {key: value for key, value in given.items() if value is not None})
        except ValidationError as error:
            key = str(error.errors()[0]["loc"][0])
            raise InputError(f"{given[key]!r} {_MENDS.get(key, f'is no text. Mend `{key}=`')}.") from None


@dataclass(frozen=True)
class Consent:
    """What an owner says yes to in one command. None of it is kept, so each command asks again."""

    accept: bool = False
    anyway: bool = False
    no_noise: bool = False
    by_policy: bool = False
    """Whether no person gives it. Then nothing in the rows may stop it, as the publisher would see that."""
