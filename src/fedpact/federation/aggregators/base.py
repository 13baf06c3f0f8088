"""What every aggregator is asked, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats, Ints
from fedpact.federation.allowance import Allowance
from fedpact.federation.owners import Absence, Call, Owners, Replies
from fedpact.ledger.records import Attempt
from fedpact.privacy import Noise


@dataclass(frozen=True)
class Answer:
    """The owners' answers to one query, joined."""

    mean: NDArray[Any] | None
    """Of the persons' clipped vectors, with owners weighted as the contract says. None if nobody answered."""
    absent: list[Absence]
    error: float | None = None
    """The deviation of the noise on each of its numbers."""
    weight: float = 0.0
    """The sum of the senders' weights, by which several answers to one query are averaged."""
    extra_variance: float = 1.0
    """Its noise's variance, as a multiple of that in one secure sum over the same senders."""
    senders: tuple[int, ...] = ()
    """The owners whose answers are in it."""


class Aggregator(ABC):
    """Turns one query into one answer, and keeps a record of each request that it took."""

    def __init__(self, allowance: Allowance) -> None:
        self.allowance = allowance
        self.attempts: list[Attempt] = []
        """This round's."""
        self._known: dict[tuple[str, str], Floats] = {}

    def begin(self, number: int, owners: Owners) -> None:
        """Round `number` starts. What was asked in it before a crash still counts."""
        self.attempts = owners.interrupted_attempts(number)
        for attempt in self.attempts:
            self.allowance.spend(attempt.query, attempt.senders)

    @abstractmethod
    def ask(self, call: Call, asked: Ints, owners: Owners, seen: Callable[[Replies], None] | None) -> Answer:
        """Ask, and join the answers. Each single reply that the publisher may look at goes to `seen`."""

    def deviations(self, call: Call) -> Floats:
        """The noise on each number of each owner's release."""
        return self._for_each_owner(
            call, "deviation", lambda noise, samples, _: call.statistic.deviation(noise, samples)
        )

    def reaches(self, call: Call) -> Floats:
        """The greatest length of each owner's release, before noise."""
        return self._for_each_owner(call, "reach", lambda *terms: call.statistic.bounds(*terms).reach)

    def _for_each_owner(self, call: Call, what: str, of: Callable[[Noise | None, int, int | None], Any]) -> Floats:
        """Many owners have the same terms, and every round asks again."""
        if (key := (call.query.statistic, what)) not in self._known:
            kinds = [
                (o.noise and o.noise.for_share(call.quota.share), o.samples, o.rows) for o in self.allowance.owners
            ]
            found = {kind: of(*kind) for kind in set(kinds)}
            self._known[key] = np.array([found[kind] for kind in kinds])
        return self._known[key]

    def record(
        self,
        call: Call,
        cohort: Sequence[int],
        outcome: str,
        absent: Iterable[Absence] = (),
        confirmed: Sequence[int] = (),
    ) -> None:
        """Count one request against every member of the `cohort` who did not decline it."""
        declined = sorted(absence.owner for absence in absent if absence.declined)
        attempt = Attempt(
            cohort=cohort, query=call.query.statistic, outcome=outcome, declined=declined, confirmed=confirmed
        )
        self.attempts.append(attempt)
        self.allowance.spend(attempt.query, attempt.senders)
