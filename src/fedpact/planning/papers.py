"""The steps of planning that only the papers need: the constants of P1's pool, and its game without a market."""

import numpy as np

from fedpact import evolution
from fedpact.errors import SettingError
from fedpact.forecast.accuracy_model import Forecast
from fedpact.mechanisms import Tender
from fedpact.mechanisms.analysis import GamePlan
from fedpact.mechanisms.tender import PoolSettings
from fedpact.papers.mechanism.game import play_in_population
from fedpact.papers.mechanism.stages import Stages
from fedpact.planning import notes
from fedpact.planning.columns import column_readings
from fedpact.planning.description import pay_in_all, privacy_plan, tuned_keys
from fedpact.planning.results import Plan
from fedpact.planning.verdict import Proposal, judged
from fedpact.scenario.job import Job
from fedpact.scenario.privacy import Privacy

_MOST_LISTED = 10**6  # a forecast takes an array with an entry for each owner


def pool_settings(section: Privacy) -> PoolSettings:
    """The game's constants, with those that `a` or `bound` stand for worked out."""
    floor, weight = section.loss_floor, section.noise_weight
    if section.bound:
        floor, weight = evolution.convergence_bound(**section.bound.model_dump(), tiers=len(section.tiers))
    if section.a is not None:
        floor, weight = 0.0, weight or 1.0
    start = tuple(section.start)
    return PoolSettings(start, section.pool_scale, section.base_reward, floor, weight, section.a, section.speed)


def population_plan(job: Job, tender: Tender, stages: Stages) -> Plan:
    """The plan of a scenario that has a privacy game and no market."""
    with job.naming_errors():
        if tender.pool is None or not tender.pool.has_scale:
            raise SettingError("privacy.pool_scale is missing. Add it, or add a [market] to have it chosen.")
        game = play_in_population(tender, tender.pool, stages.game(tender.pool, job.design.owners))
    return game_plan(job, tender, game)


def game_plan(job: Job, tender: Tender, game: GamePlan) -> Plan:
    """The plan that a played `game` comes to, where there is no market."""
    privacy, each = privacy_plan(job, game, []), job.scenario.training.samples_per_owner
    total_pay, forecast, profile = pay_in_all(job.scenario.currency, 0.0, privacy), Forecast(), None
    judgement = {"alone": tender.model.alone}
    if each and game.clients <= _MOST_LISTED and (tender.model.calibration or job.design.step_rule):
        tiers = np.repeat(np.arange(len(game.tiers)), [tier.owners or 0 for tier in game.tiers])
        samples = np.full(game.clients, float(each))
        profile = tender.model.profile(samples, tiers)
        if tender.model.calibration:
            forecast = tender.model.forecast(samples, tiers)
            judgement = judged(tender, Proposal(samples, tiers, total_pay))
    return Plan(
        **judgement,
        columns=column_readings(job),
        tuned=tuned_keys(job, profile),
        currency=job.scenario.currency,
        market=None,
        privacy=privacy,
        forecast=forecast,
        metric=job.design.metric,
        total_pay=total_pay,
        publisher_net=None,
        notes=(*notes.data_notes(job), *notes.privacy_notes(job, privacy)),
    )
