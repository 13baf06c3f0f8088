"""All owners in one process."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from fedpact.arrays import Floats, Ints
from fedpact.federation.holdings import Holdings
from fedpact.federation.masks import WORDS, from_words, to_words
from fedpact.federation.owners import Call, CohortSum, Owners, Replies, SumRequest
from fedpact.federation.randomness import RandomSource, SecretRandomSource
from fedpact.privacy.sharing import noise_share

_NOISE_STREAM = 2**31 + 1  # of random numbers, apart from every owner's and the publisher's


@dataclass(frozen=True)
class Simulation(Owners):
    """Honest owners, who have confirmed all their peers. Their randomness is from the `secret`, or else the `seed`."""

    holdings: Holdings
    seed: int
    owners_per_person: int = 1
    secret: bytes | None = field(default=None, repr=False)

    def source(self, *stream: int) -> RandomSource:
        """The randomness of one `stream`, such as a round and an owner."""
        return SecretRandomSource(self.secret, *stream) if self.secret else RandomSource(self.seed, *stream)

    def share(self, request: SumRequest) -> float:
        """The variance that each member adds to the sum."""
        return float(noise_share(len(request.cohort), request.colluders, self.owners_per_person))

    def replies(self, call: Call, attempt: int, asked: Ints) -> Iterator[Replies]:
        """A few owners at a time, so that memory does not grow with their number."""
        for owners in self._batches(call, asked):
            sources = [self.source(*_reply_stream(call.number, owner, attempt)) for owner in owners.tolist()]
            group = self.holdings.group(owners, call.statistic, call.quota, sources)
            yield Replies(owners, call.statistic.released(group, call.query.to(owners)))

    def sums(self, call: Call, requests: Sequence[SumRequest]) -> Iterator[CohortSum]:
        """Masks cancel, so they are left out."""
        for request in requests:
            if request.grid is None:
                yield CohortSum(self.partial_sum(call, request, request.cohort))
            else:
                yield CohortSum(self._exact_sum(call, request, 2.0**request.grid))

    def _exact_sum(self, call: Call, request: SumRequest, scale: float) -> Floats:
        """Each owner rounds as a real one does, so both give the same bits."""
        total = np.zeros(call.size, WORDS[64])
        for owner in request.cohort:
            source = self.source(call.number, owner, request.attempt)
            group = self.holdings.group(np.array([owner]), call.statistic, call.quota, [source])
            total += to_words(call.statistic.means(group, call.query)[0] * group.samples[0], scale, 64)
        return from_words(total, scale)

    def partial_sum(self, call: Call, request: SumRequest, members: Sequence[int]) -> Floats:
        """What some `members` of the cohort add to its sum. Their shares of noise are drawn as one."""
        total = np.zeros(call.size)
        for owners in self._batches(call, np.array(members, dtype=np.int64)):
            sources = [self.source(call.number, owner, request.attempt) for owner in owners.tolist()]
            group = self.holdings.group(owners, call.statistic, call.quota, sources)
            scales = [1 / call.statistic.deviation(group.noise, samples) for samples in group.samples]
            total += np.einsum("o,on->n", scales, call.statistic.means(group, call.query))
        variance = len(members) * self.share(request)
        source = self.source(call.number, _NOISE_STREAM, request.attempt)
        return total + math.sqrt(variance) * source.normal(len(total))

    def _batches(self, call: Call, asked: Ints) -> Iterator[Ints]:
        """Owners with one noise and similar sizes, so that little of a batch is padding."""
        samples, alike = self.holdings.samples, defaultdict(list)
        for owner in sorted(asked.tolist(), key=lambda owner: -samples[owner]):
            alike[self.holdings.noises[owner]].append(owner)
        for noise, owners in alike.items():
            start = 0
            while start < len(owners):
                size = call.statistic.owners_at_once(noise, samples[owners[start]])
                yield np.array(owners[start : start + size])
                start += size


def reply_source(seed: int, number: int, owner: int, attempt: int) -> RandomSource:
    """The seeded stream of one owner's reply in round `number`."""
    return RandomSource(seed, *_reply_stream(number, owner, attempt))


def _reply_stream(number: int, owner: int, attempt: int) -> tuple[int, ...]:
    return (number, owner, attempt) if attempt else (number, owner)
