"""A study is made of parts, such as a table and a regression. Each asks for totals over all persons."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from fedpact.algorithms.study.statistic import StudyStatistic
from fedpact.arrays import Floats
from fedpact.contract import Quota, StudyTerms
from fedpact.federation.statistic import Arrays
from fedpact.studies.variables import Variables


@dataclass(frozen=True)
class Total:
    """The sum of the vectors of all persons whose owner answered, and of the publisher's."""

    values: Floats
    noise: float
    """The deviation on each number. It is 0 for exact sums."""
    share: float = 1.0
    """The share of the study's rows that it stands for. It is below 1 if an owner was missing."""


Ask = Callable[[str, Arrays], Total | None]
"""Takes a statistic's name and its query's arrays. It gives None if nobody answered."""


@dataclass(frozen=True)
class StudySetting:
    """All that is public before the first round."""

    terms: StudyTerms
    variables: Variables
    sites: Mapping[str, int]
    """The stated number of rows of each who brings some."""
    rounds: int
    most_rows: float = 1
    """The most rows that one person should count for. It is 1 where each row is a person."""
    seed: int = 0

    @property
    def by_person(self) -> bool:
        """Whether a person may have several rows."""
        return self.most_rows > 1


class Part(ABC):
    """Register one in `PARTS`."""

    STATISTICS: ClassVar[Mapping[str, type[StudyStatistic]]]

    def __init__(self, setting: StudySetting) -> None:
        self.setting = setting

    @classmethod
    @abstractmethod
    def rounds_needed(cls, terms: StudyTerms) -> int:
        """0 if the study does not have this part."""

    @classmethod
    @abstractmethod
    def quotas(cls, terms: StudyTerms, rounds: int) -> Sequence[Quota]:
        """In a study of so many `rounds`."""

    @abstractmethod
    def play(self, number: int, ask: Ask) -> None:
        """Round `number`, counted from 1."""

    @abstractmethod
    def state(self) -> Arrays:
        """All that later rounds and the result depend on."""

    @abstractmethod
    def restore(self, state: Arrays) -> None:
        """Go back to what `state` gave."""

    @abstractmethod
    def result(self) -> Mapping[str, Any]:
        """Its fields of a `StudyResult`. The run may have been closed after any round."""
