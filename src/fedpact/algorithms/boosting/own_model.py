"""The best model that the publisher can have alone: tuned boosted trees, a regression, or a blend of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from fedpact.algorithms.boosting.edges import columns_from_rows
from fedpact.algorithms.boosting.growing import FEWEST_IN_A_LEAF
from fedpact.algorithms.boosting.own_regression import RegressionFit, RegressionRows
from fedpact.algorithms.boosting.own_trees import TreeRows, TreeSettings
from fedpact.arrays import Floats, Ints
from fedpact.data.dataset import Examples, common_inputs
from fedpact.data.encoder import Encoder
from fedpact.data.partition import folds
from fedpact.data.whitening import Whitening
from fedpact.federation.task import TaskSpec
from fedpact.models.trees.bins import binned
from fedpact.models.trees.ensemble import Ensemble
from fedpact.models.trees.links import IdentityLink, Link, Logarithm, link_for

_FOLDS = 5
_ENOUGH_SCORED = 5000  # rows, after which no further fold is fitted
_SKEWED = 1.0
SKEWED_POWER = 1.5
_LEAST_WEIGHT = 0.08  # a smaller part of a blend costs more time than it gains


@dataclass(frozen=True, eq=False)
class OwnModel:
    """`ensemble` is fitted to all of the publisher's rows. Scores are of `rows`, each by a fit that did not see it."""

    ensemble: Ensemble
    rows: Ints
    held_out: Floats
    regression: Ensemble
    regression_held_out: Floats
    """The same two for the regression by itself."""
    power: float
    """Under a logarithmic link, a label's variance is taken to go with this power of its mean."""


_LAST: dict[tuple[str, str, float | None], OwnModel] = {}


def own_model_of(spec: TaskSpec) -> OwnModel:
    """The last one is kept, as a plan and its run both need it."""
    rows, encoder = spec.dataset.publisher, spec.dataset.encoder
    if (key := (rows.fingerprint(), encoder.model_dump_json(), spec.power)) not in _LAST:
        if encoder.centre is None:
            encoder = encoder.refitted(rows.features, rows.labels)
        inputs = encoder.inputs(rows.features).reshape(len(rows), -1) * common_inputs(rows)
        _LAST.clear()
        _LAST[key] = fit_own_model(encoder.model_copy(update={"whitening": Whitening.fit(inputs)}), rows, spec.power)
    return _LAST[key]


