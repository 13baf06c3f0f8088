"""Open a model's file of either kind."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors

from fedpact.errors import InputError
from fedpact.extras import naming_the_extra
from fedpact.formats.reading import read_format
from fedpact.models.card import FORMAT, ModelCard
from fedpact.models.ensemble_predictor import EnsemblePredictor
from fedpact.models.predictor import Predictor


def read_model(path: Path, model: Any = None, check: Callable[[ModelCard], None] | None = None) -> Predictor:
    """`model` is the user's own, if that was trained. `check` may refuse the card before anything is built from it."""
    try:
        with safetensors.safe_open(path, "np") as file:
            card = read_format(path, ModelCard, file.metadata()["fedpact"], FORMAT)
    except (OSError, safetensors.SafetensorError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a model that fedpact saved. Name a finished run's folder.") from error
    if check:
        check(card)
    if card.is_ensemble:
        return EnsemblePredictor.read(path, card)
    with naming_the_extra():
        from fedpact.models.network_predictor import NetworkPredictor

    return NetworkPredictor.read(path, card, model)
