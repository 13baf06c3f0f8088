"""The publisher sees only the sum of a cohort's messages, so each owner adds only a share of the noise."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy import special
from torch import Tensor

from fedpact.algorithms.sgd.server import Absence, Server, Updates
from fedpact.arrays import Ints
from fedpact.federation.aggregators.base import Aggregate, Aggregator, Owners, Query, SumRequest
from fedpact.federation.allowance import Allowance
from fedpact.ledger.records import Attempt, Round
from fedpact.privacy.sharing import sum_variance

Cohort = tuple[int, ...]
IMPOSSIBLE = "its message was far longer than its clip and noise allow"
_NOISE_MARGIN = 3  # times the longest honest noise. Less than that is for the audits to flag.
_MOST_FAULTS = 2  # rounds that an owner may spoil for others, before it is only ever asked alone


@dataclass(frozen=True)
class Total:
    """The sum of all cohorts' sums. Each owner's mean stands in it with a weight, and `weight` is their sum."""

    values: Tensor
    weight: float
    variance: float
    """Of the noise on each of `values`."""
    senders: int


class SecureAggregator(Aggregator):
    """Asks all owners as one cohort, and asks again when that gives no sum.

    If someone is missing, the others are asked again without it. If a sum is impossible, each half of the cohort is
    asked, until the sender stands alone. Every attempt costs its members ε, so an owner who spoiled the last round is
    asked by itself, with all of its own noise. In an open round everyone is.
    """

    def __init__(self, allowance: Allowance) -> None:
        super().__init__(allowance)
        assert allowance.settings.secure
        self._terms = allowance.settings.secure
        privacy = [owner.noise.mechanism for owner in allowance.owners if owner.noise]
        pairs = list(zip(privacy, allowance.owners, strict=True))
        self._deviations = np.array([own.deviation(owner.samples) for own, owner in pairs])
        reaches = {(own, owner.samples, owner.rows or owner.samples) for own, owner in pairs}
        reach_of = {kind: kind[0].reach(*kind[1:]) for kind in reaches}
        self._reaches = np.array([reach_of[own, o.samples, o.rows or o.samples] for own, o in pairs]) / self._deviations
        self._pooled_weights = np.array([own.pooled_weight(owner.samples) for own, owner in pairs])

    def begin(self, number: int, owners: Owners) -> None:
        self.attempts = owners.interrupted_attempts(number)
        self._absent: dict[int, Absence] = {}
        self._left = self.allowance.most - self.allowance.spent
        for attempt in self.attempts:
            self._left[attempt.senders] -= 1
        rounds = self.allowance.rounds
        faults = Counter(owner for round_ in rounds for owner in _spoilers(round_))
        self._apart = {owner for owner, count in faults.items() if count >= _MOST_FAULTS} | owners.unreachable()
        self._impossible = Counter(a.cohort for round_ in rounds for a in round_.attempts if a.outcome == "impossible")
        self._apart |= {*rounds[-1].dropped, *_spoilers(rounds[-1])} if rounds else set()

    def aggregate(
        self, number: int, asked: Ints, owners: Owners, server: Server, observe: Callable[[Updates], None]
    ) -> Aggregate:
        def seen_alone(owner: int, values: Tensor) -> None:
            observe(Updates(np.array([owner]), (values * self._deviations[owner]).to(server.parameters)[None]))

        total = self.total(number, asked, owners, server, "update", len(server.parameters), seen_alone)
        absent = [self._absent[owner] for owner in asked.tolist() if owner in self._absent]
        if total is None:
            return Aggregate(None, absent)
        # A sum of several cohorts has more noise than one would, and counts that much less.
        noisier = total.variance / sum_variance(total.senders, self._terms.colluders)
        step = min(1.0, 1 / noisier / self.allowance.settings.open_weight(noisier))
        return Aggregate((total.values * (step / total.weight)).to(server.parameters), absent)

    def total(
        self,
        number: int,
        asked: Ints,
        owners: Owners,
        server: Server,
        query: Query,
        size: int,
        seen_alone: Callable[[int, Tensor], None] | None = None,
    ) -> Total | None:
        """The answer to `query` of as many of `asked` as will give one. None if nobody does."""
        weights = 1 / self._deviations if query == "update" else self._pooled_weights
        values, weight, variance, senders = torch.zeros(size, dtype=torch.float64), 0.0, 0.0, 0
        for cohort, part in self._sums(number, asked, owners, server, query, size):
            if seen_alone and len(cohort) == 1:
                seen_alone(cohort[0], part)
            values += part
            weight += float(weights[list(cohort)].sum())
            variance += float(sum_variance(len(cohort), self._terms.colluders))
            senders += len(cohort)
        return Total(values, weight, variance, senders) if senders else None

    def _sums(
        self, number: int, asked: Ints, owners: Owners, server: Server, query: Query, size: int
    ) -> Iterator[tuple[Cohort, Tensor]]:
        is_open = query == "update" and number in self._terms.open_rounds
        apart = set(asked.tolist()) if is_open else self._apart
        cohorts = self._trusted_parts(tuple(owner for owner in asked.tolist() if owner not in apart))
        cohorts += [(owner,) for owner in asked.tolist() if owner in apart]
        while cohorts := [able for cohort in cohorts if (able := self._able(cohort, query))]:
            requests = [
                SumRequest(number, place, cohort, self._terms.colluders, query, size, self._longest(cohort, size))
                for place, cohort in enumerate(cohorts, len(self.attempts))
            ]
            cohorts = []
            for request, answer in zip(requests, owners.sums(requests, server), strict=True):
                cohort, values = request.cohort, answer.values
                self._absent |= {absence.owner: absence for absence in answer.absent}
                if values is None:
                    self._record(request, "incomplete", answer.absent)
                    cohorts.append(cohort)
                elif values.norm() <= request.longest:
                    self._record(request, "summed")
                    yield cohort, values.cpu()
                else:
                    self._record(request, "impossible")
                    if len(cohort) == 1:
                        self._absent[cohort[0]] = Absence(cohort[0], IMPOSSIBLE)
                    cohorts += _halves(cohort)

    def _trusted_parts(self, cohort: Cohort) -> list[Cohort]:
        """A sender of garbage may behave in every half. So a cohort that has failed again and again stays halved."""
        if len(cohort) < 2 or self._impossible[cohort] < _MOST_FAULTS:
            return [cohort]
        return [part for half in _halves(cohort) for part in self._trusted_parts(half)]

    def _able(self, cohort: Cohort, query: Query) -> Cohort:
        """Those who have not failed in this round, and whose ε allows one more message."""
        kept = 0 if query == "score" else self.allowance.kept_for_score
        return tuple(owner for owner in cohort if owner not in self._absent and self._left[owner] > kept)

    def _longest(self, cohort: Cohort, size: int) -> float:
        """Clipping bounds the data, and χ² the noise. A query is scaled like an update, so the same bound holds."""
        noise = math.sqrt(sum_variance(len(cohort), self._terms.colluders) * special.chdtri(size, 1e-12))
        return float(self._reaches[list(cohort)].sum()) + _NOISE_MARGIN * noise

    def _record(self, request: SumRequest, outcome: str, absent: Iterable[Absence] = ()) -> None:
        declined = sorted(absence.owner for absence in absent if absence.declined)
        self.attempts.append(Attempt(cohort=request.cohort, query=request.query, outcome=outcome, declined=declined))
        self._left[self.attempts[-1].senders] -= 1


def _halves(cohort: Cohort) -> list[Cohort]:
    return [cohort[: len(cohort) // 2], cohort[len(cohort) // 2 :]]


def _spoilers(round_: Round) -> set[int]:
    """Those who cost others an attempt. If both of a pair behave when they are asked alone, both count."""
    found = set()
    impossible = [set(attempt.cohort) for attempt in round_.attempts if attempt.outcome == "impossible"]
    for cohort in impossible:
        if len(cohort) <= 2 and not any(other < cohort for other in impossible):
            found |= cohort
    for attempt in round_.attempts:
        if attempt.outcome == "incomplete" and len(attempt.cohort) > 1:
            found |= set(attempt.cohort) & set(round_.dropped)
    return found
