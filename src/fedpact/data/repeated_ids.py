"""Find a column that looks like a person's ID and repeats. An ε for one row would not hold for those persons."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from statistics import median
from typing import NamedTuple

from fedpact.data.persons import NOBODY, persons_of
from fedpact.data.sources import SourceRows
from fedpact.tables import Table, column_key

_PERSON = (
    "patient|pat|pt|person|pers|subject|subj|participant|respondent|individual|customer|cust|client|user|member|"
    "employee|student|pupil|child|borrower|applicant|policy_?holder|donor|driver|player|account|kunden?|patienten"
)
_NUMBER = "id|uid|uuid|no|nr|nbr|num|number|nummer|key|code|ref|name|hash|#"
_NAMED_AS_ID = re.compile(
    rf"(.*_)?({_PERSON})[_.]?({_NUMBER})|id[_.]?({_PERSON}|{_NUMBER})|[psu]?id|usubjid|mrn|ssn|nhs_?(no|number)"
)
_MAY_BE_ID = re.compile(rf"{_PERSON}|e_?mail(_address)?|(full_)?name|(.*[_.])?(id|uuid|guid)|id[_.].*")
_THING = re.compile(
    "product|item|article|sku|store|shop|merchant|branch|site|hospital|clinic|ward|school|class|course|region|state|"
    "country|county|city|district|area|zone|location|zip|post|category|type|group|plan|brand|model|department|dept|"
    "campaign|channel|source|diagnos|drug|procedure|station|route|flight|day|week|month|year|time|date|job|status"
)
_SERIAL = re.compile(r"([^\W\d]{1,12}[-_ ]?)\d{3,}|[\da-f-]{32,64}|\S+@\S+\.\w+")
_FEWEST_IDS, _FEWEST_IF_UNSURE = 10, 30
_MOST_ROWS_EACH, _MOST_IF_UNSURE = 1000, 50  # of a typical ID
_FEWEST_REPEATS = 2  # so that one stray copy of a row stops nothing
_SAMPLE = 20


class RepeatedId(NamedTuple):
    """A `column`, how many `values` it has, and the `most` rows that have one of them."""

    column: str
    values: int
    most: int

    def __str__(self) -> str:
        return (
            f"The column {self.column!r} looks like a person's ID, and it repeats: of its {self.values:,} values, one "
            f"is in {self.most:,} rows. An ε for one row does not hold for a person who has several."
        )


def repeated_ids(sources: Sequence[SourceRows], explained: Collection[str]) -> Iterator[RepeatedId]:
    """Each such column but the `explained` ones. Owners may number their rows alike, so that is no repeat."""
    tables = [(part.body, part.row_owners) for part in sources if isinstance(part.body, Table)]
    skipped = {"", *map(column_key, explained)}
    for key in dict.fromkeys(key for table, _ in tables for key in table.keys if key not in skipped):
        having = [(table, owners) for table, owners in tables if table.has(key)]
        is_sure = bool(_NAMED_AS_ID.fullmatch(key))
        if not is_sure and (_THING.search(key) or not (_MAY_BE_ID.fullmatch(key) or _has_serials(having[0][0], key))):
            continue
        rows = Counter(
            (owner, person)
            for table, owners in having
            for owner, person in zip(owners, persons_of(table.cells(key)).tolist(), strict=True)
            if person != NOBODY
        )
        values = len({person for _, person in rows})
        fewest, most = (_FEWEST_IDS, _MOST_ROWS_EACH) if is_sure else (_FEWEST_IF_UNSURE, _MOST_IF_UNSURE)
        if values >= fewest and rows.total() - len(rows) >= _FEWEST_REPEATS and median(rows.values()) <= most:
            yield RepeatedId(key, values, max(rows.values()))


def _has_serials(table: Table, key: str) -> bool:
    """Whether its first cells are like P00123 with one prefix, or all hashes or addresses."""
    prefixes = set()
    for text in table.take(range(min(len(table), _SAMPLE))).texts(key):
        if not (serial := _SERIAL.fullmatch(text)):
            return False
        prefixes.add(serial[1])
    return len(prefixes) == 1
