"""Which features are taken of text or images. It is stored with a model, and is part of every contract."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fedpact.records import Record, omitted_if

HASHED_WORDS = 1024
MOST_PIXELS_A_SIDE = 1024
MOST_TOKENS = 8192

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
_FileName = Annotated[str, Field(pattern=r"^(1_Pooling/config\.json|[^/\\:\x00]*\.(json|txt|model|safetensors))$")]


class Extractor(Record):
    """ "words" and "pixels" are the raw forms. "text", "image" and "tokens" come from the pretrained model `source`."""

    kind: Literal["words", "pixels", "scattering", "text", "image", "tokens"]
    source: str | None = None
    """A name on the Hugging Face Hub, or the name of a folder. Release 0.2 stored the folder's whole path."""
    revision: Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")] | None = None
    """Its commit on the Hub. None for a folder."""
    sha256: Sha256 | None = None
    """Of that model's weights and settings."""
    files: tuple[_FileName, ...] = omitted_if(())
    """The files that the hash covers. Release 0.2 did not list them."""
    image_shape: (
        tuple[
            Literal[1, 3],
            Annotated[int, Field(ge=1, le=MOST_PIXELS_A_SIDE)],
            Annotated[int, Field(ge=1, le=MOST_PIXELS_A_SIDE)],
        ]
        | None
    ) = None
    """What an image file is brought to, for "pixels" and "scattering"."""
    length: Annotated[int, Field(ge=1, le=MOST_TOKENS)] | None = None
    """How many tokens a text is cut or padded to."""
    any_script: bool = omitted_if(False)
    """For "words": whether they are found as `words_in` does. Release 0.2 took runs of letters and digits alone."""

    @property
    def reads_text(self) -> bool:
        """Or else images."""
        return self.kind in ("words", "text", "tokens")

    @property
    def is_pretrained(self) -> bool:
        """Whether it needs a model's files."""
        return self.kind in ("text", "image", "tokens")

    @model_validator(mode="after")
    def _is_pinned(self) -> Self:
        if self.is_pretrained and not (self.source and self.sha256):
            raise ValueError("its pretrained model has no name or no hash")
        return self


class PlacedExtractor(Extractor):
    """One whose files are read from `folder` and nowhere else. No stored record opens as this, so none can set that."""

    folder: Path


class BlankExtractor(Extractor):
    """It stands in for a pretrained model that may not be loaded yet, and gives each row zeros of that `shape`."""

    shape: tuple[int, ...]
