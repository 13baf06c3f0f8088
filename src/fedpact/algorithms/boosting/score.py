"""An ensemble's private score."""

from typing import Any

from numpy.typing import NDArray

from fedpact.algorithms.boosting.sums import model_at
from fedpact.algorithms.private_score import Score
from fedpact.data.dataset import Examples
from fedpact.federation.statistic import Query


class EnsembleScore(Score):
    """Of the model in the query."""

    def check(self, query: Query) -> None:
        model_at(self.metadata, query)

    def outputs(self, rows: Examples, query: Query) -> NDArray[Any]:
        return model_at(self.metadata, query).outputs(rows.features)
