"""Open a model's file of either kind."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fedpact.extras import naming_the_extra
from fedpact.models.card import ModelCard, read_card
from fedpact.models.ensemble_predictor import EnsemblePredictor
from fedpact.models.predictor import Predictor


def read_model(path: Path, model: Any = None, check: Callable[[ModelCard], None] | None = None) -> Predictor:
    """`model` is the user's own, if that was trained. `check` may refuse the card before anything is built from it."""
    card = read_card(path)
    if check:
        check(card)
    if card.is_ensemble:
        return EnsemblePredictor.read(path, card)
    with naming_the_extra():
        from fedpact.models.network_predictor import NetworkPredictor

    return NetworkPredictor.read(path, card, model)
