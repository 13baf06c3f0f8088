"""What a scenario states about how its data is read."""

from dataclasses import dataclass, field

from fedpact.data.extractors import FeatureKeys
from fedpact.tables import FileKeys
from fedpact.targets import TARGETS, Target


@dataclass(frozen=True)
class Reading:
    """How to read the rows. The fields come from a scenario's `[training]` section."""

    label_column: str = "label"
    owner_column: str = "owner"
    person_column: str | None = None
    ignore_columns: tuple[str, ...] = ()
    task: str = "classification"
    classes: tuple[str, ...] | None = None
    holdout: float | None = None
    standardise: bool | None = None
    file: FileKeys = field(default_factory=FileKeys)
    read_as: tuple[tuple[str, str], ...] = ()
    features: FeatureKeys = field(default_factory=FeatureKeys)
    find_text: bool = True

    @property
    def explained(self) -> tuple[str, ...]:
        """The columns of which the scenario says what they are."""
        return self.label_column, self.owner_column, *self.ignore_columns, *dict(self.read_as)

    @property
    def target_kind(self) -> type[Target]:
        """That of its `task`."""
        return TARGETS[self.task]
