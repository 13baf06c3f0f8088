"""Measure the publisher's blend of trees and a regression on its own rows. It needs no PyTorch."""

import numpy as np

from fedpact.algorithms.boosting.own_model import OwnModel, fit_own_model, own_model_of
from fedpact.algorithms.boosting.start_from import best_model_of
from fedpact.algorithms.leads import lead
from fedpact.arrays import Floats
from fedpact.data.encoder import Encoder
from fedpact.data.partition import folds
from fedpact.federation.task import TaskSpec
from fedpact.forecast.held_out import alone_fit, guessing_score
from fedpact.forecast.publisher_rows import AloneFit, OwnRows
from fedpact.models.trees.ensemble import Ensemble

_BY_LUCK = 2  # standard errors


def suits_trees(encoder: Encoder) -> bool:
    """Whether the rows are a table or a flat array, and not images, tokens or what an extractor made of those."""
    return encoder.columns is not None or (len(encoder.shape) == 1 and not (encoder.tokens or encoder.extractor))


def blend_as_rival(spec: TaskSpec) -> AloneFit:
    """For gradient descent, whose lift is less all that the blend is ahead by. So a lead that may be luck is cut."""
    own, public = best_model_of(spec), spec.dataset.publisher
    fit, link = _fit(spec, own, own.ensemble, own.held_out), own.ensemble.link
    outputs = link.outputs(own.held_out), link.outputs(own.regression_held_out)
    ahead, error = lead(spec.dataset.encoder.target, spec.metric, public.take(own.rows), *outputs)
    luck = max(ahead, 0) * float(np.interp(ahead, (_BY_LUCK * error, 2 * _BY_LUCK * error), (1, 0)))
    return fit.model_copy(update={"score": max(fit.score - luck, guessing_score(spec))})


def measure_boosted_rows(spec: TaskSpec) -> OwnRows:
    """A run of boosting is held against the blend, so the regression never counts as better than that."""
    own, rows = best_model_of(spec), len(spec.dataset.publisher)
    blend = _fit(spec, own, own.ensemble, own.held_out)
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
