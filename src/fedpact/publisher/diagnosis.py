"""What is wrong with a trained model, and the likeliest cause."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from fedpact.contract import OwnerContract
from fedpact.errors import FedpactError
from fedpact.federation.rounds import ONE_PLAIN_OWNER, Federation
from fedpact.models.metrics import decide, guessing
from fedpact.privacy.sharing import noise_share
from fedpact.publisher.model_choice import Fitted, ModelChoice
from fedpact.scenario import Scenario
from fedpact.scores import LOPSIDED

_LEARNED = 0.05  # of the way from guessing to a perfect score
_COLLAPSE = 0.1
_MOST_TRIAL_ROWS = 2000


def training_notes(scenario: Scenario, federation: Federation, choice: ModelChoice) -> Iterator[str]:
    """What a reader must know about the model."""
    task, scores = federation.task, [round_.accuracy or 0.0 for round_ in federation.rounds]
    scores = scores[1:] if federation.is_audit_round(1) else scores
    guess = guessing(task.metric, task.test.labels, task.encoder)
    interval = choice.interval()
    luck = interval.accuracy - interval.low
    learned = guess + _LEARNED * (1 - guess) + luck
    misleads = task.metric == "accuracy" and guess > LOPSIDED  # the plan has said so
    lead = choice.lead() if choice.saved == "alone" else None
    is_behind = lead is not None and lead.high < 0
    if lead and lead.accuracy > 0:
        yield f"The test disagrees with the {len(task.validation.labels):,} validation rows. More would choose better."
    if scores[-1] <= learned and not misleads:
        yield f"The federation's model is no better than guessing. {_cause(scenario, federation, choice, learned)}"
    elif max(*scores, choice.own.test_score() if choice.own else 0) - scores[-1] > _COLLAPSE or is_behind:
        yield f"The federation's model is poor. {_cause(scenario, federation, choice, learned)}"
    if choice.stated_score is not None and choice.falls_short:
        yield "The validation rows show the federation's model to score below publisher.baseline. Keep your own."
    yield from _unpredicted_classes(choice.model)
    if task.data.held_out and task.spec.private:
        yield f"training.holdout made {task.data.held_out:,} of the owners' rows public. No ε covers those."


def _cause(scenario: Scenario, federation: Federation, choice: ModelChoice, learned: float) -> str:
    """The publisher's own rows, under the same settings, tell bad data from bad settings."""
    task, own = federation.task, choice.own
    step = "server_learning_rate" if scenario.tunes else "learning_rate"
    tune = ", or set training.tune = true"
    if own and own.test_score() <= learned:
        if choice.cross_validated > learned:
            return (
                "The publisher's rows can be learned, so the test rows differ from them. Check their labels and units."
            )
        return "Nor is a model of the publisher's rows alone. Check the labels, and that the columns can predict them."
    reached = federation.rounds[-1].accuracy or 0.0
    failing = max(learned, reached + (own.test_score() - reached) / 4) if own else learned
    if _trial(federation, noised=False) <= failing:
        return (
            f"These settings fail on the publisher's rows too. Change training.{step}{'' if scenario.tunes else tune}."
        )
    if task.spec.private and _trial(federation, noised=True) <= failing:
        return f"The noise drowned the data. Buy more samples, offer a larger ε, or lower training.{step}."
    return "These settings work on the publisher's rows, so the owners' rows differ. Check their labels and units."


def _trial(federation: Federation, *, noised: bool) -> float:
    """The run again, with one owner who holds the publisher's rows and adds the run's noise or none."""
    task, first = federation.task, federation.owners[0]
    rows, noise = task.own_rows.take(slice(_MOST_TRIAL_ROWS)), first.noise
    if noise:
        each = torch.tensor(
            [rule.deviation(size) for rule, size in zip(federation.local, federation.sizes, strict=True)]
        )
        joined = float((federation.server.weights.cpu() * each).norm())
        if secure := federation.settings.secure:
            joined *= noise_share(len(each), secure.colluders) ** 0.5
        noise = replace(noise, sigma=noised * noise.sigma * joined / noise.mechanism.deviation(len(rows)))
    settings = federation.settings.model_copy(update=ONE_PLAIN_OWNER)
    trial = Federation(task, settings, [OwnerContract(name="publisher", samples=len(rows), noise=noise)])
    try:
        return float(
            np.nan_to_num(task.score(trial.finish(trial.simulation(rows, [len(rows)])), task.test), nan=-np.inf)
        )
    except FedpactError:
        return -np.inf


def _unpredicted_classes(model: Fitted) -> Iterator[str]:
    task, encoder = model.task, model.task.encoder
    if not encoder.classes:
        return
    predicted = decide(task.outputs(model.parameters, task.test), encoder, task.metric == "balanced_accuracy")
    missed = sorted(set(task.test.labels.tolist()) - set(predicted.tolist()))
    if missed:
        names = ", ".join(repr(encoder.classes[label]) for label in missed[:5])
        mend = 'Use its probabilities, or set training.metric = "balanced_accuracy" to have a threshold fitted.'
        mend = "The publisher needs more rows of those." if task.metric == "balanced_accuracy" else mend
        yield f"On the test rows the saved model never predicts {names}. {mend}"
