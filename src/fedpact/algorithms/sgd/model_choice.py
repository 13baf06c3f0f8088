"""Set the trained model beside the one that the publisher fits alone, and choose which is handed over."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from fedpact.algorithms.sgd.alone import fit_alone
from fedpact.algorithms.sgd.task import LearningTask
from fedpact.arrays import Bools
from fedpact.data.dataset import Examples
from fedpact.data.partition import validation_rows
from fedpact.federation.algorithm import AlgorithmResult, Baseline, Saved
from fedpact.parallel import one_thread
from fedpact.scores import Z90, ScoreInterval
from fedpact.targets import standard_error

_SHOWN = 1.01  # standard errors. One row alone shows nothing, and it lies exactly one away.


@dataclass(frozen=True)
class Fitted:
    """A model with the task that encodes its inputs."""

    task: LearningTask
    parameters: Tensor

    def scorer(self, rows: Examples) -> Callable[[Bools], float]:
        """From a mask of `rows` to the score of the saved model on those."""
        task, target = self.task, self.task.encoder.target
        outputs = task.outputs(self.parameters, task.encoded(rows)).nan_to_num().cpu().numpy()
        labels = target.encode(rows.labels)
        return lambda used: float(target.score(task.metric, outputs[used], labels[used]))

    def test_score(self) -> float:
        """In the task's metric."""
        return self.task.score(self.parameters, self.task.test)


@dataclass(frozen=True)
class ModelChoice:
    """Test rows give the scores, and validation rows alone decide what is `saved`."""

    federated: Fitted
    alone: Fitted | None
    baseline: Baseline
    saved: Saved
    falls_short: bool
    """Whether the validation rows show the federation's model to be worse than the baseline."""

    @property
    def model(self) -> Fitted:
        """The one that is saved."""
        return self.alone if self.alone and self.saved == "alone" else self.federated

    def interval(self) -> ScoreInterval:
        """The saved model's test score."""
        return _on_test_rows(self.model, 0.0)

    def lead(self) -> ScoreInterval | None:
        """The federation's test score less the baseline's, on the same rows."""
        rival = self.alone if self.baseline.stated_score is None else self.baseline.stated_score
        return None if rival is None else _on_test_rows(self.federated, rival)

    def outcome(self, recorded_score: float | None, notes: Iterable[str]) -> AlgorithmResult:
        """`recorded_score` is the federation's in the ledger, which another machine may round otherwise."""
        model, task, stated = self.model, self.model.task, self.baseline.stated_score
        outputs = task.outputs(model.parameters, task.test).cpu().numpy()
        return AlgorithmResult(
            model_file=task.model_file(model.parameters),
            accuracy=model.test_score() if recorded_score is None or self.saved == "alone" else recorded_score,
            interval=self.interval(),
            alone=self.alone.test_score() if self.alone and stated is None else stated,
            lead=self.lead(),
            saved=self.saved,
            scores=task.encoder.target.all_scores(task.metric, outputs, task.test.labels.cpu().numpy()),
            notes=notes,
        )


def _on_test_rows(model: Fitted, rival: Fitted | float) -> ScoreInterval:
    """No error in n rows leaves room for a rate of 3/n, though the rows then show no spread at all."""
    rows = model.task.data.test
    lead, error = _lead(model, rival, rows)
    return ScoreInterval.around(lead, error or 3 / (Z90 * rows.person_count))


def choose_model(federated: Fitted, baseline: Baseline) -> ModelChoice:
    """Fit the publisher's model, and choose between the two if that must be beaten."""
    publisher = federated.task.data.publisher
    kept_out = validation_rows(publisher)
    worse = falls_short = False
    with one_thread():
        alone = _fitted_alone(federated.task, baseline, publisher)
        if baseline.must_be_beaten and (rival := _fitted_alone(federated.task, baseline, publisher.without(kept_out))):
            falls_short = worse = _is_shown_worse(federated, rival, publisher.take(kept_out))
        if baseline.stated_score is not None:
            falls_short = _is_shown_worse(federated, baseline.stated_score, publisher.take(kept_out))
    return ModelChoice(federated, alone, baseline, "alone" if worse else "federated", falls_short)


def _fitted_alone(task: LearningTask, baseline: Baseline, rows: Examples) -> Fitted | None:
    """The publisher's best model, on `rows`. It is scored as cross-validation scored it."""
    if baseline.fit is None:
        return None
    spec = task.spec.as_regression() if baseline.is_regression else task.spec
    alone = LearningTask(spec.on(rows, task.data.test))
    return Fitted(alone, fit_alone(alone, baseline.fit, rows))


def _is_shown_worse(model: Fitted, rival: Fitted | float, rows: Examples) -> bool:
    lead, error = _lead(model, rival, rows)
    return lead < -_SHOWN * error


def _lead(model: Fitted, rival: Fitted | float, rows: Examples) -> tuple[float, float]:
    """The difference of two scores on `rows`, and its standard error."""
    ours, theirs = model.scorer(rows), (lambda _: rival) if isinstance(rival, float) else rival.scorer(rows)

    def difference(used: Bools) -> float:
        return ours(used) - theirs(used)

    error = standard_error(difference, len(rows), rows.persons) if rows.person_count > 1 else 1.0
    return difference(np.ones(len(rows), dtype=bool)), float(np.nan_to_num(error, nan=1))
