"""Find a calibration, or make it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fedpact.data.dataset import Dataset
from fedpact.errors import FedpactError, SettingError
from fedpact.events import Stage, advance
from fedpact.federation.task import TaskSpec
from fedpact.files import write_whole
from fedpact.forecast.bought import Bought, after, unit_noise
from fedpact.forecast.design import FederationDesign, trials
from fedpact.forecast.ensemble_rows import learning_curve
from fedpact.forecast.measurements import read_measurements
from fedpact.forecast.publisher_rows import OwnRows
from fedpact.forecast.records import FORMAT, Calibration, Pilot, Pilots
from fedpact.forecast.store import cache_file, cached, keep, own_rows_of
from fedpact.forecast.surface import fit_surface, held_out_errors
from fedpact.forecast.versioned.boosted import BoostedCurve
from fedpact.forecast.versioned.lift import LiftCurve
from fedpact.forecast.versioned.surface import CurveKind
from fedpact.formats.calibrations import upgraded_settings
from fedpact.formats.reading import read_format
from fedpact.parallel import Compute, one_thread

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
    """The fit to the user's table of results."""
    pilots = Pilots(settings={}, pilots=read_measurements(design, path))
    return _fit(design, pilots, f"the {len(pilots.pilots)} measurements in {path.name}", 0.0, None)


def from_pilots(
    design: FederationDesign, spec: TaskSpec, plan: PilotPlan, file: Path | None, compute: Compute
) -> Calibration:
    """The calibration in `file` or in the cache, if it fits. Otherwise the pilots that are missing are run."""
    data = spec.dataset
    if len(data.publisher) < FEWEST_ROWS:
        raise SettingError(
            f"pilots need {FEWEST_ROWS} of the publisher's rows, and it has {len(data.publisher)}. Add rows, or give "
            "calibration.measurements."
        )
    if found := _stored(plan, file):
        return found

    from fedpact.forecast.pilots import PilotContext, run_pilot  # imports PyTorch

    partial = cache_file(plan.settings, "-pilots")
    done = cached(partial, Pilots) or Pilots(settings=plan.settings, pilots={})
    planned = trials(design, plan.count, min(plan.largest, 2 * len(data.publisher) // 3))
    todo = {number: trial for number, trial in enumerate(planned) if number not in done.pilots}
    context = PilotContext(replace(spec, dataset=data.public_part()), design)
    for number, accuracy in compute.each(run_pilot, context, todo):
        trial = todo[number]
        profile = design.profile(trial.sizes, trial.sigmas, trial.steps)
        done.pilots[number] = Pilot(**profile._asdict(), accuracy=accuracy)
        keep(done, partial)
        advance(Stage.PILOTS, len(done.pilots), plan.count)
    scored_on = 1 / (1 / len(data.publisher) + 1 / len(data.test))
    calibration = _fit(design, done, _source(plan, data), data.encoder.target.chance(design.metric), scored_on)
    keep(calibration, cache_file(plan.settings))
    if partial.exists():
        partial.unlink(missing_ok=True)
    return calibration


def for_warm_start(
    design: FederationDesign, spec: TaskSpec, rows: OwnRows, plan: PilotPlan, file: Path | None
) -> Calibration:
    """The calibration of a warm start. Its pilots are the publisher's model on fewer rows, and then under noise."""
    assert design.step_rule
    if found := _stored(plan, file):
        return found
    surface = LiftCurve(own=rows, rule=design.step_rule, test_rows=len(spec.dataset.test))
    if not design.tunes_step:
        from fedpact.forecast.pilots import harm_of_step  # imports PyTorch

        harm = harm_of_step(replace(spec, dataset=spec.dataset.public_part()), design, rows)
        surface = surface.model_copy(update={"stated_step": design.training.server_learning_rate, "harm": harm})
    calibration = Calibration(
        format=2,
        settings=plan.settings,
        pilots=_pilots_of(rows.learning_curve),
        source=_source(plan, spec.dataset),
        metric=design.metric,
        surface=surface,
        held_out_errors={},
    )
    keep(calibration, cache_file(plan.settings))
    return calibration


def for_boosting(
    design: FederationDesign, spec: TaskSpec, plan: PilotPlan, file: Path | None, bought: Bought | None
) -> Calibration:
    """Its pilots are the publisher's model on fewer rows. Training goes on from the model that was `bought`, if any."""
    found = _stored(plan, file) or _measured_for_boosting(design, spec, plan)
    if bought and isinstance(found.surface, BoostedCurve):  # it depends on the roster, so it is not kept
        return found.model_copy(update={"surface": after(found.surface, bought)})
    return found


def _measured_for_boosting(design: FederationDesign, spec: TaskSpec, plan: PilotPlan) -> Calibration:
    afresh = replace(spec, start=None)
    rows, alone = own_rows_of(spec, geometry=False), own_rows_of(afresh, geometry=False).own_kind
    advance(Stage.PILOTS, 0, 1)
    with one_thread():
        scores = learning_curve(afresh, alone)
    advance(Stage.PILOTS, 1, 1)
    curve = BoostedCurve(
        own=rows.model_copy(update={"learning_curve": tuple(scores)}),
        persons=spec.dataset.publisher.person_count,
        overfitting=alone.training_score - alone.score,
        test_rows=len(spec.dataset.test),
        unit_noise=unit_noise(design),
    )
    calibration = Calibration(
        format=3,
        settings=plan.settings,
        pilots=_pilots_of(scores),
        source=_source(plan, spec.dataset),
        metric=design.metric,
        surface=curve,
        held_out_errors={},
    )
    keep(calibration, cache_file(plan.settings))
    return calibration


def _pilots_of(curve: Sequence[tuple[int, float]]) -> dict[int, Pilot]:
    return dict(enumerate(Pilot(samples=size, owners=1, noise=0, steps=0, accuracy=score) for size, score in curve))


def _stored(plan: PilotPlan, file: Path | None) -> Calibration | None:
    if file and file.exists():
        stated = read_format(file, Calibration, file.read_bytes(), FORMAT)
        if upgraded_settings(stated.settings) == plan.settings:
            return stated
    return cached(cache_file(plan.settings), Calibration)


def _source(plan: PilotPlan, data: Dataset) -> str:
    named = f" of {plan.dataset_name}" if plan.dataset_name else ""
    return f"the publisher's {len(data.publisher):,} rows{named}"


def save(calibration: Calibration, path: Path) -> None:
    """Write `calibration` as JSON."""
    write_whole(path, calibration.model_dump_json(indent=1, exclude={"warnings"}).encode() + b"\n")


def _fit(design: FederationDesign, pilots: Pilots, source: str, chance: float, scored_on: float | None) -> Calibration:
    profile, scores = pilots.arrays()
    if 2 * len(scores) < len(pilots.pilots) or profile.samples.min() > 0.6 * profile.samples.max():
        raise FedpactError("Training diverged in most pilots. Lower training.learning_rate.")
    scores = np.maximum(scores, chance)
    errors = held_out_errors(profile, scores, chance)
    # The log curve never levels off, so a wrong choice of it costs more. It has to win clearly.
    curve: CurveKind = "log" if errors["log"] < 0.8 * errors["power"] else "power"
    return Calibration(
        settings=pilots.settings,
        pilots=dict(sorted(pilots.pilots.items())),
        source=source,
        metric=design.metric,
        surface=fit_surface(profile, scores, chance, curve, scored_on),
        held_out_errors=errors,
    )
