"""Images from files or arrays, in the one form that each extractor takes."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from fedpact.errors import InputError
from fedpact.tables import read_bytes

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")
_MOST_PIXELS = 80_000_000


def opened(image: Any) -> Image.Image:
    """A file, a PIL image or an array, as an upright grey or RGB image."""
    if isinstance(image, np.ndarray):
        pixels = channels_first(image[None])[0]
        pixels = pixels * 255 if pixels.dtype.kind == "f" and pixels.max() <= 1 else pixels
        return Image.fromarray(np.nan_to_num(pixels).clip(0, 255).astype(np.uint8).transpose(1, 2, 0).squeeze())
    if isinstance(image, Image.Image):
        return _plain(image)
    try:
        with Image.open(io.BytesIO(read_bytes(Path(image)))) as file:
            if file.width * file.height > _MOST_PIXELS:
                raise ValueError(f"it has over {_MOST_PIXELS:,} pixels")
            return _plain(ImageOps.exif_transpose(file))
    except InputError:
        raise
    except UnidentifiedImageError:
        raise InputError(f"{image} cannot be read as an image. Save it again, or remove it.") from None
    except Exception as error:  # each of Pillow's decoders has errors of its own
        raise InputError(f"{image} cannot be read as an image ({error}). Save it again, or remove it.") from error


def _plain(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # converting would clip it at 255
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("L" if image.mode in ("1", "L", "LA", "I", "F") else "RGB")


def channels_first(images: NDArray[Any]) -> NDArray[Any]:
    """An array of images as (images, 1 or 3, height, width)."""
    if images.ndim == 3:
        return images[:, None]
    if images.ndim == 4 and images.shape[1] in (1, 3):
        return images
    if images.ndim == 4 and images.shape[3] in (1, 3):
        return images.transpose(0, 3, 1, 2)
    raise InputError(f"Examples of shape {images.shape[1:]} are no images. Give (channels, height, width).")


def pixels_of(image: Any, shape: tuple[int, int, int]) -> NDArray[np.uint8]:
    """`image` at that (channels, height, width), with its longer side cropped."""
    channels, height, width = shape
    fitted = ImageOps.fit(opened(image).convert("L" if channels == 1 else "RGB"), (width, height))
    return np.asarray(fitted).reshape(height, width, channels).transpose(2, 0, 1)
