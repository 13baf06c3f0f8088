"""A trained model as a file, with its preprocessing."""

import logging
import math
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedpact.data.columns import tabulate, unknown_categories
from fedpact.data.encoding import Encoder
from fedpact.errors import InputError
from fedpact.features.extracting import extract
from fedpact.formats.reading import read_format
from fedpact.models.building import build_model, layer_names
from fedpact.models.card import FORMAT, ModelCard
from fedpact.models.learner import Learner
from fedpact.models.metrics import decide
from fedpact.tables import FileKeys, Table, frame_table, is_unicode, read_table

log = logging.getLogger("fedpact")


def model_file(card: ModelCard, state: dict[str, Tensor]) -> bytes:
    """The bytes of a safetensors file with the weights, and with the card as JSON in its metadata."""
    return safetensors.torch.save(state, {"fedpact": card.model_dump_json()})


@dataclass(frozen=True)
class Predictor:
    """A trained model with its preprocessing. It takes raw examples: a table, an array, texts or images."""

    module: nn.Module
    card: ModelCard

    @property
    def classes(self) -> tuple[str | int, ...]:
        """Whole numbers if all labels were, and else text."""
        names = self.card.encoder.classes or self.card.encoder.tags
        return tuple(map(int, names)) if all(re.fullmatch(r"0|-?[1-9][0-9]*", name) for name in names) else names

    def predict(self, examples: Any) -> NDArray[Any]:
        """Each example's class, or its number for regression. With several labels, true or false for each."""
        encoder = self.card.encoder
        outputs = self._outputs(examples)
        if encoder.tags:
            return (outputs > 0).numpy()
        if not self.classes:
            return outputs[:, 0].double().numpy() * encoder.label_scale + encoder.label_centre
        return np.array(self.classes)[decide(outputs, encoder, self.card.metric == "balanced_accuracy").numpy()]

    def probabilities(self, examples: Any) -> NDArray[np.float32]:
        """A row for each example, and a column for each of `classes`."""
        if not self.classes:
            raise InputError("A regression model has no classes. Use predict.")
        outputs = self._outputs(examples)
        return (outputs.sigmoid() if self.card.encoder.tags else outputs.softmax(dim=1)).numpy()

    def _outputs(self, examples: Any) -> Tensor:
        encoder = self.card.encoder
        if encoder.extractor and (raw := _raw_examples(examples, encoder)) is not None:
            return self.outputs_of(extract(encoder.extractor, raw, keep=False))
        if encoder.columns:
            table = _table_to_predict(examples, encoder)
            examples = tabulate(table, encoder.columns, encoder.extractor, keep=False)
            _warn_of_misspelt_categories(table, examples, encoder)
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


def _table_to_predict(examples: Any, encoder: Encoder) -> Table:
    """What the file leaves open is read as the training files were, or else as is usual."""
    names = [column.name for column in encoder.columns or ()]
    if isinstance(examples, str | os.PathLike):
        path = Path(examples)
        encoding = encoder.encoding if encoder.encoding and path.is_file() and not is_unicode(path) else None
        table = read_table(path, names, keys=FileKeys(encoding=encoding))
        for row in np.flatnonzero(np.diff(table.row_numbers) > 1)[:1]:
            log.warning("%s, row %d is empty, and gets no prediction.", path, table.row_numbers[row] + 1)
    elif hasattr(examples, "columns"):
        table = frame_table(examples, "the data frame", names, every_row=True)
    else:
        raise InputError(f"This model takes a table. Give a path or a data frame with {', '.join(names)}.")
    for note in table.notes:
        log.warning("%s", note)
    for name in names:
        if (unit := table.unit_in_header(name)) and unit.casefold() not in name.replace("_", " "):
            log.warning("The column “%s (%s)” is read as %s. Its unit is not converted.", name, unit, name)
    if table.decimal_marks(column.name for column in encoder.columns or () if column.is_numeric):
        return table
    return replace(table, decimal=encoder.decimal, by_custom=isinstance(examples, str | os.PathLike))


def _warn_of_misspelt_categories(table: Table, features: NDArray[Any], encoder: Encoder) -> None:
    for column, unknown in unknown_categories(features, encoder.columns or ()):
        known = {category.casefold(): category for category in column.categories or ()}
        strangers = dict.fromkeys(table.take(np.flatnonzero(unknown)).texts(column.name))
        if text := next((text for text in strangers if text.casefold() in known), None):
            log.warning("%s: the model does not know %r. Write %r.", column.name, text, known[text.casefold()])


def _raw_examples(examples: Any, encoder: Encoder) -> Any:
    """Texts or images one after the other, or None for what must be read as a table."""
    if encoder.columns:
        is_table = hasattr(examples, "columns") or isinstance(examples, str | os.PathLike)
        return None if is_table or len(encoder.columns) > 1 else [str(text) for text in examples]
    if isinstance(examples, str | os.PathLike) or not hasattr(examples, "__len__"):
        return [examples]
    return examples.numpy() if isinstance(examples, Tensor) else examples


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
    card.check_frozen(module, f"those that {path} was trained with")
    try:
        own = module.state_dict()
        module.load_state_dict({key: own[key] for key in (card.frozen.keys if card.frozen else ())} | state)
    except RuntimeError as error:
        raise InputError(f"{path} was saved from another model. Pass the one that was trained. {error}") from error
    return Predictor(module.eval(), card)
