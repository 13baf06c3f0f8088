"""Set the trained model beside the publisher's own, and choose which one is handed over."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fedpact.algorithms.sgd.alone import fit_alone
from fedpact.algorithms.sgd.task import LearningTask
from fedpact.data.dataset import Examples
from fedpact.data.partition import validation_rows
from fedpact.forecast.publisher_rows import OwnRows
from fedpact.models.metrics import score, standard_error
from fedpact.parallel import one_thread
from fedpact.publisher.results import Saved
from fedpact.scenario.job import Job
from fedpact.scores import Z90, ScoreInterval

_SHOWN = 1.01  # standard errors. One row alone shows nothing, and it lies exactly one away.


@dataclass(frozen=True)
class Fitted:
    """A model with the task that encodes its inputs."""

    task: LearningTask
    parameters: Tensor

    def outputs(self, rows: Examples) -> Tensor:
        """As the saved model would give them."""
        return self.task.outputs(self.parameters, self.task.encoded(rows)).nan_to_num().cpu()

    def test_score(self) -> float:
        """In the task's metric."""
        return self.task.score(self.parameters, self.task.test)


@dataclass(frozen=True)
class ModelChoice:
    """Test rows give the scores, and validation rows alone decide what is `saved`."""

    federated: Fitted
    own: Fitted | None
    saved: Saved
    stated_score: float | None
    """That of a model which the publisher has, and fedpact does not."""
    falls_short: bool
    """Whether the validation rows show the federation's model to be worse than the baseline."""
    cross_validated: float
    """The low end of what the publisher's model scores on its own rows."""

    @property
    def model(self) -> Fitted:
        """The one that is saved."""
        return self.own if self.own and self.saved == "alone" else self.federated

    def interval(self) -> ScoreInterval:
        """The saved model's test score."""
        return _on_test_rows(self.model, 0.0)

    def alone(self) -> float | None:
        """The test score of the publisher's own model, or the one that it states."""
        return self.own.test_score() if self.own and self.stated_score is None else self.stated_score

    def lead(self) -> ScoreInterval | None:
        """The federation's test score less that, on the same rows."""
        rival = self.own if self.stated_score is None else self.stated_score
        return None if rival is None else _on_test_rows(self.federated, rival)


def _on_test_rows(model: Fitted, rival: Fitted | float) -> ScoreInterval:
    """No error in n rows leaves room for a rate of 3/n, though the rows then show no spread at all."""
    rows = model.task.data.test
    lead, error = _lead(model, rival, rows)
    return ScoreInterval.around(lead, error or 3 / (Z90 * len(rows)))


def choose_model(job: Job, federated: Fitted) -> ModelChoice:
    """Fit the publisher's own model, and with a baseline choose between the two."""
    baseline, publisher = job.scenario.baseline, federated.task.data.publisher
    stated = baseline if isinstance(baseline, float) else None
    own_rows = job.own_rows
    if not len(publisher):
        return ModelChoice(federated, None, "federated", stated, False, -np.inf)
    kept_out = validation_rows(publisher.labels)
    own, worse, falls_short = None, False, False
    with one_thread():
        if own_rows:
            own = _fitted_alone(federated.task, own_rows, publisher)
        if own_rows and baseline != "none":
            rival = _fitted_alone(federated.task, own_rows, publisher.without(kept_out))
            falls_short = worse = _is_shown_worse(federated, rival, publisher.take(kept_out))
        if stated is not None:
            falls_short = _is_shown_worse(federated, stated, publisher.take(kept_out))
    return ModelChoice(
        federated,
        own,
        "alone" if worse else "federated",
        stated,
        falls_short,
        own_rows.alone.low if own_rows else -np.inf,
    )


def _fitted_alone(task: LearningTask, own: OwnRows, rows: Examples) -> Fitted:
    """The publisher's best model, on `rows`. It is scored as cross-validation scored it."""
    spec = task.spec.as_regression() if own.best == own.regression else task.spec
    alone = LearningTask(spec.on(rows, task.data.test))
    return Fitted(alone, fit_alone(alone, own.best.settings, rows))


def _is_shown_worse(model: Fitted, rival: Fitted | float, rows: Examples) -> bool:
    lead, error = _lead(model, rival, rows)
    return lead < -_SHOWN * error


def _lead(model: Fitted, rival: Fitted | float, rows: Examples) -> tuple[float, float]:
    """The difference of two scores on `rows`, and its standard error."""

    def scorer(fitted: Fitted | float) -> Callable[[Tensor], float]:
        if isinstance(fitted, float):
            return lambda _: fitted
        task, outputs = fitted.task, fitted.outputs(rows)
        labels = torch.from_numpy(task.encoder.targets(rows.labels))
        return lambda used: float(score(task.metric, outputs[used], labels[used], task.encoder))

    ours, theirs = scorer(model), scorer(rival)

    def difference(used: Tensor) -> float:
        return ours(used) - theirs(used)

    error = standard_error(difference, len(rows)) if len(rows) > 1 else 1.0
    return difference(torch.ones(len(rows), dtype=torch.bool)), float(np.nan_to_num(error, nan=1))
