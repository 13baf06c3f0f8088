"""What it does to a model that owners' data is unlike the publisher's.

Rows with bad labels say less, and rows of a class that is already common say little more. So the owners' rows count as
the number of well-mixed, clean ones that would leave the same Σ (useful rows of a class)^(−1/2). Bad rows also bend the
sum of gradients, as does a class that is nearly missing from it. That is the harm, whose constants were fitted on the
development tasks of `benchmarks/tasks.py`.
"""

import numpy as np

from fedpact.arrays import Floats
from fedpact.contract import Appraisal
from fedpact.records import Record

_BY_NOISE, _BY_MOSTLY_NOISE, _BY_WRONG_LABELS, _BY_MISSING_CLASSES = 0.15, 1.25, 1.1, 0.5
_ENOUGH_OF_A_CLASS = 0.6  # of its share among the publisher's rows
_LIKE_THE_PUBLISHERS = Appraisal(agreement=1)


class OwnersData(Record):
    """Each owner's appraisal, by name. One that has none is taken to be like the publisher."""

    appraisals: dict[str, Appraisal]
    shares: tuple[float, ...]
    """The publisher's mix."""
    guessing: float
    """The score of a model that ignores its input."""

    def terms(self, name: str) -> Floats:
        """What adds up over owners, by their weights: bad labels, wrong labels, the mix, and the useful mix."""
        own = self.appraisals.get(name, _LIKE_THE_PUBLISHERS)
        mix = np.array(own.mix or self.shares)
        return np.concatenate([[1 - max(0, own.agreement), max(0, -own.agreement)], mix, own.useful * mix])

    def worth(self, means: Floats, samples: Floats, own_rows: int) -> tuple[Floats, Floats]:
        """The share of `samples` that counts, and the share of the score above guessing that is lost.

        `means` are the owners' weighted mean `terms`, on the last axis. The publisher trains on `own_rows` beside them.
        """
        shares, own, size = np.array(self.shares), own_rows + 1, samples[..., None]
        mix, useful_mix = np.split(means[..., 2:], 2, axis=-1)
        useful = (shares / np.sqrt(own + size * useful_mix.clip(min=0) / shares)).sum(axis=-1) ** -2
        weight = samples / (own + samples)
        bad, wrong = weight * means[..., 0], weight * means[..., 1]
        trained = (own * shares + size * mix) / (own + size)
        missing = (shares - trained / _ENOUGH_OF_A_CLASS).clip(min=0).sum(axis=-1)
        harm = _BY_NOISE * bad + _BY_MOSTLY_NOISE * bad**4 + _BY_WRONG_LABELS * wrong + _BY_MISSING_CLASSES * missing
        return ((useful - own) / samples).clip(1e-4, 1), harm.clip(0, 1)
