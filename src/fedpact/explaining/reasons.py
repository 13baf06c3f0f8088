"""The reasons for one row's score, which add up to it."""

from collections.abc import Sequence

import numpy as np

from fedpact.algorithms.shapley import MOST_EXACT, Values, exact_shapley, sampled_shapley
from fedpact.arrays import Bools, Floats
from fedpact.explaining.answers import finite_outputs, outputs_for
from fedpact.explaining.inputs import InputColumn
from fedpact.explaining.results import ReasonScale, RowReason, RowReasons
from fedpact.explaining.tree_shapley import ensemble_shapley
from fedpact.models.ensemble_predictor import EnsemblePredictor
from fedpact.models.predictor import Predictor
from fedpact.models.trees.links import Binary, Logarithm

_FEWEST_ORDERS = 4


def row_reasons(
    model: Predictor,
    columns: Sequence[InputColumn],
    row: Floats,
    usual: Floats,
    output: int | None,
    effort: int,
    rng: np.random.Generator,
) -> RowReasons:
    """Against the `usual` rows. With no `output`, it is the row's likeliest class.

    A network's are sampled if exact ones would score more than `effort` rows.
    """
    encoder, rows = model.metadata.encoder, np.vstack([row, usual])
    ensemble = model.ensemble if isinstance(model, EnsemblePredictor) else None
    raw = ensemble.scores(rows) if ensemble else finite_outputs(model, rows).T
    target, outputs = encoder.target, ensemble.link.outputs(raw) if ensemble else raw.T
    output = int(outputs[0].argmax()) if output is None else output
    scale, weights, shift = _scale(model, output)
    answer = float(target.expected(outputs)[0, output])
    scores, limited = outputs @ weights + shift, 0.0
    if ensemble:
        score = scores[0]
        if isinstance(ensemble.link, Binary):
            weights = weights[1:]
        elif isinstance(ensemble.link, Logarithm):
            scale, weights, shift = "logarithm", np.ones(1), np.log(encoder.label_centre)
            score = np.log(max(answer, 1e-6 * encoder.label_centre))  # a smaller answer is given as zero
        scores = weights @ raw + shift
        limited = 0.0 if np.isclose(score, scores[0], 1e-9, 1e-9) else float(score - scores[0])
        found = Values(ensemble_shapley(ensemble, columns, row, usual, weights), np.zeros(len(columns)))
    else:
        found = _by_coalitions(model, columns, row, usual, weights, effort, rng)
    reasons = [
        RowReason(column=c.column.name, value=c.written(c.values(row[None])[0]), adds=adds, error=error)
        for c, adds, error in zip(columns, found.values.tolist(), found.errors.tolist(), strict=True)
    ]
    return RowReasons(
        row=None,
        of=target.names[output] if target.names else None,
        scale=scale,
        start=scores[1:].mean(),
        reasons=sorted(reasons, key=lambda reason: -abs(reason.adds)),
        limited=limited,
        score=scores[0] + limited,
        answer=answer,
    )


def _scale(model: Predictor, output: int) -> tuple[ReasonScale, Floats, float]:
    """The score is the outputs with these weights, plus a shift."""
    encoder, target = model.metadata.encoder, model.metadata.encoder.target
    one = np.eye(target.width)[output]
    if target.time_column:
        return "logarithm", one, -np.log(encoder.label_scale)
    if not target.names:
        return "number", one * encoder.label_scale, encoder.label_centre
    if not target.one_per_row:
        return "log odds", one, 0.0
    return ("log odds", 2 * one - 1, 0.0) if target.width == 2 else ("logit", one - 1 / target.width, 0.0)


def _by_coalitions(
    model: Predictor,
    columns: Sequence[InputColumn],
    row: Floats,
    usual: Floats,
    weights: Floats,
    effort: int,
    rng: np.random.Generator,
) -> Values:
    widths, count = [column.column.width for column in columns], len(columns)

    def worth(coalitions: Bools) -> Floats:
        copies = (np.where(np.repeat(members, widths), row, usual) for members in coalitions)
        return np.asarray(outputs_for(model, copies, usual.size).mean(axis=1) @ weights)

    if count <= MOST_EXACT and 2**count * len(usual) <= effort:
        return exact_shapley(worth, count)
    return sampled_shapley(worth, count, max(_FEWEST_ORDERS, effort // (count * len(usual)) // 2 * 2), rng)
