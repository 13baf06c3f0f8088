"""A query holds the model. Of those who are not to get that, only owners who go on training are sent any."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from fedpact.contract.stopping import earns_model
from fedpact.flower.messages import REFUSED
from fedpact.ledger.records import AT_LIMIT, Round

STOPPED = "it was sent nothing, as it had stopped training and the model is not shared with it"
MOST_MISSED = 3  # rounds in a row, so that an owner can restart its machine


def stopped_owners(rounds: Sequence[Round]) -> set[int]:
    """Those who are at their limit, or have missed too many rounds.

    A crash can make an honest owner refuse one request, so a refusal is forgiven after a round that it gave.
    """
    given, stopped = defaultdict[int, list[bool]](list), set[int]()
    for round_ in rounds:
        for owner in round_.asked:
            reason, before = round_.dropped.get(owner), given[owner]
            refused = reason is not None and reason.startswith(REFUSED) and not any(before[-1:])
            before.append(reason is None)
            if reason == AT_LIMIT or refused or before[-MOST_MISSED:] == [False] * MOST_MISSED:
                stopped.add(owner)
    return stopped


def forfeiting_owners(rounds: Sequence[Round], planned: int) -> set[int]:
    """Those who have sent nothing in so many of their `planned` rounds that they can no longer earn a shared model."""
    idle = Counter(owner for round_ in rounds for owner in round_.declined)
    return {owner for owner, count in idle.items() if not earns_model(planned - count, planned)}
