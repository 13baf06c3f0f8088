"""What a reader must know before relying on a plan."""

import math
from collections.abc import Iterator
from decimal import ROUND_FLOOR

from fedpact.arrays import Floats, Ints
from fedpact.forecast.accuracy_model import AccuracyModel, Forecast
from fedpact.money import payable
from fedpact.planning.columns import reading_notes
from fedpact.planning.results import MarketPlan, PrivacyPlan
from fedpact.scenario.job import Job
from fedpact.scenario.privacy import Privacy
from fedpact.scores import LOPSIDED

_FEW_OF_A_CLASS = 5
_VAGUE = 0.35  # as the standard error of an agreement
_FEW_TO_VALUE_ON = 100  # rows


def data_notes(job: Job) -> Iterator[str]:
    """What is odd about the data that the user brought."""
    scenario = job.scenario
    yield from reading_notes(job)
    if job.brought:
        yield f"{job.brought.note} It should score {job.design.shown(job.brought.expected.accuracy)}."
    if scenario.market and scenario.market.earlier_bids:
        yield (
            "Unless there is a cap, each price list rests on the roster as the other owners' earlier bids correct it. "
            "The lines, the outlook and whether a sale is held rest on the roster alone."
        )
    if job.bought:
        yield (
            "Training goes on from the model of training.start_from, which going alone counts too. Columns are read "
            "as in that run. An owner who took part then spends this run's ε on top."
        )
    if scenario.training.dataset is None or isinstance(scenario.training.dataset, str):
        return
    data = job.dataset
    if scenario.training.publisher_rows not in (None, len(data.publisher)):
        yield f"training.publisher_rows is for named data sets alone. Here the publisher has {len(data.publisher):,}."
    target = data.encoder.target
    counts = target.class_counts(data.publisher.labels) if scenario.training.trains_a_model else {}
    if counts and scenario.training.chosen_metric == "accuracy" and (share := max(target.shares)) > LOPSIDED:
        yield f'Always naming the commonest class is right {share:.0%} of the time. Set training.metric = "auc".'
    rare = [name for name, count in counts.items() if count < _FEW_OF_A_CLASS] if len(data.publisher) else []
    for name in sorted(rare, key=counts.__getitem__)[:5]:
        yield (
            f"The publisher has {counts[name]} rows of the class {name!r}, too few for a forecast to rest on. "
            "Check its spelling, or add some."
        )
    if scenario.training.person_column and not (scenario.training.rows_per_person or len(data.publisher)):
        yield (
            "training.rows_per_person is taken to be 1, as no public row tells it. If persons have several rows, state "
            f"about how many, or {'the widths are too narrow' if scenario.study else 'the steps are too short'}."
        )
    if any(owner.label_noise for owner in job.owners):
        yield "label_noise spoils only rows that a simulation deals out, and none that the data gives to an owner."
    if scenario.market and data.owner_rows:
        known = {owner.name for owner in scenario.market.owners}
        if strangers := [name for name in data.owner_rows if name not in known]:
            yield f"The rows of these are not used, as they are not in the market: {', '.join(strangers[:10])}."


def forecast_notes(
    job: Job, model: AccuracyModel, forecast: Forecast, samples: Floats, tiers: Ints | None
) -> Iterator[str]:
    """About what the forecast rests on."""
    if not (model.stated or model.calibration or job.scenario.training.trains_a_model):
        return
    if not model.stated and job.scenario.training.columns:
        yield "There is no forecast and no verdict, as the publisher has no rows to measure them on."
    elif not model.stated and not model.calibration:
        yield "There is no forecast. It needs an [accuracy] section, or a training.dataset with rows of the publisher."
    elif forecast.accuracy is None:
        yield "There is no forecast, because the accuracy curve lies outside 0 to 100% at this much data."
    elif forecast.basis == "assumed":
        noise = " It ignores privacy noise, which costs accuracy." if job.tiers else ""
        noise = f" What noise costs was measured on {model.calibration.source}." if model.calibration else noise
        yield f"The forecast is assumed, not measured: it comes from the scenario's own curve.{noise}"
    yield from model.doubts(samples, tiers)
    public = job.own_rows if job.design.step_rule or job.scenario.training.is_boosting else None
    if public and isinstance(baseline := job.scenario.baseline, float) and public.alone.low > baseline:
        yield (
            f"A model of the publisher's own rows should score {public.best.score:.3f} for nothing, which is above "
            'publisher.baseline. The gain counts that too. Set the baseline to "own-rows".'
        )
    scores_contributions = job.scenario.starts_warm and job.scenario.payments.by_contribution
    if public and scores_contributions and public.rows < _FEW_TO_VALUE_ON:
        yield "With so few rows to score on, much of a contribution is luck. Add rows, or pay by samples."
    if model.calibration and samples.sum() > job.most_samples + len(samples):
        yield f"training.dataset has only {job.most_samples:,} samples for owners, so this plan cannot be run on it."
    elif model.calibration and job.mechanism.buys and samples.sum() >= 0.99 * job.most_samples:
        yield "The plan takes all the samples that training.dataset has for owners. More data might pay."


