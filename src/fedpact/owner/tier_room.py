"""What each tier of an offer would do to an account. No row is read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from fedpact.owner.account import Account, Use
from fedpact.owner.dealing import Dealing
from fedpact.owner.privacy_price import JOBS_AHEAD, privacy_cost


@dataclass(frozen=True)
class TierRoom:
    """A tier's own `epsilon`, and the account's `before` and `after` it. With no noise, those are infinite."""

    tier: str | None
    epsilon: float
    before: float
    after: float
    limit: float | None
    delta: float

    @property
    def fits(self) -> bool:
        """Whether the lifetime limit has room for it."""
        return self.limit is None or self.after <= self.limit

    def cost(self, leak_price: float, jobs_ahead: int = JOBS_AHEAD) -> float:
        """Of a tier with noise. It rises as the account fills."""
        return privacy_cost(leak_price, self.epsilon, self.before, self.after, self.limit, self.delta, jobs_ahead)


def planned_uses(dealing: Dealing, tier: str | None) -> list[Use]:
    """All that is yet to be released, if a bid wins that `tier`."""
    is_due = dealing.appraisal and not account_of(dealing).holds(dealing.kept.contract_id)
    appraisal = [dealing.appraisal] if dealing.appraisal and is_due else []
    return [*appraisal, dealing.training_with(dealing.terms.tiers.get(tier or ""))]


def tier_rooms(dealing: Dealing, beside: Sequence[Use] = ()) -> list[TierRoom]:
    """For each tier on offer, the least ε first. What is reserved counts as spent, and so does what is `beside`."""
    account, terms = account_of(dealing), dealing.terms
    before, (limit, delta) = account.epsilon_with(*beside), account.limit()
    rooms = [
        TierRoom(
            tier,
            terms.epsilon(tier) if tier and tier in terms.tiers else math.inf,
            before,
            account.epsilon_with(*beside, *planned_uses(dealing, tier)),
            limit,
            delta,
        )
        for tier in dict.fromkeys(tier for _, tier in dealing.kept.invitation.on_offer)
    ]
    return sorted(rooms, key=lambda room: room.epsilon)


def account_of(dealing: Dealing) -> Account:
    """The one that it spends from, whether or not it has a snapshot yet."""
    return Account(dealing.home, dealing.choices.account)
