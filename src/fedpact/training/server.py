"""The publisher's part of a round: check the updates, and move the model."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fedpact.basics import Ints
from fedpact.contract import OwnerContract, TrainingSettings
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

    def __init__(self, parameters: Tensor, settings: TrainingSettings, owners: Sequence[OwnerContract]) -> None:
        self.parameters = parameters
        sigmas = [owner.noise.sigma if owner.noise else 1.0 for owner in owners]
        self.weights = torch.from_numpy(settings.weights([owner.samples for owner in owners], sigmas)).to(parameters)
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

    def step(self, update: Tensor | None) -> None:
        """End the round with its joined `update`, if there is one."""
        if update is not None:
            self.parameters = self.parameters + update
        self._join_controls()

    def state(self) -> dict[str, Tensor]:
        """All that a checkpoint must hold."""
        controls = {} if self._controls is None else {"controls": self._controls}
        return {"parameters": self.parameters, **controls}

    def restore(self, saved: dict[str, Tensor]) -> None:
        """Go back to what `state` gave."""
        state = {name: value.to(self.parameters) for name, value in saved.items()}
        self.parameters, self._controls = state["parameters"], state.get("controls")
        self._join_controls()
