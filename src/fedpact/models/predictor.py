"""What all trained models share: raw examples are read and checked, and outputs become answers."""

import math
import os
import re
from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.data.encoder import Encoder
from fedpact.data.new_rows import check_new_arrays, read_new_rows
from fedpact.errors import InputError
from fedpact.extras import naming_the_extra
from fedpact.features import model_files
from fedpact.features.extracting import extract
from fedpact.features.extractor import PlacedExtractor
from fedpact.models.estimator_api import FittedEstimator
from fedpact.models.metadata import ModelMetadata


@dataclass(kw_only=True, repr=False, eq=False)
class Predictor(FittedEstimator):
    """A trained model with its preprocessing. It takes raw examples: a table, an array, texts or images.

    It is a fitted scikit-learn estimator too. A pipeline sets attributes on its steps, so it is not frozen.
    """

    metadata: ModelMetadata
    pretrained: Path | None = None
    """The folder of its pretrained model, if that lies beside its file."""

    @property
    def classes(self) -> tuple[str | int, ...]:
        """Whole numbers if all labels were, and else text."""
        names = self.metadata.encoder.target.names
        return tuple(map(int, names)) if all(re.fullmatch(r"0|-?[1-9][0-9]*", name) for name in names) else names

    @property
    def encoder(self) -> Encoder:
        """That of its metadata, which finds a pretrained model beside the file."""
        encoder = self.metadata.encoder
        if not (encoder.extractor and self.pretrained):
            return encoder
        placed = PlacedExtractor(**dict(encoder.extractor), folder=self.pretrained)
        return encoder.model_copy(update={"extractor": placed})

    def __repr__(self) -> str:
        return f"{type(self).__name__}(classes={self.classes}, inputs={self.n_features_in_})"

    def predict(self, examples: Any, *, anyway: bool = False) -> NDArray[Any]:
        """Each example's class, or its number for regression. With several labels, true or false for each.

        For survival it is a risk score: the hazard, in events for each unit of time. The higher, the sooner.

        Args:
            examples: What the model was trained on: a table as a path or a data frame, an array, texts or images.
            anyway: Answer also for rows that are clearly unlike those that it was trained on, as in another unit.

        Example:
            fedpact.load_model("clinics").predict("patients.csv")
        """
        outputs = self.outputs_of(self.features_of(examples, anyway=anyway))
        return self.metadata.encoder.target.predict(outputs, self.metadata.metric, np.array(self.classes))

    def probabilities(self, examples: Any, *, anyway: bool = False) -> NDArray[np.floating[Any]]:
        """A row for each example, and a column for each of `classes`.

        Args:
            examples: What the model was trained on: a table as a path or a data frame, an array, texts or images.
            anyway: Answer also for rows that are clearly unlike those that it was trained on, as in another unit.

        Example:
            fedpact.load_model("clinics").probabilities("patients.csv")[:, 1]
        """
        if not self.classes:
            raise InputError(f"A {self.metadata.encoder.target.task} model has no classes. Use predict.")
        return self.metadata.encoder.target.expected(self.outputs_of(self.features_of(examples, anyway=anyway)))

    @naming_the_extra()
    def features_of(self, examples: Any, *, anyway: bool = False) -> NDArray[Any]:
        """The `examples` as numbers, read as those of the training were."""
        encoder = self.encoder
        if encoder.extractor and (raw := _raw_examples(examples, encoder)) is not None:
            return extract(encoder.extractor, raw, keep=False)
        if encoder.columns:
            examples = read_new_rows(examples, encoder, self.metadata.entries, anyway=anyway)
        features = np.asarray(examples)
        if features.dtype.kind not in "biuf" or math.prod(features.shape[1:]) != math.prod(encoder.shape):
            raise InputError(f"This model takes numbers of shape {('examples', *encoder.shape)}, not {features.shape}.")
        if not (encoder.columns or encoder.tokens or features.dtype.kind == "b"):
            check_new_arrays(features, self.metadata.entries, anyway=anyway)
        return features.reshape(len(features), *encoder.shape)

    @abstractmethod
    def outputs_of(self, features: NDArray[Any]) -> NDArray[Any]:
        """The logits, or the encoded number, for examples that are already read."""


def _raw_examples(examples: Any, encoder: Encoder) -> Any:
    """Texts or images one after the other, or None for what must be read as a table."""
    if encoder.columns:
        is_table = hasattr(examples, "columns") or isinstance(examples, str | os.PathLike)
        return None if is_table or len(encoder.columns) > 1 else [str(text) for text in examples]
    if isinstance(examples, str | os.PathLike) or not hasattr(examples, "__len__"):
        return [examples]
    return examples.numpy() if hasattr(examples, "numpy") else examples


def pretrained_beside(path: Path) -> Path | None:
    """The folder of a pretrained model beside a model's file, if there is one."""
    beside = path.parent / model_files.FOLDER
    return beside.absolute() if beside.is_dir() else None
