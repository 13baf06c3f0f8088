"""A trained model as a file, with its preprocessing."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from numpy.typing import NDArray
from pydantic import model_validator
from torch import Tensor, nn

from fedpact.basics import read_format
from fedpact.data.encoding import Encoder, tabulate
from fedpact.errors import InputError
from fedpact.models.building import build_model, layer_names
from fedpact.models.builtin import Builtin
from fedpact.models.learner import Learner
from fedpact.models.metrics import decide
from fedpact.models.scaling import OutputScaling
from fedpact.results import Record, omitted_if
from fedpact.tables import frame_table, read_table

FORMAT = 2


class ModelCard(Record):
    """What a model file holds beside the weights: how to encode examples, and how to build the model again."""

    format: int = 1
    """2 if it holds anything that the first release would pass over, and so predict wrongly."""
    encoder: Encoder
    metric: str
    builtin: Builtin | None
    """None for the user's own model, whose code is not stored."""
    layers: tuple[str, ...] | None = None
    """The kinds of layer in the user's own model."""
    scaling: OutputScaling | None = omitted_if(None)

    @model_validator(mode="after")
    def _has_its_format(self) -> "ModelCard":
        if self.scaling or self.encoder.whitening or self.encoder.class_weights:
            object.__setattr__(self, "format", FORMAT)
        return self


def model_file(card: ModelCard, state: dict[str, Tensor]) -> bytes:
    """The bytes of a safetensors file with the weights, and with the card as JSON in its metadata."""
    return safetensors.torch.save(state, {"fedpact": card.model_dump_json()})


@dataclass(frozen=True)
class Predictor:
    """A trained model with its preprocessing. It takes raw examples: a table's path, a data frame or an array."""

    module: nn.Module
    card: ModelCard

    @property
    def classes(self) -> tuple[str | int, ...]:
        """Whole numbers if all labels were, and else text."""
        names = self.card.encoder.classes
        return tuple(map(int, names)) if all(re.fullmatch(r"0|-?[1-9][0-9]*", name) for name in names) else names

    def predict(self, examples: Any) -> NDArray[Any]:
        """Each example's class, or its number for regression."""
        encoder = self.card.encoder
        outputs = self._outputs(examples)
        if not self.classes:
            return outputs[:, 0].double().numpy() * encoder.label_scale + encoder.label_centre
        return np.array(self.classes)[decide(outputs, encoder, self.card.metric == "balanced_accuracy").numpy()]

    def probabilities(self, examples: Any) -> NDArray[np.float32]:
        """A row for each example, and a column for each of `classes`."""
        if not self.classes:
            raise InputError("A regression model has no classes. Use predict.")
        return self._outputs(examples).softmax(dim=1).numpy()

    def _outputs(self, examples: Any) -> Tensor:
        encoder = self.card.encoder
        if encoder.columns:
            names = [column.name for column in encoder.columns]
            if isinstance(examples, str | os.PathLike):
                examples = tabulate(read_table(Path(examples), names), encoder.columns)
            elif hasattr(examples, "columns"):
                examples = tabulate(frame_table(examples, "the data frame", names), encoder.columns)
            else:
                raise InputError(f"This model takes a table. Give a path or a data frame with {', '.join(names)}.")
        features = np.asarray(examples)
        if features.dtype.kind not in "biuf" or math.prod(features.shape[1:]) != math.prod(encoder.shape):
            raise InputError(f"This model takes numbers of shape {('examples', *encoder.shape)}, not {features.shape}.")
        return self.outputs_of(features.reshape(len(features), *encoder.shape))

    def outputs_of(self, features: NDArray[Any]) -> Tensor:
        """The logits for examples that are already read as numbers."""
        encoder = self.card.encoder
        inputs = torch.from_numpy(encoder.inputs(features))
        learner = Learner(self.module, encoder.outputs)
        outputs = learner.outputs(learner.initial(), inputs)
        return self.card.scaling.apply(outputs) if self.card.scaling else outputs


def read_model(path: Path, model: Any = None) -> Predictor:
    """Load what `model_file` wrote. The file holds no code, so a user's own `model` must be passed again."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            card = read_format(path, ModelCard, file.metadata()["fedpact"], FORMAT)
        state = safetensors.torch.load_file(path)
    except (OSError, safetensors.SafetensorError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a model that fedpact saved. Name a finished run's folder.") from error
    if model is None and card.builtin is None:
        raise InputError(f"{path} holds the weights of your own model, but no code. Pass it: load_model(path, build).")
    module = build_model(card.builtin or model, card.encoder, 0)
    if card.layers and card.layers != layer_names(module):
        raise InputError(
            f"{path} was saved from a model of {', '.join(card.layers[:30])}. Pass the one that was trained."
        )
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        raise InputError(f"{path} was saved from another model. Pass the one that was trained. {error}") from error
    return Predictor(module.eval(), card)
