"""A part that takes a few looks, and then asks one query again and again and averages the answers.

Many small releases cost no more noise than one large one. They keep an owner's ε in step with its pay, and a secure
sum's spare attempts, each as large as the largest release, stay a small part of the budget.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedpact.algorithms.study.part import Ask, Part, StudySetting, Total
from fedpact.algorithms.study.regression.part import Regression
from fedpact.contract import Quota, StudyTerms
from fedpact.federation.statistic import Arrays

ROUNDS_ALONE = 4
UNFINISHED = "The study ended before this was found."
_RELEASES = 20
_BESIDE_A_REGRESSION = 0.25  # of the regression's budget


class AveragingPart(Part):
    """It has one statistic. Its state is a dictionary of arrays."""

    def __init__(self, setting: StudySetting) -> None:
        super().__init__(setting)
        self._state = dict[str, Any]()

    @classmethod
    def quotas(cls, terms: StudyTerms, rounds: int) -> Sequence[Quota]:
        (name,), share = cls.STATISTICS, _BESIDE_A_REGRESSION if Regression.rounds_needed(terms) else 1.0
        return [Quota(statistic=name, count=math.ceil(_RELEASES / rounds), share=share)]

    @abstractmethod
    def query(self) -> Arrays:
        """What is asked next."""

    @abstractmethod
    def take(self, total: Total) -> None:
        """The answer to that, scaled up as if every owner had given it."""

    def play(self, number: int, ask: Ask) -> None:
        (quota,) = self.quotas(self.setting.terms, self.setting.rounds)
        for _ in range(quota.count):
            if total := ask(quota.statistic, self.query()):
                self._state["noise"] = total.noise / total.share
                self.take(Total(total.values / total.share, total.noise / total.share, total.share))

    def state(self) -> Arrays:
        return {key: np.array(value, dtype=float) for key, value in self._state.items()}

    def restore(self, state: Arrays) -> None:
        self._state = {key: array if array.ndim else float(array) for key, array in state.items()}

    def _kept(self, name: str) -> list[Any]:
        """All that `_keep` was given under this name."""
        count = sum(key.rpartition(" #")[0] == name for key in self._state)
        return [self._state[f"{name} #{place}"] for place in range(count)]

    def _keep(self, **values: Any) -> None:
        self._state |= {f"{name} #{len(self._kept(name))}": value for name, value in values.items()}

    def _average(self, total: Total) -> None:
        """An answer counts by its precision."""
        state, weight = self._state, total.noise**-2 if total.noise else 1.0
        state["sum"] = state.get("sum", 0.0) + weight * total.values
        state["weight"] = state.get("weight", 0.0) + weight
        state["share"] = max(state.get("share", 0.0), total.share)

    def _mean(self) -> Total | None:
        """It stands for the most rows that answered at once, so an owner who never did is not counted."""
        if "sum" not in (state := self._state):
            return None
        noise = state["weight"] ** -0.5 if state["noise"] else 0.0
        return Total(state["sum"] / state["weight"] * state["share"], noise * state["share"], state["share"])

    def _noise_after(self, looks: int) -> float:
        """What `_mean` will have."""
        return float(self._state["noise"] / math.sqrt(_RELEASES - looks))
