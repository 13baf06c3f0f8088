"""What a model's file holds beside its weights. Reading it needs no PyTorch."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import safetensors
from pydantic import Field, model_validator

from fedpact.data.dictionary import DictionaryEntry
from fedpact.data.encoder import Encoder
from fedpact.errors import InputError
from fedpact.formats.reading import read_format
from fedpact.models.blend import Blend
from fedpact.models.builtin import Builtin
from fedpact.models.scaling import OutputScaling
from fedpact.records import Record, omitted_if

if TYPE_CHECKING:
    from torch import nn

FORMAT = 3


class FrozenWeights(Record):
    """Weights that a file leaves out, as the model's code loads them."""

    keys: tuple[str, ...]
    sha256: str


class ModelMetadata(Record):
    """What a model file holds beside the weights: how to encode examples, and how to build the model again."""

    format: int = 1
    """The lowest that keeps out each release which would pass over a part of it, and so predict wrongly."""
    encoder: Encoder
    metric: str
    builtin: Builtin | None
    """None for a model of the user's, whose code is not stored."""
    layers: tuple[str, ...] | None = None
    """The kinds of layer in a model of the user's."""
    scaling: OutputScaling | None = omitted_if(None)
    frozen: FrozenWeights | None = omitted_if(None)
    is_ensemble: bool = omitted_if(False)
    """Whether its file holds an `Ensemble`, and no network's weights."""
    entries: tuple[DictionaryEntry, ...] = omitted_if(())
    """What the publisher's rows look like, to hold new rows against."""
    power: Annotated[float, Field(ge=1, le=2)] | None = omitted_if(None)
    """Of a network's Tweedie loss. Its output is then a logarithm."""
    blend: Blend | None = omitted_if(None)
    own: "ModelMetadata | None" = omitted_if(None)
    """That of the publisher's own model, where the file holds it too, for the `blend`."""

    def check_frozen(self, module: "nn.Module", whose: str) -> None:
        """Refuse a `module` whose frozen weights are not the pinned ones."""
        from fedpact.models.modules import weights_hash  # imports PyTorch

        state = module.state_dict()
        if (
            self.frozen
            and weights_hash({key: state[key] for key in self.frozen.keys if key in state}) != self.frozen.sha256
        ):
            raise InputError(f"This model's frozen weights are not {whose}. Build it from the same pretrained ones.")

    @model_validator(mode="after")
    def _has_its_format(self) -> "ModelMetadata":
        encoder, columns = self.encoder, self.encoder.columns or ()
        new_in = {
            2: (
                self.scaling,
                self.frozen,
                encoder.whitening,
                encoder.class_weights,
                encoder.extractor,
                encoder.tokens,
                encoder.tags,
            ),
            3: (
                self.is_ensemble,
                self.power,
                self.blend,
                self.scaling and self.scaling.curve,
                encoder.shown_marks,
                encoder.follow_up,
                encoder.extractor and encoder.extractor.any_script,
                *(column.duration or column.gaps for column in columns),
            ),
        }
        if needed := [number for number, parts in new_in.items() if any(parts)]:
            object.__setattr__(self, "format", max(needed))
        return self


def read_metadata(path: Path) -> ModelMetadata:
    """That of a model's file. No weights are read."""
    try:
        with safetensors.safe_open(path, "np") as file:
            return read_format(path, ModelMetadata, file.metadata()["fedpact"], FORMAT)
    except (OSError, safetensors.SafetensorError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a model that fedpact saved. Name a finished run's folder.") from error
