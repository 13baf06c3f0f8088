"""Train and settle one plan in memory, here or on a worker."""

from dataclasses import dataclass
from typing import Any

from fedpact.parallel import one_thread
from fedpact.planning.results import Plan
from fedpact.scenario import Scenario, load
from fedpact.settlement.money import to_major
from fedpact.settlement.payouts import settle
from fedpact.settlement.records import Contract


@dataclass(frozen=True)
class DryRun:
    overrides: dict[str, Any]
    plan: Plan
    contract: Contract


@dataclass(frozen=True)
class DryRunResult:
    accuracy: float
    pay: dict[str, dict[str, float]]
    """What each payment rule pays each owner, after withholding."""
    flagged: set[str]


def rehearse(portable: Scenario, task: DryRun) -> DryRunResult:
    from fedpact.running.training_run import TrainingRun  # imports PyTorch

    scenario = load(portable, task.overrides)
    with one_thread():
        training_run = TrainingRun(scenario, task.plan, task.contract)
        accuracy = training_run.rehearse()
    pay = {}
    for rule, part in {"papers": 0.0, "blend": scenario.payments.blend, "contribution": 1.0}.items():
        settled = settle(
            training_run.contract.model_copy(update={"by_contribution": part}), training_run.federation.rounds
        )
        pay[rule] = {payout.name: float(to_major(payout.amount, task.contract.decimals)) for payout in settled.payouts}
    return DryRunResult(accuracy, pay, {flag.name for flag in settled.flags})
