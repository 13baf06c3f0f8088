"""Make each owner's price list, and let its bid choose from it.

With virtual costs ψ = w·bid − s·guess for the others, and W from a search, owner i's line ℓ has the price

    (W(ℓ) − W(staying out) + s·guess(ℓ)) / w

up to a ceiling. Its own bid is no part of that, so it cannot gain by a false one. With w = 1, s = 0 and no ceiling this
is VCG. With w = 2 and s = 1 − u it is Myerson's optimal auction, if one unknown factor scales an owner's costs.
A menu puts the guesses in the place of the others' bids, and serves owners in turn, so that it can keep to a cap.
After earlier sales, each list is made with guesses of its own: those that the other owners' bids have corrected.

`verify` makes stored lists again with this module and the search. So another way to price or to search is a new field
of `PriceRule`, whose default is the way that is here.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from fedpact.arrays import Bools, Floats, Ints
from fedpact.forecast.profile import COUNT
from fedpact.mechanisms.lists.records import PriceLine, PriceRule, SaleTerms
from fedpact.mechanisms.lists.search import ChainSearch, ExactSearch, LineWorths, Search, worth_of_all
from fedpact.mechanisms.tender import Award

_MOST_TIER_CHAINS = 3
_TIE_BREAK = 0.3  # of a minor unit
_LATER_IS_DEARER = 0.01  # of a guess, for the last in the roster
_ROUNDING = 1e-7  # of a minor unit: what floating point may have lost of a whole one
_MOST_KEPT = 4096  # owners' searches
_SearchKey = tuple[bytes, float]  # the virtual costs, and the scale of the model's worth


@dataclass(frozen=True)
class Lists:
    """Each owner's price for each line, with NaN for one that is not on its list, and the line that it took."""

    prices: Floats
    chosen: Ints

    @property
    def pay(self) -> Floats:
        """What each owner gets for the line that it took."""
        return self.prices[np.arange(len(self.chosen)), self.chosen]


