"""Terms under which a study's lists reach its target. They follow from the guesses alone.

Each list rests on its own search for what the others would bring. Where those searches are rough, the lines that are
taken may not fit together: one owner counts on a loose tier while another takes a strict one, or each leaves the last
rows to the other. So the lists may aim a little beyond the target, or offer just one level of noise.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from fedpact.mechanisms.lists.lines import sale_terms
from fedpact.mechanisms.lists.outlook import RuleTuner
from fedpact.mechanisms.lists.pricing import Sale
from fedpact.mechanisms.lists.records import ListKind, SaleTerms
from fedpact.mechanisms.tender import Bid, Tender

_MARGINS = (0.0, 0.02, 0.05, 0.1, 0.2)  # in halvings of the width
_SURE = 0.9
_CLEARLY_CHEAPER = 0.9  # to be worth losing an owner who refuses the one tier


class _Aim(NamedTuple):
    terms: SaleTerms
    reaches: bool
    """If all bid the guesses."""
    chance: float
    spending: float


def aimed_terms(tender: Tender, kind: ListKind, *, at_once: bool) -> SaleTerms:
    """Of those that reach the target surely, or else most often, the cheapest."""
    aims = list(_aims(tender, tender, kind, at_once))
    for sigma in sorted({tier.sigma for tier in tender.tiers}) if len(tender.tiers) > 1 else ():
        guesses = tuple(filter(None, (_in_one_tier(tender, guess, sigma) for guess in tender.guesses)))
        found = _aims(tender, replace(tender, guesses=guesses), kind, at_once)
        aims += [aim._replace(spending=aim.spending / _CLEARLY_CHEAPER) for aim in found]
    best = max(aims, key=lambda aim: (aim.reaches, min(aim.chance, _SURE), -aim.spending), default=None)
    return best.terms if best else sale_terms(tender)


def _in_one_tier(tender: Tender, guess: Bid, sigma: float) -> Bid | None:
    """In its strictest that has no more noise than `sigma`. None if it accepts no such tier."""
    able = [tier for tier in tender.tiers if tier.name in guess.tier_costs and tier.sigma <= sigma]
    chosen = max(able, key=lambda tier: tier.sigma, default=None)
    return replace(guess, tier_costs={chosen.name: guess.tier_costs[chosen.name]}) if chosen else None


def _aims(tender: Tender, offered: Tender, kind: ListKind, at_once: bool) -> Iterator[_Aim]:
    """With wider margins, until one is sure or out of reach."""
    target = tender.objective.target_accuracy or 0.0
    for margin in _MARGINS if offered.guesses else ():
        terms = sale_terms(replace(offered, objective=replace(tender.objective, target_accuracy=target + margin)))
        if not terms.owners:
            return
        aim = _Aim(terms, *RuleTuner(tender, Sale(terms), at_once=at_once).first_aim(kind))
        yield aim
        if (aim.reaches and aim.chance >= _SURE) or not aim.spending:
            return
