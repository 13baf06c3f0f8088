"""Take an extractor's features of texts or images, and keep them on this machine's disk.

A row's features depend on that row alone, to the last bit, and a row that fails harms no other.
"""

import hashlib
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.batches import new_array
from fedpact.errors import InputError
from fedpact.features import images
from fedpact.features.extractor import HASHED_WORDS, BlankExtractor, Extractor
from fedpact.features.pretrained import Network, network_of
from fedpact.features.words import words_in
from fedpact.files import cache_folder
from fedpact.tables import read_bytes

Inputs = Sequence[Any] | NDArray[Any]
Failed = Callable[[int, str], None]
"""Is told a row's index and what is wrong with it, as the end of a sentence."""

_TEXTS_AT_ONCE = 2000
_MOST_WAITING = 200  # images for one place in a batch
_FEWEST_KEPT = 20  # examples
_CACHE_FORMAT = b"2"  # the first held features that depended on their batch


def _refuse(row: int, why: str) -> None:
    raise InputError(f"Example {row + 1} {why}")


def extract(extractor: Extractor, examples: Inputs, *, keep: bool = True, failed: Failed = _refuse) -> NDArray[Any]:
    """A row for each text, image file or image array. With `keep`, the same examples are never computed twice.

    An example that gives no features has zeros, and goes to `failed`. By default it raises.
    """
    if isinstance(extractor, BlankExtractor):
        return np.broadcast_to(np.float32(0), (len(examples), *extractor.shape))
    if extractor.kind == "words":
        return _hashed_words(examples, any_script=extractor.any_script)
    if not (keep and len(examples) >= _FEWEST_KEPT):
        return _computed(extractor, examples, failed)
    key = extractor.model_dump_json(include={"kind", "sha256", "image_shape", "length"})
    digest = hashlib.sha256(_CACHE_FORMAT + key.encode())
    for example in examples:
        digest.update(content_hash(example))
    path = cache_folder("features") / f"{digest.hexdigest()}.npy"
    if (kept := _kept(path)) is not None:
        # Rows that failed are among those of zeros. They are tried again, so that they are named again.
        blank = np.flatnonzero(~kept.reshape(len(kept), -1).any(axis=1)).tolist()
        if not blank or not _computed(extractor, [examples[row] for row in blank], partial(_of, blank, failed)).any():
            return kept
    found = _computed(extractor, examples, failed)
    with suppress(OSError):  # a cache that cannot be written only costs time
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        np.save(partial_file := path.with_name(f".{os.getpid()}.npy"), found)
        partial_file.replace(path)
    return found


def _kept(path: Path) -> NDArray[Any] | None:
    with suppress(OSError, ValueError, EOFError):
        return np.asarray(np.load(path, mmap_mode="r"))
    return None


def _of(rows: Sequence[int], failed: Failed, place: int, why: str) -> None:
    failed(rows[place], why)


def content_hash(example: Any) -> bytes:
    """Of a text, of a file's bytes or of an array."""
    if isinstance(example, np.ndarray):
        return hashlib.sha256(repr((example.shape, example.dtype)).encode() + example.tobytes()).digest()
    return hashlib.sha256(
        read_bytes(example) if isinstance(example, Path) else example.encode(errors="surrogatepass")
    ).digest()


def _hashed_words(texts: Inputs, *, any_script: bool) -> NDArray[Any]:
    from sklearn.feature_extraction.text import HashingVectorizer  # slow to import

    analyzer = words_in if any_script else "word"
    words = HashingVectorizer(analyzer=analyzer, n_features=HASHED_WORDS, binary=True, dtype=np.float32)
    found = new_array((len(texts), HASHED_WORDS), np.float32)
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        found[start : start + _TEXTS_AT_ONCE] = words.transform(texts[start : start + _TEXTS_AT_ONCE]).toarray()
    return found


