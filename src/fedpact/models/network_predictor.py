"""A PyTorch module as a file, and as a `Predictor`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import safetensors
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedpact.errors import InputError
from fedpact.models.blend import OWN_PREFIX
from fedpact.models.building import build_model, layer_names
from fedpact.models.ensemble_predictor import EnsemblePredictor
from fedpact.models.learner import Learner
from fedpact.models.metadata import ModelMetadata
from fedpact.models.predictor import Predictor, pretrained_beside
from fedpact.models.trees.ensemble import Ensemble


def model_file(metadata: ModelMetadata, state: dict[str, Tensor]) -> bytes:
    """The bytes of a safetensors file with the weights, and with the metadata as JSON."""
    return safetensors.torch.save(state, {"fedpact": metadata.model_dump_json()})


@dataclass(kw_only=True, repr=False, eq=False)
class NetworkPredictor(Predictor):
    """Its outputs are those of `module`, calibrated, and blended with the publisher's `own` as the metadata says."""

    module: nn.Module
    own: Predictor | None = None

    @classmethod
    def read(cls, path: Path, metadata: ModelMetadata, model: Any) -> Self:
        """From the file that has this `metadata`. It holds no code, so a `model` of the user's must be passed again."""
        try:
            state = safetensors.torch.load_file(path)
        except (safetensors.SafetensorError, KeyError) as error:
            raise InputError(f"{path} is damaged: {error}. Restore it, or have it made again.") from error
        if metadata.own is None:
            return cls._of(path, metadata, model, state)
        ours = {key.removeprefix(OWN_PREFIX): state.pop(key) for key in list(state) if key.startswith(OWN_PREFIX)}
        own = (
            _ensemble_of(path, metadata.own, ours)
            if metadata.own.is_ensemble
            else cls._of(path, metadata.own, model, ours)
        )
        return replace(cls._of(path, metadata, model, state), own=own)

    @classmethod
    def _of(cls, path: Path, metadata: ModelMetadata, model: Any, state: dict[str, Tensor]) -> Self:
        if model is None and metadata.builtin is None:
            raise InputError(
                f"{path} holds the weights of your own model, but no code. Pass it: load_model(path, build)."
            )
        module = build_model(metadata.builtin or model, metadata.encoder, 0)
        if metadata.layers and metadata.layers != layer_names(module):
            raise InputError(
                f"{path} was saved from a model of {', '.join(metadata.layers[:30])}. Pass the one that was trained."
            )
        metadata.check_frozen(module, f"those that {path} was trained with")
        try:
            built = module.state_dict()
            module.load_state_dict(
                {key: built[key] for key in (metadata.frozen.keys if metadata.frozen else ())} | state
            )
        except (RuntimeError, KeyError) as error:
            raise InputError(f"{path} was saved from another model. Pass the one that was trained. {error}") from error
        return cls(metadata=metadata, pretrained=pretrained_beside(path), module=module.eval())

    def outputs_of(self, features: NDArray[Any]) -> NDArray[Any]:
        metadata, encoder = self.metadata, self.metadata.encoder
        learner = Learner(self.module, encoder.target, power=metadata.power)
        raw = learner.outputs(learner.initial(), torch.from_numpy(encoder.inputs(features)))
        outputs = (metadata.scaling.apply(raw) if metadata.scaling else raw).numpy()
        return (
            metadata.blend.apply(self.own.outputs_of(features) if self.own else 0.0, outputs)
            if metadata.blend
            else outputs
        )


def _ensemble_of(path: Path, metadata: ModelMetadata, state: dict[str, Tensor]) -> Predictor:
    try:
        ensemble = Ensemble.of({key: value.numpy() for key, value in state.items()}, metadata.encoder)
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}. Restore it, or have it made again.") from error
    return EnsemblePredictor(metadata=metadata, ensemble=ensemble)
