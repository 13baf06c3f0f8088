"""Take an extractor's features of texts or images, in batches, and keep them on this machine's disk."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.batches import new_array
from fedpact.errors import InputError
from fedpact.features import images
from fedpact.features.extractor import HASHED_WORDS, Extractor
from fedpact.features.pretrained import Network, network_of
from fedpact.files import cache_folder
from fedpact.tables import read_bytes

_BATCH = {"words": 2000, "tokens": 2000, "text": 32, "image": 16, "pixels": 256, "scattering": 256}
_FEWEST_KEPT = 20  # examples


def extract(extractor: Extractor, examples: Sequence[Any] | NDArray[Any], *, keep: bool = True) -> NDArray[Any]:
    """A row for each text, image file or image array. With `keep`, the same examples are never computed twice."""
    if not (keep and len(examples) >= _FEWEST_KEPT) or extractor.kind == "words":
        return _computed(extractor, examples)
    digest = hashlib.sha256(extractor.model_dump_json(exclude={"source", "revision"}).encode())
    for example in examples:
        digest.update(content_hash(example))
    path = cache_folder("features") / f"{digest.hexdigest()}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.asarray(np.load(path, mmap_mode="r"))
    found = _computed(extractor, examples)
    with suppress(OSError):  # a cache that cannot be written only costs time
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        np.save(partial_file := path.with_name(f".{os.getpid()}.npy"), found)
        partial_file.replace(path)
    return found


def content_hash(example: Any) -> bytes:
    """Of a text, of a file's bytes or of an array."""
    if isinstance(example, np.ndarray):
        return hashlib.sha256(repr((example.shape, example.dtype)).encode() + example.tobytes()).digest()
    return hashlib.sha256(
        read_bytes(example) if isinstance(example, Path) else example.encode(errors="replace")
    ).digest()


def _computed(extractor: Extractor, examples: Sequence[Any] | NDArray[Any]) -> NDArray[Any]:
    network, size = _network(extractor), _BATCH[extractor.kind]
    if not len(examples):
        blank = [""] if extractor.reads_text else np.zeros((1, *(extractor.image_shape or (3, 32, 32))), np.uint8)
        return network(list(blank))[:0]
    # Texts of one length go together, so that little of a batch is padding.
    order = np.argsort([len(text) for text in examples]) if extractor.kind == "text" else np.arange(len(examples))
    found = None
    for start in range(0, len(order), size):
        rows = order[start : start + size]
        part = network([examples[row] for row in rows])
        found = new_array((len(order), *part.shape[1:]), part.dtype) if found is None else found
        found[rows] = part
    assert found is not None
    return found


def _network(extractor: Extractor) -> Network:
    if extractor.kind == "words":
        return _hashed_words
    if extractor.kind == "pixels":
        return partial(_pixels, extractor)
    return partial(_scattered, extractor) if extractor.kind == "scattering" else network_of(extractor)


def _hashed_words(texts: Sequence[str]) -> NDArray[Any]:
    from sklearn.feature_extraction.text import HashingVectorizer  # slow to import

    return HashingVectorizer(n_features=HASHED_WORDS, binary=True, dtype=np.float32).transform(texts).toarray()


def _pixels(extractor: Extractor, batch: Sequence[Any]) -> NDArray[Any]:
    """An array of the right shape is taken as it is, whatever its unit."""
    assert extractor.image_shape
    shape = extractor.image_shape
    if isinstance(batch[0], np.ndarray) and (arrays := images.channels_first(np.array(batch))).shape[1:] == shape:
        return arrays
    return np.array([images.pixels_of(image, shape) for image in batch])


def _scattered(extractor: Extractor, batch: Sequence[Any]) -> NDArray[Any]:
    import torch

    from fedpact.features.scattering import normalised, scattering

    pixels = _pixels(extractor, batch)
    if min(pixels.shape[2:]) < 8:
        raise InputError('training.features = "scattering" needs images of 8 pixels a side or more. Use "raw".')
    scale = 255 if pixels.dtype == np.uint8 else 1
    return normalised(scattering(torch.from_numpy(pixels.astype(np.float32) / scale))).flatten(1).numpy()
