"""The models that `training.model` can name."""

import pkgutil
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import nn

# By reference, so that reading a scenario does not import PyTorch.
MODELS = {
    "linear": "fedpact.models.builtin.linear:build",
    "mlp": "fedpact.models.builtin.mlp:build",
    "cnn": "fedpact.models.builtin.cnn:build",
}
KINDS = ("trees", *MODELS)
BOOSTED_KINDS = ("trees", "linear")


@dataclass(frozen=True)
class Builtin:
    """One of `KINDS` with its sizes. A saved model holds this in place of code."""

    kind: str
    hidden: int
    channels: tuple[int, int]

    def __call__(self, shape: tuple[int, ...], outputs: int) -> "nn.Module":
        return pkgutil.resolve_name(MODELS[self.kind])(shape, outputs, self)
