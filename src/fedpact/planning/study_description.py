"""A sale's awards as the widths and the power that they buy."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fedpact.arrays import Floats, Ints
from fedpact.forecast.accuracy_model import AccuracyModel
from fedpact.mechanisms import Award, Tender
from fedpact.planning.if_secure import under_secure_aggregation
from fedpact.planning.study_forecast import stand_ins
from fedpact.planning.study_question import StudyQuestion, ratio_terms, smallest_effect
from fedpact.planning.study_results import PlannedInterval, PlannedStep, StudyPlan, TierProspect
from fedpact.scenario.job import Job

NOBODY = np.zeros(0)
_DOUBT, _DOUBT_OF_FEW = 0.15, 3.5  # in the logarithm of a width; the second falls with the root of the public rows
_DOUBT_OF_NOISE = 0.8  # of what noise adds to that logarithm
_POINTS = 16


def width_of(model: AccuracyModel, samples: Floats, tiers: Ints | None = None, term: int = 0) -> float | None:
    """None where the study would give no number."""
    return _given(model.width(samples, tiers, term))


def _given(width: Any) -> float | None:
    return float(width) if np.isfinite(width) else None


def study_plan(job: Job, tender: Tender, awards: Mapping[str, Award]) -> StudyPlan:
    """With no `awards`, it tells of going alone and of what could be bought."""
    model, table, section = tender.model, tender.model.study, job.scenario.study
    assert table
    assert section
    question, ratios = StudyQuestion.of(job, table.terms[0].term), ratio_terms(job)
    (samples, tiers), alone = tender.arrays(awards.values()), width_of(model, NOBODY)
    guesses, intervals = dict(stand_ins(job).guessed), []
    for place, term in enumerate(widths.term for widths in table.terms):
        width = width_of(model, samples, tiers, place) if awards else None
        intervals.append(
            PlannedInterval(
                term=term,
                is_ratio=term in ratios,
                alone=width_of(model, NOBODY, None, place),
                width=width,
                smallest_effect=smallest_effect(width, term in ratios),
            )
        )
    bought: dict[str, Any] = {}
    if awards:
        width, could_share = intervals[0].width, len(awards) > 1 and not job.training.secure
        bought = {
            "width": width,
            "power": question.power(width),
            "without_noise": width_of(model, samples),
            "if_secure": width_of(under_secure_aggregation(job, model), samples, tiers) if could_share else None,
            "halvings": float(model.accuracy(samples, tiers)) - model.baseline,
            "purchases": list(_purchases(tender, awards, question)),
        }
        if width and not guesses:
            by_noise = _DOUBT_OF_NOISE * math.log(width / (width_of(model, samples) or width))
            doubt = math.exp(math.hypot(_DOUBT, _DOUBT_OF_FEW / math.sqrt(table.own_rows), by_noise))
            bought |= {"low": width / doubt, "high": width * doubt}
    return StudyPlan(
        term=question.term,
        is_ratio=question.is_ratio,
        basis="guesses" if guesses else "public rows",
        own_rows=table.own_rows,
        guesses=guesses,
        effect=section.effect,
        target_width=question.target_width,
        alone_width=alone,
        alone_power=question.power(alone),
        intervals=intervals,
        prospects=list(_prospects(job, tender, samples)),
        **bought,
    )


def _purchases(tender: Tender, awards: Mapping[str, Award], question: StudyQuestion) -> Iterator[PlannedStep]:
    names = sorted(awards, key=lambda name: (awards[name].pay / awards[name].samples, -awards[name].samples))
    sums = np.cumsum(tender.model.terms("", *tender.arrays(awards[name] for name in names)), axis=0)
    for name, width in zip(names, map(_given, tender.model.width_of_sums(sums)), strict=True):
        award = awards[name]
        yield PlannedStep(name=name, samples=award.samples, pay=award.pay, width=width, power=question.power(width))


def _prospects(job: Job, tender: Tender, samples: Floats) -> Iterator[TierProspect]:
    """For as many owners as take part, or else as might."""
    assert tender.model.study
    count, offered = len(samples) or len(job.owners), min(sum(job.capacities), tender.model.study.rows[-1])
    most = max(2 * samples.sum(), min(offered, 4 * samples.sum() or math.inf), 10)
    totals = np.geomspace(most / 16, most, _POINTS).round().clip(min=1)
    for place, tier in enumerate(tender.tiers):
        widths = tender.model.width_of_sums(count * tender.model.terms("", totals / count, np.full(_POINTS, place)))
        yield TierProspect(tier=tier.name, samples=totals.tolist(), widths=list(map(_given, widths)))


def study_notes(job: Job, study: StudyPlan) -> Iterator[str]:
    """What the forecast rests on, and which keys have no say."""
    scenario = job.scenario
    if study.guesses:
        is_told = scenario.study and scenario.study.guesses
        yield (
            "The widths are a guess, from made-up rows with no gaps. "
            + ("They can be off by half." if is_told else "They can be off several times over: give study.guesses.")
            + " Some rows of the publisher's would say more."
        )
    else:
        yield f"The widths hold if the owners' rows are like the publisher's {study.own_rows:,}."
        if scenario.study and scenario.study.guesses:
            yield "study.guesses counts for little, as the publisher's rows show how the columns are spread."
    if scenario.study and scenario.study.site_term:
        yield "With a term for the site, a column that differs mostly between sites gets a wider interval than this."
    if study.target_width and scenario.publisher and scenario.publisher.value:
        yield "publisher.value is not used, as the study has a target."
    if any(owner.quality is not None for owner in job.owners):
        yield "An owner's quality is not used. In a study, every person counts alike."
    if study.purchases and (lost := [one.term for one in study.intervals[1:] if one.width is None]):
        more = f" and {len(lost) - 6:,} more" * (len(lost) > 6)
        yield f"These will probably get no estimate, as too few rows bear on them: {', '.join(lost[:6])}{more}."
