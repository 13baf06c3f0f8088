"""What is wrong with a trained model, and what trials show of the cause."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from fedpact.algorithms.sgd.model_choice import Fitted, ModelChoice
from fedpact.contract import OwnerContract, TrainingSettings
from fedpact.data.dataset import Examples
from fedpact.errors import FedpactError
from fedpact.ledger.records import Round
from fedpact.privacy.sharing import noise_share
from fedpact.scores import LOPSIDED

_LEARNED = 0.05  # of the way from guessing to a perfect score
_COLLAPSE = 0.1
_MOST_TRIAL_ROWS = 2000
_FEW_TO_VALUE_ON = 100  # rows


@dataclass(frozen=True)
class Diagnosis:
    """A finished run that has test rows."""

    choice: ModelChoice
    settings: TrainingSettings
    owners: Sequence[OwnerContract]
    rounds: Sequence[Round]
    trial: Callable[[OwnerContract, Examples], Tensor]
    """Gives the model of the same run with one owner, who has these rows."""

    def notes(self) -> Iterator[str]:
        """What a reader must know about the model."""
        choice, task = self.choice, self.choice.federated.task
        moved = (round_ for round_ in self.rounds if not self.settings.is_audit_round(round_.number))
        scores, reached = [r.accuracy for r in moved if r.accuracy is not None], choice.federated.test_score()
        guess = task.encoder.target.guessing(task.metric, task.test.labels.cpu().numpy())
        interval = choice.interval()
        learned = guess + _LEARNED * (1 - guess) + interval.accuracy - interval.low
        misleads = task.metric == "accuracy" and guess > LOPSIDED  # the plan has said so
        lead = choice.lead() if choice.saved == "alone" else None
        is_behind = lead is not None and lead.high < 0
        if lead and lead.accuracy > 0:
            count = len(task.validation.labels)
            yield f"The test disagrees with the {count:,} validation rows. More would choose better."
        if reached <= learned and not misleads:
            yield f"The federation's model is no better than guessing. {self._cause(reached, learned)}"
        elif max([*scores, choice.alone.test_score() if choice.alone else 0]) - reached > _COLLAPSE or is_behind:
            yield f"The federation's model is poor. {self._cause(reached, learned)}"
        if choice.baseline.stated_score is not None and choice.falls_short:
            yield "The validation rows show the federation's model to score below publisher.baseline. Keep your own."
        yield from _unpredicted_classes(choice.model)
        if task.data.held_out and task.spec.private:
            yield f"training.holdout made {task.data.held_out:,} of the owners' rows public. No ε covers those."
        if (
            any(round_.contributions for round_ in self.rounds)
            and (rows := len(task.data.publisher)) < _FEW_TO_VALUE_ON
        ):
            yield f"Contributions were measured on only {rows} of the publisher's rows, so much of each is luck."

    def _cause(self, reached: float, learned: float) -> str:
        """The publisher's rows, under the same settings, test the settings and the noise. No other is blamed."""
        alone, baseline = self.choice.alone, self.choice.baseline
        step = "server_learning_rate" if baseline.tuned else "learning_rate"
        if alone and alone.test_score() <= learned:
            if baseline.least_score is not None and baseline.least_score > learned:
                return (
                    "A model of the publisher's rows alone does well on others of those, but it too fails on the test "
                    "rows. Why was not found."
                )
            return (
                "A model of the publisher's rows alone is no better than guessing, with no noise and no owner. The "
                "cause was not found. The report shows what the model was given."
            )
        failing = max(learned, reached + (alone.test_score() - reached) / 4) if alone else learned
        if self._trial_score(noised=False) <= failing:
            tune = "" if baseline.tuned else ", or set training.tune = true"
            return f"These settings fail on the publisher's rows too. Change training.{step}{tune}."
        if self.owners[0].noise and self._trial_score(noised=True) <= failing:
            return f"The noise drowned the data. Buy more samples, offer a larger ε, or lower training.{step}."
        return (
            "These settings do better on the publisher's rows. Whether the owners' rows differ from those was not "
            "looked at. Each owner can see that with `check()`."
        )

    def _trial_score(self, *, noised: bool) -> float:
        """The run again, with one owner who holds the publisher's rows and adds the run's noise or none."""
        task, settings, noise = self.choice.federated.task, self.settings, self.owners[0].noise
        rows = task.training_rows.take(slice(_MOST_TRIAL_ROWS))
        if noise:
            each = [settings.local(owner.noise).deviation(owner.samples) for owner in self.owners]
            joined = float(np.linalg.norm(settings.owner_weights([(o.samples, o.noise) for o in self.owners]) * each))
            if settings.secure:
                joined *= noise_share(len(each), settings.secure.colluders, settings.owners_per_person) ** 0.5
            noise = replace(noise, sigma=noised * noise.sigma * joined / noise.mechanism.deviation(len(rows)))
        try:
            model = self.trial(OwnerContract(name="publisher", samples=len(rows), noise=noise), rows)
        except FedpactError:
            return -np.inf
        return float(np.nan_to_num(task.score(model, task.test), nan=-np.inf))


def _unpredicted_classes(model: Fitted) -> Iterator[str]:
    task = model.task
    outputs, labels = task.outputs(model.parameters, task.test).cpu().numpy(), task.test.labels.cpu().numpy()
    if missed := task.encoder.target.never_predicted(task.metric, outputs, labels):
        mend = 'Use its probabilities, or set training.metric = "balanced_accuracy" to have a threshold fitted.'
        mend = "The publisher needs more rows of those." if task.metric == "balanced_accuracy" else mend
        yield f"On the test rows the saved model never predicts {', '.join(map(repr, missed[:5]))}. {mend}"
