"""How much each owner has released, and how much more its ε allows."""

from collections.abc import Sequence

import numpy as np

from fedpact.arrays import Bools
from fedpact.contract import OwnerContract, TrainingSettings
from fedpact.contract.settings import SCORE_QUERIES
from fedpact.ledger.records import Round

AT_LIMIT = "it would have passed its max_epsilon"


class Allowance:
    """The publisher's count over the finished `rounds`. Arrays go by an owner's place in the contract."""

    def __init__(self, settings: TrainingSettings, owners: Sequence[OwnerContract]) -> None:
        self.settings, self.owners = settings, owners
        self.rounds: list[Round] = []
        self.spent = np.zeros(len(owners), dtype=np.int64)
        self._asked = np.zeros_like(self.spent)
        # A tier's ε holds for the planned rounds and releases, so nobody is asked more often.
        self._most_asked = np.array([settings.planned_rounds if owner.noise else settings.rounds for owner in owners])
        self._planned = np.array([settings.most_releases if owner.noise else np.inf for owner in owners])
        self._own_limit = np.array([self._within_max_epsilon(owner) for owner in owners])
        self.most = np.minimum(self._planned, self._own_limit)
        self.kept_for_score = SCORE_QUERIES if settings.secure and settings.secure.private_statistics else 0

    def _within_max_epsilon(self, owner: OwnerContract) -> float:
        if owner.noise and owner.max_epsilon:
            within = owner.noise.rounds_within(owner.max_epsilon, self.settings.most_releases)
            return within if within < self.settings.most_releases else np.inf
        return np.inf

    def count(self, round_: Round) -> None:
        """Take a finished round in."""
        self.rounds.append(round_)
        self._asked[list(round_.asked)] += 1
        np.add.at(self.spent, round_.spenders, 1)

    def may_be_asked(self) -> Bools:
        """An owner whose ε went on repeated attempts is asked no more, and so loses no pay."""
        return (self._asked < self._most_asked) & (self.spent + self.kept_for_score < self._planned)

    def exhausted(self) -> int:
        """How many owners have rounds left, but no ε for them."""
        return int(((self._asked < self._most_asked) & ~self.may_be_asked()).sum())

    def willing(self) -> Bools:
        """Whether one more release stays within each owner's own `max_epsilon`."""
        return self.spent < self._own_limit
