"""Whether the joint model beats one trained on an owner's rows alone. The answer stays with the owner."""

import torch

from fedpact.data.dataset import Dataset, Examples
from fedpact.data.encoding import Encoder
from fedpact.federation.task import TaskSpec
from fedpact.forecast.cross_validation import held_out_outputs
from fedpact.forecast.publisher_rows import FEWEST_OWN_ROWS
from fedpact.models.metrics import score, standard_error
from fedpact.models.predictor import Predictor
from fedpact.parallel import one_thread
from fedpact.scores import ScoreInterval


def lead_over_own(joint: Predictor, rows: Examples) -> tuple[float, ScoreInterval] | None:
    """The cross-validated score of a regression on `rows`, and the joint model's lead on the same ones."""
    theirs, metric = joint.card.encoder, joint.card.metric
    if len(rows) < FEWEST_OWN_ROWS:
        return None
    ours = theirs.refitted(rows.features, rows.labels)
    none = rows.take(slice(0))
    spec = TaskSpec(Dataset(none, rows, none, ours), None, metric, "cpu", None, private=False, seed=0).as_regression()
    with one_thread():
        scored, own_outputs = held_out_outputs(spec)
    joint_outputs = joint.outputs_of(rows.features[scored])

    def score_of(outputs: torch.Tensor, encoder: Encoder, used: torch.Tensor) -> float:
        labels = torch.from_numpy(encoder.targets(rows.labels[scored]))
        return float(score(metric, outputs[used], labels[used], encoder))

    def lead(used: torch.Tensor) -> float:
        return score_of(joint_outputs, theirs, used) - score_of(own_outputs, ours, used)

    every = torch.ones(len(scored), dtype=torch.bool)
    return score_of(own_outputs, ours, every), ScoreInterval.around(lead(every), standard_error(lead, len(scored)))
