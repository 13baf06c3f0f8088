"""A network's private score."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fedpact.algorithms.private_score import Score
from fedpact.algorithms.scaling import encoder_at
from fedpact.data.dataset import Examples
from fedpact.federation.statistic import Query
from fedpact.models.learner import Learner
from fedpact.models.metadata import ModelMetadata
from fedpact.models.scaling import KNOTS


def network_outputs(learner: Learner, metadata: ModelMetadata, rows: Examples, query: Query) -> NDArray[Any]:
    """Those of the model at the query's `parameters`, each from its row alone."""
    parameters = torch.from_numpy(query.arrays["parameters"]).to(learner.initial())
    inputs = torch.from_numpy(encoder_at(metadata, query).inputs(rows.features)).to(parameters.device)
    return learner.outputs_apart(parameters, inputs).cpu().numpy()


class NetworkScore(Score):
    """Of the model at the query's `parameters`, followed by its `curve` if it has one."""

    def __init__(self, metadata: ModelMetadata, learner: Learner) -> None:
        super().__init__(metadata)
        self._learner = learner

    def check(self, query: Query) -> None:
        query.array("parameters", self._learner.size)
        if "curve" in query.arrays:
            query.array("curve", len(KNOTS))

    def outputs(self, rows: Examples, query: Query) -> NDArray[Any]:
        outputs = network_outputs(self._learner, self.metadata, rows, query)
        return np.interp(outputs, KNOTS, query.arrays["curve"]) if "curve" in query.arrays else outputs
