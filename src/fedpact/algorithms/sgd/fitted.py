"""A finished model of either kind: its outputs for public rows, and what its file holds."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fedpact.algorithms.sgd.alone import fit_alone
from fedpact.algorithms.sgd.task import LearningTask
from fedpact.arrays import Floats
from fedpact.contract import AloneSettings
from fedpact.data.dataset import Examples
from fedpact.data.dictionary import input_entries
from fedpact.federation.task import TaskSpec
from fedpact.models.builtin import Builtin
from fedpact.models.metadata import ModelMetadata
from fedpact.models.scaling import OutputScaling
from fedpact.models.trees.ensemble import Ensemble


@dataclass(frozen=True)
class FittedNetwork:
    """A network with the task that encodes its inputs, and the `scaling` that it is saved with."""

    task: LearningTask
    parameters: Tensor
    scaling: OutputScaling | None

    @classmethod
    def alone(cls, spec: TaskSpec, settings: AloneSettings, rows: Examples) -> "FittedNetwork":
        """Fitted to the publisher's `rows`, as cross-validation fits it. No amount is negative."""
        task = LearningTask(spec.on(rows, spec.dataset.test))
        parameters, limits = fit_alone(task, settings, rows), task.output_limits
        scaling = OutputScaling.within(*limits) if np.isfinite(limits).any() else task.scaling(parameters)
        return cls(task, parameters, scaling)

    def raw_outputs(self, rows: Examples) -> Floats:
        """Before the scaling."""
        outputs = self.task.learner.outputs(self.parameters, self.task.encoded(rows).features)
        return outputs.nan_to_num(0, 0, 0).double().cpu().numpy()

    def scaled(self, raw: Floats) -> Floats:
        """From `raw_outputs` to `outputs`."""
        return self.scaling.apply(torch.from_numpy(raw)).numpy() if self.scaling else raw

    def outputs(self, rows: Examples) -> Floats:
        """As its file gives them."""
        return self.scaled(self.raw_outputs(rows))

    def contents(self) -> tuple[ModelMetadata, dict[str, Tensor]]:
        """Of its file."""
        return self.task.contents(self.parameters, self.scaling)


@dataclass(frozen=True)
class FittedEnsemble:
    """The publisher's trees and regression."""

    spec: TaskSpec
    ensemble: Ensemble

    def outputs(self, rows: Examples) -> Floats:
        """As its file gives them."""
        return self.ensemble.outputs(rows.features)

    def contents(self) -> tuple[ModelMetadata, dict[str, Tensor]]:
        """Of its file."""
        metadata = ModelMetadata(
            encoder=self.ensemble.encoder,
            metric=self.spec.metric,
            builtin=Builtin("trees", 1, (1, 1)),
            is_ensemble=True,
            entries=tuple(input_entries(self.spec.dataset)),
        )
        arrays = self.ensemble.arrays().items()
        return metadata, {name: torch.from_numpy(np.array(array, order="C")) for name, array in arrays}
