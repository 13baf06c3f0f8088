"""The publisher's part of a round: check the updates, and move the model."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fedpact.algorithms.sgd.optimizers import ServerOptimizer
from fedpact.arrays import Ints
from fedpact.contract import OwnerContract, TrainingSettings
from fedpact.data.encoding import Encoder
from fedpact.errors import SettingError

NOT_FINITE = "its update was not finite"
_MOST_CONTROLS = 200_000_000  # float32 values, below SQLite's limit for a checkpoint


@dataclass(frozen=True)
class Updates:
    """What some owners sent in a round: a row of `values` for each."""

    owners: Ints
    values: Tensor


@dataclass(frozen=True)
class Absence:
    """An owner whose update did not arrive. Unless it `declined`, the round counts against its ε."""

    owner: int
    reason: str
    declined: bool = False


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
        self.encoder: Encoder | None = None
        """What owners encode their rows with, where that is settled during the run."""
        sigmas = [owner.noise.sigma if owner.noise else 1.0 for owner in owners]
        deviations = [settings.local(owner.noise).deviation(owner.samples) for owner in owners if settings.secure]
        weights = settings.weights([owner.samples for owner in owners], sigmas, deviations)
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

    def screen(self, sent: Updates) -> tuple[Updates | None, list[Absence]]:
        """The updates that can be used, and the reason for each of the others."""
        owners, updates = sent.owners, sent.values
        if updates.shape != (len(owners), len(self.parameters)):
            return None, [Absence(owner, "its update had the wrong shape") for owner in owners.tolist()]
        finite = torch.linalg.vector_norm(updates, dim=1).isfinite().cpu().numpy()
        if finite.all():
            return sent, []
        usable = Updates(owners[finite], updates[finite]) if finite.any() else None
        return usable, [Absence(owner, NOT_FINITE) for owner in owners[~finite].tolist()]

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
        if self.encoder:
            state["encoder"] = torch.frombuffer(bytearray(self.encoder.model_dump_json().encode()), dtype=torch.uint8)
        return {name: value for name, value in state.items() if value is not None}

    def restore(self, saved: dict[str, Tensor]) -> None:
        """Go back to what `state` gave."""
        state = {name: value.to(self.parameters) for name, value in saved.items()}
        self.parameters = state["parameters"]
        self._controls = state.get("controls")
        self._mean = state.get("mean")
        self.encoder = Encoder.model_validate_json(saved["encoder"].numpy().tobytes()) if "encoder" in saved else None
        self._optimizer.state = {name: state[name] for name in self._optimizer.state}
        self._join_controls()
