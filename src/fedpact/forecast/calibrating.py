"""Find a calibration, or make it."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fedpact.basics import Progress, cache_folder, read_format, write_whole
from fedpact.data.dataset import Dataset
from fedpact.errors import FedpactError, InputError, SettingError
from fedpact.forecast.design import FederationDesign, trials
from fedpact.forecast.measurements import read_measurements
from fedpact.forecast.records import FORMAT, Calibration, Pilot, Pilots
from fedpact.forecast.surface import Kind, fit_surface, held_out_errors
from fedpact.models.builtin import Builtin
from fedpact.parallel import Compute
from fedpact.training.spec import TaskSpec

FEWEST_ROWS = 30


@dataclass(frozen=True)
class PilotPlan:
    """How many pilots to run, and how large."""

    count: int
    largest: int
    settings: dict[str, Any]
    """All that their results depend on. A stored calibration is used only if it has the same."""
    dataset_name: str | None


def from_measurements(design: FederationDesign, path: Path) -> Calibration:
    """The fit to the user's own table of results."""
    pilots = Pilots(settings={}, pilots=read_measurements(design, path))
    return _fit(design, pilots, f"the {len(pilots.pilots)} measurements in {path.name}", 0.0, None)


def from_pilots(
    design: FederationDesign, spec: TaskSpec, plan: PilotPlan, file: Path | None, compute: Compute, progress: Progress
) -> Calibration:
    """The calibration in `file` or in the cache, if it fits. Otherwise the pilots that are missing are run."""
    data = spec.dataset
    if len(data.publisher) < FEWEST_ROWS:
        raise SettingError(
            f"pilots need {FEWEST_ROWS} of the publisher's rows, and it has {len(data.publisher)}. Add rows, or give "
            "calibration.measurements."
        )
    if file and file.exists():
        stated = read_format(file, Calibration, file.read_bytes(), FORMAT)
        if stated.settings == plan.settings:
            return stated
    key = hashlib.sha256(json.dumps(plan.settings, sort_keys=True).encode()).hexdigest()[:20]
    whole, partial = (cache_folder("calibrations") / f"{key}{end}.json" for end in ("", "-pilots"))
    if found := _cached(whole, Calibration):
        return found

    from fedpact.forecast.pilots import PilotContext, run_pilot  # imports PyTorch

    done = _cached(partial, Pilots) or Pilots(settings=plan.settings, pilots={})
    planned = trials(design, plan.count, min(plan.largest, 2 * len(data.publisher) // 3))
    todo = {number: trial for number, trial in enumerate(planned) if number not in done.pilots}
    context = PilotContext(replace(spec, dataset=data.public_part()), design)
    for number, accuracy in compute.each(run_pilot, context, todo):
        trial = todo[number]
        profile = design.profile(trial.sizes, trial.sigmas, trial.steps)
        done.pilots[number] = Pilot(**profile._asdict(), accuracy=accuracy)
        write_whole(partial, done.model_dump_json().encode())
        progress("Running pilots", len(done.pilots), plan.count)
    named = f" of {plan.dataset_name}" if plan.dataset_name else ""
    source = f"the publisher's {len(data.publisher):,} rows{named}"
    scored_on = 1 / (1 / len(data.publisher) + 1 / len(data.test))
    calibration = _fit(design, done, source, _chance(design.metric, data), scored_on)
    save(calibration, whole)
    partial.unlink(missing_ok=True)
    return calibration


def save(calibration: Calibration, path: Path) -> None:
    """Write `calibration` as JSON."""
    write_whole(path, calibration.model_dump_json(indent=1).encode() + b"\n")


def _cached(path: Path, kind: type[Any]) -> Any:
    with suppress(FileNotFoundError, InputError):  # the cache is ours to make again
        return read_format(path, kind, path.read_bytes(), FORMAT)


def model_identity(spec: TaskSpec) -> str:
    """A built-in model's name, or a hash of the user's model: its code, its layers and its first weights."""
    if isinstance(spec.model, Builtin):
        return spec.model.kind
    from fedpact.models.building import build_model, own_code  # imports PyTorch

    module = build_model(spec.model, spec.dataset.encoder, 0)
    digest = hashlib.sha256(repr((module, own_code(module))).encode())
    for parameter in module.parameters():
        with suppress(ValueError, RuntimeError):  # a lazy layer has no weights yet
            digest.update(np.append(parameter.detach().cpu().numpy(), parameter.requires_grad).tobytes())
    return digest.hexdigest()


def _chance(metric: str, data: Dataset) -> float:
    """What a model that noise has drowned scores."""
    return {"auc": 0.5, "r2": 0.0}.get(metric, 1 / data.encoder.outputs)


def _fit(design: FederationDesign, pilots: Pilots, source: str, chance: float, scored_on: float | None) -> Calibration:
    profile, scores = pilots.arrays()
    if 2 * len(scores) < len(pilots.pilots) or profile.samples.min() > 0.6 * profile.samples.max():
        raise FedpactError("Training diverged in most pilots. Lower training.learning_rate.")
    scores = np.maximum(scores, chance)
    errors = held_out_errors(profile, scores, chance)
    # The log curve never levels off, so a wrong choice of it costs more. It has to win clearly.
    curve: Kind = "log" if errors["log"] < 0.8 * errors["power"] else "power"
    return Calibration(
        settings=pilots.settings,
        pilots=dict(sorted(pilots.pilots.items())),
        source=source,
        metric=design.metric,
        surface=fit_surface(profile, scores, chance, curve, scored_on),
        held_out_errors=errors,
    )
