"""Small pictures as SVG. A page has one for each column, and a Matplotlib figure takes a thousand times as long."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

from fedpact.report.charts import BLUE, GREY, short

Written = Callable[[float], str]
Series = Mapping[str, Sequence[float]]
"""By colour. The last is drawn on top, and the others are dashed or hollow."""

_WIDTH, _HEIGHT, _TOP, _RIGHT = 240, 165, 24, 228
_INK, _FAINT, _PALE = "#1d2733", "#e3e7eb", "#b3d5e8"


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    start: float
    end: float

    @property
    def has_length(self) -> bool:
        return self.high - self.low > 1e-12 * max(abs(self.low), abs(self.high), 1e-12)

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low) if self.has_length else 0.5
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self, most: int = 4) -> list[float]:
        if not self.has_length:
            return [self.low]
        least = (self.high - self.low) / most
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * size for size in (1, 2, 2.5, 5, 10, 20) if power * size >= least)
        return [n * step for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


def round_ticks(low: float, high: float, most: int) -> list[float]:
    """Evenly spaced round values from `low` to `high`, with at most `most` steps."""
    return _Axis(low, high, 0, 1).ticks(most)


def _text(x: float, y: float, words: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" {more}>{escape(words)}</text>'


def _line(points: Sequence[tuple[float, float]], colour: str, more: str = "") -> str:
    return f'<polyline points="{" ".join(f"{x},{y}" for x, y in points)}" fill="none" stroke="{colour}" {more}/>'


def _dot(x: float, y: float, colour: str, *, hollow: bool = False) -> str:
    return f'<circle cx="{x}" cy="{y}" r="3" stroke="{colour}" fill="{"#fff" if hollow else colour}"/>'


def _svg(title: str, parts: Sequence[str], width: int = _WIDTH, height: int = _HEIGHT) -> str:
    heading = _text(2, 13, short(title, 32), "start", 'font-weight="600" font-size="12"')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="system-ui, sans-serif" '
        f'font-size="10.5" fill="{_INK}">{heading}{"".join(parts)}</svg>'
    )


def _levels(x: _Axis, y: _Axis, written: Written) -> list[str]:
    return [
        _line([(x.start, y(tick)), (x.end, y(tick))], _FAINT) + _text(x.start - 4, y(tick) + 4, written(tick), "end")
        for tick in y.ticks(5)
    ]


def _uprights(x: _Axis, y: _Axis, written: Written, most: int) -> list[str]:
    return [
        _line([(x(tick), y.start), (x(tick), y.end)], _FAINT) + _text(x(tick), y.start + 14, written(tick))
        for tick in x.ticks(most)
    ]


def curve(
    title: str,
    values: Sequence[float],
    labels: Sequence[str],
    series: Series,
    span: tuple[float, float],
    written: Written,
) -> str:
    """Lines over `values`, with a few of their `labels`. The upright axis covers `span`."""
    x, y = _Axis(values[0], values[-1], 44, _RIGHT), _Axis(*span, _HEIGHT - 24, _TOP)
    parts = _levels(x, y, written)
    for left, (colour, answers) in zip(reversed(range(len(series))), series.items(), strict=True):
        points = [(x(value), y(answer)) for value, answer in zip(values, answers, strict=True)]
        parts.append(_line(points, colour, 'stroke-width="1.5" stroke-dasharray="4 3"' if left else 'stroke-width="2"'))
        parts += [_dot(*point, colour, hollow=bool(left)) for point in points if len(points) < 4]
    parts += [_line([(x(value), y.start + 2), (x(value), y.start + 7)], GREY) for value in values]
    parts += [_text(x.start, _HEIGHT - 5, labels[0], "start"), _text(x.end, _HEIGHT - 5, labels[-1], "end")]
    middle = min(range(len(values)), key=lambda place: abs(x(values[place]) - (x.start + x.end) / 2))
    if abs(x(values[middle]) - (x.start + x.end) / 2) < 40 and max(map(len, labels)) < 7:
        parts.append(_text(x(values[middle]), _HEIGHT - 5, labels[middle]))
    return _svg(title, parts)


def dots(title: str, labels: Sequence[str], series: Series, span: tuple[float, float], written: Written) -> str:
    """A line for each of `labels`, with a dot for each of `series`. The level axis covers `span`."""
    x, y = _Axis(*span, 106, _RIGHT - 4), _Axis(0.5 - len(labels), 0.5, _HEIGHT - 19, _TOP - 4)
    parts = _uprights(x, y, written, 4)
    parts += [_text(x.start - 7, y(-place) + 4, short(label, 16), "end") for place, label in enumerate(labels)]
    for left, (colour, answers) in zip(reversed(range(len(series))), series.items(), strict=True):
        parts += [_dot(x(answer), y(-place), colour, hollow=bool(left)) for place, answer in enumerate(answers)]
    return _svg(title, parts)


def against_diagonal(
    title: str, points: Sequence[tuple[float, float, float, float]], colour: str, written: Written
) -> str:
    """Each point is what was predicted, what was observed, and the ends of its interval."""
    span = min(map(min, points)), max(map(max, points))
    x, y = _Axis(*span, 52, 290), _Axis(*span, 215, _TOP)
    parts = [*_levels(x, y, written), *_uprights(x, y, written, 5), _text(171, 246, "Predicted")]
    parts.append(_line([(x.start, y.start), (x.end, y.end)], GREY, 'stroke-dasharray="4 3"'))
    for predicted, observed, low, high in points:
        parts.append(_line([(x(predicted), y(low)), (x(predicted), y(high))], colour))
        parts.append(_dot(x(predicted), y(observed), colour))
    return _svg(title, parts, 310, 252)


class Bar(NamedTuple):
    """A share with its interval, and the value at which its bin starts."""

    share: float
    low: float | None
    high: float | None
    start: str
    hollow: bool


def histogram(title: str, bars: Sequence[Bar], top: float) -> str:
    """Bars of one width, up to the share `top`. As many of their edges are named as there is room for."""
    x, y = _Axis(0, len(bars), 40, _RIGHT), _Axis(0, top or 1, _HEIGHT - 24, _TOP)
    parts = _levels(x, y, lambda share: f"{100 * share:.3g}%")
    step = math.ceil((10 + 6.5 * max(len(bar.start) for bar in bars)) * len(bars) / (x.end - x.start))
    for place, bar in enumerate(bars):
        left, right, level = x(place), x(place + 1), y(max(0, bar.share))
        fill = "#fff" if bar.hollow else _PALE
        parts.append(f'<path d="M{left},{y.start}V{level}H{right}V{y.start}z" fill="{fill}" stroke="{BLUE}"/>')
        if bar.low is not None and bar.high is not None:
            parts.append(_line([(x(place + 0.5), y(max(0, end))) for end in (bar.low, bar.high)], _INK))
        if bar.start and place % step == 0 and left + 3.3 * len(bar.start) < _WIDTH:
            parts += [_line([(left, y.start), (left, y.start + 4)], GREY), _text(left, y.start + 15, bar.start)]
    return _svg(title, parts)


def sheet(pictures: Sequence[str], across: int = 3) -> str:
    """Several pictures of the usual size as one."""
    size = f'width="{_WIDTH}" height="{_HEIGHT}"'
    parts = [
        picture.replace("<svg", f'<svg x="{place % across * _WIDTH}" y="{place // across * _HEIGHT}" {size}', 1)
        for place, picture in enumerate(pictures)
    ]
    box = f"0 0 {min(across, len(parts)) * _WIDTH} {math.ceil(len(parts) / across) * _HEIGHT}"
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{box}">{"".join(parts)}</svg>'
