"""Hold the saved model against one that the publisher brought, whatever trained it."""

from dataclasses import replace
from pathlib import Path

from fedpact.algorithms.leads import lead_interval
from fedpact.federation.algorithm import AlgorithmResult
from fedpact.models.builtin import Builtin
from fedpact.models.loading import read_model
from fedpact.scenario.brought import as_outputs
from fedpact.scenario.job import Job


def against_brought(job: Job, outcome: AlgorithmResult, saved: Path) -> AlgorithmResult:
    """The publisher's rows say which model it would use alone. The user is told if the test favours the brought one."""
    if not ((brought := job.brought) and outcome.accuracy is not None and saved.is_file()):
        return outcome
    test, target, metric = job.dataset.test, job.dataset.encoder.target, job.task.metric
    model = read_model(saved, None if isinstance(job.model, Builtin) else job.model)
    theirs = model.card.encoder.target
    outputs = as_outputs(target, theirs.expected(model.outputs_of(test.features)), theirs.names, "the saved model")
    lead = lead_interval(target, metric, test, outputs, brought.test_outputs)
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
