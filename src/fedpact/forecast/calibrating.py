"""Find a scenario's calibration, or make it."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from fedpact.basics import Progress, cache_folder, read_format, write_whole
from fedpact.data.dataset import Dataset
from fedpact.errors import FedpactError, InputError
from fedpact.forecast.design import owners_to_try, trials
from fedpact.forecast.measurements import read_measurements
from fedpact.forecast.profile import profile_of
from fedpact.forecast.records import FORMAT, Calibration, Pilot, Pilots
from fedpact.forecast.surface import Kind, fit_surface, held_out_errors
from fedpact.parallel import Compute
from fedpact.scenario import Scenario
from fedpact.scenario.job import load_dataset, own_model, portable

_IRRELEVANT = {"dataset", "data_dir", "device", "samples_per_owner", "model"}
_FEWEST_ROWS = 30


def calibration_of(
    scenario: Scenario, tiers: list[tuple[float, int]], compute: Compute, progress: Progress
) -> Calibration:
    """`tiers` has each tier's σ and local steps."""
    section = scenario.calibration
    if section.measurements:
        pilots = Pilots(settings={}, pilots=read_measurements(scenario, section.measurements))
        return _fit(
            scenario, pilots, f"the {len(pilots.pilots)} measurements in {section.measurements.name}", 0.0, None
        )
    data = load_dataset(scenario, progress)
    if len(data.publisher) < _FEWEST_ROWS:
        raise scenario.problem(
            f"pilots need {_FEWEST_ROWS} of the publisher's rows, and it has {len(data.publisher)}. Add rows, or give "
            "calibration.measurements."
        )
    settings = _settings(scenario, data)
    if section.file and section.file.exists():
        stated = read_format(section.file, Calibration, section.file.read_bytes(), FORMAT)
        if stated.settings == settings:
            return stated
    key = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:20]
    whole, partial = (cache_folder("calibrations") / f"{key}{end}.json" for end in ("", "-pilots"))
    if found := _cached(whole, Calibration):
        return found

    largest = min(section.largest_pilot, 2 * len(data.publisher) // 3)
    done = _cached(partial, Pilots) or Pilots(settings=settings, pilots={})
    todo = {number: trial for number, trial in enumerate(trials(scenario, tiers, largest)) if number not in done.pilots}
    from fedpact.forecast.pilots import Bench, run_pilot  # imports PyTorch

    bench = Bench(portable(scenario.model_copy(update={"seed": 0}), public_only=True))
    for number, accuracy in compute.each(run_pilot, bench, todo):
        trial = todo[number]
        shape = profile_of(scenario, trial.sizes, trial.sigmas, trial.steps)
        done.pilots[number] = Pilot(**shape._asdict(), accuracy=accuracy)
        write_whole(partial, done.model_dump_json().encode())
        progress("Running pilots", len(done.pilots), section.pilots)
    named = f" of {scenario.training.dataset}" if isinstance(scenario.training.dataset, str) else ""
    source = f"the publisher's {len(data.publisher):,} rows{named}"
    scored_on = 1 / (1 / len(data.publisher) + 1 / len(data.test))
    calibration = _fit(scenario, done, source, _chance(scenario.training.chosen_metric, data), scored_on)
    save(calibration, whole)
    partial.unlink(missing_ok=True)
    return calibration


def save(calibration: Calibration, path: Path) -> None:
    write_whole(path, calibration.model_dump_json(indent=1).encode() + b"\n")


def _cached(path: Path, kind: type[Any]) -> Any:
    with suppress(FileNotFoundError, InputError):  # the cache is ours to make again
        return read_format(path, kind, path.read_bytes(), FORMAT)


def _settings(scenario: Scenario, data: Dataset) -> dict[str, Any]:
    """All that pilots depend on. Money and the seed are not among it."""
    section, training = scenario.privacy, scenario.training
    settings = {
        # Defaults are left out, so that a key added in a later release does not void the file.
        "training": training.model_dump(mode="json", exclude=_IRRELEVANT, exclude_defaults=True),
        "model": model_identity(scenario, data),
        "data": data.publisher.fingerprint(),
        "owners": owners_to_try(scenario),
        "pilots": scenario.calibration.model_dump(include={"pilots", "largest_pilot"}),
    }
    if section:
        tiers = {"__all__": {"sigma", "epsilon", "local_steps"}}
        keys: dict[str, Any] = dict.fromkeys(("unit", "delta", "clip", "sample_rate"), True) | {"tiers": tiers}
        settings["privacy"] = section.model_dump(mode="json", include=keys, exclude_none=True)
        if section.unit == "client":
            settings["clients"] = len(scenario.market.owners) if scenario.market else section.clients
    return settings


def model_identity(scenario: Scenario, data: Dataset) -> str:
    """A built-in model's name, or a hash of the user's model: its code, its layers and its first weights."""
    if (model := own_model(scenario)) is None:
        return scenario.training.model
    from fedpact.models.building import build_model, own_code  # imports PyTorch

    module = build_model(model, data.encoder, 0)
    digest = hashlib.sha256(repr((module, own_code(module))).encode())
    for parameter in module.parameters():
        with suppress(ValueError, RuntimeError):  # a lazy layer has no weights yet
            digest.update(np.append(parameter.detach().cpu().numpy(), parameter.requires_grad).tobytes())
    return digest.hexdigest()


def _chance(metric: str, data: Dataset) -> float:
    """What a model that noise has drowned scores."""
    return {"auc": 0.5, "r2": 0.0}.get(metric, 1 / data.encoder.outputs)


def _fit(scenario: Scenario, pilots: Pilots, source: str, chance: float, scored_on: float | None) -> Calibration:
    shape, scores = pilots.arrays()
    if 2 * len(scores) < len(pilots.pilots) or shape.samples.min() > 0.6 * shape.samples.max():
        raise FedpactError("Training diverged in most pilots. Lower training.learning_rate.")
    scores = np.maximum(scores, chance)
    errors = held_out_errors(shape, scores, chance)
    # The log curve never levels off, so a wrong choice of it costs more. It has to win clearly.
    curve: Kind = "log" if errors["log"] < 0.8 * errors["power"] else "power"
    return Calibration(
        settings=pilots.settings,
        pilots=dict(sorted(pilots.pilots.items())),
        source=source,
        metric=scenario.training.chosen_metric,
        surface=fit_surface(shape, scores, chance, curve, scored_on),
        held_out_errors=errors,
    )
