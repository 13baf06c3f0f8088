"""What the papers' mechanism and its variants share: all but the way in which data is bought."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from fedpact import market
from fedpact.market import Costs, Outcome, Publisher
from fedpact.mechanisms.analysis import Analysis, BudgetPoint, GamePlan, Iteration, Sensitivity
from fedpact.mechanisms.base import Allocation, DirectMechanism
from fedpact.mechanisms.tender import Award, Tender
from fedpact.papers.mechanism.game import play_among_owners
from fedpact.papers.mechanism.joint import JointSearch
from fedpact.papers.mechanism.sensitivity import most_data_first
from fedpact.papers.mechanism.stages import Stages


@dataclass(frozen=True)
class Purchase:
    """The first stage: a market's outcome, and the steps to it if there were any."""

    outcome: Outcome
    iterations: tuple[Iteration, ...] = ()


class PooledMechanism(DirectMechanism):
    """Buy data, and let those who sell it choose their tiers in P1's game.

    A scenario that states all that the papers ask for gets their two stages, one after the other. Any other gets a
    `JointSearch`.
    """

    pooled = True
    searches_markets = False
    """Whether that search may choose the owners and the budget too, and not only the pool."""

    @abstractmethod
    def buy(self, stages: Stages, rng: np.random.Generator) -> Purchase:
        """The market's outcome, with no thought of privacy."""

    @abstractmethod
    def why_no_deal(self, publisher: Publisher, costs: Costs) -> str:
        """Why `buy` bought nothing."""

    @abstractmethod
    def why_out(self, outcome: Outcome, owner: int, regret: float, searched: bool) -> str:
        """Why an owner that has data brings none."""

    def regret_note(self) -> str | None:
        """What to say if owners would gain by bringing other amounts."""
        return None

    def other_budgets(self, publisher: Publisher, outcome: Outcome) -> tuple[BudgetPoint, ...]:
        """The publisher's utility around its budget, where that budget was its own choice."""
        return ()

    def sensitivities(
        self, stages: Stages, outcome: Outcome, game: GamePlan | None, search: JointSearch | None
    ) -> tuple[Sensitivity, ...]:
        """What other inputs would do, where it is known how owners respond."""
        return ()

    def allocate(self, tender: Tender, rng: np.random.Generator) -> Allocation:
        stages, pool = Stages(tender), tender.pool
        joint = tender.objective.has_goal or not tender.model.stated or bool(pool and not pool.has_scale)
        purchase = None if joint and self.searches_markets else self.buy(stages, rng)
        if purchase and not purchase.outcome.budget:
            return self._no_deal(self.why_no_deal(stages.publisher, stages.costs), purchase, None)
        if purchase and not joint:
            return self._allocation(stages, purchase, None, None)
        search = JointSearch(stages, purchase.outcome if purchase else None)
        if (best := search.best(tender.objective.value)) is None:
            return self._no_deal(search.why_none(), purchase, search)
        return self._allocation(stages, purchase or Purchase(search.market_of(best)), search, best)

    def _no_deal(self, why: str, purchase: Purchase | None, search: JointSearch | None) -> Allocation:
        iterations, frontier = purchase.iterations if purchase else (), search.frontier(None) if search else ()
        return Allocation({}, no_deal=why, analysis=Analysis(iterations=iterations, frontier=frontier))

    def _allocation(
        self, stages: Stages, purchase: Purchase, search: JointSearch | None, best: np.void | None
    ) -> Allocation:
        tender, outcome = stages.tender, purchase.outcome
        names, ranked = [bid.name for bid in tender.bids], most_data_first(outcome)
        regrets = market.regrets(outcome)
        reasons = {
            names[owner]: self.why_out(outcome, owner, regrets[owner], search is not None)
            for owner in np.flatnonzero(outcome.samples == 0).tolist()
        }
        game, tiers, tier_regrets = None, dict[int, str](), {}
        if tender.pool:
            offered = stages.game(tender.pool, len(ranked), None if best is None else float(best["pool_scale"]))
            profits = outcome.utilities[ranked]
            game, choices = play_among_owners(tender, tender.pool, offered, profits, stages.accepted(ranked))
            tiers = {owner: tender.tiers[tier].name for owner, tier in zip(ranked, choices.chosen, strict=True)}
            tier_regrets = {names[owner]: regret for owner, regret in zip(ranked, choices.regrets, strict=True)}
            if search:  # it counts on the pool to keep owners in, so staying out must forfeit that too
                side_pay = np.zeros(len(names))
                side_pay[ranked] = choices.gains + game.base_reward
                regrets = market.regrets(outcome, side_pay)
        samples, payments = outcome.samples.tolist(), outcome.payments.tolist()
        awards = {names[owner]: Award(samples[owner], payments[owner], tiers.get(owner)) for owner in ranked}
        note = self.regret_note() if regrets[ranked].max() > 1e-3 * outcome.budget else None
        analysis = Analysis(
            budget=outcome.budget,
            regrets=dict(zip(names, regrets.tolist(), strict=True)),
            tier_regrets=tier_regrets,
            game=game,
            iterations=purchase.iterations,
            utility_by_budget=() if search else self.other_budgets(stages.publisher, outcome),
            frontier=search.frontier(best) if search else (),
            sensitivities=self.sensitivities(stages, outcome, game, search),
        )
        return Allocation(awards, reasons, notes=[note] if note else [], analysis=analysis)
