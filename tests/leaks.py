"""What a release really gives away. It is made again with rigged randomness, so no stated σ or clip is believed."""

import math
from collections import Counter
from contextlib import ExitStack
from functools import cache
from typing import NamedTuple
from unittest import mock

import dp_accounting
import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtr

from fedpact.federation.randomness import SystemRandomSource
from fedpact.forecast.appraisal import AppraisalQuery

_GRID = 2**16
_ROUNDING = 0.98  # an appraisal's counts have two decimals
CANARIES = (0, 1)
"""The rows, or the persons, whose effect is measured."""


class Leak(NamedTuple):
    """So many Gaussian `steps`, each of a sample at `rate`, which one unit moves by `distance` deviations."""

    distance: float
    rate: float = 1.0
    steps: int = 1


class Replay:
    """`make` gives a release's bytes. Only its last step has noise or a row, so the others add nothing."""

    def __init__(self, make, dtype):
        self._make, self._dtype = make, np.dtype(dtype)
        self.steps = self.units = 0
        self.quiet = self.made()
        self.deviation = float(np.median(np.abs(self.made(noise=1.0) - self.quiet)))

    def made(self, noise=0.0, drawn=1.0, sampled=None, without=None):
        """With that `noise` on every number. Each unit has `drawn` that number, but for the one that is `sampled`."""
        counts, last, self.steps = AppraisalQuery.counts, self.steps, 0

        def normals(_, sources, count):
            self.steps += 1
            return np.full((len(sources), count), noise * (self.steps == last))

        def uniform(_, *shape):
            self.units, draws = shape[-1], np.full(shape, drawn)
            if sampled is not None and sampled < self.units:
                draws.flat[sampled - self.units] = 0
            return draws

        with ExitStack() as stack, np.errstate(all="ignore"):
            for patch in (
                mock.patch.object(SystemRandomSource, "normals", classmethod(normals)),
                mock.patch.object(SystemRandomSource, "uniform", uniform),
                mock.patch.object(AppraisalQuery, "counts", lambda q, rows: counts(q, _less(rows, without))),
                # These three come after the noise, and would only blur the measurement.
                mock.patch("fedpact.flower.sharing.add_masks", lambda *_: None),
                mock.patch("fedpact.flower.messages.grid_scale", lambda *_: _GRID),
                mock.patch("fedpact.algorithms.sgd.optimizers.OwnerOptimizer.adjust", lambda *_: None),
            ):
                stack.enter_context(patch)
            content = self._make()
            if self._dtype.kind == "u":
                return np.frombuffer(content, f"<i{self._dtype.itemsize}") / _GRID
            return np.frombuffer(content, self._dtype).astype(float)

    def of_an_appraisal(self):
        return self._leak([self.made(without=row) - self.quiet for row in CANARIES], 1.0, 0.0)

    def of_a_whole_file(self, hidden):
        """`hidden` is the variance that others add, where the release is scaled to need 1."""
        return self._leak([self.quiet], 1.0, hidden)._replace(steps=1)

    def of_a_sample(self, rate, hidden):
        """The stated `rate` counts only if nobody who draws that number is taken."""
        holds = np.array_equal(self.made(drawn=rate), self.quiet, equal_nan=True)
        return self._leak([self.made(sampled=unit) - self.quiet for unit in CANARIES], rate if holds else 1.0, hidden)

    def _leak(self, moves, rate, hidden):
        moved, deviation = max(map(np.linalg.norm, moves)), math.sqrt(self.deviation**2 + hidden)
        if not (self.steps and np.isfinite([moved, deviation]).all()) or (moved and not deviation):
            return Leak(math.inf)
        return Leak(float(f"{_ROUNDING * moved / deviation:.3g}") if moved else 0.0, rate, self.steps)


def _less(rows, row):
    return rows if row is None else rows.take(np.delete(np.arange(len(rows)), slice(row, row + 1)))


def true_epsilon(leaks, delta):
    """Of all `leaks` together: by Balle and Wang's closed form, or by dp-accounting where rows are sampled."""
    steps = Counter()
    for distance, rate, count in leaks:
        steps[distance, rate] += count
    return _epsilon(tuple(sorted((*kind, count) for kind, count in steps.items() if kind[0])), delta)


@cache
def _epsilon(leaks, delta):
    distance = math.hypot(*(distance * math.sqrt(steps) for distance, _, steps in leaks))
    if distance > 1e4:
        return math.inf

    def excess(epsilon):
        ratio = epsilon / distance
        return ndtr(distance / 2 - ratio) - math.exp(epsilon + log_ndtr(-distance / 2 - ratio)) - delta

    unsampled = brentq(excess, 0, 1e9) if distance > 1e-9 and excess(0) > 0 else 0.0
    if not unsampled or all(rate == 1 for _, rate, _ in leaks):
        return unsampled
    accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=unsampled / 500)
    for distance, rate, steps in leaks:
        accountant.compose(
            dp_accounting.PoissonSampledDpEvent(rate, dp_accounting.GaussianDpEvent(1 / distance)), steps
        )
    return min(unsampled, accountant.get_epsilon(delta))
