"""Dates as numbers: the days since 1970."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

from fedpact.tables import readings_of

ISO = "iso"
_DAYS = (
    *(
        f"%{a}{mark}%{b}{mark}%{year}"
        for year in "Yy"
        for mark in "./-"
        for a, b in ("dm", "md")
        if (mark, a) != (".", "m")
    ),
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%Y-%m", "%m/%Y", "%b-%Y", "%b %Y", "%B %Y", "%d%b%Y"),
    *("%d %b %Y", "%d %b %y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y"),
    *("%b %d %Y", "%A, %B %d, %Y", "%a, %d %b %Y"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S", ", %H:%M", ", %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S %Z")
_FORMS = tuple(day + time for day in _DAYS for time in _TIMES)


@lru_cache(maxsize=2**16)
def days_of(text: str, form: str) -> float | None:
    """None if it is no date in that `form`. One such as 2030-01-31 is read under every form."""
    if re.match(r"\d{4}-\d\d-\d\d", text):
        with suppress(ValueError, OverflowError):
            return _days(datetime.fromisoformat(text.removesuffix(" UTC")))
    if form == ISO or ("%y" in form and not re.match(r"\d\d?\W(\d\d|\w{3}|(?<=/)\d)\W\d\d\b", text)):
        return None  # 1.2.10 is a version
    with suppress(ValueError, OverflowError):
        return _days(datetime.strptime(text, form))
    return None


def _days(time: datetime) -> float:
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() / 86_400


def date_forms(texts: Sequence[str]) -> list[str]:
    """The forms that read most of `texts`, if that is nearly all. There are two where day and month could swap."""
    if not any(re.search(r"\d[-./ ]\w|\w[- ]\d|\d\D+\d", text) and not readings_of(text) for text in texts[:5]):
        return []
    forms = _FORMS if any(":" in text for text in texts[:5]) else _DAYS
    likely = [form for form in (ISO, *forms) if any(days_of(text, form) is not None for text in texts[:5])]
    counts = {form: sum(days_of(text, form) is not None for text in texts[:5000]) for form in likely}
    best = [form for form, count in counts.items() if count == max(counts.values()) > 0.9 * len(texts[:5000])]
    return [ISO] if ISO in best else best


def example_of(form: str) -> str:
    """A date as that form writes it."""
    return datetime(2030, 1, 31, 13, 45, tzinfo=UTC).strftime("%Y-%m-%d" if form == ISO else form)
