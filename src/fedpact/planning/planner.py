"""From a scenario to a plan."""

from fedpact.basics import Progress, silent
from fedpact.planning.market import costs_of, describe_market, publisher_of, solve_market
from fedpact.planning.notes import market_notes, privacy_notes
from fedpact.planning.privacy import describe_privacy, game_of, resolve_tiers
from fedpact.planning.results import Forecast, MarketPlan, Plan, PrivacyPlan
from fedpact.planning.workers import hire, measure_supplies
from fedpact.scenario import Scenario
from fedpact.settlement.money import decimals_of, to_major, to_minor


def make_plan(scenario: Scenario, progress: Progress = silent) -> Plan:
    deal, forecast = None, Forecast()
    if scenario.market:
        publisher = publisher_of(scenario)
        supplies = measure_supplies(scenario, progress)
        outcome, steps = solve_market(scenario.market, publisher, costs_of(scenario, scenario.market, supplies))
        crews = hire(scenario, supplies, outcome.samples, progress)
        deal = describe_market(scenario.market, publisher, outcome, crews, steps)
        if deal.budget and 0 <= (accuracy := float(publisher.curve(deal.samples))) <= 1:
            forecast = Forecast(accuracy=accuracy, basis="assumed")
    return assemble(scenario, deal, _play(scenario, deal), forecast)


def _play(scenario: Scenario, deal: MarketPlan | None) -> PrivacyPlan | None:
    section = scenario.privacy
    if section is None:
        return None
    tiers = resolve_tiers(scenario, section)
    members = deal.members if deal else []
    clients = len(members) if deal else section.clients
    if not clients:
        return PrivacyPlan(unit=section.unit, delta=section.delta, tiers=tiers)
    return describe_privacy(scenario, section, tiers, game_of(scenario, section, tiers, clients), members)


def assemble(scenario: Scenario, deal: MarketPlan | None, privacy: PrivacyPlan | None, forecast: Forecast) -> Plan:
    privacy_pay = privacy.pool + privacy.clients * privacy.base_reward if privacy else 0.0
    decimals = decimals_of(scenario.currency)
    payable = to_minor(deal.budget, decimals) if deal else 0
    if privacy:
        payable += to_minor(privacy.pool, decimals) + privacy.clients * to_minor(privacy.base_reward, decimals)
    notes: list[str] = []
    if deal:
        notes += market_notes(scenario, deal, forecast, deal.publisher_utility - privacy_pay)
    if privacy and scenario.privacy:
        notes += privacy_notes(scenario.privacy, privacy)
    return Plan(
        currency=scenario.currency,
        market=deal,
        privacy=privacy,
        forecast=forecast,
        metric=scenario.training.chosen_metric,
        total_pay=float(to_major(payable, decimals)),
        publisher_net=deal.publisher_utility - privacy_pay if deal else None,
        notes=tuple(notes),
    )