def fit_own_model(
    encoder: Encoder, rows: Examples, power: float | None = None, like: Ensemble | None = None
) -> OwnModel:
    """With a stated `power`, the loss is Tweedie's. Otherwise skewed amounts get that if it fits them as well.

    It takes the bins and the link of a model that it is to be `like`, so that the two can be blended.
    """
    parts = folds(rows.labels, min(_FOLDS, rows.person_count), np.random.default_rng(1), rows.persons)
    parts = parts[: -(-_ENOUGH_SCORED // len(parts[0]))]
    columns = like.columns if like else columns_from_rows(encoder, rows)
    candidates = []
    for link in [like.link] if like else links_for(encoder, rows, power):
        start = link.constant_scores(rows.labels)
        candidates.append(
            _Candidates(Ensemble.constant(encoder, link, columns, start), rows, parts, power or SKEWED_POWER)
        )
    # The linear term is trained on, so the logarithm must suit it too. Otherwise far inputs make amounts explode.
    plain, other = candidates[0], candidates[-1]
    return (other if (other.errors() <= plain.errors() * (1.02, 1)).all() else plain).blended()


def links_for(encoder: Encoder, rows: Examples, power: float | None) -> list[Link]:
    """Those that are worth trying on these labels. A logarithm comes last."""
    target = encoder.target
    if (amounts := target.amounts(rows.labels)) is None or amounts.min() < 0 or not amounts.any():
        return [link_for(target)]
    zero, logarithm = float(link_for(target).truths(np.zeros(1))[0, 0]), link_for(target, logarithmic=True)
    if power:
        return [logarithm]
    is_skewed = np.mean(target.encode(amounts).astype(np.float64) ** 3) > _SKEWED
    return [link_for(target, limits=(zero, np.inf)), *[logarithm] * bool(is_skewed)]


def _tree_settings(rows: int) -> list[TreeSettings]:
    """Small trees, and larger ones. Random splits keep those smooth where the rows are few."""
    if rows < 2 * FEWEST_IN_A_LEAF:
        return []
    large = TreeSettings(31, 0.1) if rows > 2500 else TreeSettings(10, 0.08)
    return [TreeSettings(4, 0.12), large, TreeSettings(12, 0.12, random_splits=True)]


class _Candidates:
    """Each kind of model under one link, cross-validated on the same folds."""

    def __init__(self, blank: Ensemble, rows: Examples, parts: Sequence[Ints], power: float) -> None:
        self._blank, self._scored, self._power = blank, np.concatenate(parts), power
        truths = blank.link.truths(rows.labels)
        self._truths = truths[:, self._scored]
        self._regression = RegressionRows(blank, rows, power)
        self._trees = TreeRows(blank, binned(blank.columns, rows.features), truths, rows.persons, power)
        self._line: RegressionFit = self._regression.cross_validated(parts)
        tried = _tree_settings(len(rows)) if blank.columns else []
        self._forests = [self._trees.cross_validated(settings, parts) for settings in tried]
        self._moves = (
            np.array([self._line.held_out, *(scores for _, scores in self._forests)]) - blank.intercept[:, None]
        )
        self._weights = self._best_weights()

    def _held_out(self, weights: Floats) -> Floats:
        return np.asarray(self._blank.intercept[:, None] + np.tensordot(weights, self._moves, 1))

    def _best_weights(self) -> Floats:
        """They may add up to more than 1, as where a text and the other columns each tell their own part."""
        link, count = self._blank.link, len(self._moves)
        least = min(link.losses(self._held_out(one), self._truths).mean() for one in np.eye(count))
        unit = 2 * least + 1e-12 if isinstance(link, IdentityLink) else 1.0

        def cost(weights: Floats) -> float:
            doubt = 20 * (weights.sum() - 1) ** 2 + 2 * weights @ weights  # few rows flatter the luckiest kind
            return float(link.losses(self._held_out(weights), self._truths).sum() / unit + doubt)

        weights = optimize.minimize(cost, np.full(count, 1 / count), bounds=[(0, 1.5)] * count).x
        kept = np.where(weights < _LEAST_WEIGHT, 0, weights)
        return np.asarray(kept * weights.sum() / max(kept.sum(), _LEAST_WEIGHT))

    def errors(self) -> Floats:
        """The squared errors of the blend and of the regression, over the label's variance."""
        link, variance = self._blank.link, self._truths.var() or 1.0
        both = self._held_out(self._weights), self._line.held_out
        return np.array([link.losses(scores, self._truths).mean() / variance for scores in both])

    def blended(self) -> OwnModel:
        """Fitted again, to all rows."""
        blank, (line_weight, *tree_weights) = self._blank, self._weights.tolist()
        if isinstance(blank.link, Logarithm):  # a far input must not make an amount explode
            usual = np.quantile(blank.link.means(self._held_out(self._weights)), 0.995)
            largest = blank.link.outputs(
                np.log([[min(max(2 * usual, np.quantile(self._truths, 0.99)), 1.5 * self._truths.max())]])
            )
            blank = replace(blank, link=replace(blank.link, limits=(-np.inf, float(largest[0, 0]))))
        slopes, intercept = self._regression.fitted(self._line)
        terms = [
            term.times(weight)
            for (settings, _), weight in zip(self._forests, tree_weights, strict=True)
            if weight and settings.steps
            for term in self._trees.terms(settings)
        ]
        regression = replace(blank, slopes=slopes, intercept=blank.intercept + intercept)
        blend = replace(
            blank, slopes=line_weight * slopes, intercept=blank.intercept + line_weight * intercept, terms=tuple(terms)
        )
        return OwnModel(
            blend, self._scored, self._held_out(self._weights), regression, self._line.held_out, self._power
        )
