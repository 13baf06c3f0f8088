"""A finished run as its result, with what a reader must know about it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from fedpact.contract import Contract
from fedpact.federation.algorithm import AlgorithmResult
from fedpact.ledger.flags import MOST_INSPECTED
from fedpact.ledger.payouts import AMOUNTS, Settlement, payouts_csv, settle_workers
from fedpact.ledger.records import Round
from fedpact.money import to_major
from fedpact.planning.results import Plan
from fedpact.privacy.sharing import noise_ratio
from fedpact.publisher.recorder import Recorder
from fedpact.publisher.results import OwnerResult, Run
from fedpact.publisher.run_folder import PAYOUTS
from fedpact.scenario import Scenario

NO_GUARANTEE = (
    "This simulation has a stated seed or imagined owners, so it guarantees no privacy. Each ε is what a real "
    "owner would spend."
)
_MOST_NAMED = 10
_FROM_THE_OUTCOME = (
    "accuracy",
    "interval",
    "alone",
    "lead",
    "saved",
    "joint",
    "share",
    "brought",
    "scores",
    "estimates",
    "study",
)


def summarise(
    scenario: Scenario,
    plan: Plan,
    recorder: Recorder,
    outcome: AlgorithmResult,
    settled: Settlement,
    head: str,
) -> Run:
    """The result of a run whose ledger is closed."""
    contract, rounds, folder = recorder.contract, recorder.rounds, recorder.folder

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
    return Run(
        plan=plan,
        **{key: getattr(outcome, key) for key in _FROM_THE_OUTCOME},
        paid=major(sum(payout.amount for payout in payouts)),
        withheld=major(sum(payout.withheld for payout in payouts)),
        flags=tuple(settled.flags),
        owners=tuple(owners),
        accuracy_by_round=tuple(round_.accuracy for round_ in rounds if round_.accuracy is not None),
        head=head,
        folder=folder,
        notes=(
            *outcome.notes,
            *_attempt_notes(contract, rounds),
            *_owner_notes(contract, rounds, settled),
            *_pay_notes(scenario, contract, rounds, settled, folder),
        ),
    )


def _attempt_notes(contract: Contract, rounds: Sequence[Round]) -> Iterator[str]:
    attempts = [attempt for round_ in rounds for attempt in round_.attempts]
    if failed := sum(attempt.outcome != "summed" and len(attempt.cohort) > 1 for attempt in attempts):
        cost = "was made again" if contract.training.is_exact else "counts against its cohort's ε"
        yield f"{failed:,} of the requests for a sum failed. Each {cost}."
    if contract.training.secure and (partly := [attempt for attempt in attempts if attempt.confirmed]):
        terms = contract.training.secure.colluders, contract.training.owners_per_person
        ratio = max(noise_ratio(attempt.confirmed, *terms) for attempt in partly)
        yield (
            f"Not all owners had confirmed their peers, so {len(partly):,} of the sums had up to {ratio:.2f} times "
            "the noise that was planned. Ask owners to confirm, or set privacy.confirmed_peers."
        )
    last_used = max((round_.number for round_ in rounds if len(round_.asked) > len(round_.dropped)), default=0)
    if failed and last_used < len(rounds):
        yield f"Those used up the owners' ε, so training ended in round {last_used}. Raise privacy.spare_attempts."


def _pay_notes(
    scenario: Scenario, contract: Contract, rounds: Sequence[Round], settled: Settlement, folder: Path
) -> Iterator[str]:
    if (folder / PAYOUTS).read_bytes() != payouts_csv(contract, settled.payouts):
        yield f"{PAYOUTS} was edited, and is left as it is. Delete it to have it written again."
    if contract.audit_policy != "off" and not contract.audit:
        many = len(contract.owners) > MOST_INSPECTED
        why = f"there are more than {MOST_INSPECTED:,} owners" if many else f"{contract.training.algorithm} has none"
        yield f"No audits were run, as {why}."
    if contract.by_contribution and not settled.by_contribution and not all(o.agreed for o in contract.owners):
        yield "No owner's contribution is above zero, so the whole budget was shared as planned."
    if len(rounds) < contract.training.rounds:
        yield f"The run was closed after {len(rounds):,} of {contract.training.rounds:,} rounds."
    for name, cheat in scenario.cheats.items():
        yield f"The scenario makes {name} cheat: {cheat}."


def _owner_notes(contract: Contract, rounds: Sequence[Round], settled: Settlement) -> Iterator[str]:
    missed = defaultdict(list)
    for round_ in rounds:
        for owner, reason in round_.dropped.items():
            missed[owner, reason].append(round_.number)
    for (owner, reason), numbers in list(missed.items())[:_MOST_NAMED]:
        when = f"{len(numbers):,} rounds from round {numbers[0]} on" if numbers[1:] else f"round {numbers[0]}"
        yield f"{contract.owners[owner].name} is not paid for {when}: {reason}."
    if len(missed) > _MOST_NAMED:
        yield f"The ledger has {len(missed) - _MOST_NAMED:,} more such cases."
    training = contract.training
    if contract.repeatable:
        yield NO_GUARANTEE
    asked = Counter(owner for round_ in rounds for owner in round_.asked)
    counts = [spent.total() for spent in settled.spent] if training.has_one_release_a_round else asked.values()
    stopped = sum(count == training.planned_rounds for count in counts)
    if contract.owners[0].noise and stopped and training.planned_rounds < training.rounds:
        yield f"{stopped:,} of the owners stopped after {training.planned_rounds:,} rounds, at their tier's ε."