def market_notes(
    job: Job, market: MarketPlan, privacy: PrivacyPlan | None, forecast: Forecast, net: float | None
) -> Iterator[str]:
    """About the deal. `net` is what it leaves the publisher."""
    scenario, limits = job.scenario, job.scenario.max_epsilons
    yield from _appraisal_notes(job, market)
    yield from _answer_notes(job, market)
    if market.no_deal:
        return
    if scenario.payments.by_contribution and job.mechanism.binding:
        yield "Paying by contribution ends the price lists' guarantee: an owner may lose money, or gain by a false bid."
    elif scenario.payments.by_contribution and job.mechanism.buys:
        yield (
            "Paying by contribution voids the plan's equilibrium: the samples, payments and regrets assume pay as "
            "planned. An owner may be paid less than its costs."
        )
    if scenario.payments.by_contribution and any(owner.agreed for owner in market.members):
        yield "Agreed pay is kept whole, so payments.rule shares none of it by contribution."
    if not privacy and (losers := [o.name for o in market.members if (o.utility or 0) < -1e-9 * market.budget]):
        yield f"These lose money by taking part: {', '.join(losers[:10])}."
    if not privacy and (limited := [o.name for o in market.members if o.name in limits]):
        yield f"These have a max_epsilon, but no noise is added, so a run is refused: {', '.join(limited[:10])}."
    target = scenario.publisher.target_accuracy if scenario.publisher else None
    if target and forecast.accuracy is not None and forecast.accuracy < target:
        yield f"The forecast is below the target_accuracy of {target:g}."
    yield from _worker_notes(market, privacy)
    cap = scenario.publisher.max_budget if scenario.publisher and job.mechanism.buys else None
    if cap is not None and market.budget >= payable(cap, scenario.currency, ROUND_FLOOR) * (1 - 1e-9):
        yield "The budget stands at max_budget. A higher cap may pay."
    if net is not None and net < 0 and job.mechanism.binding:
        yield "These bids leave the publisher a loss. The lists bind it all the same, or owners could gain by lying."
    elif net is not None and net < 0 and scenario.baseline == "none":
        bought = "precision" if scenario.study else "model"
        yield f"The publisher pays more in all than the {bought} is worth to it. Lower what it offers or asks for."


def _appraisal_notes(job: Job, market: MarketPlan) -> Iterator[str]:
    section, privacy = job.scenario.market, job.scenario.privacy
    if section and section.appraisal and not any(o.appraisal and o.appraisal.epsilon for o in market.owners):
        can_be_asked = job.own_rows is not None and (privacy is None or privacy.unit == "record")
        yield (
            "Nobody is appraised yet. Real owners are appraised when they bid, and a simulation needs their rows."
            + ' It also needs rows of the publisher\'s, and privacy.unit = "record".' * (not can_be_asked)
        )
    elif any(owner.appraisal for owner in market.owners) and job.mechanism.pooled:
        yield f'{job.mechanism_name} buys by cost alone, so only the forecast uses the appraisals. Try "auction".'


