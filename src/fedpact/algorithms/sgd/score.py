"""A network's private score."""

from typing import Any

import torch
from numpy.typing import NDArray

from fedpact.algorithms.private_score import Score
from fedpact.algorithms.scaling import encoder_at
from fedpact.data.dataset import Examples
from fedpact.federation.statistic import Query
from fedpact.models.card import ModelCard
from fedpact.models.learner import Learner


class NetworkScore(Score):
    """Of the model at the query's `parameters`."""

    def __init__(self, card: ModelCard, learner: Learner) -> None:
        super().__init__(card)
        self._learner = learner

    def check(self, query: Query) -> None:
        query.array("parameters", self._learner.size)

    def outputs(self, rows: Examples, query: Query) -> NDArray[Any]:
        parameters = torch.from_numpy(query.arrays["parameters"]).to(self._learner.initial())
        inputs = torch.from_numpy(encoder_at(self.card, query).inputs(rows.features)).to(parameters.device)
        return self._learner.outputs_apart(parameters, inputs).cpu().numpy()
