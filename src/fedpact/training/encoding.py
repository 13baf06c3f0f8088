"""Turn raw features into model inputs. Every statistic comes from the publisher's data, never an owner's."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.results import Record
from fedpact.training.data import Dataset


class Encoder(Record):
    shape: tuple[int, ...]
    centre: tuple[float, ...]
    scale: tuple[float, ...]

    @classmethod
    def fit(cls, data: Dataset) -> "Encoder":
        features = data.publisher.features
        # Centring matters under DP: a mean image would use up most of every clipped gradient.
        centre = features.reshape(len(features), -1).mean(axis=0)
        return cls(shape=features.shape[1:], centre=centre.tolist(), scale=(data.pixel_range,))

    def __call__(self, features: NDArray[Any]) -> NDArray[np.float32]:
        flat = features.reshape(len(features), len(self.centre)).astype(np.float32)
        flat -= np.array(self.centre, dtype=np.float32)
        flat /= np.array(self.scale, dtype=np.float32)
        return flat.reshape(len(features), *self.shape)
