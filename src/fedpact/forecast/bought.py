"""Count the model that a refresh goes on from: how much it has learned, and from whose rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fedpact.contract import Contract
from fedpact.forecast.design import FederationDesign
from fedpact.forecast.profile import PROFILE_TERMS, WEIGHT, profile_of_sums, profile_sums
from fedpact.forecast.versioned.boosted import BoostedCurve, SoldRows
from fedpact.forecast.versioned.resold import RefreshForecaster
from fedpact.forecast.versioned.versions import newest_forecaster


@dataclass(frozen=True)
class Bought:
    """The run that a refresh goes on from. Mappings go by owners' names."""

    contract: Contract
    given: Mapping[str, float]
    """The share of the planned rounds that each gave."""
    before: BoostedCurve | None
    """What that run was priced by, which counts the runs before it."""
    rows_then: Mapping[str, float]
    rows_now: Mapping[str, float]
    """Each file's public size. One that is not known both times is taken to be unchanged."""


def unit_noise(design: FederationDesign) -> float:
    """`BoostedCurve.unit_noise`."""
    unit = design.noise.learning_rate * design.noise.clip if design.noise else 1.0
    return unit * math.sqrt(design.training.planned_rounds)


def after(curve: BoostedCurve, bought: Bought) -> BoostedCurve:
    """`curve` for a publisher that has the model of that run."""
    earlier, contract = bought.before or curve.model_copy(update={"bought": 0, "sold": ()}), bought.contract
    samples, sold = earlier.bought, earlier.sold
    if owners := [owner for owner in contract.owners if bought.given.get(owner.name)]:
        forecaster, noise = newest_forecaster(), owners[0].noise
        assert isinstance(forecaster, RefreshForecaster)
        sigmas = [owner.noise.sigma / bought.given[owner.name] ** 0.5 for owner in owners if owner.noise]
        sizes = [owner.samples for owner in owners]
        sums = profile_sums(contract.training, noise, sizes, sigmas or None, traits=np.eye(len(owners)))
        new = {
            owner.name: SoldRows(
                name=owner.name, weight=weight, samples=owner.samples, rows=bought.rows_then.get(owner.name)
            )
            for owner, weight in zip(owners, sums[PROFILE_TERMS:] / sums[WEIGHT], strict=True)
        }
        shared = sum(s.weight * new[s.name].weight / max(new[s.name].samples, s.reach) for s in sold if s.name in new)
        design = FederationDesign(contract.training, noise, (), len(owners), "")
        then = curve.model_copy(update={"unit_noise": unit_noise(design), "bought": samples})
        added, weight = map(float, forecaster.blend(then, profile_of_sums(contract.training, sums), np.array(shared)))
        parts = [(one, 1 - weight) for one in sold] + [(one, weight) for one in new.values()]
        samples, sold = samples + added, tuple(s.model_copy(update={"weight": s.weight * by}) for s, by in parts)
    sold = tuple(one.model_copy(update={"rows_now": bought.rows_now.get(one.name)}) for one in sold)
    sellers = tuple(dict.fromkeys(one.name for one in sold))
    return curve.model_copy(update={"bought": samples, "sellers": sellers, "sold": sold})
