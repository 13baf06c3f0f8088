"""Dates as numbers: the days since 1970."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

ISO = "iso"
_DAYS = (
    *(
        f"%{a}{mark}%{b}{mark}%{year}"
        for year in "Yy"
        for mark in "./-"
        for a, b in ("dm", "md")
        if (mark, a) != (".", "m")
    ),
    *("%Y/%m/%d", "%Y-%m", "%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%b-%Y", "%b %Y", "%d %B %Y", "%B %d, %Y"),
)
_FORMS = tuple(day + time for day in _DAYS for time in ("", " %H:%M", " %H:%M:%S"))


@lru_cache(maxsize=2**16)
def days_of(text: str, form: str) -> float | None:
    """None if it is no date in that `form`. One such as 2030-01-31 is read under every form."""
    with suppress(ValueError, OverflowError):
        if re.match(r"\d{4}-\d\d-\d\d", text):
            time = datetime.fromisoformat(text)
        elif form == ISO or ("%y" in form and not re.match(r"\d\d?\W(\d\d|\w{3}|(?<=/)\d)\W\d\d\b", text)):
            return None  # 1.2.10 is a version
        else:
            time = datetime.strptime(text, form)
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp() / 86_400
    return None


def date_forms(texts: Sequence[str]) -> list[str]:
    """The forms that read most of `texts`, if that is nearly all. There are two where day and month could swap."""
    if not any(re.search(r"\d[-./ ]\w|\w[- ]\d", text) for text in texts[:5]):
        return []
    likely = [form for form in (ISO, *_FORMS) if any(days_of(text, form) is not None for text in texts[:5])]
    counts = {form: sum(days_of(text, form) is not None for text in texts[:5000]) for form in likely}
    best = [form for form, count in counts.items() if count == max(counts.values()) > 0.9 * len(texts[:5000])]
    return [ISO] if ISO in best else best