def _answer_notes(job: Job, market: MarketPlan) -> Iterator[str]:
    answers = {owner.name: owner.appraisal for owner in market.owners if owner.appraisal}
    if vague := [name for name, answer in answers.items() if answer.error > _VAGUE]:
        yield (
            f"The appraisals of these say little, so their data is taken to be good: {', '.join(vague[:10])}. Raise "
            "market.appraisal, or add rows of the publisher's own."
        )
    limits = job.scenario.max_epsilons
    if late := [name for name, answer in answers.items() if (answer.epsilon or 0) > limits.get(name, math.inf)]:
        yield (
            f"These bid a max_epsilon below what their appraisal had spent: {', '.join(late[:10])}. Only a limit in "
            "the roster stops that query."
        )


def _worker_notes(market: MarketPlan, privacy: PrivacyPlan | None) -> Iterator[str]:
    nets = {owner.name: owner.net for owner in privacy.owners} if privacy else {}
    thin = []
    for owner in market.members:
        if crew := owner.crew:
            if crew.status != "free" and abs(crew.collected - owner.samples) > 0.02 * owner.samples:
                yield f"The workers of {owner.name} deliver {crew.collected:,.1f} samples, not {owner.samples:,.1f}."
            if crew.learning_curve and 0 < crew.budget < 0.99 * crew.lowest_budget:
                yield f"{owner.name} offers less than its workers were trained on. Lower workers.lowest_budget."
            if (nets.get(owner.name, owner.utility) or 0) < 0.05 * owner.payment:
                thin.append(owner.name)
    if thin:
        yield f"Workers' yields vary, so in a run these may end at a small loss: {', '.join(thin[:10])}."


def _secure_notes(job: Job, section: Privacy, privacy: PrivacyPlan) -> Iterator[str]:
    if not privacy.secure:
        if unused := sorted({"colluders", "open_rounds", "spare_attempts"} & section.model_fields_set):
            yield f'privacy.{unused[0]} is not used, as privacy.aggregation is not "secure".'
        return
    if job.training.is_exact:
        return
    cohort = job.training.participation * (len(privacy.owners) or privacy.clients)
    if 0 < cohort <= privacy.secure.colluders + 1:
        yield (
            f"With {cohort:,.0f} owners in a round and privacy.colluders = {privacy.secure.colluders}, each still adds "
            'all of its noise. Add owners, or set privacy.aggregation = "local" to spare the reserve of attempts.'
        )
    if "weighting" in job.scenario.training.model_fields_set:
        yield "training.weighting is not used: shared noise weighs each owner by its samples over its σ."
    if job.scenario.payments.audit != "off" and job.scenario.training.trains_a_model and not privacy.secure.open_rounds:
        yield "No round is open, so the audits have nothing to read."


def privacy_notes(job: Job, privacy: PrivacyPlan | None) -> Iterator[str]:
    """About the tiers, and the game if there is one."""
    section = job.scenario.privacy
    if section is None or privacy is None:
        return
    yield from _secure_notes(job, section, privacy)
    if privacy.clients:
        if section.clients not in (None, privacy.clients):
            yield f"privacy.clients is not used: the market brings {privacy.clients} owners."
        if abs(sum(section.start) - 1) > 1e-9:
            yield f"The starting shares sum to {sum(section.start):g}, and were scaled to sum to 1."
        if privacy.pure_equilibrium is not True:
            verdict = "has no pure equilibrium" if privacy.pure_equilibrium is False else "gave no pure equilibrium"
            yield (
                f"The game among {privacy.clients:,} owners {verdict}: someone would always rather switch tier. "
                "The tiers shown leave the least regret found."
            )
    elif not job.mechanism.pooled and section.pool_keys:
        yield f"Under {job.mechanism_name} there is no pool and no base reward, so their keys are not used."
    losers = [owner.name for owner in privacy.owners if (owner.net or 0) < -1e-9] or [
        f"owners in tier {tier.name}"
        for tier in privacy.tiers
        if not privacy.owners and tier.pool_pay is not None and tier.pool_pay + privacy.base_reward < tier.cost - 1e-9
    ]
    if losers:
        mend = " Raise base_reward, or leave it out to have it chosen." if privacy.clients else ""
        yield f"Counting what privacy costs them, these lose by taking part: {', '.join(losers[:10])}.{mend}"
