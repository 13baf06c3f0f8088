"""The named image data sets."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedpact.errors import InputError
from fedpact.tables import read_bytes
from fedpact.training.data import Dataset, Examples

_FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
_SYSTEM_FOLDER = Path("/usr/share/datasets")
_SPLIT_SEED = 0  # the parts are the same for every scenario, so that no seed can be tuned on the test set


def load_images(name: str, data_dir: Path | None) -> Dataset:
    if name == "digits":
        return _digits()
    folder = data_dir or _SYSTEM_FOLDER / name
    arrays = [read_idx(_find(folder, file)) for file in _FILES]
    train, test = (_examples(folder, *arrays[at : at + 2]) for at in (0, 2))
    order = np.random.default_rng(_SPLIT_SEED).permutation(len(train))
    cut = len(train) * 5 // 6
    classes = tuple(map(str, range(max(train.labels.max(), test.labels.max()) + 1)))
    return Dataset(train.take(order[:cut]), train.take(order[cut:]), test, classes, 255)


def _digits() -> Dataset:
    from sklearn.datasets import load_digits

    digits = load_digits()
    examples = Examples(digits.images[:, None].astype(np.uint8), digits.target.astype(np.int64))
    parts = np.split(np.random.default_rng(_SPLIT_SEED).permutation(len(examples)), [1200, 1440])
    owners, publisher, test = (examples.take(rows) for rows in parts)
    return Dataset(owners, publisher, test, tuple("0123456789"), 16)


def _find(folder: Path, file: str) -> Path:
    for name in (f"{file}.gz", file, file.replace("-idx", ".idx")):
        if (folder / name).is_file():
            return folder / name
    raise InputError(f"{folder / file}.gz does not exist. Set training.data_dir to a folder with {', '.join(_FILES)}.")


def _examples(folder: Path, images: NDArray[np.uint8], labels: NDArray[np.uint8]) -> Examples:
    if images.ndim != 3 or labels.shape != images.shape[:1] or len(labels) < 2:
        raise InputError(f"The images and labels in {folder} do not belong together. Get the files again.")
    return Examples(images[:, None], labels.astype(np.int64))


def read_idx(path: Path) -> NDArray[np.uint8]:
    damaged = InputError(f"{path} is cut off, or is not an IDX file. Get it again.")
    try:
        raw = gzip.decompress(read_bytes(path)) if path.suffix == ".gz" else read_bytes(path)
    except (OSError, EOFError, zlib.error) as error:
        raise damaged from error
    if len(raw) < 4 or raw[:3] != b"\0\0\x08" or len(raw) < (start := 4 + 4 * raw[3]):
        raise damaged
    shape = np.frombuffer(raw[4:start], ">u4").tolist()
    if len(raw) - start != math.prod(shape):
        raise damaged
    return np.frombuffer(raw, np.uint8, offset=start).reshape(shape)
