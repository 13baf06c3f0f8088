"""Go on from the model of an earlier run, which has seen some or all of the publisher's rows."""

from dataclasses import replace

import numpy as np

from fedpact.algorithms.boosting.adapting import between, honest_scores
from fedpact.algorithms.boosting.own_model import OwnModel, fit_own_model, own_model_of
from fedpact.arrays import Floats
from fedpact.data.dataset import Examples
from fedpact.federation.task import EarlierEnsemble, TaskSpec

_STEPS = np.linspace(0, 1, 11)
_LAST: dict[tuple[str, str, float | None], OwnModel] = {}


def best_model_of(spec: TaskSpec) -> OwnModel:
    """What the publisher has before this run: its own model, or that together with the one that it has bought."""
    if spec.start is None:
        return own_model_of(spec)
    rows, saved = spec.dataset.publisher, spec.start.saved
    if (key := (rows.fingerprint(), spec.start.sha256, spec.power)) not in _LAST:
        _LAST.clear()
        _LAST[key] = _with_earlier(fit_own_model(saved.encoder, rows, spec.power, saved), spec.start, rows)
    return _LAST[key]


def _with_earlier(own: OwnModel, earlier: EarlierEnsemble, publisher: Examples) -> OwnModel:
    """On the rows that it had, the earlier model stays as it is. Other rows may bear out less of it."""
    rows, link = publisher.take(own.rows), own.ensemble.link
    truths, fitted = link.truths(rows.labels), own.ensemble.scores(rows.features)

    def loss(scores: Floats) -> float:
        return float(link.losses(scores, truths).sum())

    seen, has_same_rows = 0.0, earlier.fitted_to == publisher.fingerprint()
    if has_same_rows:
        seen = 1.0
    elif earlier.own:
        # What lets the earlier own model beat today's held-out scores is taken to be its memory of these rows.
        before, honest = earlier.own.scores(rows.features), loss(own.held_out)
        seen = next((part for part in _STEPS if loss(before - part * (fitted - own.held_out)) >= honest), 1.0)
    theirs = earlier.saved.scores(rows.features)
    theirs += seen * (honest_scores(theirs, fitted, own.held_out) - theirs)

    def blended(held_out: Floats) -> tuple[float, Floats]:
        shares = [1.0] if has_same_rows else _STEPS.tolist()
        return min(((share, held_out + share * (theirs - held_out)) for share in shares), key=lambda one: loss(one[1]))

    share, held_out = blended(own.held_out)
    none = np.zeros(link.width)
    best = earlier.saved if share == 1 else between(own.ensemble, earlier.saved, share, none) if share else own.ensemble
    found = replace(own, ensemble=best, held_out=held_out)
    if earlier.saved.terms:
        return found
    share, held_out = blended(own.regression_held_out)
    return replace(found, regression=between(own.regression, earlier.saved, share, none), regression_held_out=held_out)
