"""What the publisher asks of a run's owners, wherever they are, and what they answer."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from fedpact.arrays import Floats, Ints
from fedpact.contract import Quota
from fedpact.errors import FedpactError
from fedpact.federation.statistic import Query, Statistic
from fedpact.identity.signatures import Signed
from fedpact.ledger.records import Attempt, Round


class AbsentError(FedpactError):
    """A round cannot end for want of owners. The run resumes once they are there."""


@dataclass(frozen=True)
class Call:
    """A query in round `number`, with the publisher's own copy of its statistic and the contract's quota for that."""

    number: int
    query: Query
    statistic: Statistic
    quota: Quota

    @property
    def size(self) -> int:
        """The length of an answer."""
        return self.statistic.size(self.query)


@dataclass(frozen=True)
class Replies:
    """What some owners released, each with all of its own noise: a row of `values` for each."""

    owners: Ints
    values: NDArray[Any]


@dataclass(frozen=True)
class Absence:
    """An owner whose reply did not arrive. Unless it `declined`, the request counts against its ε."""

    owner: int
    reason: str
    declined: bool = False


@dataclass(frozen=True)
class SumRequest:
    """One attempt at the sum of a cohort's messages. Each is scaled so that noise of variance 1 gives its ε."""

    attempt: int
    """Its place among the round's attempts."""
    cohort: tuple[int, ...]
    colluders: int
    longest: float
    """No honest sum is longer, whichever peers the members have confirmed."""
    grid: int | None = None
    """For an exact sum, whose messages are plain sums of vectors: those are rounded to steps of 2 to the −`grid`."""


@dataclass(frozen=True)
class CohortSum:
    """The answer to a `SumRequest`. With anyone `absent`, the masks do not cancel and there are no `values`."""

    values: Floats | None
    absent: list[Absence] = field(default_factory=list)
    confirmed: tuple[int, ...] = ()
    """How many of the others each member has confirmed. Empty if each has confirmed them all."""


class Owners(ABC):
    """A run's owners: simulated, cheating, or on a Flower grid. Each goes by its place in the contract."""

    @abstractmethod
    def replies(self, call: Call, attempt: int, asked: Ints) -> Iterator[Replies | Absence]:
        """The answer of each of `asked`, by itself."""

    @abstractmethod
    def sums(self, call: Call, requests: Sequence[SumRequest]) -> Iterator[CohortSum]:
        """The answer to each of `requests`, whose cohorts do not overlap."""

    def follow(self, rounds: Sequence[Round]) -> None:
        """Take in the `rounds` so far, before the next one."""
        return

    def interrupted_attempts(self, number: int) -> list[Attempt]:
        """What was asked in round `number` before the publisher last stopped."""
        return []

    def acceptances(self) -> dict[int, Signed]:
        """The signed acceptances of their contracts that owners have sent."""
        return {}

    def unreachable(self) -> set[int]:
        """Those who are known not to be there now."""
        return set()

    def roll_call(self) -> list[Absence]:
        """Those who cannot be sent a query now. It waits for them as for an answer, and costs nobody anything."""
        return []

    def without_contract(self, among: Sequence[int]) -> list[Absence]:
        """Those `among` them who have not accepted their contracts."""
        return []

    def note_absences(self, number: int, absent: Sequence[Absence]) -> None:
        """Keep who brought round `number` to a stop, in case the run is closed there."""
        return

    def check_quorum(self, number: int, asked: int, absent: Sequence[Absence]) -> None:
        """Raise if the round should not count without the `absent` ones."""
        return
