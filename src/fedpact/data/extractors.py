"""Choose the extractor for a scenario's data, by the publisher's rows alone."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.data.dataset import Dataset, Examples, row_keys
from fedpact.data.encoder import Encoder
from fedpact.errors import InputError
from fedpact.features import images
from fedpact.features.extracting import content_hash, extract
from fedpact.features.extractor import Extractor
from fedpact.features.pretrained import describe

_USUAL_SIDE = 64  # pixels, for image files that are larger


@dataclass(frozen=True)
class FeatureKeys:
    """The keys of a scenario's `[training]` section that bear on text and images."""

    features: str = "raw"
    tokenizer: str | None = None
    max_tokens: int = 128
    image_size: int | None = None

    @property
    def are_raw(self) -> bool:
        """Whether nothing is asked for."""
        return self.features == "raw" and not self.tokenizer

    def for_text(self) -> Extractor:
        """For a table with a text column."""
        if self.tokenizer:
            return describe(self.tokenizer, tokens=self.max_tokens)
        if self.features == "raw":
            return Extractor(kind="words", any_script=True)
        if self.features == "scattering" or (found := describe(self.features)).kind != "text":
            raise InputError(f"training.features is {self.features!r}, which is for images. Name a model for text.")
        return found

    def for_images(self, public: NDArray[Any]) -> Extractor | None:
        """For arrays, or for paths of image files. None leaves arrays as they are."""
        are_files = public.dtype == object
        if self.are_raw and not are_files:
            return None
        if self.tokenizer:
            raise InputError("training.tokenizer needs a table with a text column. Leave it out.")
        if self.features not in ("raw", "scattering"):
            if (found := describe(self.features)).kind != "image":
                raise InputError(f"training.features is {self.features!r}, which is for text. Name a model for images.")
            images.opened(public[0])
            return found
        if are_files:
            samples = [images.opened(path) for path in public[:: max(1, len(public) // 20)]]
            side = self.image_size or min(_USUAL_SIDE, int(np.median([min(image.size) for image in samples])))
            shape = (3 if any(image.mode == "RGB" for image in samples) else 1, side, side)
        else:
            shape = images.channels_first(public).shape[1:]
        return Extractor(kind="pixels" if self.features == "raw" else "scattering", image_shape=shape)


def with_features(data: Dataset, keys: FeatureKeys) -> Dataset:
    """A named data set, with features in the place of its images."""
    if (extractor := keys.for_images(data.publisher.features)) is None:
        return data
    parts = {
        name: Examples(extract(extractor, part.features), part.labels, row_keys(map(content_hash, part.features)))
        for name, part in (("owners", data.owners), ("publisher", data.publisher), ("test", data.test))
    }
    ours = parts["publisher"]
    encoder = Encoder.fit(ours.features, ours.labels, data.encoder.classes, extractor=extractor)
    return replace(data, owners=parts["owners"], publisher=ours, test=parts["test"], encoder=encoder)
