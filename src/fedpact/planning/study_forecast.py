"""A study's forecast and its goal, as the mechanisms take them. No owner's row has a say in either."""

import math
from dataclasses import replace

from fedpact.data.dataset import joined
from fedpact.errors import SettingError
from fedpact.forecast.accuracy_model import AccuracyModel
from fedpact.forecast.study.rehearsal import Rehearsal
from fedpact.forecast.study.stand_ins import StandIns
from fedpact.forecast.study.table import noises_to_try, plain_widths, rows_to_try, term_widths
from fedpact.forecast.versioned.versions import newest_forecaster, newest_version
from fedpact.forecast.versioned.widths import WidthTable
from fedpact.mechanisms.tender import Objective
from fedpact.planning.study_question import StudyQuestion, term_in_question
from fedpact.scenario.job import Job


def stand_ins(job: Job) -> StandIns:
    """From the publisher's rows, the columns' ranges and the guesses."""
    scenario, data = job.scenario, job.dataset
    assert scenario.study
    assert job.training.study
    return StandIns(job.training.study, data.encoder, joined([data.publisher, data.test]), scenario.study.guesses)


def study_model(job: Job) -> AccuracyModel:
    """Its score is the number of times that a purchase halves the interval in question."""
    _refuse_what_is_for_models(job)
    section, training, data = job.scenario.study, job.training, job.dataset
    assert section
    own, sigmas = len(data.publisher) + len(data.test), sorted({tier.sigma for tier in job.tiers})
    # With no public rows to show otherwise, a person's rows are taken to say no more than one of them.
    rows_each, sites = 1.0 if own else job.rows_per_person, len(job.owners) + bool(own)
    standing_in = stand_ins(job)
    rehearsal = Rehearsal(training, data.encoder, standing_in.rows(), rows_each, sites, standing_in.allowance)
    plain = plain_widths(rehearsal)
    question = StudyQuestion.of(job, term_in_question(section.term, plain))
    if job.mechanism.buys and not plain[question.term]:
        raise SettingError(
            f"{question.term} cannot be estimated from any number of rows like the publisher's, or like the guesses. "
            "Mend study.formula or training.columns, or name another in study.term."
        )
    offered = sum(min(most, o.agreed_samples or math.inf) for o, most in zip(job.owners, job.capacities, strict=True))
    rows, noises = rows_to_try(own, min(offered, job.most_samples)), noises_to_try(training, sigmas, len(job.owners))
    found = term_widths(rehearsal, plain, rows, noises)
    of_a_handful = (plain[question.term] or 1.0) / math.sqrt(newest_forecaster().widths.fewest_rows)
    table = WidthTable(
        terms=[found.pop(question.term), *found.values()],
        rows=rows.tolist(),
        noises=noises.tolist(),
        sigmas=sigmas,
        own_rows=own,
        fewest_owners=training.secure.fewest_owners if training.secure and training.is_exact else 1,
        useless=max(of_a_handful, 2 * (question.target_width or 0)),
    )
    by_value = bool(job.scenario.publisher and job.scenario.publisher.value) and question.target_width is None
    design = replace(job.design, metric="width")
    return AccuracyModel(design, counts_from_alone=by_value, forecaster=newest_version(), study=table)


def study_objective(job: Job, model: AccuracyModel, stated: Objective) -> Objective:
    """A target takes the place of a value."""
    assert model.study
    if (target := StudyQuestion.of(job, model.study.terms[0].term).target_width) is None:
        return stated
    return replace(stated, value=0.0, target_accuracy=float(model.arithmetic.widths.halvings(model.study, target)))


def _refuse_what_is_for_models(job: Job) -> None:
    scenario = job.scenario
    if not job.owners:
        raise SettingError("has a study, but no [market]. List the owners there, with costs or with agreed terms.")
    if job.mechanism.pooled:
        raise SettingError(
            f"has a study, which the mechanism {job.mechanism_name} cannot buy for. Set market.solver to "
            '"auction", "menu", "vcg" or "agreed".'
        )
    if scenario.accuracy or scenario.calibration.measurements:
        key = "[accuracy]" if scenario.accuracy else "calibration.measurements"
        raise SettingError(f"has {key}, which is for a model and not for a study. Remove it.")
