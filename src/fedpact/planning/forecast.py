"""A scenario's accuracy model: its stated curve, and a calibration where something is left to measure."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fedpact.contract import Appraisal
from fedpact.errors import SettingError
from fedpact.forecast.accuracy_model import AccuracyModel
from fedpact.forecast.calibration import (
    FEWEST_ROWS,
    PilotPlan,
    for_boosting,
    for_warm_start,
    from_measurements,
    from_pilots,
)
from fedpact.forecast.publisher_rows import FEWEST_OWN_ROWS
from fedpact.forecast.records import Calibration
from fedpact.forecast.store import loss_identity, model_identity
from fedpact.forecast.versioned.versions import newest_version
from fedpact.formats.calibrations import TOLD_BY_THE_DESIGN
from fedpact.market import LogCurve, PowerCurve
from fedpact.parallel import Compute
from fedpact.planning.appraisals import owners_data
from fedpact.planning.papers import pool_settings
from fedpact.scenario.job import Job
from fedpact.scores import ScoreInterval

_IRRELEVANT = {"dataset", "data_dir", "device", "samples_per_owner", "model"}  # to pilots, or compared otherwise


def accuracy_model(
    job: Job, calibration: Calibration | None, answers: Mapping[str, Appraisal] | None = None
) -> AccuracyModel:
    """The scenario's stated curve, if it has one, with `calibration`."""
    curve = None
    if stated := job.scenario.accuracy:
        constants = stated.model_dump(exclude_none=True, exclude={"curve"})
        curve = LogCurve(**constants) if stated.curve == "log" else PowerCurve(**constants)
    counts_from_alone = job.scenario.baseline != "none"
    return AccuracyModel(
        job.design,
        curve,
        calibration,
        alone=_alone(job, calibration),
        counts_from_alone=counts_from_alone,
        unlike=owners_data(job, answers),
        forecaster=newest_version(),
        has_real_sites=bool(calibration) and (answers is not None or _has_real_sites(job)),
    )


def _has_real_sites(job: Job) -> bool:
    source = job.scenario.training.dataset
    if source is None or isinstance(source, str):
        return False
    return not (job.dataset.dealt or (job.dataset.owner_rows is None and len(job.dataset.owners)))


def _alone(job: Job, calibration: Calibration | None) -> ScoreInterval | None:
    """The publisher's score without a federation, if that is known.

    Without a baseline it is only advice, for which no data is loaded that the plan would not read anyway.
    """
    scenario = job.scenario
    if isinstance(scenario.baseline, float):
        return ScoreInterval.around(scenario.baseline, 0)
    if job.brought and job.brought_is_best:
        return job.brought.expected
    reads_data = not isinstance(scenario.training.dataset, str) or job.design.step_rule or scenario.training.is_boosting
    piloted = calibration and not scenario.calibration.measurements
    rows = job.own_rows if scenario.baseline == "own-rows" or reads_data or piloted else None
    return rows.alone if rows else None


def needed_calibration(job: Job, compute: Compute) -> Calibration | None:
    """A calibration if the scenario leaves something to measure. Agreed terms can do without one."""
    scenario, wanted = job.scenario, []
    if scenario.privacy and job.mechanism.pooled:
        pool = pool_settings(scenario.privacy)
        wanted = [f"privacy.{key}" for key in pool.unmeasured + ([] if pool.has_scale else ["pool_scale"])]
    if scenario.market and not scenario.accuracy:
        wanted.append("[accuracy]")
    if not wanted:
        return None
    if not job.mechanism.buys and not scenario.calibration.measurements:
        trains = scenario.training.is_gradient_descent and scenario.training.dataset is not None
        has_rows = trains and len(job.dataset.publisher) >= FEWEST_ROWS
        has_rows = has_rows or (job.design.starts_warm and job.design.step_rule is not None)
        has_rows = has_rows or (scenario.training.is_boosting and job.own_rows is not None)
        return calibration_of(job, compute) if has_rows else None
    return calibration_of(job, compute, f"{wanted[-1]} is missing. Add it, or to have it measured,")


def calibration_of(job: Job, compute: Compute, need: str = "there is nothing to measure on:") -> Calibration:
    """From the scenario's measurements, or else from pilots. `need` opens the error if it has neither."""
    section, source = job.scenario.calibration, job.scenario.training.dataset
    if section.measurements:
        return from_measurements(job.design, section.measurements)
    if not job.scenario.training.trains_a_model:
        raise SettingError(f"{need} give calibration.measurements, as pilots are for models alone.")
    if source is None:
        raise SettingError(f"{need} give training.dataset or calibration.measurements.")
    plan = PilotPlan(section.pilots, section.largest_pilot, _settings(job), source if isinstance(source, str) else None)
    if job.scenario.training.is_boosting:
        if job.own_rows is None:
            raise SettingError(
                f"{need} give the publisher {FEWEST_OWN_ROWS} rows or more, or calibration.measurements."
            )
        return for_boosting(job.design, replace(job.task, seed=0), plan, section.file, job.bought)
    if job.design.starts_warm and job.own_rows:
        return for_warm_start(job.design, replace(job.task, seed=0), job.own_rows, plan, section.file)
    return from_pilots(job.design, replace(job.task, seed=0), plan, section.file, compute)


def _settings(job: Job) -> dict[str, Any]:
    """All that pilots depend on. Money and the seed are not among it."""
    scenario, left_out = job.scenario, _IRRELEVANT | TOLD_BY_THE_DESIGN
    settings = {
        # Defaults are left out, so that a key added in a later release does not void the file.
        "training": scenario.training.model_dump(mode="json", exclude=left_out, exclude_defaults=True),
        "model": model_identity(job.task),
        "data": job.dataset.publisher.fingerprint(),
        "owners": job.design.pilot_owners,
        "pilots": scenario.calibration.model_dump(include={"pilots", "largest_pilot"}),
    }
    if job.design.step_rule:
        settings["tuning"] = job.design.step_rule.model_dump(mode="json") | job.tuned
        settings["design"] = [job.design.tunes_step, job.design.starts_warm, job.design.owners, len(job.dataset.test)]
    if job.scenario.training.is_boosting:
        settings["design"] = [
            job.training.planned_rounds,
            len(job.dataset.test),
            job.task.start and job.task.start.sha256,
        ]
    if (job.design.starts_warm or job.scenario.training.is_boosting) and job.own_rows and job.own_rows.blend:
        settings["blend"] = job.own_rows.blend.model_dump(mode="json")
    if extractor := job.dataset.encoder.extractor:
        settings["features"] = extractor.sha256
    if job.task.loss:
        settings["loss"] = loss_identity(job.task)
    if job.task.scale_outputs:
        settings["scale_outputs"] = True
    if section := scenario.privacy:
        tiers = {"__all__": {"sigma", "epsilon", "local_steps"}}
        keys: dict[str, Any] = dict.fromkeys(("unit", "delta", "clip", "sample_rate"), True) | {"tiers": tiers}
        settings["privacy"] = section.model_dump(mode="json", include=keys, exclude_none=True)
        settings |= section.model_dump(include={"aggregation"}, exclude_defaults=True)
        settings |= job.training.model_dump(mode="json", include={"secure"}, exclude_none=True)
        if section.unit == "client":
            settings["clients"] = job.design.owners
    return settings
