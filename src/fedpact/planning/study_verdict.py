"""Whether to buy for a study, and what would change that. Where a target is out of reach, it says what is not."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fedpact.mechanisms import Award, Tender
from fedpact.mechanisms.analysis import ListAnalysis
from fedpact.planning.if_secure import under_secure_aggregation
from fedpact.planning.results import Gain, Verdict
from fedpact.planning.study_description import NOBODY, width_of
from fedpact.planning.study_question import USUAL_POWER, StudyQuestion, width_for, width_words
from fedpact.planning.verdict import HIGHER_VALUE, Proposal
from fedpact.scenario.job import Job

_DOUBT = 0.15  # of a halving. Half of what noise takes is in doubt too.
_CLEARLY = 0.9  # of a width
_MOST_ROWS = 1e6


class StudyJudge:
    """For a `tender` in which the `agreed` terms stand in any case."""

    def __init__(self, job: Job, tender: Tender, agreed: Mapping[str, Award]) -> None:
        assert tender.model.study
        self._job, self._tender, self._agreed = job, tender, agreed
        self._question = StudyQuestion.of(job, tender.model.study.terms[0].term)
        self._alone = width_of(tender.model, NOBODY)

    def judged(self, awards: Mapping[str, Award], lists: ListAnalysis | None) -> dict[str, Any]:
        """A plan's fields. A sale by `lists` binds the publisher, so no bid may move its verdict."""
        tender, by_costs = self._tender, None
        if lists and lists.outlook.gain:
            settled = tender.gain(self._agreed)
            by_costs = settled + lists.outlook.gain.low, settled + lists.outlook.gain.high
        verdict = self._verdict({**self._agreed, **lists.at_guesses} if lists else awards, by_costs)
        advice = list(self._advice(awards, verdict))
        if lists and verdict == "go-alone" and tender.objective.value:
            verdict, advice = "unclear", ["It gains only if some owners bid below the guesses. Ask for bids."]
        gain = self._gain(awards, by_costs if tender.bids == tender.guesses else None)
        return {"verdict": verdict, "advice": advice, "gain": gain if tender.objective.value else None}

    def _width(self, deal: Proposal) -> float | None:
        return width_of(self._tender.model, deal.samples, deal.tiers)

    def _halvings(self, awards: Mapping[str, Award]) -> tuple[float, float]:
        """Those that `awards` add, and their doubt. What is unknown of the columns mostly cancels."""
        model, (samples, tiers) = self._tender.model, self._tender.arrays(awards.values())
        score = float(model.accuracy(samples, tiers))
        return score - model.baseline, (_DOUBT + (float(model.accuracy(samples)) - score) / 2) * bool(awards)

    def _gain(self, awards: Mapping[str, Award], by_costs: tuple[float, float] | None) -> Gain:
        amount, doubt = self._tender.gain(awards), self._tender.objective.value * self._halvings(awards)[1]
        least, most = by_costs or (amount, amount)
        below, above = math.hypot(doubt, max(0, amount - least)), math.hypot(doubt, max(0, most - amount))
        return Gain(amount=amount, low=amount - below, high=amount + above)

    def _verdict(self, awards: Mapping[str, Award], by_costs: tuple[float, float] | None) -> Verdict | None:
        """There is none if neither way reaches a target, or if there is nothing to compare with."""
        if target := self._question.target_width:
            if (self._alone or math.inf) <= target:
                return "go-alone"
            return "federate" if (self._width(Proposal.of(self._tender, awards)) or math.inf) <= target else None
        if self._tender.objective.value:
            gain = self._gain(awards, by_costs)
            return "federate" if gain.low > 0 else "unclear" if gain.amount > 0 else "go-alone"
        added, doubt = self._halvings(awards)
        return None if self._alone is None else "federate" if added > doubt else "unclear" if added > 0 else "go-alone"

    def _advice(self, awards: Mapping[str, Award], verdict: Verdict | None) -> Iterator[str]:
        question, deal, objective = self._question, Proposal.of(self._tender, awards), self._tender.objective
        width, target = self._width(deal) if awards else None, question.target_width
        if target and min(width or math.inf, self._alone or math.inf) > target:
            if width:
                yield f"That is wider than the target of {width_words(target)}."
            yield from self._within_reach(target, deal if awards else None)
        elif awards and width is None:
            yield f"With these rows and this noise, {question.term} will probably get no estimate."
            yield from self._what_would_narrow(deal, math.inf)
        elif awards and width and self._alone and width >= self._alone:
            yield "The noise takes more than the owners' rows add."
            yield from self._what_would_narrow(deal, _CLEARLY * self._alone)
        elif width and not target and question.effect and width > (enough := width_for(question.effect, USUAL_POWER)):
            yield f"The power is below the usual {USUAL_POWER:.0%}, so the study may well miss an effect that is there."
            yield from self._what_would_narrow(deal, enough)
        elif verdict == "go-alone" and objective.value and self.break_even():
            yield HIGHER_VALUE
        elif not awards and not target and (best := min(self._choices(), key=self._order, default=None)):
            yield from self._what_would_narrow(best, _CLEARLY * (self._alone or math.inf))

    def _order(self, deal: Proposal) -> tuple[float, float]:
        return self._width(deal) or math.inf, -deal.samples.sum()

    def _within_reach(self, target: float, deal: Proposal | None) -> Iterator[str]:
        best = min([*self._choices(), *filter(None, [deal])], key=self._order, default=None)
        if best is None:
            return
        if (width := self._width(best)) is None:
            yield f"Even with all that the owners have, {self._question.term} would probably get no estimate."
        elif width <= target:
            yield "The owners have enough rows to reach it, at a higher price than this sale pays."
            return
        elif best is not deal and best.names != tuple(self._agreed):
            yield (
                f"The best that the owners can give is {self._question.shown(width)}, with {best.samples.sum():,.0f} "
                f"rows. Those cost them about {best.pay:,.0f} {self._tender.currency}."
            )
        yield from self._what_would_narrow(best, target)

    def _what_would_narrow(self, deal: Proposal, goal: float) -> Iterator[str]:
        """Each of three ways, if it helps: shared noise, less noise, and enough rows for a width of `goal`."""
        model, shown = self._tender.model, self._question.shown
        clearly = _CLEARLY * (self._width(deal) or math.inf)
        if len(deal.samples) > 1 and not model.design.training.secure:
            shared = width_of(under_secure_aggregation(self._job, model), deal.samples, deal.tiers)
            if shared and shared < clearly:
                yield f'At the same ε, privacy.aggregation = "secure" would give {shown(shared)}.'
        if (plain := width_of(model, deal.samples)) and plain < clearly:
            yield f"A larger ε would help: with no noise at all, those rows would give {shown(plain)}."
        factors = np.geomspace(1, 1e4, 400)
        widths = model.width(factors[:, None] * deal.samples, deal.tiers)
        if (enough := np.isfinite(widths) & (widths <= goal)).any() and not enough[0]:
            rows = float(f"{factors[enough.argmax()] * deal.samples.sum():.2g}")
            yield f"About {rows:,.0f} rows from the owners would give {shown(float(widths[enough.argmax()]))}."

    def _choices(self, share: float = 1.0) -> Iterator[Proposal]:
        """For each σ, the largest few or all who accept it or less, with that `share` of their rows, at their costs."""
        tender, sale = self._tender, self._tender.after(self._agreed)
        sigmas = {tier.name: tier.sigma for tier in tender.tiers}
        guessed = sale.guesses if self._job.mechanism.buys else ()
        guesses = sorted((guess for guess in guessed if guess.capacity >= 1), key=lambda guess: -guess.capacity)
        sizes = np.array([min(guess.capacity, _MOST_ROWS) for guess in guesses], dtype=float)
        sizes *= share * min(1, sale.most_samples / (sizes.sum() or 1))
        offers = {}
        for guess, size in zip(guesses, sizes.clip(min=1), strict=True):
            tier = min(guess.tier_costs, key=sigmas.__getitem__)
            offers[guess.name] = Award(size, guess.cost(size, tier), tier)
        for level in {sigmas[str(offer.tier)] for offer in offers.values()}:
            able = [(name, offer) for name, offer in offers.items() if sigmas[str(offer.tier)] <= level]
            for count in np.unique(np.geomspace(1, len(able), 30).round().astype(int)):
                yield Proposal.of(tender, {**self._agreed, **dict(able[:count])})

    def break_even(self) -> float | None:
        """The least value at which some purchase is worth what it costs. None if none narrows the interval."""
        model = self._tender.model
        deals = (deal for share in (1, 0.5, 0.2, 0.05) for deal in self._choices(share))
        added = ((deal.pay, float(model.accuracy(deal.samples, deal.tiers)) - model.baseline) for deal in deals)
        return min((pay / halvings for pay, halvings in added if halvings > 0), default=None)
