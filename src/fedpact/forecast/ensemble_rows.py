"""Measure the publisher's blend of trees and a regression on its own rows. It needs no PyTorch."""

import numpy as np

from fedpact.algorithms.boosting.own_model import OwnModel, fit_own_model, own_model_of
from fedpact.algorithms.boosting.start_from import best_model_of
from fedpact.arrays import Floats
from fedpact.data.encoder import Encoder
from fedpact.data.partition import folds
from fedpact.federation.task import TaskSpec
from fedpact.forecast.held_out import alone_fit, guessing_score
from fedpact.forecast.publisher_rows import AloneFit, OwnRows
from fedpact.models.trees.ensemble import Ensemble


def suits_trees(encoder: Encoder) -> bool:
    """Whether the rows are a table or a flat array, and not images, tokens or what an extractor made of those."""
    return encoder.columns is not None or (len(encoder.shape) == 1 and not (encoder.tokens or encoder.extractor))


def blend_fit(spec: TaskSpec) -> AloneFit:
    """The model that the publisher would really build alone, with any that it has bought."""
    own = best_model_of(spec)
    return _fit(spec, own, own.ensemble, own.held_out)


def measure_boosted_rows(spec: TaskSpec) -> OwnRows:
    """A run of boosting is held against the blend, so the regression never counts as better than that."""
    own, blend, rows = best_model_of(spec), blend_fit(spec), len(spec.dataset.publisher)
    regression = _fit(spec, own, own.regression, own.regression_held_out)
    regression = regression.model_copy(update={"score": min(regression.score, blend.score)})
    return OwnRows(
        rows=rows,
        training_rows=rows,
        guessing=guessing_score(spec),
        regression=regression,
        own_kind=regression if spec.is_linear else blend,
        blend=blend,
        scored_rows=len(own.rows),
    )


def _fit(spec: TaskSpec, own: OwnModel, model: Ensemble, held_out: Floats) -> AloneFit:
    rows, target = spec.dataset.publisher.take(own.rows), spec.dataset.encoder.target
    seen = target.score(spec.metric, model.outputs(rows.features), target.encode(rows.labels))
    return alone_fit(spec, own.rows, model.link.outputs(held_out), float(seen), None)


def learning_curve(spec: TaskSpec, whole: AloneFit) -> list[tuple[int, float]]:
    """The score from a quarter of the rows and from all. Both are taken on the same rows, so luck mostly cancels."""
    own, public, target = own_model_of(spec), spec.dataset.publisher, spec.dataset.encoder.target
    held_out = own.ensemble.link.outputs(own.regression_held_out if spec.is_linear else own.held_out)
    lost, parts = [], folds(public.labels, 4, np.random.default_rng(2), public.persons)[:2]
    for part in parts:
        fewer = fit_own_model(own.ensemble.encoder, public.take(part), spec.power)
        unseen = ~np.isin(own.rows, part)
        rows = public.take(own.rows[unseen])
        outputs = (fewer.regression if spec.is_linear else fewer.ensemble).outputs(rows.features)
        ours, theirs = target.score(spec.metric, np.array([held_out[unseen], outputs]), target.encode(rows.labels))
        lost.append(ours - theirs)
    return [(len(parts[0]), whole.score - float(np.nan_to_num(np.mean(lost)))), (len(public), whole.score)]
