"""What every aggregator is asked, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from torch import Tensor

from fedpact.algorithms.sgd.server import Absence, Server, Updates
from fedpact.arrays import Ints
from fedpact.federation.allowance import Allowance
from fedpact.identity.signatures import Signed
from fedpact.ledger.records import Attempt

Query = Literal["update", "means", "spreads", "score"]


@dataclass(frozen=True)
class SumRequest:
    """A call for the sum of a cohort's messages. Each is scaled so that noise of variance 1 gives its sender's ε."""

    number: int
    attempt: int
    """Its place among the round's requests."""
    cohort: tuple[int, ...]
    colluders: int
    query: Query
    size: int
    longest: float
    """No honest sum is longer."""


@dataclass(frozen=True)
class CohortSum:
    """The answer to a `SumRequest`. With anyone `absent`, the masks do not cancel and there are no `values`."""

    values: Tensor | None
    absent: list[Absence] = field(default_factory=list)


class Owners(ABC):
    """A run's owners, wherever they are: simulated, cheating, or on a Flower grid."""

    @abstractmethod
    def replies(self, number: int, asked: Ints, server: Server) -> Iterator[Updates | Absence]:
        """Round `number`'s answer from each of `asked`."""

    @abstractmethod
    def sums(self, requests: Sequence[SumRequest], server: Server) -> Iterator[CohortSum]:
        """The answer to each of `requests`, whose cohorts do not overlap."""

    def interrupted_attempts(self, number: int) -> list[Attempt]:
        """What was asked in round `number` before the publisher last stopped."""
        return []

    def acceptances(self) -> dict[int, Signed]:
        """The signed acceptances of their contracts that owners have sent."""
        return {}

    def unreachable(self) -> set[int]:
        """Those who are known not to be there now."""
        return set()

    def check_quorum(self, number: int, asked: int, absent: Sequence[Absence]) -> None:
        """Raise if the round should not count without the `absent` ones."""
        return


@dataclass(frozen=True)
class Aggregate:
    """A round's joined update, or None if no update could be used, and who is missing from it."""

    update: Tensor | None
    absent: list[Absence]


class Aggregator(ABC):
    """Turns one round into one update of the model."""

    def __init__(self, allowance: Allowance) -> None:
        self.allowance = allowance
        self.attempts: list[Attempt] = []
        """This round's, if an owner can be asked more than once in it."""

    def begin(self, number: int, owners: Owners) -> None:
        """Round `number` starts."""
        return

    @abstractmethod
    def aggregate(
        self, number: int, asked: Ints, owners: Owners, server: Server, observe: Callable[[Updates], None]
    ) -> Aggregate:
        """Ask the owners, and join their answers. Each single update that the publisher may see goes to `observe`."""
