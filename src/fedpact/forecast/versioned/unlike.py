"""What it does to a model that owners' data is unlike the publisher's.

Rows with bad labels say less, and rows of a class that is already common say little more. So the owners' rows count as
the number of well-mixed, clean ones that would leave the same Σ (useful rows of a class)^(−1/2). Bad rows also bend the
sum of gradients, as does a class that is nearly missing from it. That is the harm.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedpact.arrays import Floats
from fedpact.contract import Appraisal
from fedpact.records import Record

_LIKE_THE_PUBLISHERS = Appraisal(agreement=1)


class OwnersData(Record):
    """Each owner's appraisal, by name."""

    appraisals: dict[str, Appraisal]
    shares: tuple[float, ...]
    """The publisher's mix."""
    guessing: float
    """The score of a model that ignores its input."""

    def of(self, name: str) -> Appraisal:
        """An owner that has no appraisal is taken to be like the publisher."""
        return self.appraisals.get(name, _LIKE_THE_PUBLISHERS)


@dataclass(frozen=True)
class UnlikeFormula:
    """Turns appraisals into the samples that count, and the harm that the others do."""

    by_noise: float
    by_mostly_noise: float
    by_wrong_labels: float
    by_missing_classes: float
    """The harm is the sum of its four causes, with these weights."""
    enough_of_a_class: float
    """A class is missing as far as it has less than this part of its share among the publisher's rows."""
    lost_to_shift: float
    """What a row loses of its worth if its inputs lie outside the publisher's range."""

    def useful(self, appraisal: Appraisal) -> float:
        """What one of an owner's rows is worth, in rows like the publisher's."""
        return max(0.0, appraisal.agreement) ** 2 * (1 - appraisal.shift * self.lost_to_shift)

    def traits(self, data: OwnersData, names: Sequence[str]) -> Floats:
        """A row for each owner: its share of bad labels, that of wrong ones, its mix, and its useful mix."""
        traits = np.empty((len(names), 2 + 2 * len(data.shares)))
        for row, appraisal in zip(traits, map(data.of, names), strict=True):
            mix, useful = appraisal.mix or data.shares, self.useful(appraisal)
            bad, wrong = 1 - max(0, appraisal.agreement), max(0, -appraisal.agreement)
            row[:] = bad, wrong, *mix, *(useful * share for share in mix)
        return traits

    def worth(self, data: OwnersData, means: Floats, samples: Floats, publisher_rows: int) -> tuple[Floats, Floats]:
        """The share of `samples` that counts, and the share of the score above guessing that is lost.

        `means` are the owners' weighted mean `traits`, on the last axis. The `publisher_rows` are trained on too.
        """
        shares, held, size = np.array(data.shares), publisher_rows + 1, samples[..., None]
        mix, useful_mix = np.split(means[..., 2:], 2, axis=-1)
        useful = (shares / np.sqrt(held + size * useful_mix.clip(min=0) / shares)).sum(axis=-1) ** -2
        weight = samples / (held + samples)
        bad, wrong = weight * means[..., 0], weight * means[..., 1]
        trained = (held * shares + size * mix) / (held + size)
        missing = (shares - trained / self.enough_of_a_class).clip(min=0).sum(axis=-1)
        harm = self.by_noise * bad + self.by_mostly_noise * bad**4
        harm = harm + self.by_wrong_labels * wrong + self.by_missing_classes * missing
        return ((useful - held) / samples).clip(1e-4, 1), harm.clip(0, 1)
