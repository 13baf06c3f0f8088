"""Boosted trees and regressions as a `Predictor`. They need no PyTorch."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from fedpact.arrays import Floats
from fedpact.batches import batches
from fedpact.errors import InputError
from fedpact.models.metadata import ModelMetadata
from fedpact.models.predictor import Predictor, pretrained_beside
from fedpact.models.trees.bins import binned
from fedpact.models.trees.ensemble import Ensemble, add_terms


@dataclass(kw_only=True, repr=False, eq=False)
class EnsemblePredictor(Predictor):
    """Its outputs are those of `ensemble`, with the linear term in doubles, so that another runtime can match them."""

    ensemble: Ensemble

    @classmethod
    def read(cls, path: Path, metadata: ModelMetadata) -> Self:
        """From the file that has this `metadata`."""
        try:
            ensemble = Ensemble.of(safetensors.numpy.load_file(path), metadata.encoder)
        except (OSError, safetensors.SafetensorError, ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged: {error}. Restore it, or have it made again.") from error
        return cls(metadata=metadata, pretrained=pretrained_beside(path), ensemble=ensemble)

    @cached_property
    def plain_slopes(self) -> Floats:
        """Those on inputs that are not whitened. Whitening is symmetric, so it can be done to the slopes instead."""
        slopes, encoder = self.ensemble.slopes, self.ensemble.encoder
        return encoder.whitening.apply(slopes) if encoder.whitening and encoder.centre else slopes

    def outputs_of(self, features: NDArray[Any]) -> NDArray[Any]:
        ensemble, width = self.ensemble, self.plain_slopes.shape[1]
        scores = np.zeros((ensemble.link.width, len(features)))
        if ensemble.terms:
            add_terms(scores, ensemble.terms, binned(ensemble.columns, features))
        for rows in batches(len(features), 16 * width):  # so that they stay in the cache
            inputs = ensemble.encoder.standardised(features[rows])
            scores[:, rows] += np.einsum("oi,ri->or", self.plain_slopes, inputs) + ensemble.intercept[:, None]
        return ensemble.link.outputs(scores)
