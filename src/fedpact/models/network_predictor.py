"""A PyTorch module as a file, and as a `Predictor`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import safetensors
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedpact.errors import InputError
from fedpact.models.building import build_model, layer_names
from fedpact.models.card import ModelCard
from fedpact.models.learner import Learner
from fedpact.models.predictor import Predictor, pretrained_beside


def model_file(card: ModelCard, state: dict[str, Tensor]) -> bytes:
    """The bytes of a safetensors file with the weights, and with the card as JSON in its metadata."""
    return safetensors.torch.save(state, {"fedpact": card.model_dump_json()})


@dataclass(frozen=True, kw_only=True)
class NetworkPredictor(Predictor):
    """Its outputs are those of `module`, calibrated as the card says."""

    module: nn.Module

    @classmethod
    def read(cls, path: Path, card: ModelCard, model: Any) -> Self:
        """From the file that has this `card`. It holds no code, so a `model` of the user's must be passed again."""
        if model is None and card.builtin is None:
            raise InputError(
                f"{path} holds the weights of your own model, but no code. Pass it: load_model(path, build)."
            )
        module = build_model(card.builtin or model, card.encoder, 0)
        if card.layers and card.layers != layer_names(module):
            raise InputError(
                f"{path} was saved from a model of {', '.join(card.layers[:30])}. Pass the one that was trained."
            )
        card.check_frozen(module, f"those that {path} was trained with")
        try:
            built, state = module.state_dict(), safetensors.torch.load_file(path)
            module.load_state_dict({key: built[key] for key in (card.frozen.keys if card.frozen else ())} | state)
        except (RuntimeError, safetensors.SafetensorError, KeyError) as error:
            raise InputError(f"{path} was saved from another model. Pass the one that was trained. {error}") from error
        return cls(card=card, pretrained=pretrained_beside(path), module=module.eval())

    def outputs_of(self, features: NDArray[Any]) -> NDArray[Any]:
        encoder = self.card.encoder
        learner = Learner(self.module, encoder.target)
        outputs = learner.outputs(learner.initial(), torch.from_numpy(encoder.inputs(features)))
        return (self.card.scaling.apply(outputs) if self.card.scaling else outputs).numpy()
