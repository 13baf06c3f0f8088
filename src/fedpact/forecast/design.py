"""The federations that a forecast is for, and which pilots to run for them.

Noise is set apart from size: a small pilot with a small σ has the noise of a large federation. So only the
effect of more data has to be extrapolated.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fedpact.arrays import apportion
from fedpact.contract import PrivacyTier, TrainingSettings
from fedpact.forecast.profile import Profile, profile_of_sums, profile_sums
from fedpact.forecast.tuning import server_learning_rate, warm_start
from fedpact.forecast.versioned.step_rule import StepRule
from fedpact.privacy import Noise

MOST_OWNERS = 8
_SIZES = (1, 1 / 4, 1 / 2, 1, 1 / 8, 1 / 2, 1, 1 / 4, 1 / 16, 1 / 2)  # of the largest
_REACH = 16  # the noise of federations up to this many times the largest pilot is measured


@dataclass(frozen=True)
class FederationDesign:
    """The federations that a forecast is for: all is known but each owner's samples and tier."""

    training: TrainingSettings
    noise: Noise | None
    """The settings that all tiers share."""
    tiers: tuple[PrivacyTier, ...]
    owners: int
    """How many might take part."""
    metric: str
    step_rule: StepRule | None = None
    tunes_step: bool = False
    starts_warm: bool = False

    def settings_for(self, profile: Profile, *, audits: bool = False) -> TrainingSettings:
        """`training`, with what depends on the federation's size and noise."""
        chosen: dict[str, Any] = {}
        if self.step_rule and self.tunes_step:
            chosen["server_learning_rate"] = server_learning_rate(self.step_rule, profile)
        if self.step_rule and self.starts_warm:
            chosen["warm_start"] = warm_start(self.step_rule, profile, audits=audits)
        return self.training.model_copy(update=chosen)

    @property
    def pilot_owners(self) -> int:
        """The most owners in one pilot."""
        return max(2, min(MOST_OWNERS, self.owners))

    @property
    def levels(self) -> list[tuple[float, int]]:
        """Each tier's σ and local steps."""
        return [(tier.sigma, tier.local_steps or self.training.local_steps) for tier in self.tiers]

    def shown(self, score: float) -> str:
        """A score in a message: an accuracy as a percentage, and any other metric to three decimals."""
        return f"{score:.1%}" if self.metric.endswith("accuracy") else f"{score:.3f}"

    def profile(self, samples: ArrayLike, sigma: Any = None, steps: Any = None) -> Profile:
        """The profile of owners who are on the last axis. With no `sigma`, they add no noise."""
        return profile_of_sums(self.training, profile_sums(self.training, self.noise, samples, sigma, steps))


@dataclass(frozen=True)
class Trial:
    """One pilot's owners. Without privacy, `sigmas` and `steps` are None."""

    seed: int
    sizes: list[int]
    sigmas: list[float] | None
    steps: list[int] | None


def trials(design: FederationDesign, count: int, largest: int) -> list[Trial]:
    """`count` pilots of up to `largest` samples."""
    rng, levels = np.random.default_rng(0), design.levels
    found = []
    for index in range(count):
        total = max(10, round(largest * _SIZES[index % len(_SIZES)]))
        owners = int(rng.integers(2, min(design.pilot_owners, total // 3) + 1))
        sizes = [1 + size for size in apportion(total - owners, rng.dirichlet(np.full(owners, 8)))]
        if not levels:
            found.append(Trial(index, sizes, None, None))
            continue
        first = rng.integers(len(levels))
        chosen = np.minimum(first + rng.integers(2, size=owners) * (index % 3 == 0), len(levels) - 1)
        sigmas, steps = np.array(sorted(levels))[chosen].T
        low, high = _noise_range(design, largest)
        # The golden ratio spreads the levels evenly within each size. A quarter of the pilots have next to none.
        level = (index * 0.618034 % 1 - 0.25) / 0.75
        noise = low * (high / low) ** level if level > 0 else low / 10
        sigmas *= noise / design.profile(sizes, sigmas, steps).noise
        found.append(Trial(index, sizes, sigmas.tolist(), steps.astype(int).tolist()))
    return found


def _noise_range(design: FederationDesign, largest: int) -> tuple[float, float]:
    least, most = min(design.levels), max(design.levels)
    if design.noise and design.noise.unit == "client":  # its noise shrinks with the owners, not with their samples
        fewest = least[0] / (design.owners if design.training.secure else np.sqrt(design.owners))
        return fewest, most[0] / np.sqrt(max(2, design.owners / 10))
    low = design.profile([_REACH * largest / 2] * 2, *least).noise
    return float(low), float(design.profile([largest / 3] * 2, *most).noise)
