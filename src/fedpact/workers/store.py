"""Trained policies as safetensors files, cached by everything that made them."""

import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path

import safetensors
import safetensors.numpy

from fedpact.errors import InputError
from fedpact.extras import naming_the_extra
from fedpact.files import write_whole
from fedpact.workers.actors import MarkovGame
from fedpact.workers.crew import Crew
from fedpact.workers.policies import NetworkPolicy, Trained
from fedpact.workers.settings import Learning

__all__ = ["Learning", "cached_policy", "load_policy", "save_policy"]

FORMAT = 1
_UNSAVED: dict[Path, Trained] = {}


def save_policy(path: Path, trained: Trained, settings: dict[str, object]) -> None:
    """Write the weights as safetensors, with the learning curve and `settings` as JSON in the metadata."""
    about = json.dumps({"format": FORMAT, "settings": settings, "rewards": trained.rewards})
    write_whole(path, safetensors.numpy.save(dict(trained.policy.weights), {"fedpact": about}))


def load_policy(path: Path) -> Trained:
    """Read what `save_policy` wrote. A damaged file, or one of a newer format, is an `InputError`."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            about = json.loads(file.metadata()["fedpact"])
        weights = safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a whole policy file. Delete it to have it trained again.") from error
    if about["format"] > FORMAT:
        raise InputError(f"{path} has format {about['format']}, from a newer fedpact. Upgrade fedpact.")
    return Trained(NetworkPolicy(weights), tuple(about["rewards"]))


def cached_policy(crew: Crew, learning: Learning, folder: Path) -> Trained:
    """The crew's self-play policy, from `folder`. It is trained and saved there if these settings are new."""
    settings: dict[str, object] = {"crew": {k: float(v) for k, v in asdict(crew).items()}, "learning": asdict(learning)}
    key = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:20]
    path = folder / f"{learning.algorithm}-{crew.workers}-{key}.safetensors"
    if not os.path.exists(path):  # noqa: PTH110  It is false for a folder that cannot be read.
        with naming_the_extra():
            from fedpact.workers.learning import train  # here, so that a cached policy loads without PyTorch

        if path not in _UNSAVED:
            _UNSAVED[path] = train(MarkovGame(crew), learning)
        try:
            save_policy(path, _UNSAVED[path], settings)
        except OSError:  # a cache that cannot be written only costs time
            return _UNSAVED[path]
        del _UNSAVED[path]
    return load_policy(path)
