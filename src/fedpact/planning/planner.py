"""From a scenario to a plan."""

from decimal import ROUND_FLOOR
from functools import cache, cached_property

import numpy as np

from fedpact import market
from fedpact.basics import Ints, Progress, silent
from fedpact.evolution import Game
from fedpact.forecast.accuracy_model import AccuracyModel
from fedpact.forecast.records import Calibration
from fedpact.market import Costs, Outcome, Publisher
from fedpact.mechanisms.papers.joint import Choice, Search
from fedpact.mechanisms.papers.pools import PoolGrid
from fedpact.mechanisms.papers.sensitivity import sensitivities
from fedpact.parallel import Compute
from fedpact.planning.market import costs_of, describe_market, solve_market
from fedpact.planning.notes import data_notes, forecast_notes, luck_notes, market_notes, privacy_notes
from fedpact.planning.privacy import describe_privacy, game_of, missing_constants, resolve_tiers
from fedpact.planning.results import Forecast, MarketPlan, OwnerPlan, Plan, PrivacyPlan
from fedpact.planning.workers import Supply, hire, measure_supplies
from fedpact.scenario import Scenario
from fedpact.scenario.job import pool_size, with_data
from fedpact.scenario.market import Market
from fedpact.settlement.money import decimals_of, payable, to_major, to_minor


def make_plan(scenario: Scenario, progress: Progress = silent) -> Plan:
    return Planner(scenario, progress).plan()


