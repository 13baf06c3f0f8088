"""What is wrong with a trained model, and what trials show of the cause."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from fedpact.algorithms.sgd.model_choice import ModelChoice
from fedpact.contract import OwnerContract, TrainingSettings
from fedpact.data.dataset import Examples
from fedpact.errors import FedpactError
from fedpact.ledger.records import Round
from fedpact.privacy.sharing import noise_share
from fedpact.scores import LOPSIDED

_LEARNED = 0.05  # of the way from guessing to a perfect score
_COLLAPSE = 0.1
_MOSTLY = 0.8  # as a share of the way to the joint model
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
        choice, task = self.choice, self.choice.joint.task
        yield from self._failures()
        if 0 < choice.share < _MOSTLY:
            yield (
                "The publisher's rows bear out only a part of what the owners' rows say, so the saved model goes "
                f"{choice.share:.0%} of the way from its own to the joint one."
            )
        lead = choice.lead() if choice.deciding_rows and choice.baseline.stated_score is None else None
        if lead and (lead.high < 0 if choice.share else lead.low > 0):
            yield f"The test disagrees with the publisher's other {choice.deciding_rows:,} rows, which chose the model."
        if choice.falls_short():
            yield "The publisher's rows show the saved model to score below publisher.baseline. Keep your own."
        yield from _unpredicted_classes(choice)
        if task.data.held_out and task.spec.private:
            yield f"training.holdout made {task.data.held_out:,} of the owners' rows public. No ε covers those."
        if (
            any(round_.contributions for round_ in self.rounds)
            and (rows := len(task.data.publisher)) < _FEW_TO_VALUE_ON
        ):
            yield f"Contributions were measured on only {rows} of the publisher's rows, so much of each is luck."

    def _failures(self) -> Iterator[str]:
        """Those of the joint model. It has not failed if it is only behind trees."""
        choice, task = self.choice, self.choice.joint.task
        moved = (round_ for round_ in self.rounds if not self.settings.is_audit_round(round_.number))
        scores, reached = [r.accuracy for r in moved if r.accuracy is not None], choice.score(choice.joint_outputs)
        guess = task.encoder.target.guessing(task.metric, task.test.labels.cpu().numpy())
        interval = choice.interval(choice.outputs)
        learned = guess + _LEARNED * (1 - guess) + interval.accuracy - interval.low
        misleads = task.metric == "accuracy" and guess > LOPSIDED  # the plan has said so
        like = choice.without_trees.outputs(task.data.test) if choice.without_trees else None
        alone = None if like is None else choice.score(like)
        is_behind = not choice.share and like is not None and choice.interval(choice.joint_outputs, like).high < 0
        trees = choice.own_outputs if choice.baseline.is_ensemble else None
        if like is not None and trees is not None:
            has_own_fault = choice.interval(choice.joint_outputs, like).high < 0
            if not has_own_fault and choice.interval(choice.joint_outputs, trees).high < 0:
                yield (
                    "Boosted trees on the publisher's rows alone beat the federation's model. Federate those, with "
                    'training.model = "trees".'
                )
                return
        if reached <= learned and not misleads:
            yield f"The federation's model is no better than guessing. {self._cause(reached, learned, alone)}"
        elif max([*scores, alone or 0]) - reached > _COLLAPSE or is_behind:
            yield f"The federation's model is poor. {self._cause(reached, learned, alone)}"

    def _cause(self, reached: float, learned: float, alone: float | None) -> str:
        """The publisher's rows, under the same settings, test the settings and the noise. No other is blamed."""
        baseline = self.choice.baseline
        step = "server_learning_rate" if baseline.tuned else "learning_rate"
        if alone is not None and alone <= learned:
            if baseline.least_score is not None and baseline.least_score > learned:
                return (
                    "A model of the publisher's rows alone does well on others of those, but it too fails on the test "
                    "rows. Why was not found."
                )
            return (
                "A model of the publisher's rows alone is no better than guessing, with no noise and no owner. The "
                "cause was not found. The report shows what the model was given."
            )
        failing = learned if alone is None else max(learned, reached + (alone - reached) / 4)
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
        task, settings, noise = self.choice.joint.task, self.settings, self.owners[0].noise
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


def _unpredicted_classes(choice: ModelChoice) -> Iterator[str]:
    task = choice.joint.task
    if missed := task.encoder.target.never_predicted(task.metric, choice.outputs, task.test.labels.cpu().numpy()):
        mend = 'Use its probabilities, or set training.metric = "balanced_accuracy" to have a threshold fitted.'
        mend = "The publisher needs more rows of those." if task.metric == "balanced_accuracy" else mend
        yield f"On the test rows the saved model never predicts {', '.join(map(repr, missed[:5]))}. {mend}"
