"""What a scenario states about how its data is read."""

from dataclasses import dataclass, field

from fedpact.data.encoder import Encoder
from fedpact.data.extractors import FeatureKeys
from fedpact.tables import Cell, FileKeys, column_key
from fedpact.targets import TARGETS, Target


@dataclass(frozen=True)
class Reading:
    """How to read the rows. The fields come from a scenario's `[training]` section."""

    label_column: str = "label"
    owner_column: str = "owner"
    person_column: str | None = None
    time_column: str | None = None
    """For the task of survival alone."""
    ignore_columns: tuple[str, ...] = ()
    task: str = "classification"
    classes: tuple[str, ...] | None = None
    holdout: float | None = None
    standardise: bool | None = None
    file: FileKeys = field(default_factory=FileKeys)
    read_as: tuple[tuple[str, str], ...] = ()
    features: FeatureKeys = field(default_factory=FeatureKeys)
    find_text: bool = True
    screen: bool = True
    missing: tuple[Cell, ...] = ()
    """Codes for a gap in all columns."""
    missing_by_column: tuple[tuple[str, tuple[Cell, ...]], ...] = ()
    mark_gaps: bool = False
    keeps_public_rows: bool = False
    """Whether the data set is to have `public_rows`."""
    earlier: Encoder | None = None
    """That of a model which training goes on from. Rows of the same kind are read and scaled as its were."""

    def codes_of(self, column: str) -> tuple[Cell, ...]:
        """Those that are stated to stand for a gap there."""
        by_key = {column_key(name): codes for name, codes in self.missing_by_column}
        return by_key.get(column_key(column), self.missing)

    def states_codes_of(self, column: str) -> bool:
        """Whether that column is said to have those and no others."""
        return any(column_key(name) == column_key(column) for name, _ in self.missing_by_column)

    @property
    def explained(self) -> tuple[str, ...]:
        """The columns of which the scenario says what they are."""
        labels = filter(None, (self.label_column, self.time_column))
        return *labels, self.owner_column, *self.ignore_columns, *dict(self.read_as)

    @property
    def target_kind(self) -> type[Target]:
        """That of its `task`."""
        return TARGETS[self.task]
