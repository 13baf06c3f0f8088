"""Dates as numbers: the days since 1970."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import NamedTuple

from fedpact.data.durations import DAY, seconds_of
from fedpact.tables.layouts import DateOrder

ISO = "iso"
"""The form of a column in which no date needs to be told whether its day or its month comes first."""
_ENGLISH = "january february march april may june july august september october november december".split()  # noqa: SIM905
_LANGUAGES = ("de", "fr", "es", "it", "pt", "nl", "sv", "da", "pl", "ru", "tr")
_LATEST_SHORT_YEAR = 43
_EARLIEST_SHORT_YEAR = 69
_TIME = re.compile(
    r"(.+?)(?:[t:]|,? (?:at )?)(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?) ?"
    r"(?:z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?"
)
_FILLERS = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |(?<=\d)(st|nd|rd|th|er)\b| (of|de)(?= )")
_YEAR_FIRST = re.compile(
    r"(\d{4})([-./]|[年년]) ?(\d\d?)(?:(?:\2|[月월]) ?(\d\d?)[日일.]?|(?<!\.\d)(?<!\.\d\d)[月월]?)"
)
_COMPACT = re.compile(r"((?:18|19|20|21|99)\d\d)(\d\d)(\d\d)")
_YEAR_LAST = re.compile(r"(\d\d?)([-./]) ?(\d\d?)\2 ?(\d{4}|\d\d)\.?")
_NAMED = re.compile(r"(\d*)[-./ ]*([^\W\d_]{3,})[-./, ]*(\d+)(?:[-./, ]+(\d+))?")


class WrittenDate(NamedTuple):
    """What a cell could mean."""

    days: dict[str, float]
    """By what comes first: "day", "month" or "year". It is empty for a year such as 55, which has no clear century."""
    form: str = ISO
    """Where day and month are numbers before the year: how it is written if the day comes first."""

    @property
    def only(self) -> float | None:
        """Its days, if it can be read in one way alone."""
        return min(self.days.values()) if len(set(self.days.values())) == 1 else None

    @property
    def is_open(self) -> bool:
        """Whether it has several readings."""
        return len(set(self.days.values())) > 1

    @property
    def shown(self) -> str | None:
        """The order that it must have, where both were thinkable."""
        fitting = self.days.keys() - {"year"}
        return min(fitting) if self.form != ISO and len(fitting) == 1 else None

    @property
    def has_points(self) -> bool:
        """By custom, the day then comes first."""
        return "." in self.form

    def usual_order(self, form: str) -> str | None:
        """What comes first in it, by custom or else by the `form` of the publisher's dates."""
        if re.match(r"%d\W%m", form) or (self.has_points and not form.startswith("%m.")):
            return "day"
        return "month" if re.match(r"%m\W%d", form) else None

    def form_with(self, order: str) -> str:
        """How it is written if that comes first."""
        return self.form if order == "day" else re.sub("%d(.)%m", r"%m\1%d", self.form)


@lru_cache(maxsize=2**16)
def written_date(text: str) -> WrittenDate | None:
    """None if it is no date."""
    if re.match(r"\d{4}-\d\d-\d\d", text):
        with suppress(ValueError, OverflowError):
            return WrittenDate({"year": _days(datetime.fromisoformat(text.removesuffix(" UTC")))})
    if len(text) > 60:
        return None
    text, seconds = " ".join(unicodedata.normalize("NFKC", text).lower().split()), 0.0
    if ":" in text and (timed := _TIME.fullmatch(text)):
        text, clock, sign, hours, minutes = timed.groups("")
        if (of_day := seconds_of(clock, hours_first=True)) is None or of_day > DAY:
            return None
        seconds = of_day - int(sign + "1") * (3600 * int(hours or 0) + 60 * int(minutes or 0))
    if (found := _whole_day(text)) is None or not seconds:
        return found
    return found._replace(days={order: (days * DAY + seconds) / DAY for order, days in found.days.items()})


@lru_cache(maxsize=2**16)
def _whole_day(text: str) -> WrittenDate | None:
    text = _FILLERS.sub("", text)
    if found := _YEAR_FIRST.fullmatch(text):
        return _valid({"year": (found[1], found[3], found[4] or "1")})
    if found := _COMPACT.fullmatch(text):
        return _valid({"year": (found[1], found[2], found[3])})
    if found := re.fullmatch(r"(\d\d?)/(\d{4})", text):
        return _valid({"month": (found[2], found[1], "1")})
    if found := _YEAR_LAST.fullmatch(text):
        first, mark, second, year = found.groups()
        if len(year) == 2 and len(second) == 1 and mark != "/":
            return None  # 1.2.10 is a version
        form = f"%d{mark}%m{mark}%{'y' if len(year) == 2 else 'Y'}"
        date = _valid({"day": (year, second, first), "month": (year, first, second)}, form)
        if date and date.days and len(year) == len(first) == 2 and (other := _valid({"year": (first, second, year)})):
            date.days.update(other.days)
        return date
    if found := _NAMED.fullmatch(text):
        numbers = [number for number in (found[1], found[3], found[4]) if number]
        if len(numbers) == 1 and re.fullmatch(r"(19|20)\d\d", numbers[0]):
            numbers.append("1")
        if len(numbers) == 2 and (month := _month_of(found[2])):
            day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
            return _valid({"day": (year, str(month), day)}) if len(year) in (2, 4) else None
    return None


def _valid(readings: dict[str, tuple[str, str, str]], form: str = ISO) -> WrittenDate | None:
    """Each reading is a year, a month and a day."""
    days = {}
    for order, (year, month, day) in readings.items():
        century = 0 if len(year) == 4 else 1900 if int(year) >= _EARLIEST_SHORT_YEAR else 2000
        with suppress(ValueError, OverflowError):
            days[order] = _days(datetime(century + int(year), int(month), int(day), tzinfo=UTC))
            if century == 2000 and int(year) > _LATEST_SHORT_YEAR:
                return WrittenDate({})
    return WrittenDate(days, form) if days else None


def _days(time: datetime) -> float:
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() / DAY


def _month_of(word: str) -> int | None:
    english = (number for number, name in enumerate(_ENGLISH, 1) if name.startswith(word))
    return next(english, None) or _other_months().get(word)


@cache
def _other_months() -> dict[str, int]:
    """Without a name that is two months in two languages."""
    from babel.dates import get_month_names  # slow to load

    months = defaultdict[str, set[int]](set)
    for language in _LANGUAGES:
        for names in (get_month_names("wide", locale=language), get_month_names("abbreviated", locale=language)):
            for number, name in names.items():
                months[name.lower().rstrip(".")].add(number)
    return {name: min(numbers) for name, numbers in months.items() if len(numbers) == 1}


def days_of(text: str, form: str) -> float | None:
    """None if it is no date, or one that the `form` of its column leaves open."""
    if (date := written_date(text)) is None:
        return None
    return date.days.get(date.usual_order(form) or "") if date.is_open else date.only


def shown_order(texts: Iterable[str]) -> DateOrder | None:
    """What comes first, if some of these dates show that, and none shows the other order."""
    shown = {date.shown for date in map(written_date, set(texts)) if date and date.shown}
    return "day" if shown == {"day"} else "month" if shown == {"month"} else None


def needs_order(texts: Iterable[str]) -> bool:
    """Whether any of them is a date with several readings."""
    return any(date and date.is_open for date in map(written_date, set(texts)))


def example_of(form: str) -> str:
    """A date as that form writes it."""
    return datetime(2030, 1, 31, 13, 45, tzinfo=UTC).strftime("%Y-%m-%d" if form == ISO else form)
