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
class Rehearsal:
    overrides: dict[str, Any]
    plan: Plan
    contract: Contract


@dataclass(frozen=True)
class Rehearsed:
    accuracy: float
    pay: dict[str, dict[str, float]]
    """What each payment rule pays each owner, after withholding."""
    flagged: set[str]


def rehearse(portable: Scenario, task: Rehearsal) -> Rehearsed:
    from fedpact.running.venture import Venture  # imports PyTorch

    scenario = load(portable, task.overrides)
    with one_thread():
        venture = Venture(scenario, task.plan, task.contract)
        accuracy = venture.rehearse()
    pay = {}
    for rule, part in {"papers": 0.0, "blend": scenario.payments.blend, "contribution": 1.0}.items():
        settled = settle(venture.contract.model_copy(update={"by_contribution": part}), venture.federation.rounds)
        pay[rule] = {payout.name: float(to_major(payout.amount, task.contract.decimals)) for payout in settled.payouts}
    return Rehearsed(accuracy, pay, {flag.name for flag in settled.flags})
