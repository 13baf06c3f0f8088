"""What the statements of release 0.1 left out or overstated, which is no fault of the publisher's."""

from fedpact.ledger.statements import Statement


def completed(told: Statement, right: Statement) -> Statement:
    """A statement from a ledger of format 1, with the `right` one's values wherever that release could not give them.

    It stated no δ and no ε for a replaced record, gave its reasons with other figures, and had an accountant that
    overstated ε at the extremes.
    """
    overstated = (right.epsilon or 0) > 50 or (right.delta or 1) < 1e-10
    changes: dict[str, object] = {"why": right.why}
    for key in ("epsilon", "epsilon_replaced", "delta"):
        stated, due = getattr(told, key), getattr(right, key)
        is_left_out = stated is None and key != "epsilon"
        if is_left_out or (overstated and stated is not None and due is not None and stated > due):
            changes[key] = due
    return told.model_copy(update=changes)
