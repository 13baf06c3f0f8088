"""The publisher's part of a round: check the updates and join them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fedpact.basics import Ints
from fedpact.training.local import LocalTraining

NOT_FINITE = "its update was not finite"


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
    """The global model, and the weighted mean of a round's updates, taken a few owners at a time.

    With `scaffold` it keeps every control variate (option II of the SCAFFOLD paper). They follow from the
    noised updates alone, so they cost no privacy and owners need not send them.
    """

    def __init__(
        self,
        parameters: Tensor,
        samples: Sequence[int],
        rules: Sequence[LocalTraining],
        *,
        by_noise: bool,
        scaffold: bool,
    ) -> None:
        self.parameters = parameters
        sigmas = [rule.noise.sigma if by_noise and rule.noise else 1.0 for rule in rules]
        weights = torch.tensor(samples, dtype=torch.float64) / torch.tensor(sigmas, dtype=torch.float64) ** 2
        self.weights = (weights / weights.sum()).to(parameters)
        self._distances = parameters.new_tensor([rule.learning_rate * rule.local_steps for rule in rules])
        self._controls = parameters.new_zeros(len(rules), len(parameters)) if scaffold else None
        self._begin()

    def _begin(self) -> None:
        self._sum, self._weight = torch.zeros_like(self.parameters), 0.0
        self._control = None if self._controls is None else self.weights @ self._controls

    def corrections(self, owners: Ints) -> Tensor | None:
        if self._control is None or self._controls is None:
            return None
        return self._control - self._controls[owners]

    def screen(self, sent: Updates) -> tuple[Updates | None, dict[int, str]]:
        """The updates that can be used, and the reason for each of the others."""
        owners, updates = sent.owners, sent.values
        if updates.shape != (len(owners), len(self.parameters)):
            return None, dict.fromkeys(owners.tolist(), "its update had the wrong shape")
        finite = torch.linalg.vector_norm(updates, dim=1).isfinite().cpu().numpy()
        if finite.all():
            return sent, {}
        kept = Updates(owners[finite], updates[finite]) if finite.any() else None
        return kept, dict.fromkeys(owners[~finite].tolist(), NOT_FINITE)

    def receive(self, sent: Updates) -> None:
        owners, updates = sent.owners, sent.values
        self._sum.addmv_(updates.T, self.weights[owners])
        self._weight += float(self.weights[owners].sum())
        if self._control is not None and self._controls is not None:
            self._controls[owners] -= self._control + updates / self._distances[owners, None]

    def finish_round(self) -> None:
        if self._weight:
            self.parameters = self.parameters + self._sum / self._weight
        self._begin()

    def state(self) -> dict[str, Tensor]:
        controls = {} if self._controls is None else {"controls": self._controls}
        return {"parameters": self.parameters, **controls}

    def restore(self, saved: dict[str, Tensor]) -> None:
        state = {name: value.to(self.parameters) for name, value in saved.items()}
        self.parameters, self._controls = state["parameters"], state.get("controls")
        self._begin()
