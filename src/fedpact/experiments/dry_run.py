"""Train and settle one contract in memory, here or on a worker."""

import importlib
from dataclasses import dataclass, field
from typing import Any

from fedpact.algorithms import algorithm_named
from fedpact.arrays import apportion
from fedpact.contract import Contract
from fedpact.ledger.payouts import settle
from fedpact.money import to_major
from fedpact.parallel import one_thread
from fedpact.publisher.training_run import TrainingRun, baseline_of
from fedpact.scenario import Scenario, load
from fedpact.scenario.job import Job


@dataclass(frozen=True)
class DryRun:
    """A contract, and the changes to the scenario that it is trained under."""

    contract: Contract
    overrides: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class DryRunResult:
    """The test score, the pay and the names of the flagged owners."""

    accuracy: float | None
    """Of the model that a run would save. None if it is unknown."""
    federated: float | None
    baseline: float
    """What the publisher's gain is counted from."""
    pay: dict[str, dict[str, float]]
    """What each payment rule pays each owner, after withholding."""
    flagged: set[str]


def dry_run(portable: Scenario, task: DryRun) -> DryRunResult:
    """`portable` holds its own data and code."""
    job = Job(load(portable, task.overrides))
    seeded = task.contract.training.model_copy(update={"seed": job.scenario.seed})
    if algorithm_named(seeded.algorithm).is_gradient_descent:
        importlib.import_module("torch")  # `one_thread` limits only what is imported
    with one_thread(), job.naming_errors():
        run = TrainingRun(job.task, task.contract.model_copy(update={"training": seeded}))
        accuracy = federated = run.dry_run(job.scenario.cheats)
        baseline = job.scenario.baseline if isinstance(job.scenario.baseline, float) else 0.0
        if job.scenario.baseline != "none":
            outcome = run.algorithm.result(run.federation.rounds, baseline_of(job))
            accuracy, baseline = outcome.accuracy, baseline if outcome.alone is None else outcome.alone
    pay = {}
    for rule, part in {"papers": 0.0, "blend": job.scenario.payments.blend, "contribution": 1.0}.items():
        settled = settle(_with_rule(run.contract, part), run.federation.rounds)
        pay[rule] = {payout.name: float(to_major(payout.amount, run.contract.decimals)) for payout in settled.payouts}
    return DryRunResult(accuracy, federated, baseline, pay, {flag.name for flag in settled.flags})


def _with_rule(contract: Contract, by_contribution: float) -> Contract:
    """The contract with another part of its data pay shared by contribution."""
    if by_contribution == contract.by_contribution:
        return contract
    owners = []
    for owner in contract.owners:
        kept = apportion(owner.pay.data, [1 - by_contribution, by_contribution])[0]
        pay = owner.pay if owner.agreed else owner.pay.model_copy(update={"guaranteed": kept})
        owners.append(owner.model_copy(update={"pay": pay}))
    return contract.model_copy(update={"owners": tuple(owners), "by_contribution": by_contribution})
