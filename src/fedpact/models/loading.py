"""Open a model's file of either kind."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fedpact.extras import naming_the_extra
from fedpact.models.ensemble_predictor import EnsemblePredictor
from fedpact.models.metadata import ModelMetadata, read_metadata
from fedpact.models.predictor import Predictor


def read_model(path: Path, model: Any = None, check: Callable[[ModelMetadata], None] | None = None) -> Predictor:
    """`model` is the user's own, if that was trained. `check` may refuse the metadata before anything is built."""
    metadata = read_metadata(path)
    if check:
        check(metadata)
    if metadata.is_ensemble:
        return EnsemblePredictor.read(path, metadata)
    with naming_the_extra():
        from fedpact.models.network_predictor import NetworkPredictor

    return NetworkPredictor.read(path, metadata, model)
