"""The rows by which the publisher steers: its own, or imagined ones where it has none."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedpact.algorithms.boosting.own_model import OwnModel
from fedpact.arrays import Floats
from fedpact.data.dataset import Examples
from fedpact.models.trees.bins import Binned, binned
from fedpact.models.trees.ensemble import Ensemble

_MOST_ROWS = 3000


@dataclass(frozen=True, eq=False)
class Guide:
    """Training goes on from `start`, at which the `rows` have these `scores`."""

    start: Ensemble
    rows: Examples
    scores: Floats
    imagined: bool = False
    """Whether each column and the label were drawn apart, from private histograms."""
    persons: int = 0
    """How many the start was fitted to."""

    @classmethod
    def of(cls, own: OwnModel, publisher: Examples, *, trees: bool) -> "Guide":
        """Its scores are from fits that did not see the row, so its residuals are as large as an owner's."""
        start, held_out = (own.ensemble, own.held_out) if trees else (own.regression, own.regression_held_out)
        return cls(
            start, publisher.take(own.rows[:_MOST_ROWS]), held_out[:, :_MOST_ROWS], persons=publisher.person_count
        )

    def untrained(self) -> "Guide":
        """From the constant model, at which the owners' labels show most."""
        link, start = self.start.link, self.start
        constant = link.scores_for(link.means(self.scores).mean(axis=1))
        blank = Ensemble.constant(start.encoder, link, start.columns, constant)
        return Guide(blank, self.rows, np.repeat(constant[:, None], len(self.rows), axis=1), self.imagined)

    @cached_property
    def truths(self) -> Floats:
        """Of its rows."""
        return self.start.link.truths(self.rows.labels)

    @cached_property
    def bins(self) -> Binned:
        """Of its rows."""
        return binned(self.start.columns, self.rows.features)
