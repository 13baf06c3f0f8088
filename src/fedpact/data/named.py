"""The data sets that go by a name."""

import gzip
import math
import zipfile
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedpact.data.dataset import Dataset, Examples, joined
from fedpact.data.downloads import download
from fedpact.data.encoder import Encoder
from fedpact.errors import FedpactError, InputError
from fedpact.events import Stage, advance
from fedpact.files import cache_folder
from fedpact.tables import read_bytes

EMNIST_SPLITS = ("balanced", "byclass", "bymerge", "digits", "letters", "mnist")
CENSUS = "census"
NAMES = (CENSUS, "digits", "breast-cancer", "mnist", "fashion-mnist", "emnist", *(f"emnist-{s}" for s in EMNIST_SPLITS))
ADDRESSES = {
    "mnist": "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "fashion-mnist": "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    "emnist": "https://biometrics.nist.gov/cs_links/EMNIST/",
}
_KINDS = ("images-idx3-ubyte", "labels-idx1-ubyte")
_FILES = tuple(f"{part}-{kind}.gz" for part in ("train", "t10k") for kind in _KINDS)
_ARCHIVE = "gzip.zip"
CHECKSUMS = {
    "mnist": {
        _FILES[0]: "6bbc9ace898e44ae57da46a324031adb",
        _FILES[1]: "a25bea736e30d166cdddb491f175f624",
        _FILES[2]: "2646ac647ad5339dbf082846283269ea",
        _FILES[3]: "27ae3e4e09519cfbb04c329615203637",
    },
    "fashion-mnist": {
        _FILES[0]: "f4a8712d7a061bf5bd6d2ca38dc4d50a",
        _FILES[1]: "9018921c3c673c538a1fc5bad174d6f9",
        _FILES[2]: "8181f5470baa50b63fa0f6fddb340f0a",
        _FILES[3]: "15d484375f8d13e6eb1aabb0c3f46965",
    },
    "emnist": {_ARCHIVE: "58c8d27c78d21e728a6bc7b3cc06412e"},
}
SYSTEM_FOLDER = Path("/usr/share/datasets")
_SPLIT_SEED = 0  # the parts are the same for every scenario, so that no seed can be tuned on the test set


