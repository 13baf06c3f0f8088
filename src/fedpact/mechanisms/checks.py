"""Run a mechanism, and refuse an allocation that cannot be carried out."""

import math
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from fedpact.errors import FedpactError, InputError
from fedpact.mechanisms.base import Allocation, DirectMechanism
from fedpact.mechanisms.tender import Award, Tender
from fedpact.money import decimals_of, split_minor, to_major

_ROUNDING = 1 + 1e-9


def checked_allocation(mechanism: DirectMechanism, name: str, tender: Tender, rng: np.random.Generator) -> Allocation:
    """The mechanism's answer. Unless a budget is still to be shared, samples and minor units are whole."""
    try:
        allocation = mechanism.allocate(tender, rng)
        broken = next(_broken_demands(allocation, tender), None)
    except FedpactError:
        raise
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
        if not frames:
            raise InputError(
                f"The mechanism {name} must have allocate(self, tender, rng), which returns an Allocation of Awards "
                f"({error}). Mend its code."
            ) from error
        raise InputError(
            f"The mechanism {name} failed: {error!r}. Mend {frames[0].filename}, line {frames[0].lineno}."
        ) from error
    if broken:
        raise InputError(f"The mechanism {name} must {broken}. Mend its code.")
    if mechanism.pooled:
        return allocation
    decimals = decimals_of(tender.currency)
    amounts = split_minor([award.pay for award in allocation.awards.values()], decimals)
    whole = {
        owner: Award(max(1, math.floor(award.samples + 1e-6)), float(to_major(minor, decimals)), award.tier)
        for (owner, award), minor in zip(allocation.awards.items(), amounts, strict=True)
    }
    return replace(allocation, awards=whole)


def _broken_demands(allocation: Allocation, tender: Tender) -> Iterator[str]:
    bids = {bid.name: bid for bid in tender.bids}
    if not isinstance(allocation.reasons, Mapping) or not isinstance(allocation.notes, list | tuple):
        yield "give its reasons as a dictionary by name, and its notes as a list"
    for name, award in allocation.awards.items():
        if name not in bids:
            yield f"make awards to bidders alone, and {name!r} is none"
        elif not (0 < award.samples < math.inf and 0 <= award.pay < math.inf):
            yield f"give {name} a finite number of samples above 0, and a finite pay of at least 0"
        elif award.samples > bids[name].capacity * _ROUNDING:
            yield f"keep within capacities, and {name} has {bids[name].capacity:,g} samples"
        elif award.tier not in (tender.tier_places or [None]):
            yield f"give {name} {'the name of a tier on offer' if tender.tiers else 'no tier'}, not {award.tier!r}"
        elif award.tier is not None and award.tier not in bids[name].tier_costs:
            yield f"keep {name} out of the tier {award.tier!r}, which is above its max_epsilon"
    paid = math.fsum(award.pay for award in allocation.awards.values())
    for cap in ("max_budget", "max_spend"):
        if paid > getattr(tender.objective, cap) * _ROUNDING:
            yield f"keep within {cap}"
