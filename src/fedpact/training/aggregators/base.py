"""What every aggregator is asked, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from fedpact.basics import Ints
from fedpact.training.server import Absence, Server, Updates


class Owners(Protocol):
    """A run's owners, wherever they are: simulated, cheating, or on a Flower grid."""

    def replies(self, number: int, asked: Ints, server: Server) -> Iterator[Updates | Absence]:
        """Round `number`'s answer from each of `asked`."""


@dataclass(frozen=True)
class Aggregate:
    """A round's joined update, or None if no update could be used, and who is missing from it."""

    update: Tensor | None
    absent: list[Absence]


class Aggregator(ABC):
    """Turns one round into one update of the model."""

    @abstractmethod
    def aggregate(
        self, number: int, asked: Ints, owners: Owners, server: Server, observe: Callable[[Updates], None]
    ) -> Aggregate:
        """Ask the owners, and join their answers. Each single update that the publisher may see goes to `observe`."""
