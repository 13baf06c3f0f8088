"""The hyperparameters of policy training. They are apart from `learning`, so reading them imports no PyTorch."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Learning:
    """How policies are trained.

    Each of `updates` learns from `episodes` whole episodes, played with weights that are `lag` updates old. The
    learning rate falls linearly to zero. `actors` is the number of processes that play, and with 0 the learner's
    own process does, which makes the result repeatable.
    """

    algorithm: Literal["appo", "impala"] = "appo"
    updates: int = 2000
    episodes: int = 96
    learning_rate: float = 0.003
    lag: int = 2
    actors: int = 0
    seed: int = 0
