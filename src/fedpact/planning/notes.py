"""What a reader must know before relying on a plan."""

import math
from collections.abc import Iterator
from decimal import ROUND_FLOOR

from fedpact.basics import Floats, Ints
from fedpact.data.encoding import MOST_CATEGORIES
from fedpact.forecast.accuracy_model import AccuracyModel
from fedpact.planning.results import Forecast, MarketPlan, PrivacyPlan
from fedpact.scenario import Scenario
from fedpact.scenario.job import load_dataset, pool_size
from fedpact.scenario.privacy import Privacy
from fedpact.settlement.money import payable

LOPSIDED = 0.8  # of all rows, in one class


def data_notes(scenario: Scenario) -> Iterator[str]:
    """About the user's own data."""
    if scenario.training.dataset is None or isinstance(scenario.training.dataset, str):
        return
    data = load_dataset(scenario)
    if scenario.training.chosen_metric == "accuracy" and (share := max(data.encoder.class_shares)) > LOPSIDED:
        yield f'Always naming the commonest class is right {share:.0%} of the time. Set training.metric = "auc".'
    if scenario.market and data.owner_rows:
        known = {owner.name for owner in scenario.market.owners}
        if strangers := [f"{name} ({len(rows):,})" for name, rows in data.owner_rows.items() if name not in known]:
            yield f"The rows of these are not used, as they are not in the market: {', '.join(strangers[:10])}."
    for column in data.encoder.columns or ():
        if len(column.categories or ()) == MOST_CATEGORIES:
            yield (
                f"The column {column.name} is text, and its {MOST_CATEGORIES} commonest values are an input each. "
                "If it is a date, give it as a number. If it is an ID, list it in training.ignore_columns."
            )


def forecast_notes(
    forecaster: AccuracyModel, forecast: Forecast, samples: Floats, chosen: Ints | None
) -> Iterator[str]:
    scenario, calibration = forecaster.scenario, forecaster.calibration
    if forecast.accuracy is None:
        yield "There is no forecast, because the accuracy curve lies outside 0 to 100% at this much data."
    elif forecast.basis == "assumed":
        blind = " It ignores privacy noise, which costs accuracy." if scenario.privacy else ""
        blind = f" What noise costs was measured on {calibration.source}." if calibration else blind
        yield f"The forecast is assumed, not measured: it comes from the scenario's own curve.{blind}"
    if calibration:
        yield from calibration.doubts
        if outside := list(calibration.beyond(forecaster.shape(samples, chosen))):
            yield f"The plan lies far outside what was measured, with {' and '.join(outside)}. Its forecast is a guess."
        if samples.sum() >= 0.99 * pool_size(scenario):
            yield "The plan takes all the samples that training.dataset has for owners. More data might pay."


def market_notes(scenario: Scenario, market: MarketPlan, net: float) -> Iterator[str]:
    if market.no_deal:
        return
    if scenario.payments.by_contribution:
        yield (
            "Paying by contribution voids the plan's equilibrium: the samples, payments and regrets assume pay as "
            "planned. An owner may be paid less than its costs."
        )
    if market.solver != "exact" and max(owner.regret for owner in market.members) > 1e-3 * market.budget:
        if market.iterations:
            yield "ASOSA prices data at average cost, so owners would gain by collecting less: see their regret."
        else:
            yield f"Under {market.solver}, owners would gain by bringing other amounts: see their regret."
    if not scenario.privacy and (losers := [o.name for o in market.members if o.utility < -1e-9 * market.budget]):
        yield f"These lose money by taking part: {', '.join(losers[:10])}."
    for owner in market.members:
        if crew := owner.crew:
            if crew.status != "free" and abs(crew.collected - owner.samples) > 0.02 * owner.samples:
                yield f"The workers of {owner.name} deliver {crew.collected:,.1f} samples, not {owner.samples:,.1f}."
            if crew.learning_curve and 0 < crew.budget < 0.99 * crew.lowest_budget:
                yield f"{owner.name} offers less than its workers were trained on. Lower workers.lowest_budget."
    cap = scenario.publisher.max_budget if scenario.publisher else None
    if cap is not None and market.budget >= payable(cap, scenario.currency, ROUND_FLOOR) * (1 - 1e-9):
        yield "The budget stands at max_budget. A higher cap may pay."
    if net < 0:
        yield "The publisher pays more in all than the model is worth to it. Lower what it offers or asks for."


def luck_notes(market: MarketPlan, privacy: PrivacyPlan | None) -> Iterator[str]:
    nets = {owner.name: owner.net for owner in privacy.owners} if privacy else {}
    thin = [o.name for o in market.members if o.crew and nets.get(o.name, o.utility) < 0.05 * o.payment]
    if thin:
        yield f"Workers' yields vary, so in a run these may end at a small loss: {', '.join(thin[:10])}."


def privacy_notes(scenario: Scenario, section: Privacy, privacy: PrivacyPlan) -> Iterator[str]:
    if not privacy.clients:
        return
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
    limits = scenario.max_epsilons
    if early := [owner.name for owner in privacy.owners if (owner.epsilon or 0) > limits.get(owner.name, math.inf)]:
        yield f"The forecast and the pay ignore that these will stop at their max_epsilon: {', '.join(early[:10])}."
    losers = [owner.name for owner in privacy.owners if owner.net < -1e-9] or [
        f"owners in tier {tier.name}"
        for tier in privacy.tiers
        if not privacy.owners and tier.pool_pay is not None and tier.pool_pay + privacy.base_reward < tier.cost - 1e-9
    ]
    if losers:
        yield (
            f"Counting what privacy costs them, these lose by taking part: {', '.join(losers[:10])}. "
            "Raise base_reward, or leave it out to have it chosen."
        )
