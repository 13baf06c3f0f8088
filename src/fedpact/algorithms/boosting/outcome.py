"""What a run of boosting hands over, where the publisher has rows."""

from collections.abc import Iterator

import numpy as np

from fedpact.algorithms.boosting.adapting import Adapted
from fedpact.algorithms.leads import lead_interval
from fedpact.data.dictionary import input_entries
from fedpact.federation.algorithm import AlgorithmResult, Baseline
from fedpact.federation.task import TaskSpec
from fedpact.models.metadata import ModelMetadata
from fedpact.models.trees.ensemble import Ensemble
from fedpact.scores import ScoreInterval

_MOSTLY = 0.8


def outcome(
    spec: TaskSpec, metadata: ModelMetadata, own: Ensemble, joint: Ensemble, chosen: Adapted, baseline: Baseline
) -> AlgorithmResult:
    """The test rows give the scores. The model was `chosen` without them."""
    test, target, metric = spec.dataset.test, metadata.encoder.target, spec.metric
    metadata = metadata.model_copy(update={"entries": tuple(input_entries(spec.dataset))})
    labels = target.encode(test.labels)
    saved, alone, together = (model.outputs(test.features) for model in (chosen.model, own, joint))
    stated = baseline.stated_score
    interval = lead_interval(target, metric, test, saved, 0.0)
    # With no share, the lead is that of the model which was declined.
    lead = lead_interval(target, metric, test, saved if chosen.share else together, alone if stated is None else stated)
    return AlgorithmResult(
        model_file=chosen.model.file(metadata),
        other_models={"own": own.file(metadata), "joint": joint.file(metadata)},
        accuracy=float(target.score(metric, saved, labels)),
        interval=interval,
        alone=float(target.score(metric, alone, labels)) if stated is None else stated,
        lead=lead,
        saved="federated" if chosen.share else "alone",
        joint=float(target.score(metric, together, labels)),
        share=round(chosen.share, 2),
        scores=target.all_scores(metric, saved, labels),
        notes=tuple(_notes(spec, chosen, lead if stated is None else None, interval, saved)),
    )


def _notes(
    spec: TaskSpec, chosen: Adapted, lead: ScoreInterval | None, score: ScoreInterval, outputs: np.ndarray
) -> Iterator[str]:
    data, metric = spec.dataset, spec.metric
    target, labels = data.encoder.target, data.encoder.target.encode(data.test.labels)
    if 0 < chosen.share < _MOSTLY:
        yield (
            f"The publisher's rows bear out only a part of what the owners' rows say, so the saved model goes "
            f"{chosen.share:.0%} of the way from its own to the joint one."
        )
    if lead and (lead.high < 0 if chosen.share else lead.low > 0):
        yield f"The test disagrees with the publisher's other {len(data.publisher):,} rows, which chose the model."
    if score.low <= target.guessing(metric, labels):
        yield "On the test rows the saved model is not clearly better than guessing."
    if missed := target.never_predicted(metric, outputs, labels):
        mend = 'Use its probabilities, or set training.metric = "balanced_accuracy" to have a threshold fitted.'
        mend = "The publisher needs more rows of those." if metric == "balanced_accuracy" else mend
        yield f"On the test rows the saved model never predicts {', '.join(map(repr, missed[:5]))}. {mend}"
    if data.held_out and spec.private:
        yield f"training.holdout made {data.held_out:,} of the owners' rows public. No ε covers those."
