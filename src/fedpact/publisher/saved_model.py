"""Score the model in a run's folder, whatever trained it."""

from dataclasses import replace
from pathlib import Path

from fedpact.algorithms.leads import Outputs, lead_interval
from fedpact.federation.algorithm import AlgorithmResult
from fedpact.identity.signatures import sha256
from fedpact.ledger.database import Ledger
from fedpact.models.builtin import Builtin
from fedpact.models.loading import read_model
from fedpact.scenario.brought import as_outputs
from fedpact.scenario.earlier_run import MODEL, OTHER_MODELS
from fedpact.scenario.job import Job

_ROUNDING = 1e-4  # of a score, between machines


def _test_outputs(job: Job, path: Path) -> Outputs:
    model = read_model(path, None if isinstance(job.model, Builtin) else job.model)
    theirs, outputs = model.metadata.encoder.target, model.outputs_of(job.dataset.test.features)
    return as_outputs(job.dataset.encoder.target, theirs.expected(outputs), theirs.names, path.name)


def as_saved(job: Job, outcome: AlgorithmResult, folder: Path) -> AlgorithmResult:
    """A run that an earlier release finished keeps its model: the joint one or the publisher's, and no blend."""
    path, accuracy, joint = folder / MODEL, outcome.accuracy, outcome.joint
    if accuracy is None or joint is None or not path.is_file() or path.read_bytes() == outcome.model_file:
        return outcome
    if not (close := Ledger(folder).read().close) or close.model_sha256 != sha256(path.read_bytes()):
        return outcome
    test, target, metric = job.dataset.test, job.dataset.encoder.target, job.task.metric
    outputs, labels = _test_outputs(job, path), target.encode(test.labels)
    score = float(target.score(metric, outputs, labels))
    is_joint = abs(score - joint) < _ROUNDING
    if abs(score - accuracy) < _ROUNDING and not (is_joint and outcome.share != 1):
        return outcome
    stated = job.scenario.baseline
    rival = stated if isinstance(stated, float) else _test_outputs(job, folder / OTHER_MODELS["own"])
    federated = outputs if is_joint else _test_outputs(job, folder / OTHER_MODELS["joint"])
    return replace(
        outcome,
        accuracy=score,
        interval=lead_interval(target, metric, test, outputs, 0.0),
        lead=lead_interval(target, metric, test, federated, rival),
        saved="federated" if is_joint else "alone",
        share=float(is_joint),
        scores=target.all_scores(metric, outputs, labels),
        notes=("An earlier release chose the saved model. The publisher's own is fitted as this release does it.",),
    )


def against_brought(job: Job, outcome: AlgorithmResult, saved: Path) -> AlgorithmResult:
    """The publisher's rows say which model it would use alone. The user is told if the test favours the brought one."""
    if not ((brought := job.brought) and outcome.accuracy is not None and saved.is_file()):
        return outcome
    test, target, metric = job.dataset.test, job.dataset.encoder.target, job.task.metric
    lead = lead_interval(target, metric, test, _test_outputs(job, saved), brought.test_outputs)
    score = float(target.score(metric, brought.test_outputs, target.encode(test.labels)))
    notes = [*outcome.notes]
    if lead.accuracy < 0:
        how, mend = ("clearly ", "Keep that one.") if lead.high < 0 else ("", "That may be chance.")
        notes.insert(
            0,
            f"On the test rows, {brought.name} is {how}better than the saved model: {job.design.shown(score)} against "
            f"{job.design.shown(outcome.accuracy)}. {mend}",
        )
    outcome = replace(outcome, brought=score, notes=tuple(notes))
    return replace(outcome, alone=score, lead=lead) if job.brought_is_best else outcome
