"""A trained model as a file, with its preprocessing."""

import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedpact.data.encoder import Encoder
from fedpact.data.new_rows import check_new_arrays, read_new_rows
from fedpact.errors import InputError
from fedpact.features import model_files
from fedpact.features.extracting import extract
from fedpact.features.extractor import PlacedExtractor
from fedpact.formats.reading import read_format
from fedpact.models.building import build_model, layer_names
from fedpact.models.card import FORMAT, ModelCard
from fedpact.models.learner import Learner


def model_file(card: ModelCard, state: dict[str, Tensor]) -> bytes:
    """The bytes of a safetensors file with the weights, and with the card as JSON in its metadata."""
    return safetensors.torch.save(state, {"fedpact": card.model_dump_json()})


@dataclass(frozen=True)
class Predictor:
    """A trained model with its preprocessing. It takes raw examples: a table, an array, texts or images."""

    module: nn.Module
    card: ModelCard
    pretrained: Path | None = None
    """The folder of its pretrained model, if that lies beside its file."""

    @property
    def classes(self) -> tuple[str | int, ...]:
        """Whole numbers if all labels were, and else text."""
        names = self.card.encoder.target.names
        return tuple(map(int, names)) if all(re.fullmatch(r"0|-?[1-9][0-9]*", name) for name in names) else names

    def predict(self, examples: Any, *, anyway: bool = False) -> NDArray[Any]:
        """Each example's class, or its number for regression. With several labels, true or false for each.

        Args:
            examples: What the model was trained on: a table as a path or a data frame, an array, texts or images.
            anyway: Answer also for rows that are clearly unlike those that it was trained on, as in another unit.

        Example:
            fedpact.load_model("clinics").predict("patients.csv")
        """
        outputs = self._outputs(examples, anyway).numpy()
        return self.card.encoder.target.predict(outputs, self.card.metric, np.array(self.classes))

    def probabilities(self, examples: Any, *, anyway: bool = False) -> NDArray[np.float32]:
        """A row for each example, and a column for each of `classes`.

        Args:
            examples: What the model was trained on: a table as a path or a data frame, an array, texts or images.
            anyway: Answer also for rows that are clearly unlike those that it was trained on, as in another unit.

        Example:
            fedpact.load_model("clinics").probabilities("patients.csv")[:, 1]
        """
        if not self.classes:
            raise InputError("A regression model has no classes. Use predict.")
        return self.card.encoder.target.expected(self._outputs(examples, anyway).numpy())

    def _outputs(self, examples: Any, anyway: bool) -> Tensor:
        encoder = self.card.encoder
        if encoder.extractor and self.pretrained:
            placed = PlacedExtractor(**dict(encoder.extractor), folder=self.pretrained)
            encoder = encoder.model_copy(update={"extractor": placed})
        if encoder.extractor and (raw := _raw_examples(examples, encoder)) is not None:
            return self.outputs_of(extract(encoder.extractor, raw, keep=False))
        if encoder.columns:
            examples = read_new_rows(examples, encoder, self.card.entries, anyway=anyway)
        features = np.asarray(examples)
        if features.dtype.kind not in "biuf" or math.prod(features.shape[1:]) != math.prod(encoder.shape):
            raise InputError(f"This model takes numbers of shape {('examples', *encoder.shape)}, not {features.shape}.")
        if not (encoder.columns or encoder.tokens or features.dtype.kind == "b"):
            check_new_arrays(features, self.card.entries, anyway=anyway)
        return self.outputs_of(features.reshape(len(features), *encoder.shape))

    def outputs_of(self, features: NDArray[Any]) -> Tensor:
        """The logits for examples that are already read as numbers."""
        encoder = self.card.encoder
        inputs = torch.from_numpy(encoder.inputs(features))
        learner = Learner(self.module, encoder.target)
        outputs = learner.outputs(learner.initial(), inputs)
        return self.card.scaling.apply(outputs) if self.card.scaling else outputs


def _raw_examples(examples: Any, encoder: Encoder) -> Any:
    """Texts or images one after the other, or None for what must be read as a table."""
    if encoder.columns:
        is_table = hasattr(examples, "columns") or isinstance(examples, str | os.PathLike)
        return None if is_table or len(encoder.columns) > 1 else [str(text) for text in examples]
    if isinstance(examples, str | os.PathLike) or not hasattr(examples, "__len__"):
        return [examples]
    return examples.numpy() if isinstance(examples, Tensor) else examples


def read_model(path: Path, model: Any = None, check: Callable[[ModelCard], None] | None = None) -> Predictor:
    """Load what `model_file` wrote. The file holds no code, so a `model` of the user's must be passed again.

    `check` may refuse its card before anything is built from that.
    """
    try:
        with safetensors.safe_open(path, "pt") as file:
            card = read_format(path, ModelCard, file.metadata()["fedpact"], FORMAT)
        state = safetensors.torch.load_file(path)
    except (OSError, safetensors.SafetensorError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a model that fedpact saved. Name a finished run's folder.") from error
    if check:
        check(card)
    if model is None and card.builtin is None:
        raise InputError(f"{path} holds the weights of your own model, but no code. Pass it: load_model(path, build).")
    module = build_model(card.builtin or model, card.encoder, 0)
    if card.layers and card.layers != layer_names(module):
        raise InputError(
            f"{path} was saved from a model of {', '.join(card.layers[:30])}. Pass the one that was trained."
        )
    card.check_frozen(module, f"those that {path} was trained with")
    try:
        built = module.state_dict()
        module.load_state_dict({key: built[key] for key in (card.frozen.keys if card.frozen else ())} | state)
    except RuntimeError as error:
        raise InputError(f"{path} was saved from another model. Pass the one that was trained. {error}") from error
    beside = path.parent / model_files.FOLDER
    return Predictor(module.eval(), card, beside.absolute() if beside.is_dir() else None)
