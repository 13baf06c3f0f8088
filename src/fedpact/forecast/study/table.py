"""Rehearse a study at a few sizes and levels of noise, between which all purchases lie."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fedpact.arrays import Bools, Floats
from fedpact.contract import TrainingSettings
from fedpact.forecast.profile import shared_variance
from fedpact.forecast.study.rehearsal import Rehearsal
from fedpact.forecast.versioned.widths import TermWidths

_STEP = 2.6  # from one size or noise to the next
_FEWEST_ROWS, _MOST_ROWS = 100, 1e6
_BEYOND = 4  # times all that is on offer, for advice
_MANY_ROWS = 10_000
_SETTLED = 1.02
_DROWNED = 10  # times the width with no noise. Such an interval counts as none.


def rows_to_try(own: int, offered: float) -> Floats:
    """From the publisher's `own` rows to beyond all that are `offered`."""
    least = max(own, _FEWEST_ROWS)
    return _steps(least, _BEYOND * max(least, min(own + offered, _MOST_ROWS)))


def noises_to_try(training: TrainingSettings, sigmas: Sequence[float], owners: int) -> Floats:
    """All that up to so many `owners` can put on a total. There are none for exact sums."""
    if not max(sigmas):
        return np.zeros(0)
    counts = np.arange(1, owners + 1)
    factors = np.sqrt(counts * shared_variance(training, counts))
    return _steps(min(sigmas) * factors.min(), max(sigmas) * factors.max())


def _steps(least: float, most: float) -> Floats:
    return _rounded(np.geomspace(least, most, 1 + math.ceil(round(math.log(most / least, _STEP), 3))))


def plain_widths(rehearsal: Rehearsal) -> dict[str, float | None]:
    """With no noise, times the root of the rows."""
    found = rehearsal.widths(_MANY_ROWS, 0.0)
    return {name: float(_rounded(width * _MANY_ROWS**0.5)) if width else None for name, width in found.items()}


def term_widths(
    rehearsal: Rehearsal, plain: Mapping[str, float | None], rows: Floats, noises: Floats
) -> dict[str, TermWidths]:
    """In the order of `plain`."""
    given = {name: width for name, width in plain.items() if width}
    scaled = np.full((len(rows), len(noises), len(given)), np.nan)
    for column, noise in enumerate(noises):
        for row, count in enumerate(rows):
            if column and np.isnan(scaled[row, column - 1]).all():
                continue  # less noise was too much already
            if row > 1 and np.allclose(scaled[row - 1, column], scaled[row - 2, column], rtol=_SETTLED - 1, atol=0):
                scaled[row, column] = scaled[row - 1, column]
                continue
            found = rehearsal.widths(count, noise)
            scaled[row, column] = [(found.get(name) or np.nan) * math.sqrt(count) for name in given]
    widths = {name: TermWidths(term=name, plain=width) for name, width in plain.items()}
    for place, (name, width) in enumerate(given.items() if len(noises) else ()):
        widths[name] = _smoothed(name, width, scaled[..., place], rows, noises)
    return widths


def _smoothed(name: str, plain: float, scaled: Floats, rows: Floats, noises: Floats) -> TermWidths:
    """No interval may narrow with fewer rows or more noise. Where none was given, it grows as noise alone would."""
    scaled = np.where(scaled < _DROWNED * plain, scaled, np.nan)
    declined, widths = np.isnan(scaled), np.fmax(scaled, plain) / np.sqrt(rows)[:, None]
    for row in reversed(range(len(rows) - 1)):
        growth = np.where(declined[row], rows[row + 1] / rows[row], 1)
        widths[row] = np.maximum(widths[row], growth * widths[row + 1])
    return TermWidths(
        term=name,
        plain=plain,
        noised=_rounded(np.maximum.accumulate(widths, axis=1) * np.sqrt(rows)[:, None]).tolist(),
        fewest_rows=float(_rounded(_fewest(rows[:, None] / noises, declined))),
    )


def _fewest(rows_by_noise: Floats, declined: Bools) -> float:
    """Halfway from the most that were too few to the next that were enough."""
    too_few = rows_by_noise[declined].max(initial=rows_by_noise.min() / _STEP)
    return math.sqrt(too_few * rows_by_noise[rows_by_noise > too_few].min(initial=_STEP * too_few))


def _rounded(values: Floats | float) -> Floats:
    return np.asarray(np.vectorize(lambda value: float(f"{value:.4g}"))(values))
