"""The global model, and how a round's updates move it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fedpact.algorithms.sgd.optimizers import ServerOptimizer
from fedpact.arrays import Ints
from fedpact.contract import OwnerContract, TrainingSettings
from fedpact.errors import SettingError
from fedpact.federation.aggregators.base import Answer
from fedpact.federation.owners import Replies
from fedpact.federation.statistic import Arrays

_MOST_CONTROLS = 200_000_000  # float32 values, below SQLite's limit for a checkpoint


@dataclass(frozen=True)
class Updates:
    """What some owners sent in a round: a row of `values` for each."""

    owners: Ints
    values: Tensor


class Server:
    """The global model, and each owner's weight in a round's mean.

    Under SCAFFOLD it keeps every control variate (option II of that paper). They follow from the noised updates
    alone, so they cost no privacy and owners need not send them.
    """

    def __init__(
        self,
        parameters: Tensor,
        settings: TrainingSettings,
        owners: Sequence[OwnerContract],
        trainable: int | None = None,
    ) -> None:
        self.parameters = parameters
        self._optimizer = ServerOptimizer(
            parameters,
            len(parameters) if trainable is None else trainable,
            settings.server_optimizer,
            settings.server_learning_rate,
            settings.momentum,
            settings.weight_decay,
        )
        self._mean: Tensor | None = None
        self._open_weight = settings.open_weight
        weights = settings.owner_weights([(owner.samples, owner.noise) for owner in owners])
        self.weights = torch.from_numpy(weights).to(parameters)
        self._controls: Tensor | None = None
        self._control: Tensor | None = None
        if settings.algorithm == "scaffold":
            if len(owners) * len(parameters) > _MOST_CONTROLS:
                raise SettingError(
                    f'SCAFFOLD keeps a vector the size of the model for each owner. For {len(owners):,}, use "fedavg".'
                )
            steps = [settings.local(owner.noise).local_steps for owner in owners]
            self._distances = parameters.new_tensor([settings.learning_rate * count for count in steps])
            self._controls = parameters.new_zeros(len(owners), len(parameters))
            self._join_controls()

    def _join_controls(self) -> None:
        self._control = None if self._controls is None else self.weights @ self._controls

    def corrections(self, owners: Ints) -> Tensor | None:
        """SCAFFOLD's c − c_i for each of `owners`. None under another algorithm."""
        if self._control is None or self._controls is None:
            return None
        return self._control - self._controls[owners]

    def correction_arrays(self, owners: Ints) -> Arrays:
        """`corrections`, for a query."""
        corrections = self.corrections(owners)
        return {} if corrections is None else {"correction": corrections.cpu().numpy()}

    def updates_of(self, replies: Replies) -> Updates:
        """The replies on the model's device."""
        return Updates(replies.owners, torch.from_numpy(replies.values).to(self.parameters))

    def joined(self, answer: Answer) -> Tensor | None:
        """A round's update. A sum of several cohorts has more noise than one would, and counts that much less."""
        if answer.mean is None:
            return None
        step = min(1.0, 1 / answer.extra_variance / self._open_weight(answer.extra_variance))
        return torch.from_numpy(answer.mean * step).to(self.parameters)

    def update_controls(self, sent: Updates) -> None:
        """Under SCAFFOLD, derive the senders' new control variates from their updates."""
        if self._control is not None and self._controls is not None:
            self._controls[sent.owners] -= self._control + sent.values / self._distances[sent.owners, None]

    @property
    def model(self) -> Tensor:
        """What the run would hand over now: the mean of the last models, once averaging has begun."""
        return self.parameters if self._mean is None else self._mean

    def step(self, update: Tensor | None, averaged: int = 0) -> None:
        """End the round with its joined `update`, if there is one. The new model is the `averaged`-th in the mean."""
        if update is not None:
            self.parameters = self._optimizer.step(self.parameters, update)
        if averaged > 0:
            self._mean = (
                self.parameters.clone() if self._mean is None else self._mean.lerp(self.parameters, 1 / averaged)
            )
        self._join_controls()

    def state(self) -> dict[str, Tensor]:
        """All that a checkpoint must hold."""
        state = {"parameters": self.parameters, "controls": self._controls, "mean": self._mean, **self._optimizer.state}
        return {name: value for name, value in state.items() if value is not None}

    def restore(self, saved: Arrays) -> None:
        """Go back to what `state` gave."""
        state = {name: torch.tensor(array).to(self.parameters) for name, array in saved.items()}
        self.parameters = state["parameters"]
        self._controls = state.get("controls")
        self._mean = state.get("mean")
        self._optimizer.state = {name: state[name] for name in self._optimizer.state}
        self._join_controls()
