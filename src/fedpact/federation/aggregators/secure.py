"""The publisher sees only the sum of a cohort's messages, so each owner adds only a share of the noise."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import special

from fedpact.arrays import Floats, Ints
from fedpact.federation.aggregators.base import Aggregator, Answer
from fedpact.federation.allowance import Allowance
from fedpact.federation.owners import Absence, Call, Owners, Replies, SumRequest
from fedpact.ledger.records import Round
from fedpact.privacy.sharing import sum_variance

Cohort = tuple[int, ...]
IMPOSSIBLE = "its message was far longer than its clip and noise allow"
_NOISE_MARGIN = 3  # times the longest honest noise. Less than that is for the audits to flag.
_MOST_FAULTS = 2  # rounds that an owner may spoil for others, before it is only ever asked alone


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

    def begin(self, number: int, owners: Owners) -> None:
        super().begin(number, owners)
        self._absent: dict[int, Absence] = {}
        rounds = self.allowance.rounds
        faults = Counter(owner for round_ in rounds for owner in _spoilers(round_))
        self._apart = {owner for owner, count in faults.items() if count >= _MOST_FAULTS} | owners.unreachable()
        self._impossible = Counter(a.cohort for round_ in rounds for a in round_.attempts if a.outcome == "impossible")
        self._apart |= {*rounds[-1].dropped, *_spoilers(rounds[-1])} if rounds else set()

    def ask(self, call: Call, asked: Ints, owners: Owners, seen: Callable[[Replies], None] | None) -> Answer:
        """An owner's mean stands in a sum with the weight 1/deviation, since it was scaled to noise of variance 1."""
        deviations = self.deviations(call)
        total, weight, variance, senders = np.zeros(call.size), 0.0, 0.0, list[int]()
        for cohort, part, noise in self._sums(call, asked, owners):
            if seen and len(cohort) == 1:
                seen(Replies(np.array(cohort), (part * deviations[cohort[0]]).astype(call.statistic.dtype)[None]))
            total += part
            weight += float((1 / deviations[list(cohort)]).sum())
            variance += noise
            senders += cohort
        absent = [self._absent[owner] for owner in asked.tolist() if owner in self._absent]
        if not senders:
            return Answer(None, absent)
        extra_variance = variance / self._variance(len(senders))
        return Answer(total / weight, absent, math.sqrt(variance) / weight, weight, extra_variance, tuple(senders))

    def _sums(self, call: Call, asked: Ints, owners: Owners) -> Iterator[tuple[Cohort, Floats, float]]:
        """Each sum that came about, with the variance of its noise."""
        is_open = call.quota.when == "each round" and call.number in self._terms.open_rounds
        apart = set(asked.tolist()) if is_open else self._apart
        cohorts = self._trusted_parts(tuple(owner for owner in asked.tolist() if owner not in apart))
        cohorts += [(owner,) for owner in asked.tolist() if owner in apart]
        while cohorts := self._able(call, cohorts):
            requests = [
                SumRequest(place, cohort, self._terms.colluders, self._longest(call, cohort, len(cohort)))
                for place, cohort in enumerate(cohorts, len(self.attempts))
            ]
            cohorts = []
            for request, answer in zip(requests, owners.sums(call, requests), strict=True):
                cohort, values = request.cohort, answer.values
                variance = self._variance(len(cohort), answer.confirmed)
                self._absent |= {absence.owner: absence for absence in answer.absent}
                if values is None:
                    self.record(call, cohort, "incomplete", answer.absent)
                    cohorts.append(cohort)
                elif math.sqrt(np.einsum("n,n", values, values)) <= self._longest(call, cohort, variance):
                    self.record(call, cohort, "summed", confirmed=answer.confirmed)
                    yield cohort, values, variance
                else:
                    self.record(call, cohort, "impossible")
                    if len(cohort) == 1:
                        self._absent[cohort[0]] = Absence(cohort[0], IMPOSSIBLE)
                    cohorts += _halves(cohort)

    def _trusted_parts(self, cohort: Cohort) -> list[Cohort]:
        """A sender of garbage may behave in every half. So a cohort that has failed again and again stays halved."""
        if len(cohort) < 2 or self._impossible[cohort] < _MOST_FAULTS:
            return [cohort]
        return [part for half in _halves(cohort) for part in self._trusted_parts(half)]

    def _able(self, call: Call, cohorts: list[Cohort]) -> list[Cohort]:
        """Of each cohort, those who have not failed in this round, and whose ε allows one more message."""
        able = self.allowance.able(call.quota)
        able[list(self._absent)] = False
        return [members for cohort in cohorts if (members := tuple(owner for owner in cohort if able[owner]))]

    def _variance(self, cohort: int, confirmed: Sequence[int] = ()) -> float:
        return float(sum_variance(cohort, self._terms.colluders, self.allowance.settings.owners_per_person, confirmed))

    def _longest(self, call: Call, cohort: Cohort, variance: float) -> float:
        """Clipping bounds the data, and χ² the noise."""
        noise = math.sqrt(variance * special.chdtri(call.size, 1e-12))
        members = list(cohort)
        return float((self.reaches(call)[members] / self.deviations(call)[members]).sum()) + _NOISE_MARGIN * noise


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
