"""How much each owner has released, and how much more its ε allows."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from fedpact.arrays import Bools, Ints
from fedpact.contract import OwnerContract, Quota, TrainingSettings
from fedpact.ledger.records import Round


class Allowance:
    """The publisher's count of releases. Arrays go by an owner's place in the contract.

    A tier's ε holds for the planned releases, and so for any that can each be matched with a planned one of at least
    their share. Repeated attempts therefore use up the spare ones first, and then the last rounds.
    """

    def __init__(self, settings: TrainingSettings, owners: Sequence[OwnerContract]) -> None:
        self.settings, self.owners = settings, owners
        self.rounds: list[Round] = []
        planned = settings.planned_releases
        self._shares = sorted(planned, reverse=True)
        self._spent = np.zeros((len(owners), len(self._shares)), dtype=np.int64)
        self._planned = np.array([planned[share] for share in self._shares])
        self._noised = np.array([owner.noise is not None for owner in owners])
        self._asked = np.zeros(len(owners), dtype=np.int64)
        self._most_asked = np.where(self._noised, settings.planned_rounds, settings.rounds)
        self._wary = [
            place
            for place, owner in enumerate(owners)
            if owner.noise and owner.max_epsilon and owner.max_epsilon < owner.noise.epsilon(planned)
        ]
        self._reserve = self._counts(quota for quota in settings.statistics if quota.when == "at the end")
        each_round = [quota for quota in settings.statistics if quota.when == "each round"]
        self._one_round = self._counts(each_round)

    def _counts(self, quotas: Iterable[Quota]) -> Ints:
        counts = Counter[float]()
        for quota in quotas:
            counts[quota.share] += quota.count
        return np.array([counts[share] for share in self._shares])

    def spend(self, statistic: str, senders: Sequence[int]) -> None:
        """Count one release of each of `senders`."""
        self._spent[list(senders), self._shares.index(self.settings.quota(statistic).share)] += 1

    def end_round(self, round_: Round) -> None:
        """Take in a finished round, whose releases are counted already."""
        self.rounds.append(round_)
        self._asked[list(round_.asked)] += 1

    def may_be_asked(self) -> Bools:
        """An owner whose ε went on repeated attempts is asked no more, and so loses no pay."""
        return (self._asked < self._most_asked) & self._within_tier(self._one_round + self._reserve)

    def exhausted(self) -> int:
        """How many owners have rounds left, but no ε for them."""
        return int(((self._asked < self._most_asked) & ~self.may_be_asked()).sum())

    def willing(self) -> Bools:
        """Whether one more round, and all that is kept for the end, stay within each owner's `max_epsilon`."""
        return self._within_max_epsilon(self._one_round + self._reserve)

    def able(self, quota: Quota) -> Bools:
        """Whether each owner has room for one more release of this kind, beside those that are kept for the end."""
        more = (np.array(self._shares) == quota.share) + self._reserve * (quota.when != "at the end")
        return self._within_tier(more) & self._within_max_epsilon(more)

    def _within_tier(self, more: Ints) -> Bools:
        return ~self._noised | ((self._spent + more - self._planned).cumsum(axis=1) <= 0).all(axis=1)

    def _within_max_epsilon(self, more: Ints) -> Bools:
        within = np.ones(len(self.owners), dtype=bool)
        for place in self._wary:
            owner, after = self.owners[place], (self._spent[place] + more).tolist()
            assert owner.noise
            assert owner.max_epsilon
            within[place] = owner.noise.epsilon(dict(zip(self._shares, after, strict=True))) <= owner.max_epsilon
        return within
