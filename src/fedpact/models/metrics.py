"""How good a model is. Outputs are (..., examples, classes), so that many models are scored at once."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from fedpact.data.encoding import Encoder

CLASSIFICATION = ("accuracy", "balanced_accuracy", "auc", "average_precision")
_GROUPS = 20


def decide(outputs: Tensor, encoder: Encoder, balanced: bool) -> Tensor:
    """The predicted classes. To be right on each class equally often, a rare one needs less evidence."""
    evidence = outputs - outputs.new_tensor(encoder.class_shares).log() if balanced else outputs
    return evidence.max(dim=-1).indices  # several times faster than argmax on rows this short


def score(metric: str, outputs: Tensor, labels: Tensor, encoder: Encoder, balanced: bool | None = None) -> Tensor:
    """The `metric` of each model's outputs. Higher is better, and 1 is perfect.

    `balanced` is passed to `decide`. By default it is true for balanced accuracy alone.
    """
    if encoder.tags:
        return torch.stack([score(metric, *pair) for pair in _one_by_one(outputs, labels, encoder)]).mean(dim=0)
    if metric == "r2":
        errors = (outputs[..., 0] - labels).double().square().mean(dim=-1)
        return 1 - errors / labels.double().var(correction=0).clamp(min=1e-12)
    if metric == "auc":
        return _auc(outputs, labels)
    if metric == "average_precision":
        return _average_precision(outputs, labels, encoder)
    if balanced is None:
        balanced = metric == "balanced_accuracy"
    right = decide(outputs, encoder, balanced) == labels
    if metric == "accuracy":
        return right.sum(dim=-1).double() / len(labels)
    counts = labels.bincount().double()
    return right.double() @ (1 / counts[labels]) / counts.count_nonzero()


def _one_by_one(outputs: Tensor, labels: Tensor, encoder: Encoder) -> Iterator[tuple[Tensor, Tensor, Encoder]]:
    """Several labels as so many tasks of two classes."""
    for tag, share in enumerate(encoder.class_shares):
        pair = Encoder(shape=(), classes=("no", "yes"), class_shares=(1 - share, share))
        yield torch.nn.functional.pad(outputs[..., tag, None], (1, 0)), labels[:, tag].long(), pair


def _auc(outputs: Tensor, labels: Tensor) -> Tensor:
    """Each class against the rest, averaged over the classes that are there. A tie counts half."""
    present = labels.unique().tolist()
    if len(present) < 2:
        return outputs.new_full(outputs.shape[:-2], 0.5).double()
    binary = outputs.shape[-1] == 2
    areas = []
    evidence = outputs - outputs[..., :1] if binary else outputs.double().log_softmax(dim=-1)
    scored = present[1:] if binary else present  # with two classes, both have the same area
    for label in scored:
        rest = evidence[..., labels != label, label].sort().values.contiguous()
        own = evidence[..., labels == label, label].contiguous()
        beaten = torch.searchsorted(rest, own) + torch.searchsorted(rest, own, right=True)
        areas.append(beaten.double().mean(dim=-1) / (2 * rest.shape[-1]))
    return torch.stack(areas).mean(dim=0)


def _average_precision(outputs: Tensor, labels: Tensor, encoder: Encoder) -> Tensor:
    """The mean precision at the threshold of each true example: for the rarer of two classes, or else over all."""
    evidence, binary = outputs.double().log_softmax(dim=-1), outputs.shape[-1] == 2
    precisions = []
    for label in [encoder.rarest_class] if binary else labels.unique().tolist():
        doubt = (outputs[..., 1 - label] - outputs[..., label] if binary else -evidence[..., label]).contiguous()
        own = doubt[..., labels == label].sort().values.contiguous()
        found = torch.searchsorted(own, own, right=True).double()
        called = torch.searchsorted(doubt.sort().values.contiguous(), own, right=True)
        precisions.append((found / called).mean(dim=-1).nan_to_num())
    return torch.stack(precisions).mean(dim=0)


def standard_error(statistic: Callable[[Tensor], Tensor | float], rows: int) -> float:
    """The jackknife's standard error of a `statistic`, which is called with a mask of the rows to use."""
    groups = min(_GROUPS, rows)
    group_of_row = torch.from_numpy(np.random.default_rng(0).permutation(rows) % groups)
    values = [float(statistic(group_of_row != group)) for group in range(groups)]
    return float(np.sqrt((groups - 1) * np.var(values)))


def guessing(metric: str, labels: Tensor, encoder: Encoder) -> float:
    """The score of the best model that ignores its input."""
    constant = torch.tensor(encoder.class_shares or (1.0,), device=labels.device)
    constant = constant.logit() if encoder.tags else constant.log()
    return float(score(metric, constant.expand(len(labels), -1), labels, encoder))


def all_scores(metric: str, outputs: Tensor, labels: Tensor, encoder: Encoder) -> dict[str, float]:
    """Every measure of the model as it is saved for `metric`. Recall is the rarest class's.

    Errors are in the label's own unit.
    """
    if encoder.tags:
        return {name: float(score(name, outputs, labels, encoder)) for name in CLASSIFICATION}
    if encoder.classes:
        balanced = metric == "balanced_accuracy"
        scores = {name: float(score(name, outputs, labels, encoder, balanced)) for name in CLASSIFICATION}
        if (rare := labels == encoder.rarest_class).any():
            scores["recall"] = float(score("accuracy", outputs[rare], labels[rare], encoder, balanced))
        return scores
    errors = (outputs[:, 0] - labels).double().abs() * encoder.label_scale
    r2 = float(score("r2", outputs, labels, encoder))
    return {"r2": r2, "rmse": float(errors.square().mean().sqrt()), "mae": float(errors.mean())}
