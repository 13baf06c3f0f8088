"""Choose the lines that each owner is offered. They follow from the guesses alone."""

import math
from dataclasses import replace

import numpy as np

from fedpact.arrays import Floats
from fedpact.errors import SettingError
from fedpact.mechanisms.lists.records import OwnerLines, SaleTerms
from fedpact.mechanisms.lists.search import MOST_COMBINATIONS
from fedpact.mechanisms.tender import Bid, Tender
from fedpact.money import decimals_of

MOST_OWNERS = 2000
_MOST_LINES = 30
_FEWEST_SIZES = 6
_NEEDED_UNDER_NOISE = 3  # times the samples that would be best without it
_BEYOND_A_STUDYS_NEED = 1.1
_LARGEST = 1e12


def sale_terms(tender: Tender) -> SaleTerms:
    """The owners who can sell anything, each with its lines."""
    guesses = [guess for guess in tender.guesses if guess.capacity >= 1]
    if len(guesses) > MOST_OWNERS:
        raise SettingError(f'price lists are made for at most {MOST_OWNERS:,} owners. Set market.solver = "exact".')
    tops = np.array([min(guess.capacity, _most_wanted(tender, guess)) for guess in guesses])
    if tops.sum() > tender.most_samples:  # a simulation must be able to deal out whatever is sold
        tops = np.minimum(tops, _level(tops, tender.most_samples))
    tiers = max(1, len(tender.tiers))
    if tender.model.study:
        tiers = max((len(guess.tier_costs) for guess in guesses), default=1)
    searchable = int(MOST_COMBINATIONS ** (1 / max(1, len(guesses)))) - 1
    sizes = max(min(_FEWEST_SIZES, max(2, _MOST_LINES // tiers)), min(_MOST_LINES, searchable) // tiers)
    objective, model = tender.objective, tender.model
    if model.calibration:  # the pilots are no part of the price
        bare = model.calibration.model_copy(update={"pilots": {}, "settings": {}, "warnings": ()})
        model = replace(model, calibration=bare)
    if model.study:  # nor are the other intervals
        model = replace(model, study=model.study.model_copy(update={"terms": model.study.terms[:1]}))
    cap = min(objective.max_budget, objective.max_spend)
    return SaleTerms(
        model=model,
        # A study may ask for the most that a sum buys. Any value then serves, as the rule's scale is tuned.
        value=objective.value or (cap if cap < math.inf else 0.0),
        target_accuracy=objective.target_accuracy,
        cap=cap if cap < math.inf else None,
        decimals=decimals_of(tender.currency),
        owners=[_lines(tender, guess, top, sizes) for guess, top in zip(guesses, tops, strict=True) if top >= 1],
    )


def _level(tops: Floats, total: float) -> float:
    """The height at which to cut `tops`, so that they add up to `total`."""
    ordered = np.sort(tops)
    levels = (total - np.cumsum(ordered) + ordered) / np.arange(len(tops), 0, -1)
    return float(levels[np.argmax(levels < ordered)])


def _most_wanted(tender: Tender, guess: Bid) -> float:
    """The most samples that could be worth buying from this owner, if it were as cheap as it may be."""
    objective, model = tender.objective, tender.model
    cheapest = (1 - tender.uncertainty) * guess.unit_cost or 1 / _LARGEST
    most_paid_for = min(objective.max_budget, objective.max_spend) / cheapest
    if model.study:
        return max(1.0, min(_wanted_for_a_study(tender, guess, cheapest), most_paid_for))
    wanted = model.gain_curve.samples_at_slope(cheapest / objective.value)
    if objective.target_accuracy:
        totals = np.geomspace(1, _LARGEST, 400)
        reached = model.gain_curve(totals) + model.without_noise().baseline >= objective.target_accuracy
        wanted = 1.5 * totals[reached.argmax() if reached.any() else -1]
    elif objective.max_spend < math.inf:
        wanted = math.inf
    wanted *= _NEEDED_UNDER_NOISE if tender.tiers and model.calibration else 1
    return max(1.0, min(wanted, most_paid_for, _LARGEST))


def _wanted_for_a_study(tender: Tender, guess: Bid, cheapest: float) -> float:
    """As many as would be wanted from all owners together, in the tier that needs most within reason."""
    objective, model, count = tender.objective, tender.model, len(tender.guesses)
    totals, tiers = np.geomspace(10, _LARGEST, 400), np.arange(len(tender.tiers))
    scores = model.accuracy_of_sums(count * model.terms(guess.name, totals[:, None] / count + 0 * tiers, tiers))
    if objective.target_accuracy:
        reached = scores >= objective.target_accuracy
        wanted = totals[np.where(reached.any(axis=0), reached.argmax(axis=0), -1)]
    elif objective.value:
        wanted = totals[(objective.value * scores - cheapest * totals[:, None]).argmax(axis=0)]
    else:
        return _LARGEST
    return float(
        _BEYOND_A_STUDYS_NEED * min(wanted.max(), _NEEDED_UNDER_NOISE * wanted[wanted > totals[0]].min(initial=np.inf))
    )


def _lines(tender: Tender, guess: Bid, top: float, count: int) -> OwnerLines:
    span = 8 if top >= guess.capacity else 20
    sizes = np.unique(np.geomspace(top / span, top, count).clip(min=1).astype(np.int64)).tolist()
    names: list[str | None] = [tier.name for tier in tender.tiers if tier.name in guess.tier_costs]
    pairs = [(size, name) for name in names or [None] for size in sizes]
    return OwnerLines(
        name=guess.name,
        samples=[size for size, _ in pairs],
        tiers=[tender.tier_places[name] for _, name in pairs] if tender.tiers else None,
        guesses=[guess.cost(size, name) for size, name in pairs],
    )
