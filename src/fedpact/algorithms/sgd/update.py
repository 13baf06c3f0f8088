"""A round's update as a `Statistic`.

A person's vector is its gradient over the clip. The sum of those is taken without ever holding them, and is released
times −learning_rate·clip, as the change of the model. Several local steps are several such sums, each with its own
noise, at a model that only earlier noised sums have moved. Under the unit "client" the whole update is one vector.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedpact.algorithms.scaling import encoder_at
from fedpact.algorithms.sgd.local_steps import TensorExamples, clipped_updates, local_updates
from fedpact.contract import OwnerContract, TrainingSettings
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.data.selection import failing_rows
from fedpact.federation.statistic import Group, Query, Statistic, UnfitError
from fedpact.models.learner import Batch, Learner
from fedpact.models.metadata import ModelMetadata
from fedpact.privacy import Noise

_VALUES_AT_ONCE = 1_000_000  # parameters and inputs of one group: small enough to stay in the cache


class Update(Statistic):
    """The change that an owner's local steps make to the query's `parameters`."""

    rows = "training"
    dtype = np.float32

    def __init__(self, metadata: ModelMetadata, settings: TrainingSettings, learner: Learner) -> None:
        super().__init__(metadata)
        self.settings, self.learner = settings, learner
        self._device = str(next(learner.module.parameters()).device)
        self._encoded: tuple[Examples, Encoder, TensorExamples] | None = None

    def size(self, query: Query) -> int:
        if "centre" in query.arrays and not (self.settings.secure and self.settings.secure.private_statistics):
            raise UnfitError("its contract does not allow private_statistics")
        encoder_at(self.metadata, query)
        query.array("parameters", self.learner.size)
        if "correction" in query.arrays:
            query.array("correction", 1, self.learner.size)
        if any(query.arrays[name].dtype != np.float32 for name in {"parameters", "correction"} & set(query.arrays)):
            raise UnfitError("its model had the wrong type")
        return self.learner.size

    def store(self, examples: Examples, query: Query) -> TensorExamples:
        """`examples` as the model takes them. They are encoded again only when the scaling changes."""
        encoder, kept = encoder_at(self.metadata, query), self._encoded
        if kept is None or kept[0] is not examples or (kept[1] is not encoder and kept[1] != encoder):
            kept = self._encoded = examples, encoder, TensorExamples.of(examples, encoder, self._device)
        return kept[2]

    def vectors(self, rows: Examples, query: Query) -> NDArray[Any]:
        """Minus each row's gradient. `means` and `released` give the sum of these, clipped, by a faster way."""
        store = TensorExamples.of(rows, encoder_at(self.metadata, query), self._device)
        at = self.start(query).expand(len(rows), -1)
        gradients = torch.zeros_like(at)
        with self.learner.training(0):
            batch = Batch(store.features[:, None], store.labels[:, None], -at.new_ones(len(rows), 1))
            self.learner.add_gradients(gradients, at, batch, None)
        return gradients.cpu().numpy()

    def start(self, query: Query) -> Tensor:
        """The model that the query names."""
        return torch.from_numpy(query.arrays["parameters"]).to(self._device)

    def corrections(self, query: Query) -> Tensor | None:
        """SCAFFOLD's c − c_i, with a row for each owner. None under another algorithm."""
        return torch.from_numpy(query.arrays["correction"]).to(self._device) if "correction" in query.arrays else None

    def means(self, group: Group, query: Query) -> NDArray[Any]:
        store, rule = self.store(group.examples, query), self.settings.local(group.noise)
        updates = clipped_updates(
            self.learner, self.start(query), store, group.rows, group.sources, rule, group.samples
        )
        return updates.cpu().numpy()

    def released(self, group: Group, query: Query) -> NDArray[Any]:
        store, rule = self.store(group.examples, query), self.settings.local(group.noise)
        corrections = self.corrections(query)
        updates = local_updates(
            self.learner, self.start(query), store, group.rows, group.sources, rule, corrections, group.samples
        )
        return updates.cpu().numpy()

    def scaled(self, noise: Noise) -> Noise:
        return noise

    def longest(self, owner: OwnerContract, noise: Noise | None, query: Query) -> float:
        rule = self.settings.local(noise)
        if rule.optimizer == "adam":  # its steps do not shrink with the gradient
            return np.inf
        correction = float(np.linalg.norm(query.arrays.get("correction", 0)))
        return super().longest(owner, noise, query) + rule.learning_rate * rule.local_steps * correction

    def owners_at_once(self, noise: Noise | None, samples: int) -> int:
        inputs = self.settings.local(noise).batch(samples) * np.prod(self.metadata.encoder.shape)
        return min(self.learner.owners_at_once, max(1, int(_VALUES_AT_ONCE // (self.learner.size + inputs))))

    def failures(self, rows: Examples) -> dict[int, str]:
        store, start = self.store(rows, Query("update")), self.learner.initial()
        failed = failing_rows(np.arange(len(rows)), lambda some: self.learner.outputs(start, store.take(some).features))
        return {row: f"makes the model fail: {error}" for row, error in failed}