def load_named(name: str, data_dir: Path | None = None) -> Dataset:
    """One of `NAMES` but the table, split into the owners' pool, the publisher's examples and the test set.

    The split is the same for every scenario. Files that scikit-learn does not bundle come from `data_dir`, or else
    from the system's folder or the cache, into which they are downloaded once.
    """
    if name in ("digits", "breast-cancer"):
        return _bundled(name)
    family, split = ("emnist", name[len("emnist-") :] or "balanced") if name.startswith("emnist") else (name, "")
    folder = data_dir or _fetched(family)
    files = [f"emnist-{split}-{part}-{kind}.gz" for part in ("train", "test") for kind in _KINDS] if split else _FILES
    arrays = [_read_idx(folder, file, family) for file in files]
    parts = []
    for images, labels in (arrays[:2], arrays[2:]):
        if images.ndim != 3 or labels.shape != images.shape[:1] or len(labels) < 2:
            raise InputError(f"The images and labels in {folder} do not belong together. Get the files again.")
        # EMNIST's images are transposed, and its letters count from 1.
        upright = images.mT if split else images
        first_label = 1 if split == "letters" else 0
        parts.append(Examples(upright[:, None], labels.astype(np.int64) - first_label))
    train, test = parts
    order = np.random.default_rng(_SPLIT_SEED).permutation(len(train))
    held_out = min(10_000, len(train) // 6)
    owners, publisher = map(train.take, np.split(order, [len(train) - held_out]))
    count = max(train.labels.max(), test.labels.max()) + 1
    classes = [chr(ord("a") + label) if split == "letters" else str(label) for label in range(count)]
    return Dataset(owners, publisher, test, Encoder.fit(publisher.features, publisher.labels, classes, scale=255))


def with_publisher_rows(data: Dataset, count: int) -> Dataset:
    """A named data set in which the publisher has `count` rows, and the owners all others but the test's."""
    rows = joined([data.publisher, data.owners])
    if not 10 <= count < len(rows):
        raise InputError(f"training.publisher_rows is {count:,}. Give 10 to {len(rows) - 1:,} for this data set.")
    publisher, owners = rows.take(slice(count)), rows.take(slice(count, None))
    shared_scale = data.encoder.scale[0] if len(data.encoder.scale) == 1 else None
    encoder = Encoder.fit(
        publisher.features, publisher.labels, data.encoder.classes, scale=shared_scale, extractor=data.encoder.extractor
    )
    return Dataset(owners, publisher, data.test, encoder)


def _bundled(name: str) -> Dataset:
    from sklearn import datasets

    digits = name == "digits"
    found = datasets.load_digits() if digits else datasets.load_breast_cancer()
    examples = Examples(found.images[:, None].astype(np.uint8) if digits else found.data, found.target.astype(np.int64))
    order = np.random.default_rng(_SPLIT_SEED).permutation(len(examples))
    owners, publisher, test = map(examples.take, np.split(order, [1200, 1440] if digits else [340, 455]))
    classes = list(map(str, found.target_names))
    encoder = Encoder.fit(publisher.features, publisher.labels, classes, scale=16 if digits else None)
    return Dataset(owners, publisher, test, encoder)


def _missing(parent: Path, family: str) -> list[str]:
    """The data set's files that its folder in `parent` has neither packed nor unpacked."""
    folder = parent / family
    return [file for file in CHECKSUMS[family] if not any((folder / name).is_file() for name in _names(file))]


def _names(file: str) -> tuple[str, ...]:
    bare = file.removesuffix(".gz")
    return file, f"gzip/{file}", bare, bare.replace("-idx", ".idx")


def is_at_hand(family: str) -> bool:
    """Whether the data set's files are in the system's folder or the cache, so that it needs no download."""
    return not (_missing(SYSTEM_FOLDER, family) and _missing(cache_folder("datasets"), family))


def _fetched(family: str) -> Path:
    if not _missing(SYSTEM_FOLDER, family):
        return SYSTEM_FOLDER / family
    folder = cache_folder("datasets") / family
    missing = _missing(folder.parent, family)
    for done, file in enumerate(missing):
        advance(Stage.DOWNLOAD, done, len(missing), family)
        try:
            download(ADDRESSES[family] + file, folder, CHECKSUMS[family][file])
        except FedpactError as error:
            raise FedpactError(
                f"{error} Try again, or put {', '.join(missing)} from {ADDRESSES[family]} into {folder}, or set "
                "training.data_dir to a folder that has the files."
            ) from error
        advance(Stage.DOWNLOAD, done + 1, len(missing), family)
    return folder


def _content(folder: Path, file: str, family: str) -> bytes:
    for name in _names(file):
        if (folder / name).is_file():
            return gzip.decompress(read_bytes(folder / name)) if name.endswith(".gz") else read_bytes(folder / name)
    if family == "emnist" and (folder / _ARCHIVE).is_file():
        with zipfile.ZipFile(folder / _ARCHIVE) as archive:
            return gzip.decompress(archive.read(f"gzip/{file}"))
    raise InputError(
        f"{folder / file} does not exist. Put {', '.join(CHECKSUMS[family])} from {ADDRESSES[family]} there, or "
        "leave training.data_dir out to have them downloaded."
    )


def _read_idx(folder: Path, file: str, family: str) -> NDArray[np.uint8]:
    damaged = InputError(f"{folder / file} is cut off, or is not an IDX file. Get it again.")
    try:
        raw = _content(folder, file, family)
    except (OSError, EOFError, KeyError, zlib.error, zipfile.BadZipFile) as error:
        raise damaged from error
    # The header is two zero bytes, 8 for unsigned bytes, the number of axes, and four bytes for each axis's length.
    if len(raw) < 4 or raw[:3] != b"\0\0\x08":
        raise damaged
    start = 4 + 4 * raw[3]
    if len(raw) < start:
        raise damaged
    shape = np.frombuffer(raw[4:start], ">u4").tolist()
    if len(raw) - start != math.prod(shape):
        raise damaged
    return np.frombuffer(raw, np.uint8, offset=start).reshape(shape)
