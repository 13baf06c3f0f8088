"""From a scenario to a plan: make the tender, let the mechanism answer it, and describe the answer."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fedpact.contract import Appraisal
from fedpact.events import Stage, advance
from fedpact.forecast.accuracy_model import AccuracyModel
from fedpact.forecast.records import Calibration
from fedpact.mechanisms import Allocation, Award, Tender
from fedpact.mechanisms.agreed import AgreedTerms
from fedpact.mechanisms.analysis import Analysis
from fedpact.mechanisms.checks import checked_allocation
from fedpact.mechanisms.lists.reasons import REACHED
from fedpact.money import code_meant_by, is_currency
from fedpact.papers.mechanism.stages import Stages
from fedpact.parallel import Compute
from fedpact.planning.description import market_plan
from fedpact.planning.forecast import accuracy_model, calibration_of, needed_calibration
from fedpact.planning.papers import population_plan
from fedpact.planning.results import Plan
from fedpact.planning.study_forecast import study_model, study_objective
from fedpact.planning.study_question import StudyQuestion
from fedpact.planning.study_verdict import StudyJudge
from fedpact.planning.tender import tender_of
from fedpact.planning.turning_value import with_turning_value
from fedpact.planning.verdict import Proposal, break_even
from fedpact.planning.workers import Supply, hire, measure_supplies
from fedpact.scenario import Scenario
from fedpact.scenario.job import Job

_MECHANISM_STREAM = 2**31  # of random numbers, apart from training's
_MOST_OWNERS_TO_TRY = 100
_MANY_OWNERS = 2000  # a plan for more takes long enough to show its progress


class Planner:
    """Each step is taken once, when it is first needed. A `calibration` that is given is taken as it is.

    `answers` are real owners' appraisals. Without them, a simulation answers.
    """

    def __init__(
        self,
        job: Job,
        compute: Compute | None = None,
        calibration: Calibration | None = None,
        answers: Mapping[str, Appraisal] | None = None,
    ) -> None:
        self._answers = answers
        self.job, self._compute, self._given = job, compute or Compute(), calibration

    @cached_property
    def model(self) -> AccuracyModel:
        """It runs pilots if the scenario needs them."""
        with self.job.naming_errors():
            if self.job.scenario.study:
                return study_model(self.job)
            calibration = self._given or needed_calibration(self.job, self._compute)
        return accuracy_model(self.job, calibration, self._answers)

    @cached_property
    def supplies(self) -> dict[int, Supply]:
        """What workers' data costs, for each owner with workers by its place in the roster."""
        return measure_supplies(self.job.scenario)

    @cached_property
    def tender(self) -> Tender:
        """With every owner's bid."""
        with self.job.naming_errors():
            # Faults in the bids are found without a model, so they need not wait for the pilots.
            tender = tender_of(self.job, self.supplies)
            if self.model.study:
                tender = replace(tender, objective=study_objective(self.job, self.model, tender.objective))
            searched = self.model.calibration or self.model.study or tender.objective.has_goal
            return replace(tender, model=self.model, most_samples=self.job.most_samples if searched else math.inf)

    @cached_property
    def agreed(self) -> dict[str, Award]:
        """The owners whose terms are settled. They stand outside the sale, whatever its mechanism."""
        awards = dict(AgreedTerms().allocate(self.tender, self._rng()).awards)
        paid = math.fsum(award.pay for award in awards.values())
        for cap in ("max_budget", "max_spend"):
            if round(paid, 9) > getattr(self.tender.objective, cap):
                raise self.job.scenario.problem(
                    f"the agreed pay is {paid:,g} in all, above publisher.{cap}. Raise that."
                )
        return awards

    @cached_property
    def sale(self) -> Tender:
        """What is left for the mechanism to decide."""
        return self.tender.after(self.agreed)

    def allocate(self, sale: Tender) -> Allocation:
        """The scenario's mechanism's answer to `sale`."""
        job, target = self.job, sale.objective.target_accuracy
        if not (sale.bids or (job.mechanism.binding and sale.guesses)):
            return Allocation({}, no_deal="No owner has data to bring.")
        with job.naming_errors():
            if job.mechanism.buys and target is not None and sale.model.baseline >= target:
                return Allocation({}, no_deal=REACHED)
            return checked_allocation(job.mechanism, job.mechanism_name, sale, self._rng())

    def plan(self, *, tries_values: bool = True) -> Plan:
        """What to pay, who joins, how private they are, and what model to expect.

        If it `tries_values`, up to three more plans find the value at which the verdict would turn.
        """
        job = self.job
        _check_currency(job.scenario)
        if self._answers is None:  # a sale among real owners is asked when its offer is made
            job.refuse_unexplained_ids()
        if not job.owners:
            return population_plan(job, self.tender, self.stages)

        def step(done: int) -> None:
            if len(job.owners) > _MANY_OWNERS:
                advance(Stage.PLAN, done, 3, f"{len(job.owners):,}")

        step(0)
        sale = self.sale
        step(1)
        allocation, declined = self._unless_it_loses(self.allocate(sale))
        step(2)
        awards = {**self.agreed, **allocation.awards}
        samples = np.array([awards[owner.name].samples if owner.name in awards else 0.0 for owner in job.owners])
        crews = hire(job.scenario, self.supplies, samples)
        with job.naming_errors():
            plan = market_plan(job, self.tender, self.agreed, allocation, crews, declined)
        step(3)
        if not (tries_values and plan.advice) or len(job.owners) > _MOST_OWNERS_TO_TRY:
            return plan
        if plan.study:
            plan, needed = self._with_best_within_cap(plan), StudyJudge(job, self.tender, self.agreed).break_even()
        else:
            deal = replace(Proposal.of(self.tender, awards), pay=plan.total_pay) if awards else declined
            needed = break_even(self.tender, allocation.analysis.frontier, deal)
        return with_turning_value(
            plan, self.tender.objective.value, needed, lambda value: self.plan_with({"publisher.value": value})
        )

    def _with_best_within_cap(self, plan: Plan) -> Plan:
        """Where a cap keeps a study from its target, the advice says what that much money does buy."""
        objective = self.tender.objective
        cap = min(objective.max_budget, objective.max_spend)
        if not (objective.target_accuracy and cap < math.inf and plan.verdict is None and self.job.mechanism.binding):
            return plan
        unset = dict.fromkeys(["study.target_width", "study.target_power", "publisher.value"])
        best = self.plan_with(unset | {"publisher.max_spend": cap})
        if not (best.study and best.study.width):
            return plan
        words = (
            f"Within the cap, {best.total_pay:,.0f} {best.currency} would buy "
            f"{StudyQuestion.of(self.job, best.study.term).shown(best.study.width)}. For that plan, give "
            "publisher.max_spend with no target and no value."
        )
        return plan.model_copy(update={"advice": (words, *plan.advice)})

    def plan_with(self, settings: Mapping[str, Any]) -> Plan:
        """For another value, cap or mechanism, with all that was measured. It hires no workers, and tries no values."""
        other = Planner(self.job.with_money(settings), self._compute)
        other.model, other.supplies = self.model, self.supplies
        allocation, declined = other._unless_it_loses(other.allocate(other.sale))
        with self.job.naming_errors():
            return market_plan(other.job, other.tender, other.agreed, allocation, {}, declined)

    def _unless_it_loses(self, allocation: Allocation) -> tuple[Allocation, Proposal | None]:
        """With a baseline, whatever the mechanism, nothing is bought that is not expected to gain over it."""
        sale, awards, game = self.sale, allocation.awards, allocation.analysis.game
        side_pay = game.pool + game.clients * game.base_reward if game else 0.0
        if self.job.mechanism.binding or not (awards and sale.model.counts_from_alone):
            return allocation, None
        gain, declined = sale.gain(awards) - side_pay, Proposal.of(sale, awards, side_pay)
        if gain > 0 and not sale.is_too_doubtful(gain, declined.pay, sale.chance_of_loss(awards, side_pay)):
            return allocation, None
        fault = "is about as likely to lose as to gain" if gain > 0 else "costs more than what it adds is worth"
        why = f"The plan of the mechanism {self.job.mechanism_name} {fault}."
        return Allocation({}, no_deal=why, analysis=Analysis(frontier=allocation.analysis.frontier)), declined

    def calibration(self) -> Calibration:
        """Measured whether or not the scenario needs it, with P1's constants at the size of its market."""
        with self.job.naming_errors():
            found = calibration_of(self.job, self._compute)
            if not self.job.tiers:
                return found
            floor, weight = Planner(self.job, calibration=found).stages.loss_constants
        return found.model_copy(update={"loss_floor": floor, "noise_weight": weight})

    @cached_property
    def stages(self) -> Stages:
        """The sale as the papers' market and game."""
        if self.job.owners:
            return Stages(self.sale if self.job.mechanism.buys else replace(self.tender, bids=()))
        owners, each = self.job.design.owners, self.job.scenario.training.samples_per_owner
        return Stages(self.tender, (owners * each if each else None, owners))

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.job.scenario.seed, _MECHANISM_STREAM])


def _check_currency(scenario: Scenario) -> None:
    """This is no part of loading, as a ledger that has such a code must still open."""
    code = scenario.currency
    if (meant := code_meant_by(code)) or not (scenario.custom_currency or is_currency(code)):
        mend = f'Write "{meant}".' if meant else 'Give one such as "USD", or set custom_currency = true.'
        raise scenario.problem(f"currency is {code!r}, which is no code of ISO 4217. {mend}")
