"""What all of a study's statistics share: every person counts alike, whatever its owner's tier."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats
from fedpact.batches import batches
from fedpact.contract import StudyTerms
from fedpact.data.dataset import Examples
from fedpact.data.persons import PersonGroups
from fedpact.federation.statistic import Group, Query, Statistic, UnfitError
from fedpact.models.metadata import ModelMetadata
from fedpact.studies.variables import Variables

STRICTEST = "strictest sigma"


class StudyStatistic(Statistic):
    """Write `size` and `vectors`, and `total` if a person's vector is not the mean of its rows'."""

    def __init__(self, metadata: ModelMetadata, terms: StudyTerms) -> None:
        super().__init__(metadata)
        self.terms, self.variables = terms, Variables(metadata.encoder)

    def total(self, rows: Examples, query: Query, site: str) -> Floats:
        """The sum of one vector for each person. Each is no longer than 1, and depends on that person alone."""
        size, errors = self.size(query), list[Exception]()
        weights = np.ones(len(rows)) if rows.persons is None else PersonGroups.of(rows.persons).weights
        parts = (
            weights[part] @ self._clipped(rows.take(part), query, size, errors) for part in batches(len(rows), size)
        )
        return sum(parts, np.zeros(size))

    def means(self, group: Group, query: Query) -> NDArray[Any]:
        noise, names = group.noise, group.names or [""] * len(group.rows)
        if noise and (noise.unit != "record" or noise.sample_rate != 1):
            raise UnfitError("a study protects records, and samples none")
        # A secure sum weighs an owner by 1/σ. Shorter vectors undo that, and can only add to its privacy.
        scale = noise.rows_per_person * min(1.0, noise.sigma / _strictest(query, noise.sigma)) if noise else 1.0
        owners = zip(group.rows, group.samples, names, strict=True)
        return np.array([self.total(group.examples.take(rows), query, name) * scale / n for rows, n, name in owners])


def _strictest(query: Query, own: float) -> float:
    if STRICTEST not in query.arrays:
        return own
    if not 0 < (sigma := float(query.array(STRICTEST))) < math.inf:
        raise UnfitError("its strictest σ was not a positive number")
    return sigma