class Planner:
    """It calibrates if the scenario needs that, or if asked to. A `calibration` that is given is taken as it is."""

    def __init__(
        self,
        scenario: Scenario,
        progress: Progress = silent,
        compute: Compute | None = None,
        calibrate: bool = False,
        calibration: Calibration | None = None,
    ) -> None:
        scenario = with_data(scenario)
        self.scenario, self._progress = scenario, progress
        if (
            not scenario.market
            and scenario.privacy
            and "pool_scale" in missing_constants(scenario.privacy)
            and not calibrate
        ):
            raise scenario.problem("privacy.pool_scale is missing. Add it, or add a [market] to have it chosen.")
        self.tiers = resolve_tiers(scenario, scenario.privacy) if scenario.privacy else ()
        if calibration:
            self.forecaster = AccuracyModel(scenario, self.tiers, calibration)
        else:
            self.forecaster = AccuracyModel.of(scenario, self.tiers, compute or Compute(), progress, calibrate)

    @cached_property
    def supplies(self) -> dict[int, Supply]:
        return measure_supplies(self.scenario, self._progress)

    @cached_property
    def costs(self) -> Costs:
        return costs_of(self.scenario, self.supplies)

    @cached_property
    def publisher(self) -> Publisher:
        stated = self.scenario.publisher
        if stated is None:
            raise self.scenario.problem("has no market. Add a [publisher] and a [market] section.")
        cap = np.inf if stated.max_budget is None else payable(stated.max_budget, self.scenario.currency, ROUND_FLOOR)
        return Publisher(stated.value, self.forecaster.curve, cap)

    @cached_property
    def loss_constants(self) -> tuple[float, float]:
        """Measured at the size that the market would have with no privacy to pay for."""
        scenario, calibration = self.scenario, self.forecaster.calibration
        samples, owners = calibration.surface.most[0] if calibration else 0.0, 2
        if scenario.market and (outcome := market.solve(self.publisher, self.costs)).budget:
            samples, owners = min(outcome.total, pool_size(scenario)), int(np.count_nonzero(outcome.samples))
        elif not scenario.market and scenario.privacy and scenario.privacy.clients:
            owners = scenario.privacy.clients
            samples = owners * (scenario.training.samples_per_owner or samples / owners)
        return self.forecaster.loss_constants(samples, owners)

    def calibration(self) -> Calibration:
        found = self.forecaster.measured
        if self.tiers:
            return found.model_copy(update=dict(zip(("loss_floor", "noise_weight"), self.loss_constants, strict=True)))
        return found

    def plan(self) -> Plan:
        scenario = self.scenario
        if scenario.market:
            return self._with_market(scenario.market)
        privacy, forecast = self._privacy(None, []), Forecast()
        if (
            privacy
            and self.forecaster.calibration
            and (samples := scenario.training.samples_per_owner)
            and privacy.clients <= 10**6
        ):
            chosen = np.repeat(np.arange(len(self.tiers)), [tier.owners or 0 for tier in privacy.tiers])
            forecast = self.forecaster.forecast(np.full(privacy.clients, float(samples)), chosen)
        return self._assemble(None, privacy, forecast, [])

    def _with_market(self, section: Market) -> Plan:
        scenario, publisher, search = self.scenario, self.publisher, None
        joint = self._is_joint()
        given, steps = (
            (None, []) if joint and section.solver == "exact" else solve_market(scenario, publisher, self.costs)
        )
        if given and not (joint and given.budget):
            choice = Choice(given, None, None, ())
        else:
            search = Search(
                self.forecaster, self.costs, cache(self._menu) if scenario.privacy else None, pool_size(scenario)
            )
            choice = search.choose(publisher, given)
        outcome = choice.outcome
        crews = hire(scenario, self.supplies, outcome.samples, self._progress)
        deal = describe_market(
            section, publisher, outcome, crews, steps, choice.no_deal, chosen_jointly=search is not None
        )
        privacy = self._privacy(choice.pool_scale, deal.members)
        if not outcome.budget:
            return self._assemble(deal, privacy, Forecast(), []).model_copy(update={"frontier": choice.frontier})

        samples, chosen = outcome.samples[outcome.samples > 0], self._chosen(privacy)
        forecast = self.forecaster.forecast(samples, chosen)
        if search or self.forecaster.calibration:
            worth = publisher.value * float(self.forecaster.accuracy(samples, chosen))
            deal = deal.model_copy(update={"publisher_utility": worth - outcome.budget})
        if search and privacy:
            deal = _with_side_pay(deal, outcome, privacy)
        notes = forecast_notes(self.forecaster, forecast, samples, chosen)
        plan = self._assemble(deal, privacy, forecast, list(notes))
        responses = (
            sensitivities(self.forecaster, outcome, privacy, publisher.value, search)
            if section.solver == "exact"
            else ()
        )
        return plan.model_copy(update={"frontier": choice.frontier, "sensitivities": responses})

    def _is_joint(self) -> bool:
        """A scenario that states all that the papers ask for gets their plan: the market first, then the game."""
        scenario, asked = self.scenario, self.scenario.publisher
        goal = asked is not None and (asked.max_spend, asked.target_accuracy) != (None, None)
        return (
            goal
            or not scenario.accuracy
            or bool(scenario.privacy and "pool_scale" in missing_constants(scenario.privacy))
        )

    def game(self, clients: int, pool_scale: float | None) -> Game:
        section = self.scenario.privacy
        if section is None:
            raise self.scenario.problem("has no [privacy] section. Add one.")
        missing, found = missing_constants(section), {"pool_scale": pool_scale or 0.0}
        if set(missing) - {"pool_scale"}:
            found["loss_floor"], found["noise_weight"] = self.loss_constants
        return game_of(section.model_copy(update={key: found[key] for key in missing}), self.tiers, clients)

    def _menu(self, members: int) -> PoolGrid:
        section = self.scenario.privacy
        stated = section is not None and "pool_scale" not in missing_constants(section)
        return PoolGrid(self.game(members, None), section.start if section else [], stated)

    def _privacy(self, pool_scale: float | None, members: list[OwnerPlan]) -> PrivacyPlan | None:
        section = self.scenario.privacy
        if section is None:
            return None
        clients = len(members) if self.scenario.market else section.clients
        if not clients:
            return PrivacyPlan(unit=section.unit, delta=section.delta, tiers=self.tiers)
        return describe_privacy(self.scenario, section, self.tiers, self.game(clients, pool_scale), members)

    def _chosen(self, privacy: PrivacyPlan | None) -> Ints | None:
        places = {tier.name: place for place, tier in enumerate(self.tiers)}
        return np.array([places[owner.tier] for owner in privacy.owners]) if privacy else None

    def _assemble(
        self, deal: MarketPlan | None, privacy: PrivacyPlan | None, forecast: Forecast, notes: list[str]
    ) -> Plan:
        scenario = self.scenario
        privacy_pay = privacy.pool + privacy.clients * privacy.base_reward if privacy else 0.0
        decimals = decimals_of(scenario.currency)
        minor = to_minor(deal.budget, decimals) if deal else 0
        if privacy:
            minor += to_minor(privacy.pool, decimals) + privacy.clients * to_minor(privacy.base_reward, decimals)
        if deal:
            notes += market_notes(scenario, deal, deal.publisher_utility - privacy_pay)
            notes += luck_notes(deal, privacy)
        if privacy and scenario.privacy:
            notes += privacy_notes(scenario, scenario.privacy, privacy)
        return Plan(
            currency=scenario.currency,
            market=deal,
            privacy=privacy,
            forecast=forecast,
            metric=scenario.training.chosen_metric,
            total_pay=float(to_major(minor, decimals)),
            publisher_net=deal.publisher_utility - privacy_pay if deal else None,
            notes=(*data_notes(scenario), *notes),
        )


def _with_side_pay(deal: MarketPlan, outcome: Outcome, privacy: PrivacyPlan) -> MarketPlan:
    """Regrets that count what staying out would forfeit: the pool and the base reward, less the privacy cost."""
    side = np.zeros(len(deal.owners))
    side[outcome.samples > 0] = [owner.net for owner in privacy.owners] - outcome.utilities[outcome.samples > 0]
    regrets = market.regrets(outcome, side).tolist()
    owners = (owner.model_copy(update={"regret": regret}) for owner, regret in zip(deal.owners, regrets, strict=True))
    return deal.model_copy(update={"owners": tuple(owners)})
