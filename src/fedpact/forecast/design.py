"""Which pilots to run.

Noise is set apart from size: a small pilot with a small σ has the noise of a large federation. So only the
effect of more data has to be extrapolated.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedpact.basics import apportion
from fedpact.forecast.profile import profile_of
from fedpact.scenario import Scenario

MOST_OWNERS = 8
_SIZES = (1, 1 / 4, 1 / 2, 1, 1 / 8, 1 / 2, 1, 1 / 4, 1 / 16, 1 / 2)  # of the largest
_REACH = 16  # the noise of federations up to this many times the largest pilot is measured


@dataclass(frozen=True)
class Trial:
    """One pilot's owners. Without privacy, `sigmas` and `steps` are None."""

    seed: int
    sizes: list[int]
    sigmas: list[float] | None
    steps: list[int] | None


def owners_to_try(scenario: Scenario) -> int:
    section = scenario.privacy
    return max(
        2, min(MOST_OWNERS, len(scenario.market.owners) if scenario.market else (section and section.clients) or 2)
    )


def trials(scenario: Scenario, tiers: Sequence[tuple[float, int]], largest: int) -> list[Trial]:
    """`tiers` has each tier's σ and local steps."""
    rng, count, most = np.random.default_rng(0), scenario.calibration.pilots, owners_to_try(scenario)
    found = []
    for index in range(count):
        total = max(10, round(largest * _SIZES[index % len(_SIZES)]))
        owners = int(rng.integers(2, min(most, total // 3) + 1))
        sizes = [1 + size for size in apportion(total - owners, rng.dirichlet(np.full(owners, 8)))]
        if not tiers:
            found.append(Trial(index, sizes, None, None))
            continue
        first = rng.integers(len(tiers))
        chosen = np.minimum(first + rng.integers(2, size=owners) * (index % 3 == 0), len(tiers) - 1)
        sigmas, steps = np.array(sorted(tiers))[chosen].T
        low, high = _noise_range(scenario, tiers, largest)
        # The golden ratio spreads the levels evenly within each size. A quarter of the pilots have next to none.
        level = (index * 0.618034 % 1 - 0.25) / 0.75
        noise = low * (high / low) ** level if level > 0 else low / 10
        sigmas *= noise / profile_of(scenario, sizes, sigmas, steps).noise
        found.append(Trial(index, sizes, sigmas.tolist(), steps.astype(int).tolist()))
    return found


def _noise_range(scenario: Scenario, tiers: Sequence[tuple[float, int]], largest: int) -> tuple[float, float]:
    section, (quiet, loud) = scenario.privacy, (min(tiers), max(tiers))
    if section and section.unit == "client":
        owners = len(scenario.market.owners) if scenario.market else section.clients or 2
        return quiet[0] / np.sqrt(owners), loud[0] / np.sqrt(max(2, owners / 10))
    low = profile_of(scenario, [_REACH * largest / 2] * 2, *quiet).noise
    return float(low), float(profile_of(scenario, [largest / 3] * 2, *loud).noise)
