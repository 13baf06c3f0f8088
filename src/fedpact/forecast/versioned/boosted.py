"""The score of a federation that boosts on from the publisher's model.

The publisher has n rows, and the owners add N effective samples. Over the model that it starts from, that adds

    lift = G·(1 − (n / (κ·n + N))^b)

G is the gap: what endless data would add. κ is below 1, as a few noised rows do a little harm. Owners who are unlike
the publisher lose a share of the lift, and no more, since a run goes only as far from its own model as helps.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fedpact.arrays import Floats
from fedpact.contract import Appraisal
from fedpact.forecast.profile import Profile
from fedpact.forecast.publisher_rows import OwnRows
from fedpact.forecast.versioned.unlike import OwnersData
from fedpact.market.curves import Curve, GainCurve, PowerCurve
from fedpact.records import Record, omitted_if


class SoldRows(Record):
    """One owner's rows in one of the runs that a bought model has learned from."""

    name: str
    weight: float
    """Their part in all that it has learned from owners."""
    samples: int
    rows: float | None
    rows_now: float | None = None
    """The public size of its file, then and now."""

    @property
    def reach(self) -> float:
        """How many samples of today's file it takes to have all of these."""
        return self.samples * max(1.0, self.rows_now / self.rows if self.rows and self.rows_now else 1.0)


class BoostedCurve(Record):
    """What was measured for boosting. It stands where a `LiftCurve` does for gradient descent."""

    curve: Literal["boosted"] = "boosted"
    own: OwnRows
    """What the publisher's rows tell. Its scores count a model that was bought, and its learning curve does not."""
    persons: int
    overfitting: float
    """How much better a model of those rows alone scores on them than on others."""
    test_rows: int
    unit_noise: float
    """A profile's noise over this is the noise on a whole run's mean of vectors no longer than 1."""
    bought: float = omitted_if(0.0)
    """The effective samples of the run whose model it goes on from."""
    sellers: tuple[str, ...] = omitted_if(())
    """That run's owners."""
    sold: tuple[SoldRows, ...] = omitted_if(())
    """Versions 1 and 2 do not read it."""


@dataclass(frozen=True)
class BoostedFormula:
    """Turns a `BoostedCurve` into scores."""

    exponent: float
    """b."""
    kept_rows: float
    """κ."""
    by_overfitting: float
    by_learning_curve: float
    by_few_persons: float
    """G is the sum of its three signs, with these weights. The last is one over the root of the persons."""
    largest_gap: float
    """As a share of the errors that are left."""
    directions: float
    finer_with_persons: float
    """Noise counts as if it filled `directions`·persons^this: the more a model knows, the finer is what it lacks."""
    by_drift: float
    by_apart: float
    by_shift: float
    by_bad_labels: float
    """The odds that the lift is lost are the sum of four causes, with these weights."""

    def gap(self, curve: BoostedCurve) -> float:
        """G, if the labels can be learned at all."""
        (_, from_fewer), (_, score) = curve.own.learning_curve
        gap = self.by_overfitting * max(0, curve.overfitting) + self.by_learning_curve * max(0, score - from_fewer)
        return max(0.0, min(gap + self.by_few_persons / math.sqrt(curve.persons), self.largest_gap * (1 - score)))

    def effective_samples(self, curve: BoostedCurve, profile: Profile) -> Floats:
        """How many samples without noise would say as much as the federation's."""
        directions = self.directions * curve.persons**self.finer_with_persons * curve.persons / curve.own.rows
        return 1 / (1 / profile.samples + directions * (profile.noise / curve.unit_noise) ** 2)

    def gap_left(self, curve: BoostedCurve) -> float:
        """The part of G that a bought model has not closed."""
        return float(self.gap(curve) * (curve.own.rows / (curve.own.rows + curve.bought)) ** self.exponent)

    def closed(self, curve: BoostedCurve, profile: Profile) -> Floats:
        """The share of that which the federation closes, if the labels can be learned and the owners are alike."""
        held = curve.own.rows + curve.bought
        return 1 - (held / (self.kept_rows * held + self.effective_samples(curve, profile))) ** self.exponent

    def without_noise(self, curve: BoostedCurve, signal: float) -> Curve:
        """The score against the owners' samples."""
        held, gap = curve.own.rows + curve.bought, max(signal * self.gap_left(curve), 1e-12)
        whole = PowerCurve(curve.own.own_kind.score + gap, gap * held**self.exponent, self.exponent)
        return GainCurve(whole, self.kept_rows * held, 0.0)

    def useful(self, appraisal: Appraisal) -> float:
        """What one of an owner's rows is worth, in rows like the publisher's."""
        counted, lost = self.worth(np.array(self._traits_of(appraisal)))
        return float(counted * (1 - lost))

    def traits(self, data: OwnersData, names: Sequence[str]) -> Floats:
        """A row for each owner: its share of good labels, two causes that average out among owners, and the others."""
        return np.array([self._traits_of(data.of(name)) for name in names]).reshape(len(names), 4)

    def _traits_of(self, found: Appraisal) -> tuple[float, float, float, float]:
        """A stated quality says all that a row is worth."""
        bad = 1 - found.agreement if found.epsilon else 0.0
        others = self.by_drift * (found.drift or 0) + self.by_apart * (found.apart or 0)
        return max(0.0, found.agreement) ** 2, bad, found.shift, others

    def worth(self, means: Floats) -> tuple[Floats, Floats]:
        """From the owners' mean `traits`: the share of samples that counts, and that of the lift which is lost."""
        good, bad, shift, others = np.moveaxis(means, -1, 0)
        odds = self.by_bad_labels * bad**2 + self.by_shift * shift**2 + others
        return good.clip(1e-4, 1), odds / (1 + odds)
