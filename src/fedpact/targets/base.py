"""All that depends on the kind of label."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats, Ints
from fedpact.errors import InputError
from fedpact.tables import Cell, natural_order
from fedpact.tables.table import UnitFault

Array = NDArray[Any]
LossName = Literal["softmax", "sigmoid", "squared", "hazard"]
Cuts = tuple[float, float]


@dataclass(frozen=True)
class PublicLabels:
    """What a target is inferred from: the cells of the label's `column` in the public rows, and the stated `names`."""

    column: str
    publisher: Sequence[Cell]
    test: Sequence[Cell]
    names: tuple[str, ...] | None = None
    test_is_stated: bool = False
    """Whether the user chose the test rows. A name that only those have is then likelier wrong than rare."""
    time_column: str | None = None


@dataclass(frozen=True)
class LabelCells:
    """The labels of some rows, to be read."""

    column: str
    cells: Sequence[Cell]
    numbers: Callable[[UnitFault], Floats]
    """Reads them as any column of numbers is read, with NaN for a missing one."""
    bad: Callable[[int, str], None]
    """Takes a bad row's index, and what is wrong as the rest of a sentence that starts with the row."""
    beside: Callable[[str], "LabelCells"]
    """The same rows' cells in another column."""
    section: str = ""
    """Where whoever holds these rows can state the classes, for messages. An owner cannot."""

    def lacking(self, row: int) -> None:
        """Report a row with no label."""
        self.bad(row, f"has no {self.column}. Give one, or remove the row.")

    def unknown(self, row: int, name: str, names: Sequence[str]) -> None:
        """Report a row whose label is none of the target's `names`."""
        known = ", ".join(repr(name[:40]) for name in names[:10]) + " and more" * (len(names) > 10)
        key = f" The list of classes is public: to add one, state {self.section}.classes." * bool(self.section)
        words = f"has the class {name[:80]!r}, which is none of the publisher's: {known}."
        self.bad(row, f"{words} Write one of those, or remove the row.{key}")


