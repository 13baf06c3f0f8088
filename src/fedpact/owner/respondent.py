"""What leaves an owner for a query: a statistic that its contract allows, clipped, noised and in its account."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats
from fedpact.contract import OwnerContract, Quota, TrainingSettings
from fedpact.data.dataset import Examples
from fedpact.federation.holdings import Holdings
from fedpact.federation.randomness import RandomSource, SystemRandomSource
from fedpact.federation.simulation import reply_source
from fedpact.federation.statistic import Query, Statistic, UnfitError
from fedpact.owner.account import Account, Use

_ONLY_OWNER = np.zeros(1, dtype=np.int64)
_MOST_VALUES = 200_000_000  # in one answer


class Respondent:
    """A real owner with its rows, whatever carries its messages. `use` names its contract in the `account`."""

    def __init__(
        self,
        settings: TrainingSettings,
        terms: OwnerContract,
        statistics: Mapping[str, Statistic],
        examples: Examples,
        account: Account,
        use: Use,
    ) -> None:
        self._settings, self._terms, self._statistics = settings, terms, statistics
        self._account, self._use = account, use
        self.holdings = Holdings.of(examples, [len(examples)], settings, [terms])
        self.is_exact, self.samples = settings.is_exact, terms.samples

    def alone(self, query: Query, number: int, attempt: int, place: int) -> NDArray[Any]:
        """The answer with all of this owner's noise. Without noise, its `place` in the contract seeds its batches."""
        if self.is_exact:
            raise UnfitError("it was asked alone, and exact sums are over all owners or none")
        statistic, quota = self._allowed(query)

        def answer() -> bytes:
            noised = self._terms.noise is not None
            source = SystemRandomSource() if noised else reply_source(self._settings.seed, number, place, attempt)
            group = self.holdings.group(_ONLY_OWNER, statistic, quota, [source])
            return statistic.released(group, query).astype(statistic.dtype).tobytes()

        request = f"{number} {attempt} {query.sha256()}"
        return np.frombuffer(self._account.release(self._use_for(quota), request, answer), statistic.dtype)

    def in_a_sum(
        self, query: Query, request: str, variance: float, mask: Callable[[Floats], bytes], claim: Callable[[], None]
    ) -> bytes:
        """The answer, scaled so that noise of variance 1 would cover it, with noise of that `variance`, under `mask`.

        An exact sum has neither scale nor noise. `claim` is called before a new `request` spends anything, and may
        refuse it.
        """
        statistic, quota = self._allowed(query)

        def answer() -> bytes:
            source: RandomSource = SystemRandomSource()
            group = self.holdings.group(_ONLY_OWNER, statistic, quota, [source])
            (mean,) = statistic.means(group, query).astype(np.float64)
            if self.is_exact:
                return mask(mean * self.samples)
            scaled = mean / statistic.deviation(group.noise, self._terms.samples)
            return mask(scaled + np.sqrt(variance) * source.normal(len(scaled)))

        return self._account.release(self._use_for(quota), request, answer, claim)

    def _allowed(self, query: Query) -> tuple[Statistic, Quota]:
        """Nothing here looks at a row, so a refusal tells nothing and costs nothing."""
        try:
            quota = self._settings.quota(query.statistic)
        except LookupError as error:
            raise UnfitError(str(error)) from None
        if (statistic := self._statistics.get(query.statistic)) is None:
            raise UnfitError(f"its fedpact has no statistic {query.statistic!r:.40}")
        if not 0 < statistic.size(query) <= _MOST_VALUES:
            raise UnfitError("its answer would be empty, or too long")
        return statistic, quota

    def _use_for(self, quota: Quota) -> Use:
        return self._use.for_quota(quota)
