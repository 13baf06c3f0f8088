"""Durations as numbers of days. That is the unit of dates, and of what pandas writes for whole ones: `3 days`."""

import re
from functools import lru_cache

DAY = 86_400
_UNITS = {
    "w wk wks week weeks": 7 * DAY,
    "d day days": DAY,
    "h hr hrs hour hours": 3600,
    "min mins minute minutes": 60,
    "s sec secs second seconds": 1,
    "ms millisecond milliseconds": 1e-3,
    "us µs microsecond microseconds": 1e-6,
    "ns nanosecond nanoseconds": 1e-9,
}
SECONDS_IN: dict[str, float] = {name: seconds for names, seconds in _UNITS.items() for name in names.split()}
_AMOUNT = r"\d+(?:\.\d+)?"
_CLOCK = re.compile(r"(?:([-+]?\d+)(?: ?d(?:ays?)?,? ?|[ .]))?([-+]?)(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")
_TWELVE_HOURS = re.compile(r"(0?[1-9]|1[0-2]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap])\.?m\.?")
_TWO_PARTS = re.compile(r"(-?)(\d+):([0-5]\d)([.,]\d+)?")
_ISO = re.compile(r"(-?)p(?=.)(?:(#)w)?(?:(#)d)?(?:t(?=.)(?:(#)h)?(?:(#)m)?(?:(#)s)?)?".replace("#", f"-?{_AMOUNT}"))
_IN_WORDS = re.compile(rf"(-?)(?:{_AMOUNT} ?[a-zµ]+(?:,? (?:and )?)?)+")


@lru_cache(maxsize=2**16)
def seconds_of(text: str, *, hours_first: bool = False) -> float | None:
    """None if it is no duration. `1:30` is one only with `hours_first`, since it could be minutes and seconds."""
    if len(text) > 60:
        return None
    parts = _parts(text.lower().replace("−", "-"), hours_first)
    return None if parts is None else round(sum(parts), 9) + 0.0


def could_be_minutes(text: str) -> bool:
    """Whether it is like `1:30`."""
    return seconds_of(text) is None and seconds_of(text, hours_first=True) is not None


def _parts(text: str, hours_first: bool) -> list[float] | None:
    if found := _CLOCK.fullmatch(text):  # in `-1 days +23:00:00` each part has its own sign
        days, sign, *clock = found.groups("")
        return [float(days or 0) * DAY, *_times(sign, clock, (3600, 60, 1))]
    if found := _TWELVE_HOURS.fullmatch(text):
        return [(int(found[1]) % 12 + 12 * (found[4] == "p")) * 3600, int(found[2]) * 60, float(found[3] or 0)]
    if found := _TWO_PARTS.fullmatch(text):
        sign, first, second, fraction = found.groups("")
        sizes = (60, 1) if fraction else (3600, 60)
        return _times(sign, [first, second + fraction], sizes) if fraction or hours_first else None
    if found := _ISO.fullmatch(text.replace(",", ".")):
        return _times(found[1], list(found.groups("")[1:]), (7 * DAY, DAY, 3600, 60, 1))
    if found := _IN_WORDS.fullmatch(text):
        amounts, units = zip(*re.findall(rf"({_AMOUNT}) ?([a-zµ]+)", text), strict=True)
        known = SECONDS_IN | ({"m": 60} if len(set(units)) > 1 else {})  # alone, it may be metres or months
        if known.keys() >= set(units):
            return _times(found[1], list(amounts), tuple(known[unit] for unit in units))
    return None


def _times(sign: str, amounts: list[str], sizes: tuple[float, ...]) -> list[float]:
    return [float(sign + "1") * float(n.replace(",", ".") or 0) * size for n, size in zip(amounts, sizes, strict=True)]