@dataclass(frozen=True)
class Target(ABC):
    """A kind of label, with what the public rows have shown of it.

    `labels` are as they were read: one number for each row. `encoded` labels are what `encode` makes of those for a
    model. `outputs` are a model's, as (..., examples, width), so that many models are scored at once.
    """

    task: ClassVar[str]
    """Its name in `training.task`."""
    loss: ClassVar[LossName]
    metrics: ClassVar[tuple[str, ...]]
    """Those that it can be scored by. The first is the default."""
    dtype: ClassVar[type[np.generic]]
    """Of its labels."""
    wording: ClassVar[str]
    """What a label is, for people. Its `names` may follow."""
    one_per_row: ClassVar[bool] = True
    """Whether a row has one value, as appraisals and stated columns need."""

    names: tuple[str, ...] = ()
    """What each output stands for, if that has a name."""
    shares: tuple[float, ...] = ()
    """The share of the public rows that have each name. None is zero."""

    @property
    def width(self) -> int:
        """How many outputs a model has."""
        return len(self.names) or 1

    @property
    def time_column(self) -> str | None:
        """The second column that a label is read from, if it has a time. That is never an input."""
        return None

    # Parsing

    @classmethod
    def class_of(cls, cell: Cell) -> str:
        """What rows are grouped by as they are split, before any is read. "" if they have no classes."""
        return ""

    @classmethod
    def refuse_unfit(cls, cells: Sequence[Cell], column: str) -> None:
        """Raise `InputError` if these labels, of which none is private, must be meant for another task."""
        return

    @classmethod
    @abstractmethod
    def infer(cls, public: PublicLabels) -> Self:
        """The target that can `read`. Its shares and its scaling come with `fitted`."""

    @classmethod
    @abstractmethod
    def stated(cls, column: str, values: Sequence[Any] | None, names: tuple[str, ...] | None) -> Self:
        """The target where no row is public, from the label's `values` in `training.columns` and the stated `names`."""

    @abstractmethod
    def read(self, labels: LabelCells) -> Array:
        """Each row's label, from its cell alone. That of a bad row means nothing."""

    # What a model learns

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """The fields of an `Encoder` that hold it."""

    @abstractmethod
    def fitted(self, labels: Array) -> Self:
        """This target with the shares or the scaling of these public `labels`."""

    @abstractmethod
    def encode(self, labels: Array) -> Array:
        """The labels as the loss takes them."""

    @abstractmethod
    def made_up(self, count: int, rng: np.random.Generator) -> Array:
        """Labels to try a model on, where no row is public."""

    @abstractmethod
    def flipped(self, encoded: Array) -> Array:
        """Encoded labels that are all wrong, for a simulated cheat."""

    def amounts(self, labels: Array) -> Floats | None:
        """The labels, if they are amounts in a unit that an owner could get wrong."""
        return None

    def outcomes(self, labels: Array) -> Array:
        """What the label's own column says: the labels without their times."""
        return labels

    def times(self, labels: Array) -> Floats | None:
        """What the `time_column` says."""
        return None

    @property
    def stated_range(self) -> tuple[float, float] | None:
        """Of labels that are amounts, in a target that was `stated`."""
        return None

    @property
    def label_ends(self) -> tuple[float, float]:
        """What labels that are no classes lie between, in a target that was `stated`."""
        return self.stated_range or (0.0, 1.0)

    # The link

    @abstractmethod
    def expected(self, outputs: Array) -> Array:
        """The probability of each of `names`, or the number in the label's unit, as (..., examples, width)."""

    def outputs_for(self, numbers: Floats) -> Floats:
        """The inverse of `expected`, where there are no `names`."""
        return np.asarray(self.encode(numbers), np.float64)

    @abstractmethod
    def decide(self, outputs: Array, metric: str) -> Array:
        """The answer that is best for `metric`: a class's place, true or false for each tag, or the number."""

    def predict(self, outputs: Array, metric: str, names: Array) -> Array:
        """`decide` for the user, who knows the outputs by these `names`."""
        return self.decide(outputs, metric)

    # Metrics

    @abstractmethod
    def score(self, metric: str, outputs: Array, encoded: Array) -> Floats:
        """The `metric` of each model. Higher is better, and 1 is perfect."""

    @abstractmethod
    def all_scores(self, metric: str, outputs: Array, encoded: Array) -> dict[str, float]:
        """Every measure of one model, as it is saved for `metric`."""

    @abstractmethod
    def constant_outputs(self) -> Array:
        """Those of the best model that ignores its input."""

    def guessing(self, metric: str, encoded: Array) -> float:
        """What the best model that ignores its input scores on these rows."""
        return float(self.score(metric, np.broadcast_to(self.constant_outputs(), (len(encoded), self.width)), encoded))

    @abstractmethod
    def chance(self, metric: str) -> float:
        """What a model that noise has drowned scores."""

    def class_counts(self, labels: Array) -> dict[str, int]:
        """How many rows each class has, in the order of the outputs. Empty unless each row has one class."""
        return {}

    def never_predicted(self, metric: str, outputs: Array, encoded: Array) -> list[str]:
        """The classes that these rows have, and that one model gives to none of them."""
        return []

    # Strata: the classes, or else the thirds of the labels

    @property
    def stratum_shares(self) -> Floats:
        """Among the public rows. None is zero, and their number is that of the strata."""
        return np.full(3, 1 / 3)

    def cuts(self, values: Array) -> Cuts:
        """What parts public labels, or a model's first output, into thirds."""
        low, high = np.quantile(values, (1 / 3, 2 / 3)).tolist()
        return low, high

    def strata(self, labels: Array, cuts: Cuts) -> Ints:
        """Each label's stratum, under the `cuts` of the public labels."""
        # A search would let unsorted cuts carry one row's answer over to the next.
        return np.asarray((labels[:, None] > np.array(cuts)).sum(axis=1))

    def predicted_strata(self, outputs: Array, cuts: Cuts) -> Ints:
        """The stratum that one model gives each row, under the `cuts` of its outputs on the public rows."""
        return self.strata(outputs[:, 0], cuts)

    def balancing_weights(self, labels: Array) -> Floats | None:
        """A weight for each row by which all strata count alike. None if they do so already."""
        return None

    def groups(self, labels: Array, count: int) -> Ints:
        """Rows with like labels, encoded or not: the classes, or else `count` groups of one size by rank."""
        sizes = labels.reshape(len(labels), -1).sum(axis=1)
        return np.asarray(sizes.argsort().argsort() * count // len(labels))

    # Scaling from private sums, where no row is public

    def moments(self, encoded: Array) -> Array:
        """For each row, `width` numbers whose means `centred` takes."""
        return encoded.reshape(len(encoded), self.width)

    def distances(self, encoded: Array) -> Array:
        """For each row, `width` numbers whose means give the deviations that `scaled` takes."""
        return np.zeros((len(encoded), self.width), dtype=np.float32)

    @abstractmethod
    def centred(self, means: Floats, error: float) -> Self:
        """This target after the noised `means` of `moments`. `error` is the deviation of their noise."""

    def scaled(self, deviations: Floats) -> Self:
        """This target after the encoded labels were found to have these `deviations`."""
        return self


def refuse_strangers(test: set[str], publisher: set[str]) -> None:
    """Raise `InputError` if the test rows have names that the publisher's lack."""
    if strangers := sorted(test - publisher, key=natural_order):
        known = sorted(publisher, key=natural_order)
        raise InputError(
            f"Only the test rows have the class {', '.join(map(repr, strangers[:10]))}, and the publisher's have "
            f"{', '.join(map(repr, known[:10]))}. Spell them alike, or state training.classes if they differ."
        )
