"""What is learned, before anything is built. It needs no PyTorch, and can be sent to a worker."""

from dataclasses import dataclass
from typing import Any

from fedpact.data.dataset import Dataset


@dataclass(frozen=True)
class TaskSpec:
    """The data, the model and the measure of success."""

    dataset: Dataset
    model: Any
    """A `Builtin`, the user's module, or the function that builds it."""
    metric: str
    device: str
    concentration: float | None
    """The Dirichlet α by which rows without owners are dealt. None deals them at random."""
    private: bool
    """Whether the model must be one that noise can cover."""
    seed: int