class Sale:
    """`SaleTerms` as arrays, with a row for each owner and a column for each line. Column 0 is staying out."""

    def __init__(self, terms: SaleTerms) -> None:
        self.terms, self.unit = terms, 10.0**-terms.decimals
        owners, model = terms.owners, terms.model
        self.counts = [1 + len(owner.samples) for owner in owners]
        self.guesses = self.table([owner.guesses for owner in owners])
        self._tiers = self.table([owner.tiers or [0] * len(owner.samples) for owner in owners])
        self._samples = np.nan_to_num(self.table([owner.samples for owner in owners]), posinf=0)
        parts = [model.terms(owner.name, owner.samples, owner.tiers) for owner in owners]
        self._terms = np.zeros((*self.guesses.shape, parts[0].shape[-1]))
        for row, part in zip(self._terms, parts, strict=True):
            row[1 : 1 + len(part)] = part
        # Equal bids are the usual case. A tiny bonus for each owner and line, the same in every list, breaks the tie.
        places = np.arange(len(owners), 0, -1)[:, None] + np.arange(self.guesses.shape[1]) / self.guesses.shape[1] / 2
        self._bonus = _TIE_BREAK * self.unit * places / (len(owners) + 1)
        self._bonus[:, 0] = 0
        if model.study:  # equal owners could still swap their lines, and each would then take the smallest
            later = np.arange(len(owners))[:, None] / len(owners)
            self._bonus -= _LATER_IS_DEARER * later * np.nan_to_num(self.guesses, posinf=0)
        self._line_worths = LineWorths(self._terms, self._worth)
        self._views: dict[float, Sale] = {}
        self._forget_searches()

    def _forget_searches(self) -> None:
        owners = self.terms.owners
        self._menus: dict[_SearchKey, tuple[ChainSearch, Ints]] = {}
        # A rule is tuned on draws, and its rivals on the same ones. Most of their searches are alike.
        self._best_of_others = lru_cache(_MOST_KEPT // len(owners) + 1 if owners else 1)(self._search_others)
        self._best_of_later = lru_cache(_MOST_KEPT)(self._search_later)

    def table(self, rows: Sequence[Sequence[float | None]]) -> Floats:
        """A number for each owner's each line. Staying out has 0, and a line that is None or not there infinity."""
        table = np.full((len(rows), max(self.counts)), np.inf)
        for padded, row in zip(table, rows, strict=True):
            padded[: 1 + len(row)] = [0, *(np.inf if cell is None else cell for cell in row)]
        return table

    @property
    def _sigmas(self) -> Floats:
        sigmas = np.array([tier.sigma for tier in self.terms.model.design.tiers] or [0.0])
        return np.asarray(sigmas[np.nan_to_num(self._tiers, posinf=0).astype(int)])

    @property
    def least_noisy(self) -> Bools:
        """Marks each owner's lines in its least noisy tier, if it has lines in another too."""
        noise = np.where(self._samples > 0, self._sigmas, np.nan)
        least, most = np.nanmin(noise, axis=1, keepdims=True), np.nanmax(noise, axis=1, keepdims=True)
        return (noise == least) & (least < most)

    def accuracy(self, sums: Floats) -> Floats:
        """The score for a sum of terms. With nobody in it, that is the baseline."""
        model = self.terms.model
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            score = model.accuracy_of_sums(sums)
        return np.where(sums[..., COUNT] > 0.5, np.where(score > -1e6, score, -1e6), model.baseline)

    def sums(self, chosen: Ints) -> Floats:
        """The sum of the terms of these lines, of which each owner has one."""
        return self._terms[np.arange(len(chosen)), chosen].sum(axis=0)

    def _worth(self, sums: Floats) -> Floats:
        if self.terms.target_accuracy is None:
            return self.terms.value * (self.accuracy(sums) - self.terms.model.baseline)
        # Reaching a target is worth more than anything that could be paid, and going past it nothing more.
        return np.where(self.accuracy(sums) >= self.terms.target_accuracy, self._prize, 0.0)

    @cached_property
    def _prize(self) -> float:
        return 4 * float(np.nan_to_num(self.guesses, posinf=0).max(axis=1).sum())

    @cached_property
    def _all_worth(self) -> Floats | None:
        return worth_of_all(self._terms, self.counts, self._worth)

    @cached_property
    def _measures(self) -> list[Floats]:
        """Of a line's use: its useful samples in one tier, and what it adds to the best purchase at the guesses."""
        model, owners = self.terms.model, self.terms.owners
        useful = np.array([model.usefulness(owner.name) for owner in owners])[:, None]
        tiers = np.unique(self._tiers[:, 1:][np.isfinite(self._tiers[:, 1:])])
        if model.study and model.design.training.secure:
            # The strictest tier sets the noise for all, so a chain may take any line with no more than its own.
            measures = [self._samples * (self._sigmas <= model.design.tiers[int(tier)].sigma) for tier in tiers]
        else:
            tiers = tiers[np.unique(np.linspace(0, len(tiers) - 1, _MOST_TIER_CHAINS).round().astype(int))]
            measures = [useful * self._samples * (self._tiers == tier) for tier in tiers]
        if len(tiers) == 1 and not model.unlike:
            return measures
        search = ChainSearch(self._line_worths, self.guesses - self._bonus, measures)
        best = search.best_beside(0 * self._terms[0, :1], np.ones(len(owners), dtype=bool), with_lines=True)[1]
        assert best is not None
        without = self.sums(best[0]) - self._terms[np.arange(len(owners)), best[0]]
        return [*measures, self.accuracy(without[:, None] + self._terms) - self.accuracy(without)[:, None]]

    def lists(self, rule: PriceRule, bids: Floats) -> Lists:
        """Every owner's list, and the line that leaves it most by its bid."""
        if rule.learned:
            factors = [rule.learned.get(owner.name, 1.0) for owner in self.terms.owners]
            plain = rule.model_copy(update={"learned": {}})
            seen = {factor: self._view(factor).lists(plain, bids).prices for factor in set(factors)}
            prices = np.array([seen[factor][owner] for owner, factor in enumerate(factors)])
        elif rule.kind == "menu":
            return self._menu(rule, bids)
        else:
            found = self._best_of_others(self._search_key(rule, bids))
            prices = np.array([self._prices(rule, owner, best) for owner, best in enumerate(found)])
        return Lists(prices, np.array([_best_line(*pair) for pair in zip(prices, bids, strict=True)]))

    def _view(self, factor: float) -> "Sale":
        """This sale with every guess multiplied. The lines, their worth and the measures of their use stay."""
        if factor not in self._views:
            view = self._views[factor] = copy(self)
            view._all_worth, view._measures = self._all_worth, self._measures
            view.guesses = factor * self.guesses
            view._forget_searches()
        return self._views[factor]

    def _search_key(self, rule: PriceRule, bids: Floats) -> _SearchKey:
        return self._virtual(rule, bids).tobytes(), rule.scale

    def _search_others(self, key: _SearchKey) -> list[Floats]:
        costs, scale = np.frombuffer(key[0]).reshape(self.guesses.shape), key[1]
        search: Search = (
            ChainSearch(self._line_worths, costs, self._measures, scale)
            if self._all_worth is None
            else ExactSearch(scale * self._all_worth, costs)
        )
        return [search.best_of_others(owner) for owner in range(len(costs))]

    def turns(self, rule: PriceRule) -> list[int]:
        """The order in which a menu serves the owners."""
        return self._menu_search(self._search_key(rule, self.guesses))[1].tolist()

    def _menu_search(self, key: _SearchKey) -> tuple[ChainSearch, Ints]:
        if key not in self._menus:
            costs = np.frombuffer(key[0]).reshape(self.guesses.shape)
            search = ChainSearch(self._line_worths, costs, self._measures, key[1])
            with np.errstate(invalid="ignore"):
                best_use = np.nan_to_num(self._measures[-1][:, 1:] / self.guesses[:, 1:]).max(axis=1)
            self._menus[key] = search, np.argsort(-best_use, kind="stable")
        return self._menus[key]

    def _search_later(self, key: _SearchKey, turn: int, taken: bytes) -> Floats:
        search, order = self._menu_search(key)
        later = np.ones(len(order), dtype=bool)
        later[order[: turn + 1]] = False
        return search.best_beside(np.frombuffer(taken) + self._terms[order[turn]], later)[0]

    def _menu(self, rule: PriceRule, bids: Floats) -> Lists:
        """A list depends on what earlier owners took, and on the guesses of later ones."""
        key, taken = self._search_key(rule, self.guesses), 0 * self._terms[0, 0]
        prices, chosen = np.full_like(self.guesses, np.nan), np.zeros(len(bids), dtype=np.int64)
        left = np.inf if self.terms.cap is None else self.terms.cap
        for turn, owner in enumerate(self._menu_search(key)[1]):
            offered = self._prices(rule, owner, self._best_of_later(key, turn, taken.tobytes()))
            prices[owner] = self._listed(np.minimum(offered, left))
            chosen[owner] = _best_line(prices[owner], bids[owner])
            line = _best_line(prices[owner], self.guesses[owner]) if rule.at_once else chosen[owner]
            taken, left = taken + self._terms[owner, line], left - prices[owner, line]
        return Lists(prices, chosen)

    def _virtual(self, rule: PriceRule, bids: Floats) -> Floats:
        """A line that is bid above its ceiling will not be sold, so nobody counts on it."""
        bids = self._whole(bids)
        sellable = np.isfinite(bids) & np.isfinite(self.guesses) & (bids <= self._ceilings(rule))
        with np.errstate(invalid="ignore"):
            return np.where(sellable, rule.weight * bids - rule.credit * self.guesses - self._bonus, np.inf)

    def _prices(self, rule: PriceRule, owner: int, best: Floats) -> Floats:
        count = self.counts[owner]
        guesses, ceilings = self.guesses[owner, :count], self._ceilings(rule, owner)[:count]
        raw = (best[:count] - best[0] + rule.credit * guesses + self._bonus[owner, :count]) / rule.weight
        prices = np.full(len(best), np.nan)
        prices[:count] = raw - max(0.0, (raw - ceilings).max()) if rule.one_discount else np.minimum(raw, ceilings)
        if rule.floor is not None:
            prices[:count] = np.maximum(prices[:count], np.minimum(raw, self._whole(rule.floor * guesses)))
        return self._listed(prices)

    def _ceilings(self, rule: PriceRule, owners: int | slice = slice(None)) -> Floats:
        guesses = self.guesses[owners]
        return np.full_like(guesses, np.inf) if rule.ceiling is None else self._whole(rule.ceiling * guesses)

    def _whole(self, costs: Floats) -> Floats:
        """Rounded up to minor units, which is the least price that covers them."""
        return np.ceil(costs / self.unit - _ROUNDING) * self.unit

    def _listed(self, prices: Floats) -> Floats:
        """Rounded down to minor units. A line with no price above zero is left off."""
        prices = (np.floor(prices / self.unit + _ROUNDING) * self.unit).round(self.terms.decimals)
        return np.append(0, np.where(prices[1:] > 0, prices[1:], np.nan))


def _best_line(prices: Floats, bids: Floats) -> int:
    """An owner who would just cover its costs sells."""
    profits = np.nan_to_num(prices[1:] - bids[1:], nan=-np.inf, neginf=-np.inf)
    return 1 + int(profits.argmax()) if profits.max() >= -1e-12 * prices[1 + profits.argmax()] else 0


def _line(terms: SaleTerms, owner: int, line: int, lists: Lists) -> PriceLine:
    lines = terms.owners[owner]
    tier = terms.model.design.tiers[lines.tiers[line - 1]].name if lines.tiers else None
    return PriceLine(samples=lines.samples[line - 1], tier=tier, price=lists.prices[owner, line])


def price_lists(terms: SaleTerms, lists: Lists) -> dict[str, tuple[PriceLine, ...]]:
    """The lines that have a price, by owner's name."""
    return {
        owner.name: tuple(_line(terms, place, line, lists) for line in np.flatnonzero(lists.prices[place] > 0).tolist())
        for place, owner in enumerate(terms.owners)
    }


def awards_of(terms: SaleTerms, lists: Lists) -> dict[str, Award]:
    """The lines that were taken, by owner's name."""
    taken = {place: _line(terms, place, line, lists) for place, line in enumerate(lists.chosen.tolist()) if line}
    return {terms.owners[place].name: Award(line.samples, line.price, line.tier) for place, line in taken.items()}
