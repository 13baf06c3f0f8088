"""Keep what was measured in the cache, under a hash of all that it depends on."""

import hashlib
import inspect
import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fedpact.errors import InputError
from fedpact.events import Stage, advance
from fedpact.federation.task import TaskSpec
from fedpact.files import cache_folder, write_whole
from fedpact.forecast.ensemble_rows import blend_as_rival, measure_boosted_rows, suits_trees
from fedpact.forecast.publisher_rows import OwnRows
from fedpact.formats.reading import Model, read_format
from fedpact.models.builtin import Builtin
from fedpact.parallel import one_thread
from fedpact.records import Record

EDITION = 1
"""Of how the blend is fitted and measured. What was kept under another is measured again."""
_NEWEST = 3


def cache_file(settings: dict[str, Any], ending: str = "") -> Path:
    """Where the result for these `settings` is kept."""
    key = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:20]
    return cache_folder("calibrations") / f"{key}{ending}.json"


def cached(path: Path, kind: type[Model]) -> Model | None:
    """None if the file is missing or damaged, since it can be made again."""
    with suppress(OSError, InputError):
        return read_format(path, kind, path.read_bytes(), _NEWEST)
    return None


def keep(record: Record, path: Path) -> None:
    """A cache that cannot be written only costs time."""
    with suppress(OSError):
        write_whole(path, record.model_dump_json().encode())


def model_identity(spec: TaskSpec) -> str:
    """A built-in model's name, or a hash of the user's model: its code, its layers and its first weights."""
    if isinstance(spec.model, Builtin):
        return spec.model.kind
    from fedpact.models.building import build_model, user_forwards  # imports PyTorch

    module = build_model(spec.model, spec.dataset.encoder, 0)
    digest = hashlib.sha256(repr((module, user_forwards(module))).encode())
    for parameter in module.parameters():
        with suppress(ValueError, RuntimeError):  # a lazy layer has no weights yet
            digest.update(np.append(parameter.detach().cpu().numpy(), parameter.requires_grad).tobytes())
    return digest.hexdigest()


def loss_identity(spec: TaskSpec) -> list[str]:
    """The code of the user's loss, if there is one."""
    if spec.loss is None:
        return []
    try:
        return [inspect.getsource(spec.loss)]
    except (OSError, TypeError):  # code typed at a prompt has no source
        return [repr(spec.loss)]


def own_rows_of(spec: TaskSpec, *, geometry: bool) -> OwnRows:
    """What the publisher's rows tell of this task, from the cache if it is there."""
    spec = replace(spec, dataset=spec.dataset.public_part(), seed=0)
    settings = {
        "data": spec.dataset.publisher.fingerprint(),
        "encoder": spec.dataset.encoder.model_dump_json(),
        "model": repr(spec.model) if isinstance(spec.model, Builtin) else model_identity(spec),
        "task": [spec.metric, spec.whiten, spec.balance_classes, geometry, *loss_identity(spec)],
        "boosting": [spec.is_boosted, spec.power, spec.start and spec.start.sha256, EDITION],
    }
    path = cache_file(settings, "-alone")
    if found := cached(path, OwnRows):
        return found
    advance(Stage.BASELINE, 0, 1)
    if spec.is_boosted:
        with one_thread():
            found = measure_boosted_rows(spec)
    else:
        from fedpact.forecast.cross_validation import measure_own_rows  # imports PyTorch

        with one_thread():
            found = measure_own_rows(spec, geometry=geometry)
            if suits_trees(spec.dataset.encoder):
                found = found.model_copy(update={"blend": blend_as_rival(spec)})
    advance(Stage.BASELINE, 1, 1)
    keep(found, path)
    return found
