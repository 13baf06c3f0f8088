"""How the publisher and an owner move the model. Both see only what is already noised, so they cost no ε."""

import torch
from torch import Tensor

_SQUARES_KEPT = 0.99
_LOCAL_MOMENTUM = 0.9


class ServerOptimizer:
    """SGD with heavy-ball momentum, or Adam, with an update in the place of minus a gradient.

    Only the first `trainable` parameters are optimised. The rest are statistics, which take the update as it is.
    """

    def __init__(
        self, like: Tensor, trainable: int, kind: str, learning_rate: float, momentum: float, weight_decay: float = 0
    ) -> None:
        self._trainable, self._adam = trainable, kind == "adam"
        self._learning_rate, self._momentum, self._weight_decay = learning_rate, momentum, weight_decay
        self.state: dict[str, Tensor] = {}
        if momentum or self._adam:
            self.state["velocity"] = torch.zeros_like(like[:trainable])
        if self._adam:
            self.state |= {"squares": torch.zeros_like(like[:trainable]), "steps": like.new_zeros(())}

    def step(self, parameters: Tensor, update: Tensor) -> Tensor:
        """The new parameters."""
        trained, state = slice(self._trainable), self.state
        direction = update[trained]
        if "velocity" in state:
            direction = state["velocity"] = self._momentum * state["velocity"] + direction
        if self._adam:
            state["steps"] = steps = state["steps"] + 1
            state["squares"] = state["squares"].lerp(update[trained].square(), 1 - _SQUARES_KEPT)
            mean = direction * (1 - self._momentum) / (1 - self._momentum**steps)
            direction = mean / ((state["squares"] / (1 - _SQUARES_KEPT**steps)).sqrt() + 1e-8)
        change = update.clone()
        change[trained] = self._learning_rate * direction
        if self._weight_decay:
            change[trained] -= self._weight_decay * parameters[trained]
        return parameters + change


class OwnerOptimizer:
    """Momentum or Adam over the local steps of one round. A plain step is minus the learning rate times a gradient."""

    def __init__(self, kind: str, learning_rate: float) -> None:
        self._kind, self._learning_rate, self._steps = kind, learning_rate, 0
        self._mean: Tensor | float = 0.0
        self._squares: Tensor | float = 0.0

    def adjust(self, step: Tensor) -> None:
        """Turn a plain step into this optimizer's, in place. Momentum is a running mean, so no step grows."""
        if self._kind == "sgd":
            return
        self._steps += 1
        self._mean = mean = _LOCAL_MOMENTUM * self._mean + (1 - _LOCAL_MOMENTUM) * step
        if self._kind == "adam":
            self._squares = squares = (
                _SQUARES_KEPT * self._squares + (1 - _SQUARES_KEPT) * (step / self._learning_rate).square()
            )
            mean = mean / ((squares / (1 - _SQUARES_KEPT**self._steps)).sqrt() + 1e-8)
        step.copy_(mean / (1 - _LOCAL_MOMENTUM**self._steps))
