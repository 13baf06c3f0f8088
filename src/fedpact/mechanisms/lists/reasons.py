"""Why an owner sells nothing, in words that a budget holder can follow."""

import numpy as np

from fedpact.arrays import Floats
from fedpact.forecast.accuracy_model import AccuracyModel
from fedpact.mechanisms.lists.pricing import Lists, Sale
from fedpact.mechanisms.lists.records import SaleTerms
from fedpact.mechanisms.tender import Tender

REACHED = "The target is reached without buying anything."
_POOR = 0.6
_NARROW = 0.5  # of its rows would have to change class, to have the publisher's mix


def why_out(terms: SaleTerms, owner: int, lists: Lists, bids: Floats) -> str:
    """Why the owner at that place took no line. `bids` are its costs for its lines."""
    fault, prices = _fault(terms.model, terms.owners[owner].name), lists.prices[owner]
    shortfalls = np.where(prices > 0, bids - prices, np.inf)
    if not (prices > 0).any():
        return f"{fault}It is offered no price, as its data would add nothing to what can be had without it."
    if not np.isfinite(shortfalls).any():
        return f"{fault}It refuses every amount and tier for which it is offered a price."
    line, decimals = int(shortfalls.argmin()), terms.decimals
    return (
        f"{fault}Priced out: its costs are above every price that it is offered. The nearest is for "
        f"{terms.owners[owner].samples[line - 1]:,} samples, which cost it {bids[line]:,.{decimals}f} and would pay "
        f"{prices[line]:,.{decimals}f}."
    )


def _fault(model: AccuracyModel, name: str) -> str:
    """A sentence on what is wrong with that owner's data, or none."""
    if model.unlike is None:
        return ""
    appraisal, shares, useful = model.unlike.of(name), model.unlike.shares, model.usefulness(name)
    if appraisal.epsilon is None:
        return f"The publisher rates its rows at {useful:.0%} of its own. " * (useful < _POOR)
    if appraisal.agreement < _POOR:
        return (
            f"Its appraisal suggests that about {1 - max(0, appraisal.agreement):.0%} of its labels are no better than "
            "guesses, and such rows make a model worse. "
        )
    if appraisal.mix and np.abs(np.subtract(appraisal.mix, shares)).sum() / 2 > _NARROW:
        return "Its appraisal shows that it has only a few of the classes. "
    if appraisal.shift > _NARROW:
        return f"Its appraisal shows that {appraisal.shift:.0%} of its inputs are unlike the publisher's. "
    is_unlike = appraisal.drift is not None and useful < _POOR
    return "Its appraisal shows that its rows or their labels differ from the publisher's. " * is_unlike


def why_no_sale(tender: Tender, sale: Sale) -> str:
    """Why nobody sells."""
    target, within = tender.objective.target_accuracy, " within the cap" if sale.terms.cap is not None else ""
    if tender.model.study:
        if target and tender.model.baseline >= target:
            return REACHED
        if target:
            return f"No purchase{within} reaches the target."
        if tender.objective.value:
            return (
                f"No line{within} is worth its price: the rows and the privacy cost more than the precision is worth."
            )
        return f"No purchase{within} would narrow the interval."
    most = np.array([np.argmax(np.nan_to_num(row, posinf=0)) for row in sale.guesses])
    if target and (reach := float(sale.accuracy(sale.sums(most)))) < target:
        shown = tender.model.design.shown
        return (
            f"No plan reaches the target of {shown(target)}. All that the owners have is forecast to reach "
            f"{shown(reach)}."
        )
    return f"No line{within} is worth its price: the data and the privacy cost more than the accuracy is worth."
