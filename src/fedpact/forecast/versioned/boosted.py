"""The score of a federation that boosts on from the publisher's model."""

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
from fedpact.records import Record


class BoostedCurve(Record):
    """What was measured for boosting. It stands where a `LiftCurve` does for gradient descent."""

    curve: Literal["boosted"] = "boosted"
    own: OwnRows
    """What the publisher's rows tell, with a learning curve."""
    test_rows: int
    unit_noise: float
    """A profile's noise over this is the noise on a whole run's mean of vectors no longer than 1."""


@dataclass(frozen=True)
class BoostedFormula:
    """Turns a `BoostedCurve` into scores."""

    exponent: float
    by_overfitting: float
    by_learning_curve: float
    largest_gap: float
    directions: float

    def gap(self, curve: BoostedCurve) -> float:
        """G, if the labels can be learned at all."""
        fit = curve.own.own_kind
        overfitting, slope = fit.training_score - fit.score, fit.score - curve.own.learning_curve[0][1]
        gap = self.by_overfitting * overfitting + self.by_learning_curve * slope
        return max(0.0, min(gap, self.largest_gap * (1 - fit.score)))

    def effective_samples(self, curve: BoostedCurve, profile: Profile) -> Floats:
        """How many samples without noise would say as much as the federation's."""
        return 1 / (1 / profile.samples + self.directions * (profile.noise / curve.unit_noise) ** 2)

    def added(self, curve: BoostedCurve, profile: Profile) -> Floats:
        """The lift over the model that it starts from, if the labels can be learned and the owners are alike."""
        rows = curve.own.rows
        return self.gap(curve) * (1 - (rows / (rows + self.effective_samples(curve, profile))) ** self.exponent)

    def without_noise(self, curve: BoostedCurve, signal: float) -> Curve:
        """The score against the owners' samples."""
        rows, gap = curve.own, max(signal * self.gap(curve), 1e-12)
        return GainCurve(
            PowerCurve(rows.own_kind.score + gap, gap * rows.rows**self.exponent, self.exponent), rows.rows, 0.0
        )

    def useful(self, appraisal: Appraisal) -> float:
        """What one of an owner's rows is worth, in rows like the publisher's."""
        return max(0.0, appraisal.agreement) ** 2 * (1 - appraisal.shift / 2)

    def traits(self, data: OwnersData, names: Sequence[str]) -> Floats:
        """A row for each owner: the worth of its rows, and how far they pull the model from the publisher's best."""
        found = [(self.useful(appraisal), 1 - appraisal.agreement) for appraisal in map(data.of, names)]
        return np.array(found).reshape(len(names), 2)

    def worth(self, curve: BoostedCurve, means: Floats) -> tuple[Floats, Floats]:
        """From the owners' mean `traits`: the share of samples that counts, and that of the lift which is lost."""
        return means[..., 0].clip(1e-4, 1), 1 - 1 / (1 + 20 * means[..., 1] ** 2)