def _computed(extractor: Extractor, examples: Inputs, failed: Failed) -> NDArray[Any]:
    network: Network
    if extractor.is_pretrained:
        network = network_of(extractor)
        sample = _public_sample(extractor, network)
    elif extractor.image_shape:
        network = partial(_pixels, extractor.image_shape)
        sample = network(_blank_like(examples, extractor.image_shape))
    else:
        raise InputError(f'The features "{extractor.kind}" come with no size of image. Ask for a new offer.')
    rows = _each_alone(network, examples, sample, failed)
    if extractor.kind == "scattering":
        return _scattered(rows, len(examples), sample)
    found = new_array((len(examples), *sample.shape), sample.dtype)
    found[:] = 0
    for row, features in rows:
        found[row] = features
    return found


def _public_sample(extractor: Extractor, network: Network) -> NDArray[Any]:
    """The features of no one's row. They settle the shape of all, and show a network that cannot work at all."""
    try:
        return network("width" if extractor.reads_text else np.zeros((3, 224, 224), np.uint8))
    except Exception as error:
        raise InputError(f"{extractor.source} cannot be used for features: {error}. Name another model.") from error


def _blank_like(examples: Inputs, shape: tuple[int, ...]) -> NDArray[Any]:
    """An image with the shape and the type of number that all of `examples` have, if they are arrays."""
    if isinstance(examples, np.ndarray) and examples.dtype != object:
        return np.zeros(examples.shape[1:], examples.dtype)
    if len(examples) and all(isinstance(example, np.ndarray) for example in examples):
        return np.zeros(examples[0].shape, np.result_type(*{example.dtype for example in examples}))
    return np.zeros(shape, np.uint8)


def _each_alone(
    network: Network, examples: Inputs, sample: NDArray[Any], failed: Failed
) -> Iterator[tuple[int, NDArray[Any]]]:
    for row, example in enumerate(examples):
        try:
            features = network(example)
            if features.shape != sample.shape:
                raise ValueError(f"they have the shape {features.shape}, and not {sample.shape}")
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # a panic in a tokenizer is no Exception
            failed(row, f"gives no features ({str(error)[:300].rstrip('.')}). Mend it, or remove it.")
        else:
            yield row, features


def _pixels(shape: tuple[int, int, int], image: Any) -> NDArray[Any]:
    """An array of the right shape is taken as it is, whatever its unit."""
    if isinstance(image, np.ndarray) and (array := images.channels_first(image[None])[0]).shape == shape:
        return np.asarray(array)
    return images.pixels_of(image, shape)


def _scattered(rows: Iterable[tuple[int, NDArray[Any]]], count: int, sample: NDArray[Any]) -> NDArray[Any]:
    """The transform mixes no images, but its rounding may depend on a batch's size and on an image's place in it.

    So all batches have one size, and an image's place follows from its own pixels.
    """
    import torch

    from fedpact.features.scattering import images_at_once, normalised, scattering

    if min(sample.shape[1:]) < 8:
        raise InputError('training.features = "scattering" needs images of 8 pixels a side or more. Use "raw".')
    # For each place: the images that wait for it, each with the rows that have it.
    waiting: list[dict[bytes, list[int]]] = [{} for _ in range(images_at_once(*sample.shape))]

    def transformed(batch: NDArray[Any]) -> NDArray[Any]:
        return normalised(scattering(torch.from_numpy(batch))).flatten(1).numpy()

    def take_one_of_each() -> None:
        batch = np.zeros((len(waiting), *sample.shape), np.float32)
        taken = {place: line.popitem() for place, line in enumerate(waiting) if line}
        for place, (content, _) in taken.items():
            batch[place] = np.frombuffer(content, np.float32).reshape(sample.shape)
        features = transformed(batch)
        for place, (_, having) in taken.items():
            found[having] = features[place]

    found = new_array((count, transformed(sample[None].astype(np.float32)).shape[1]), np.float32)
    found[:] = 0
    for row, pixels in rows:
        with np.errstate(over="ignore"):
            content = (pixels.astype(np.float32) / (255 if pixels.dtype == np.uint8 else 1)).tobytes()
        line = waiting[zlib.crc32(content) % len(waiting)]
        line.setdefault(content, []).append(row)
        if all(waiting) or len(line) > _MOST_WAITING:
            take_one_of_each()
    while any(waiting):
        take_one_of_each()
    return found
