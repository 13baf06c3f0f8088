"""Which features are taken of text or images. It is stored with a model, and is part of every contract."""

from typing import Annotated, Literal

from pydantic import Field

from fedpact.records import Record

HASHED_WORDS = 1024
MOST_PIXELS_A_SIDE = 1024


class Extractor(Record):
    """ "words" and "pixels" are the raw forms. "text", "image" and "tokens" come from the pretrained model `source`."""

    kind: Literal["words", "pixels", "scattering", "text", "image", "tokens"]
    source: str | None = None
    """A name on the Hugging Face Hub, or a folder."""
    revision: str | None = None
    sha256: str | None = None
    """Of that model's weights and settings."""
    image_shape: (
        tuple[
            Literal[1, 3],
            Annotated[int, Field(ge=1, le=MOST_PIXELS_A_SIDE)],
            Annotated[int, Field(ge=1, le=MOST_PIXELS_A_SIDE)],
        ]
        | None
    ) = None
    """What an image file is brought to, for "pixels" and "scattering"."""
    length: Annotated[int, Field(ge=1, le=8192)] | None = None
    """How many tokens a text is cut or padded to."""

    @property
    def reads_text(self) -> bool:
        """Or else images."""
        return self.kind in ("words", "text", "tokens")
