"""What was written."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from fedpact.records import Record, Result, Tabular


class Predictions(Result):
    """A file with a row of answers for each row that was asked about."""

    format: int = 1
    file: Path
    rows: int
    kept: tuple[str, ...]
    """The columns that were copied, such as IDs."""
    answers: tuple[str, ...]
    """The columns that the model filled."""


class OnnxInput(Record):
    """One input of an exported model."""

    name: str
    type: Literal["string", "double"]
    takes: str


class Export(Tabular):
    """A model as an ONNX file. Its table has the inputs."""

    format: int = 1
    file: Path
    inputs: tuple[OnnxInput, ...]
    outputs: tuple[str, ...]
    classes: tuple[str | int, ...]
    """What the columns of its probabilities are of."""
    model_card: Path | None = None
    """The copy of the model's card, if it has one."""

    def _rows(self) -> Sequence[Record]:
        return self.inputs
