"""What the publisher's rows tell: the best model that it can have alone, and what training will be like."""

import numpy as np

from fedpact.contract import AloneSettings
from fedpact.records import Record, omitted_if
from fedpact.scores import ScoreInterval

FEWEST_OWN_ROWS = 10
_SHARED_ROWS = 1.25  # folds share most of their rows, so their scores vary this much more than independent ones


class AloneFit(Record):
    """One kind of model on the publisher's rows, by cross-validation."""

    settings: AloneSettings | None
    """None for what boosting fits."""
    score: float
    error: float
    """The standard error of `score`."""
    training_score: float
    """On the rows that it was fitted to."""


class Geometry(Record):
    """The loss around the model that the publisher fits alone. Gradients are of rows that it was not fitted to."""

    gradient_norms: tuple[float, ...]
    """Evenly spaced quantiles."""
    large_gradient_norm: float
    """For a classifier, the median if labels were as wrong as can be. For regression, one that few pass."""
    separable: bool
    """Whether the fit tells all the rows that it was fitted to apart, among more than two classes."""
    mean_gradient_norm: float
    dimension: float
    """(Σλ)²/Σλ² for the covariance of the gradients: how many directions they fill."""
    parameters: int
    curvature: float
    """The largest eigenvalue of the mean loss's Hessian."""
    distance: float
    """The root mean square of how far fitting moved each parameter."""

    def gradient_energy(self, clip: float | None) -> float:
        """The mean square of a clipped gradient's norm."""
        return float(np.square(np.minimum(self.gradient_norms, clip or np.inf)).mean()) or 1e-12


class OwnRows(Record):
    """All that was measured on the publisher's rows. It reads no owner's row, and so costs no ε."""

    format: int = 1
    rows: int
    training_rows: int
    """Those that a warm start trains on."""
    guessing: float
    """The score of a model that ignores its input."""
    regression: AloneFit
    own_kind: AloneFit
    """A model of the kind that the federation trains."""
    blend: AloneFit | None = omitted_if(None)
    """Tuned trees, a regression or their blend. None where the rows are no table."""
    scored_rows: int
    """How many rows the scores are from."""
    geometry: Geometry | None = None
    """None where nothing is tuned."""
    learning_curve: tuple[tuple[int, float], ...] = ()
    """The score of `own_kind` from fewer rows, on the same held-out ones."""

    @property
    def is_linear(self) -> bool:
        """Whether gradient descent trains a regression."""
        return bool(self.own_kind.settings and self.own_kind.settings.penalty)

    @property
    def alone(self) -> ScoreInterval:
        """What the publisher can expect with no federation."""
        return ScoreInterval.around(self.best.score, _SHARED_ROWS * self.best.error)

    @property
    def best(self) -> AloneFit:
        """The rival that a federation must beat."""
        other = self.best_without_trees
        return self.blend if self.blend and self.blend.score >= other.score else other

    @property
    def best_without_trees(self) -> AloneFit:
        """Among those that gradient descent can fit."""
        return self.own_kind if self.own_kind.score > self.regression.score else self.regression
