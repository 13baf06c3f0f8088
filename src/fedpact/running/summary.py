"""A finished run as its result, with what a reader must know about it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from fedpact.audit.auditor import MOST_INSPECTED
from fedpact.contract import Contract
from fedpact.models.metrics import all_scores, guessing
from fedpact.planning.notes import LOPSIDED
from fedpact.planning.results import Plan
from fedpact.running.folder import PAYOUTS
from fedpact.running.results import OwnerResult, Run
from fedpact.running.training_run import TrainingRun
from fedpact.scenario import Scenario
from fedpact.settlement.money import to_major
from fedpact.settlement.payouts import AMOUNTS, Settlement, payouts_csv, settle_workers
from fedpact.training.federation import Federation

_MOST_NAMED = 10


def summarise(
    scenario: Scenario, plan: Plan, training: TrainingRun, settled: Settlement, head: str, folder: Path
) -> Run:
    """The result of a run whose ledger is closed."""
    contract, federation = training.contract, training.federation

    def major(minor: int) -> float:
        return float(to_major(minor, contract.decimals))

    place = {name: place for place, name in enumerate(contract.names)}
    payouts = settled.payouts
    wages, owners = Counter[str](), []
    for wage in settle_workers(contract):
        wages[wage.owner] += wage.amount
    for payout in payouts:
        facts = {key: major(getattr(payout, key)) for key in AMOUNTS} | {"worker_pay": major(wages[payout.name])}
        taking_part: dict[str, object] = {"samples": 0, "tier": None, "epsilon": None}
        if (owner := place.get(payout.name)) is not None:
            terms = contract.owners[owner]
            taking_part = {"samples": terms.samples, "tier": terms.tier, "epsilon": settled.epsilons[owner]}
            taking_part["epsilon_replaced"] = terms.noise and terms.noise.epsilon_replaced(settled.spent[owner])
            taking_part["missed_rounds"] = settled.missed[owner]
            if found := settled.contributions.get(owner):
                taking_part |= {"contribution": found.value, "contribution_error": found.error}
        owners.append(OwnerResult(name=payout.name, rounds=payout.rounds, **taking_part, **facts))
    task, test = federation.task, federation.task.test
    outputs = task.learner.outputs(federation.server.parameters, test.features)
    return Run(
        plan=plan,
        accuracy=federation.rounds[-1].accuracy,
        scores=all_scores(task.metric, outputs, test.labels, task.encoder),
        paid=major(sum(payout.amount for payout in payouts)),
        withheld=major(sum(payout.withheld for payout in payouts)),
        flags=tuple(settled.flags),
        owners=tuple(owners),
        accuracy_by_round=tuple(round_.accuracy for round_ in federation.rounds),
        head=head,
        folder=folder,
        notes=(
            *_training_notes(federation),
            *_owner_notes(contract, federation, settled),
            *_pay_notes(scenario, contract, settled, folder),
        ),
    )


def _training_notes(federation: Federation) -> Iterator[str]:
    task, scores = federation.task, [round_.accuracy or 0.0 for round_ in federation.rounds]
    guess = guessing(task.metric, task.test.labels, task.encoder)
    misleads = task.metric == "accuracy" and guess > LOPSIDED  # the plan has said so
    if scores[-1] <= guess + 0.05 * (1 - guess) and not misleads:
        drowned = ", or the noise drowned the data" if task.spec.private else ""
        yield f"The model is no better than guessing: training diverged{drowned}. Lower training.learning_rate."
    elif max(scores) - scores[-1] > 0.1:
        yield f"Training diverged after round {scores.index(max(scores)) + 1}. Lower training.learning_rate."
    if task.data.held_out and task.spec.private:
        yield f"training.holdout made {task.data.held_out:,} of the owners' rows public. No ε covers those."


def _pay_notes(scenario: Scenario, contract: Contract, settled: Settlement, folder: Path) -> Iterator[str]:
    if (folder / PAYOUTS).read_bytes() != payouts_csv(contract, settled.payouts):
        yield f"{PAYOUTS} was edited, and is left as it is. Delete it to have it written again."
    if contract.audit_policy != "off" and not contract.audit:
        yield f"No audits were run, as there are more than {MOST_INSPECTED:,} owners."
    if contract.by_contribution and not settled.by_contribution and not all(o.agreed for o in contract.owners):
        yield "No owner's contribution is above zero, so the whole budget was shared as planned."
    for name, cheat in scenario.cheats.items():
        yield f"The scenario makes {name} cheat: {cheat}."


def _owner_notes(contract: Contract, federation: Federation, settled: Settlement) -> Iterator[str]:
    missed = defaultdict(list)
    for round_ in federation.rounds:
        for owner, reason in round_.dropped.items():
            missed[owner, reason].append(round_.number)
    for (owner, reason), numbers in list(missed.items())[:_MOST_NAMED]:
        when = f"{len(numbers):,} rounds from round {numbers[0]} on" if numbers[1:] else f"round {numbers[0]}"
        yield f"{contract.owners[owner].name} is not paid for {when}: {reason}."
    if len(missed) > _MOST_NAMED:
        yield f"The ledger has {len(missed) - _MOST_NAMED:,} more such cases."
    training = contract.training
    stopped = sum(rounds == training.planned_rounds for rounds in settled.spent.values())
    if contract.owners[0].noise and stopped and training.planned_rounds < training.rounds:
        yield f"{stopped:,} of the owners stopped after {training.planned_rounds:,} rounds, at their tier's ε."
