"""Boosted trees and regressions as a `Predictor`. They need no PyTorch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from fedpact.errors import InputError
from fedpact.models.card import ModelCard
from fedpact.models.predictor import Predictor, pretrained_beside
from fedpact.models.trees.ensemble import Ensemble


@dataclass(frozen=True, kw_only=True)
class EnsemblePredictor(Predictor):
    """Its outputs are those of `ensemble`."""

    ensemble: Ensemble

    @classmethod
    def read(cls, path: Path, card: ModelCard) -> Self:
        """From the file that has this `card`."""
        try:
            ensemble = Ensemble.of(safetensors.numpy.load_file(path), card.encoder)
        except (OSError, safetensors.SafetensorError, ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged: {error}. Restore it, or have it made again.") from error
        return cls(card=card, pretrained=pretrained_beside(path), ensemble=ensemble)

    def outputs_of(self, features: NDArray[Any]) -> NDArray[Any]:
        return self.ensemble.outputs(features)
