"""A pretrained model's files: where they are, and their hash. What is hashed is what is used, as each is read once."""

import hashlib
import importlib.util
import os
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from fedpact.errors import InputError, missing_extra
from fedpact.features.extractor import Extractor, PlacedExtractor
from fedpact.files import cache_folder, write_whole

Files = Mapping[str, bytes]
"""Each file's content, by its name in its folder."""

FOLDER = "pretrained"
"""The name of a model's folder inside an owner's folder, or beside a saved model."""

_SETTINGS = ("*.json", "*.txt", "*.model")
_WEIGHTS = "*.safetensors"
_MOST_BYTES = 16 * 2**30
_places: dict[str, Path] = {}


def _patterns(*, weights: bool) -> list[str]:
    return [*_SETTINGS, *[_WEIGHTS] * weights]


def names_in(folder: Path, *, weights: bool) -> list[str]:
    """The files of settings in a model's folder, and those of its `weights`. No pickle and no code is among them."""
    patterns = [*_patterns(weights=weights), "1_Pooling/config.json"]
    return sorted(file.relative_to(folder).as_posix() for pattern in patterns for file in folder.glob(pattern))


def read_files(folder: Path, names: Iterable[str]) -> Files:
    """Those of the named files that are there."""
    try:
        paths = {name: folder / name for name in names if (folder / name).is_file()}
        if sum(path.stat().st_size for path in paths.values()) > _MOST_BYTES:
            raise InputError(f"The model in {folder} is past the limit of {_MOST_BYTES >> 30} GiB. Use a smaller one.")
        return {name: path.read_bytes() for name, path in paths.items()}
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read ({error.strerror}). Get the model again.") from error


def hash_of(files: Files) -> str:
    """One SHA-256 of all their names and contents."""
    digest = hashlib.sha256()
    for name in sorted(files, key=lambda name: name.split("/")):
        digest.update(name.encode() + hashlib.sha256(files[name]).digest())
    return digest.hexdigest()


def name_of(extractor: Extractor) -> str:
    """The model's name on the Hub, or its folder's name without the path to it."""
    source = extractor.source or ""
    return source if extractor.revision else PureWindowsPath(source).name  # this splits at both kinds of slash


def hub() -> Any:
    """The client of the Hugging Face Hub, with its telemetry off."""
    if importlib.util.find_spec("transformers") is None:
        raise missing_extra("A pretrained model", "pretrained")
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_PROGRESS_BARS="1")  # read as it is imported
    import huggingface_hub

    return huggingface_hub


def fetched(name: str, revision: str | None, *, weights: bool) -> Path | None:
    """The folder of a model from the Hub, if it is on this machine. This opens no connection."""
    client, files = hub(), _patterns(weights=weights)
    try:
        folder = Path(client.snapshot_download(name, revision=revision, allow_patterns=files, local_files_only=True))
    except (OSError, ValueError):
        return None
    return folder if not weights or any(folder.glob(_WEIGHTS)) else None


def downloaded(name: str, *, weights: bool) -> Path:
    """The folder of a model from the Hub, for whoever has named it in a scenario."""
    client = hub()
    try:
        return Path(client.snapshot_download(name, allow_patterns=_patterns(weights=weights)))
    except Exception as error:
        raise InputError(
            f"{name!r} is no folder, and cannot be had from the Hugging Face Hub ({str(error).splitlines()[0][:200]}). "
            'Check the name, or give "raw", "scattering" or a folder that holds the model.'
        ) from error


def remember_place(sha256: str, folder: Path) -> None:
    """Keep on this machine where a model's folder is, since nothing that is stored or sent holds its path."""
    _places[sha256] = folder
    with suppress(OSError):  # a later process is then told where to put the folder
        write_whole(cache_folder("pretrained") / sha256, os.fsencode(folder))


def _remembered(sha256: str) -> Path | None:
    with suppress(OSError):
        return _places.get(sha256) or Path(os.fsdecode((cache_folder("pretrained") / sha256).read_bytes()))
    return None


def pinned_files(extractor: Extractor) -> Files:
    """The files that have the extractor's hash, from wherever this machine has them. Nothing is downloaded."""
    if isinstance(extractor, PlacedExtractor):
        return _first_that_fits(extractor, [extractor.folder], f"Remove {extractor.folder}, and get the model again.")
    name = name_of(extractor)
    if extractor.revision:
        return _from_the_hubs_cache(extractor, Path(Path(name).name))
    places = [_remembered(extractor.sha256 or ""), Path(extractor.source or ""), Path(name)]
    mend = f"Put its folder in the current one, or beside the saved model under the name {FOLDER}."
    return _first_that_fits(extractor, places, mend)


def offered_files(extractor: Extractor, received: Path) -> Files:
    """The same for an extractor from a publisher, of which no word is taken for a path.

    The files are those in the `received` folder, or those of a model from the Hub that the owner has fetched.
    """
    if extractor.revision:
        return _from_the_hubs_cache(extractor, received / FOLDER)
    return _first_that_fits(extractor, [received / FOLDER], f"Ask the publisher for the offer's folder {FOLDER}.")


def _from_the_hubs_cache(extractor: Extractor, or_else: Path) -> Files:
    name, weights = name_of(extractor), extractor.kind != "tokens"
    included = " ".join(f"--include '{pattern}'" for pattern in _patterns(weights=weights))
    mend = f"Fetch it with: hf download --revision {extractor.revision} {included} -- {shlex.quote(name)}"
    return _first_that_fits(extractor, [fetched(name, extractor.revision, weights=weights), or_else], mend)


def _first_that_fits(extractor: Extractor, places: Iterable[Path | None], mend: str) -> Files:
    folders = [place for place in places if place and os.path.isdir(place)]  # noqa: PTH112 (no name makes this raise)
    if not folders:
        raise InputError(f"The pretrained model {name_of(extractor)} is not on this machine. {mend}")
    for folder in folders:
        files = read_files(folder, extractor.files or names_in(folder, weights=extractor.kind != "tokens"))
        if hash_of(files) == extractor.sha256:
            return files
    raise InputError(f"{folders[0]} does not hold the weights that the offer or the saved model pins. {mend}")
