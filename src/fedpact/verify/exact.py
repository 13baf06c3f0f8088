"""Check that a study by exact sums kept to their terms."""

from collections import Counter
from collections.abc import Iterator

from fedpact.contract.exact import contract_faults
from fedpact.identity.signatures import SignatureError
from fedpact.ledger.database import History
from fedpact.offers.records import Acceptance, AwardNotice


def exact_sum_problems(history: History) -> Iterator[str]:
    """Where a closed ledger's contract, or any request in it, breaks them. Other runs have none."""
    assert history.terms
    assert history.close
    contract = history.terms.contract
    if not contract.training.is_exact:
        return
    yield from (f"The contract is for exact sums, but has {fault}." for fault in contract_faults(contract))
    everyone, made = tuple(range(len(contract.owners))), Counter[str]()
    for round_ in filter(None, [*history.rounds, history.close.unfinished]):
        made.update(attempt.query for attempt in round_.attempts if attempt.senders)
        if any(attempt.cohort != everyone or attempt.confirmed for attempt in round_.attempts):
            yield f"Round {round_.number} asked for an exact sum of less than the whole, confirmed cohort."
    if not contract.training.exact_limits.allow(made):
        yield "The ledger has more requests for exact sums than the contract's rounds and retries."
    for round_ in history.rounds:
        if round_.asked != everyone or round_.dropped:
            yield f"Round {round_.number} went on without an owner, which exact sums forbid."
        for signed in round_.acceptances.values():
            try:
                award = signed.opened(Acceptance).award.opened(AwardNotice)
            except SignatureError:
                continue  # the check of the signatures names that
            if [peer.name for peer in award.peers] != contract.names:
                yield f"{award.name}: it accepted another cohort than the contract has."
