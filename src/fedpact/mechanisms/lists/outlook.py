"""Before the bids: choose the rule, and see what it would bring, on draws of the owners' costs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fedpact.arrays import Floats
from fedpact.mechanisms.lists.pricing import Lists, Sale, awards_of
from fedpact.mechanisms.lists.records import ListKind, Outlook, PriceRule, Spread
from fedpact.mechanisms.tender import Tender

_DRAWS = (4, 20)
_LISTS_FOR_A_RULE = 120
_REFUSING = 0.1  # of the draws
_MOST_TUNED = 100  # owners
_CLEARLY = 1.5  # standard errors by which a rule must beat the first


@dataclass(frozen=True)
class _Trial:
    """One rule on every draw."""

    rule: PriceRule
    lists: list[Lists]
    spending: Floats
    accuracy: Floats
    gain: Floats
    merit: Floats
    """What the publisher is after."""


def cost_parts(tender: Tender, sale: Sale) -> Floats:
    """The guessed cost of each line in three parts, on the first axis: for taking part, for data and for privacy."""
    guesses = {guess.name: guess for guess in tender.guesses}
    owners = [(guesses[owner.name], owner.samples) for owner in sale.terms.owners]
    fixed = sale.table([[guess.fixed_cost] * len(sizes) for guess, sizes in owners])
    data = sale.table([[guess.data_cost(size) for size in sizes] for guess, sizes in owners])
    return np.diff(np.nan_to_num([0 * np.isfinite(fixed), fixed, data, sale.guesses], posinf=0), axis=0)


def drawn_costs(sale: Sale, parts: Floats, uncertainty: float, count: int, rng: np.random.Generator) -> Floats:
    """Tables of costs in which each part of each owner's is uniform around its guess. They cover that range evenly.

    Now and then an owner also refuses its least noisy tier, if it has another.
    """
    ranks = rng.random((count, *parts.shape[:2], 1)).argsort(axis=0)
    factors = 1 + uncertainty * (2 * (ranks + rng.random(ranks.shape)) / count - 1)
    refusals = (rng.random(ranks[:, 0].shape).argsort(axis=0) < _REFUSING * count) & sale.least_noisy
    return np.where(np.isfinite(sale.guesses) & ~(refusals & (uncertainty > 0)), (factors * parts).sum(axis=1), np.inf)


class RuleTuner:
    """The sale on draws from the guesses. The draws are always the same, so no seed moves a price."""

    def __init__(self, tender: Tender, sale: Sale, *, at_once: bool = False) -> None:
        self._at_once = at_once and sale.terms.cap is None
        self._tender, self._sale, self._parts = tender, sale, cost_parts(tender, sale)
        count = int(np.clip(_LISTS_FOR_A_RULE // len(sale.counts), *_DRAWS)) if tender.uncertainty else 1
        self._draws = drawn_costs(sale, self._parts, tender.uncertainty, count, np.random.default_rng(0))
        self._best: dict[ListKind, _Trial] = {}

    def rule(self, kind: ListKind) -> PriceRule:
        """The best rule of that kind. A large market takes the first, unless a cap leaves no theory to go by."""
        rules = self._rules(kind)
        if len(rules) == 1 or (len(self._sale.counts) > _MOST_TUNED and self._sale.terms.cap is None):
            return rules[0]
        return self._trial_of_best(kind).rule

    def outlook(self, kind: ListKind) -> Outlook:
        """What the best rule of that kind brings, and the others' mean gains."""
        trial, objective = self._trial_of_best(kind), self._tender.objective
        kinds: list[ListKind] = ["auction", "menu", "vcg"] if self._sale.terms.cap is None else ["menu"]
        if objective.target_accuracy or len(self._sale.counts) > _MOST_TUNED:
            kinds = [kind]
        losses = (self._tender.chance_of_loss(awards_of(self._sale.terms, lists)) for lists in trial.lists)
        return Outlook(
            uncertainty=self._tender.uncertainty,
            spending=_spread(trial.spending),
            gain=_spread(trial.gain) if objective.value else None,
            chance_of_deal=np.mean(trial.spending > 0),
            chance_of_loss=np.mean(list(losses)) if objective.value else None,
            gains={other: self._trial_of_best(other).gain.mean() for other in kinds if objective.value},
            **self._of_a_study(trial) if self._tender.model.study else {"accuracy": _spread(trial.accuracy)},
        )

    def first_aim(self, kind: ListKind) -> tuple[bool, float, float]:
        """Under the first rule: whether the guesses reach the target, how often the draws do, and the mean pay."""
        trial = self._trial(self._rules(kind)[0])
        chance = float(np.mean(trial.accuracy >= (self._tender.objective.target_accuracy or 0)))
        return self.reaches(trial.rule), chance, float(trial.spending.mean())

    def reaches(self, rule: PriceRule) -> bool:
        """Whether the target is reached if all bid the guesses."""
        sale = self._sale
        score = sale.accuracy(sale.sums(sale.lists(rule, sale.guesses).chosen))
        return bool(score >= (self._tender.objective.target_accuracy or 0))

    def _of_a_study(self, trial: _Trial) -> dict[str, Any]:
        sale, target = self._sale, self._tender.objective.target_accuracy
        widths = sale.terms.model.width_of_sums(np.array([sale.sums(lists.chosen) for lists in trial.lists]))
        return {
            "width": _spread(widths[np.isfinite(widths)]) if np.isfinite(widths).any() else None,
            "chance_of_target": np.mean(trial.accuracy >= target) if target else None,
        }

    def _rules(self, kind: ListKind) -> list[PriceRule]:
        u, objective = self._tender.uncertainty, self._tender.objective
        if kind == "vcg":  # under a target, an owner who is needed would otherwise get the whole prize
            return [
                PriceRule(
                    kind=kind,
                    weight=1,
                    credit=0,
                    ceiling=1 + u if objective.target_accuracy else None,
                    one_discount=True,
                )
            ]
        myerson = PriceRule(kind=kind, weight=2, credit=1 - u, ceiling=1 + u, one_discount=True)
        if not u and self._sale.terms.cap is None:
            return [myerson.model_copy(update={"at_once": self._at_once and kind == "menu"})]
        # One discount can take small lines off a list, and so loses an owner who refuses the large ones.
        line_by_line = myerson.model_copy(update={"one_discount": False})
        with_floor = myerson.model_copy(update={"floor": 1.0})
        if kind == "menu":
            scales = [1.0] if self._sale.terms.cap is None or objective.target_accuracy else [1, 0.5, 0.25, 0.1, 0.03]
            if objective.max_spend < np.inf and not self._tender.model.counts_from_alone:
                scales += [3, 10, 100, 10_000]  # the best model for the money, even at a loss
            ceilings = dict.fromkeys([1 + u, 1 + 0.5 * u])
            rules = [line_by_line.model_copy(update={"scale": s, "ceiling": top}) for s in scales for top in ceilings]
            return [rule.model_copy(update={"at_once": self._at_once}) for rule in (*rules, with_floor)]
        if self._parts.any(axis=(1, 2)).sum() <= 1:
            return [myerson]
        # A sum of several unknown costs lies nearer to its guess than one does.
        nearer = {"credit": 1 - 0.6 * u, "ceiling": 1 + 0.6 * u}
        return [with_floor, line_by_line, with_floor.model_copy(update=nearer)]

    def _trial_of_best(self, kind: ListKind) -> _Trial:
        if kind not in self._best:
            rules = self._rules(kind)
            large = len(self._sale.counts) > _MOST_TUNED and self._sale.terms.cap is None
            first, *others = map(self._trial, rules[:1] if large else rules)
            better = [trial for trial in others if _is_clearly_above_zero(trial.merit - first.merit)]
            self._best[kind] = max(better, key=lambda trial: trial.merit.mean(), default=first)
        return self._best[kind]

    def _trial(self, rule: PriceRule) -> _Trial:
        sale, objective = self._sale, self._tender.objective
        lists = [sale.lists(rule, costs) for costs in self._draws]
        spending = np.array([drawn.pay.sum() for drawn in lists])
        accuracy = sale.accuracy(np.array([sale.sums(drawn.chosen) for drawn in lists]))
        merit = gain = objective.value * (accuracy - sale.terms.model.baseline) - spending
        if objective.target_accuracy and sale.terms.model.study:
            dearest = np.nan_to_num(sale.guesses, posinf=0).max(axis=1).sum()
            merit = ((accuracy >= objective.target_accuracy) + 10 * self.reaches(rule)) * 2 * dearest - spending
        elif objective.target_accuracy:
            merit = (accuracy >= objective.target_accuracy) * 10 * spending.max() - spending
        elif objective.max_spend < np.inf:
            merit = accuracy
        return _Trial(rule, lists, spending, accuracy, gain, merit)


def _is_clearly_above_zero(differences: Floats) -> bool:
    return bool(differences.mean() > _CLEARLY * differences.std() / np.sqrt(len(differences)))


def _spread(values: Floats) -> Spread:
    low, high = np.quantile(values, [0.05, 0.95])
    return Spread(mean=values.mean(), low=low, high=high)
