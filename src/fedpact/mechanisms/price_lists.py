"""The auction, VCG and the menu, as mechanisms."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from fedpact.errors import SettingError
from fedpact.mechanisms.analysis import Analysis, ListAnalysis
from fedpact.mechanisms.base import Allocation, DirectMechanism
from fedpact.mechanisms.lists.aiming import aimed_terms
from fedpact.mechanisms.lists.lines import sale_terms
from fedpact.mechanisms.lists.outlook import RuleTuner
from fedpact.mechanisms.lists.pricing import Lists, Sale, awards_of, price_lists
from fedpact.mechanisms.lists.reasons import why_no_sale, why_out
from fedpact.mechanisms.lists.records import ListKind, Outlook, PriceRule, SaleRecord, SaleTerms
from fedpact.mechanisms.tender import Bid, Tender

_LEAST_CHANCE = 0.1  # of a deal, for which a sale is worth holding
_LIKELY = 0.5  # to reach a study's target. Owners who sell are paid even if it is missed.


@dataclass(frozen=True)
class PriceLists(DirectMechanism):
    """No owner gains by a false bid, and none sells at a loss."""

    kind: ListKind
    binding = True

    def allocate(self, tender: Tender, rng: np.random.Generator) -> Allocation:
        offer = ListOffer(tender, self.kind)
        # Studies try many bids on one offer, and tuning it takes longer than all of them.
        return _kept(offer).allocation(tender.bids)


class ListOffer:
    """All that is settled before the bids. It reads `tender.guesses`, and never `tender.bids`."""

    def __init__(self, tender: Tender, kind: ListKind, *, at_once: bool = False) -> None:
        self._at_once = at_once or bool(tender.learned)
        self._tender, self._kind = replace(tender, bids=(), guesses=tender.guesses or tender.bids), kind
        self._plain_terms = sale_terms(self._tender)
        if self._plain_terms.cap is not None and kind != "menu":
            raise SettingError(
                f"market.solver is {kind!r}, which cannot keep to max_budget or max_spend: cutting it down would "
                'make lying pay. Set market.solver = "menu", or remove the cap.'
            )

    @cached_property
    def _key(self) -> str:
        tender = self._tender
        terms = self._plain_terms.model_dump_json()
        return repr((self._kind, tender.guesses, tender.objective, tender.uncertainty, tender.learned, terms))

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ListOffer) and other._key == self._key

    @cached_property
    def terms(self) -> SaleTerms:
        """What is on offer."""
        if self._tender.model.study and self._tender.objective.target_accuracy:
            return aimed_terms(self._tender, self._kind, at_once=self._at_once)
        return self._plain_terms

    @cached_property
    def sale(self) -> Sale:
        """The terms as arrays."""
        return Sale(self.terms)

    @cached_property
    def _tuner(self) -> RuleTuner:
        return RuleTuner(self._tender, self.sale, at_once=self._at_once)

    @cached_property
    def _tuned_rule(self) -> PriceRule:
        """It reaches every list, as do the lines and `is_held`. So all three follow from the roster alone."""
        return self._tuner.rule(self._kind)

    @cached_property
    def rule(self) -> PriceRule:
        """Tuned on draws from the guesses, and with what was learned.

        Under a cap nothing is: an owner's past bid would move an earlier owner's list, and so what is left for its own.
        """
        learned = self._tender.learned if self.terms.cap is None else {}
        known = {owner.name: learned[owner.name] for owner in self.terms.owners if learned.get(owner.name, 1) != 1}
        return self._tuned_rule.model_copy(update={"learned": known})

    @cached_property
    def outlook(self) -> Outlook:
        """What to expect over those draws."""
        return self._tuner.outlook(self._kind)

    @cached_property
    def _at_guesses(self) -> Lists:
        return self.sale.lists(self._tuned_rule, self.sale.guesses)

    @cached_property
    def is_held(self) -> bool:
        """With a baseline, there is a sale only if it is expected to gain."""
        if (chance := self.outlook.chance_of_target if self.terms.model.study else None) is not None:
            is_needed = self.terms.model.baseline < (self._tender.objective.target_accuracy or 0)
            return is_needed and (chance >= _LIKELY or self._tuner.reaches(self._tuned_rule))
        if not self.terms.model.counts_from_alone:
            return True
        likely = self.outlook.chance_of_deal >= _LEAST_CHANCE or self._at_guesses.chosen.any()
        return bool(likely and self._mean_gain > 0 and not self._is_risky)

    @property
    def _mean_gain(self) -> float:
        return self.outlook.gain.mean if self.outlook.gain else 0.0

    @property
    def _is_risky(self) -> bool:
        outlook = self.outlook
        if_sold = (outlook.chance_of_loss or 0) / (outlook.chance_of_deal or 1)
        return self._tender.is_too_doubtful(self._mean_gain, outlook.spending.mean, if_sold)

    def costs(self, bids: tuple[Bid, ...]) -> list[list[float | None]]:
        """What each owner's bid says that each of its lines costs. None for a line that it refuses."""
        said, names, table = {bid.name: bid for bid in bids}, [tier.name for tier in self._tender.tiers], []
        for owner in self.terms.owners:
            tiers = [names[tier] for tier in owner.tiers] if owner.tiers else [None] * len(owner.samples)
            bid = said.get(owner.name)
            costs = [bid.cost(*line) if bid else math.inf for line in zip(owner.samples, tiers, strict=True)]
            table.append([cost if cost < math.inf else None for cost in costs])
        return table

    def allocation(self, bids: tuple[Bid, ...]) -> Allocation:
        """Each owner's list, and the line that its bid takes."""
        return self._allocation(bids, learns=True)

    def preview(self) -> Allocation:
        """The sale if the roster is right after all, and all bid its guesses."""
        return self._allocation(self._tender.guesses, learns=False)

    def _allocation(self, bids: tuple[Bid, ...], *, learns: bool) -> Allocation:
        tender = self._tender
        if not self.terms.owners:
            return Allocation({}, no_deal="No owner has data to bring.")
        if not self.is_held and self._is_risky and self._mean_gain > 0:
            return Allocation({}, no_deal="Any deal would be about as likely to lose as to gain.")
        if not self.is_held:
            return Allocation({}, no_deal=why_no_sale(tender, self.sale))
        record = SaleRecord(terms=self.terms, rule=self.rule if learns else self._tuned_rule, bids=self.costs(bids))
        at_guesses = self.sale.lists(record.rule, self.sale.guesses) if record.rule.learned else self._at_guesses
        return allocation_of(tender, self.sale, record, self.outlook, {bid.name for bid in bids}, at_guesses)


def allocation_of(
    tender: Tender, sale: Sale, record: SaleRecord, outlook: Outlook, bidders: set[str], at_guesses: Lists
) -> Allocation:
    """The lists that follow from a `record` of the bids, and why each of the others is out."""
    terms, table = sale.terms, sale.table(record.bids)
    lists = at_guesses if np.array_equal(table, sale.guesses) else sale.lists(record.rule, table)
    awards = awards_of(terms, lists)
    reasons = {
        owner.name: why_out(terms, place, lists, table[place]) if owner.name in bidders else "It did not bid."
        for place, owner in enumerate(terms.owners)
        if owner.name not in awards
    }
    details = ListAnalysis(price_lists(terms, lists), awards_of(terms, at_guesses), outlook, record)
    no_deal = None if awards else why_no_sale(tender, sale)
    if no_deal and details.at_guesses:
        no_deal = "The bids are too high or too few. At the guesses, there would have been a deal."
    return Allocation(awards, reasons, no_deal, analysis=Analysis(lists=details))


@lru_cache(maxsize=4)
def _kept(offer: ListOffer) -> ListOffer:
    """An equal offer from before, with all that it has worked out, or else this one."""
    return offer
