"""What secure aggregation would gain, for a plan with local noise."""

import math
from dataclasses import replace

from fedpact.arrays import Floats, Ints
from fedpact.forecast.accuracy_model import AccuracyModel
from fedpact.planning.results import SecureProspect
from fedpact.scenario.job import Job
from fedpact.scenario.secure import secure_terms


def if_secure(job: Job, model: AccuracyModel, samples: Floats, tiers: Ints) -> SecureProspect | None:
    """The noise and the score under secure aggregation, for the same owners, samples and ε."""
    scenario, design = job.scenario, model.design
    assert scenario.privacy
    if not scenario.states("rounds", "local_steps"):
        return None
    secure = under_secure_aggregation(job, model)
    as_it_is = scenario.privacy.unit == "client" or all(steps == 1 for _, steps in design.levels)
    added = None
    if model.calibration and as_it_is:
        added = float(secure.accuracy(samples, tiers) - model.accuracy(samples, tiers))
    noise = float(secure.profile(samples, tiers).noise / model.profile(samples, tiers).noise)
    return SecureProspect(noise=noise, accuracy=added, needs_one_step=not as_it_is)


def under_secure_aggregation(job: Job, model: AccuracyModel) -> AccuracyModel:
    """`model` for shared noise at the same ε."""
    scenario, design = job.scenario, model.design
    assert scenario.privacy
    section = scenario.training.model_copy(update={"rounds": design.training.rounds})
    training = design.training.model_copy(update={"secure": secure_terms(scenario.privacy, section, scenario.payments)})
    # Spare attempts need more noise. For a full batch that is just this much, and with sampling a little less.
    more = math.sqrt(training.most_releases / training.planned_rounds)
    offered = tuple(tier.model_copy(update={"sigma": more * tier.sigma}) for tier in design.tiers)
    study = model.study and model.study.model_copy(update={"sigmas": sorted({tier.sigma for tier in offered})})
    return replace(model, design=replace(design, training=training, tiers=offered), study=study)
