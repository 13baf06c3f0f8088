"""What is learned, before anything is built. It needs no PyTorch, and can be sent to a worker."""

from dataclasses import dataclass, replace
from typing import Any

from fedpact.data.dataset import Dataset, Examples
from fedpact.models.builtin import Builtin
from fedpact.models.trees.ensemble import Ensemble


@dataclass(frozen=True, eq=False)
class EarlierEnsemble:
    """An earlier run's model, on the features and the target of today's data."""

    saved: Ensemble
    own: Ensemble | None
    """What its publisher had alone, and the fingerprint of that one's rows. Both are None if it had no rows."""
    fitted_to: str | None
    sha256: str


@dataclass(frozen=True)
class TaskSpec:
    """The data, the model and the measure of success."""

    dataset: Dataset
    model: Any
    """A `Builtin`, the user's module, or the function that builds it."""
    metric: str
    device: str
    concentration: float | None
    """The Dirichlet α by which rows without owners are dealt. None deals them at random."""
    private: bool
    """Whether the model must be one that noise can cover."""
    seed: int
    warm_start: bool = False
    """Whether the publisher trains on its rows, apart from those that it keeps for validation."""
    whiten: bool = False
    balance_classes: bool = False
    scale_outputs: bool = False
    """Whether a classifier's outputs are calibrated on the validation rows."""
    loss: Any = None
    """The user's own, for each example."""
    power: float | None = None
    """Of a Tweedie loss, where 1 is Poisson's. None leaves the loss to the kind of label."""
    is_boosted: bool = False
    """Whether the model is fitted by boosting, and so needs no PyTorch."""
    start: EarlierEnsemble | None = None
    """What boosting goes on from, beside the publisher's rows."""

    @property
    def is_linear(self) -> bool:
        """Whether the model is the built-in logistic or linear regression."""
        return isinstance(self.model, Builtin) and self.model.kind == "linear" and self.loss is None

    def on(self, publisher: Examples, test: Examples) -> "TaskSpec":
        """This task for a trial in which the publisher trains on all of `publisher`."""
        data = Dataset(publisher.take(slice(0)), publisher, test, self.dataset.encoder)
        return replace(self, dataset=data, private=False, warm_start=False, scale_outputs=False, start=None)

    def as_regression(self) -> "TaskSpec":
        """This task for plain logistic or linear regression."""
        data, encoder = self.dataset, self.dataset.encoder
        if encoder.centre is None:
            encoder = encoder.refitted(data.publisher.features, data.publisher.labels)
        linear = Builtin("linear", 1, (1, 1))
        return TaskSpec(
            replace(data, encoder=encoder), linear, self.metric, self.device, None, False, 0, self.warm_start
        )
