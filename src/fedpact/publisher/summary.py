"""A finished run as its result, with what a reader must know about it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fedpact.algorithms.sgd.audits.auditor import MOST_INSPECTED
from fedpact.contract import Contract
from fedpact.federation.rounds import Federation
from fedpact.ledger.payouts import AMOUNTS, Settlement, payouts_csv, settle_workers
from fedpact.models.metrics import all_scores
from fedpact.money import to_major
from fedpact.planning.results import Plan
from fedpact.publisher.diagnosis import training_notes
from fedpact.publisher.model_choice import ModelChoice
from fedpact.publisher.results import OwnerResult, Run
from fedpact.publisher.run_folder import PAYOUTS
from fedpact.publisher.training_run import TrainingRun
from fedpact.scenario import Scenario
from fedpact.scores import LOPSIDED, ScoreInterval

_MOST_NAMED = 10
_MOSTLY_NOISE = 0.05  # as a score's standard error
_FEW_VALIDATION_ROWS = 100


def summarise(
    scenario: Scenario,
    plan: Plan,
    training: TrainingRun,
    choice: ModelChoice,
    settled: Settlement,
    head: str,
    folder: Path,
) -> Run:
    """The result of a run whose ledger is closed."""
    contract, federation = training.contract, training.federation

    def major(minor: int) -> float:
        return float(to_major(minor, contract.decimals))

    place = {name: place for place, name in enumerate(contract.names)}
    payouts = settled.payouts
    appraised = {o.name: o.appraisal.epsilon for o in (plan.market.owners if plan.market else ()) if o.appraisal}
    wages, owners = Counter[str](), []
    for wage in settle_workers(contract):
        wages[wage.owner] += wage.amount
    for payout in payouts:
        facts = {key: major(getattr(payout, key)) for key in AMOUNTS} | {"worker_pay": major(wages[payout.name])}
        taking_part: dict[str, object] = {"samples": 0, "tier": None, "epsilon": appraised.get(payout.name)}
        if (owner := place.get(payout.name)) is not None:
            terms = contract.owners[owner]
            taking_part = {"samples": terms.samples, "tier": terms.tier, "epsilon": settled.epsilons[owner]}
            taking_part["epsilon_replaced"] = terms.noise and terms.noise.epsilon_replaced(settled.spent[owner])
            taking_part["missed_rounds"] = settled.missed[owner]
            if found := settled.contributions.get(owner):
                taking_part |= {"contribution": found.value, "contribution_error": found.error}
        owners.append(OwnerResult(name=payout.name, rounds=payout.rounds, **taking_part, **facts))
    has_test = len(federation.task.data.test) > 0
    return Run(
        plan=plan,
        **(_test_scores(federation, choice) if has_test else _private_score(federation, choice)),
        paid=major(sum(payout.amount for payout in payouts)),
        withheld=major(sum(payout.withheld for payout in payouts)),
        flags=tuple(settled.flags),
        owners=tuple(owners),
        accuracy_by_round=tuple(round_.accuracy for round_ in federation.rounds if round_.accuracy is not None),
        head=head,
        folder=folder,
        notes=(
            *(training_notes(scenario, federation, choice) if has_test else _private_score_notes(federation)),
            *_attempt_notes(contract, federation),
            *_owner_notes(contract, federation, settled),
            *_pay_notes(scenario, contract, federation, settled, folder),
        ),
    )


def _test_scores(federation: Federation, choice: ModelChoice) -> dict[str, Any]:
    model = choice.model
    outputs = model.task.outputs(model.parameters, model.task.test)
    return {
        "accuracy": federation.rounds[-1].accuracy if choice.saved == "federated" else model.test_score(),
        "interval": choice.interval(),
        "alone": choice.alone(),
        "lead": choice.lead(),
        "saved": choice.saved,
        "scores": all_scores(model.task.metric, outputs, model.task.test.labels, model.task.encoder),
    }


def _private_score(federation: Federation, choice: ModelChoice) -> dict[str, Any]:
    last, stated = federation.rounds[-1], choice.stated_score
    if last.accuracy is None or last.accuracy_error is None:
        return {"accuracy": 0.0, "scores": {}}
    return {
        "accuracy": last.accuracy,
        "interval": ScoreInterval.around(last.accuracy, last.accuracy_error),
        "alone": stated,
        "lead": None if stated is None else ScoreInterval.around(last.accuracy - stated, last.accuracy_error),
        "scores": {federation.task.metric: last.accuracy},
    }


def _private_score_notes(federation: Federation) -> Iterator[str]:
    if (federation.rounds[-1].accuracy_error or 0) > _MOSTLY_NOISE:
        yield "The score is mostly noise, so do not rely on it. It needs more rows, or a larger ε."
    if federation.task.metric == "accuracy" and (share := max(federation.task.encoder.class_shares)) > LOPSIDED:
        yield f'Always naming the commonest class is right about {share:.0%} of the time. Set training.metric = "auc".'
    if federation.rounds[-1].accuracy is None:
        yield "No owner answered the query for the score. The score is unknown, and is given as 0."
    else:
        yield "The score is a private sum over rows that owners kept out of training. Its interval counts the noise."


def _attempt_notes(contract: Contract, federation: Federation) -> Iterator[str]:
    attempts = [attempt for round_ in federation.rounds for attempt in round_.attempts]
    if failed := sum(attempt.outcome != "summed" and len(attempt.cohort) > 1 for attempt in attempts):
        yield f"{failed:,} of the requests for a secure sum failed. Each counts against its cohort's ε."
    last_used = max(
        (round_.number for round_ in federation.rounds if len(round_.asked) > len(round_.dropped)), default=0
    )
    if failed and last_used < contract.training.rounds:
        yield f"Those used up the owners' ε, so training ended in round {last_used}. Raise privacy.spare_attempts."


def _pay_notes(
    scenario: Scenario, contract: Contract, federation: Federation, settled: Settlement, folder: Path
) -> Iterator[str]:
    if (folder / PAYOUTS).read_bytes() != payouts_csv(contract, settled.payouts):
        yield f"{PAYOUTS} was edited, and is left as it is. Delete it to have it written again."
    if contract.audit_policy != "off" and not contract.audit:
        yield f"No audits were run, as there are more than {MOST_INSPECTED:,} owners."
    if contract.by_contribution and not settled.by_contribution and not all(o.agreed for o in contract.owners):
        yield "No owner's contribution is above zero, so the whole budget was shared as planned."
    if contract.valuation and (rows := len(federation.task.data.publisher)) < _FEW_VALIDATION_ROWS:
        yield f"Contributions were measured on only {rows} of the publisher's rows, so much of each is luck."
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
    asked = Counter(owner for round_ in federation.rounds for owner in round_.asked)
    stopped = sum(
        rounds == training.planned_rounds for rounds in (asked if training.secure else settled.spent).values()
    )
    if contract.owners[0].noise and stopped and training.planned_rounds < training.rounds:
        yield f"{stopped:,} of the owners stopped after {training.planned_rounds:,} rounds, at their tier's ε."
