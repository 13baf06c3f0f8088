"""How an owner clips and adds noise, and what that guarantees."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field
from scipy.special import expit, ndtr

from fedpact.privacy.accounting import Releases, Shares, composed_epsilon, gaussian_sigma, least_sigma, sampled_sigma
from fedpact.privacy.clipping import clip_rows

if TYPE_CHECKING:
    from torch import Tensor

Unit = Literal["record", "client"]
AddNoise = Callable[["Tensor", "Tensor"], None]
"""Adds Gaussian noise to each owner's row, in place, with a deviation for each."""
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


def _is_one(value: float) -> bool:
    return value == 1


def as_shares(rounds: int | Shares) -> Shares:
    """A number of rounds is so many releases with the share 1."""
    return rounds if isinstance(rounds, Mapping) else {1.0: rounds}


@dataclass(frozen=True)
class Noise:
    """The settings of one owner's privacy mechanism.

    With unit "record" it is DP-SGD, and `sigma` multiplies the clip. With unit "client" a round's whole
    update is clipped to learning_rate·local_steps·clip, and `sigma` is the noise on each coordinate.
    """

    unit: Unit
    sigma: _Positive
    local_steps: Annotated[int, Field(ge=1)]
    clip: _Positive
    delta: Annotated[float, Field(gt=0, lt=1)]
    sample_rate: Annotated[float, Field(gt=0, le=1)]
    learning_rate: _Positive
    appraisal_sigma: _Positive | None = None
    """The noise of an appraisal that the owner answered before it trained. Every ε includes that."""
    owners_per_person: Annotated[int, Field(ge=1, le=1000, exclude_if=_is_one)] = 1
    """Every ε counts each release so many times, as other owners may make one of the same person."""
    rows_per_person: Annotated[float, Field(ge=1, le=10_000, exclude_if=_is_one)] = 1.0
    """How many of the contract's samples one person stands for. It scales a release and its noise alike."""

    @property
    def mechanism(self) -> "PrivacyMechanism":
        """What these settings do in training."""
        return _MECHANISMS[self.unit](self)

    @property
    def update_bound(self) -> float:
        """The longest update that unit "client" lets out, before noise."""
        return self.learning_rate * self.local_steps * self.clip

    def epsilon(self, rounds: int | Shares) -> float:
        """ε after `rounds` rounds: for one record added or removed, or for a client's update against none."""
        return composed_epsilon(self._releases(rounds), self.delta)

    def epsilon_replaced(self, rounds: int | Shares) -> float:
        """The same for one record, or a client's whole data, replaced by another."""
        return composed_epsilon(self._releases(rounds), self.delta, replaced=True)

    def best_guess(self, rounds: int | Shares) -> float:
        """The most often that anyone can tell, at even odds, whether a record was used.

        It is the lesser of two bounds: what (ε, δ) allows, and Φ(μ/2) for Gaussian noise with no credit for sampling.
        """
        distance = math.sqrt(sum(release.steps / release.sigma**2 for release in self._releases(rounds)))
        return min(float(ndtr(distance / 2)), float(expit(self.epsilon(rounds))) + self.delta)

    def for_share(self, share: float) -> "Noise":
        """The noise of a release that takes `share` times as much of the budget as a round does."""
        return self if share == 1 else replace(self, sigma=self.sigma / math.sqrt(share))

    def for_unit_vectors(self) -> "Noise":
        """The same guarantee for one step whose vectors are no longer than 1, with no learning rate."""
        sigma = self.mechanism.releases(1).sigma
        return replace(self, sigma=sigma, local_steps=1, clip=1.0, learning_rate=1.0)

    def _releases(self, rounds: int | Shares) -> list[Releases]:
        return [
            *(self.for_share(share).mechanism.releases(count) for share, count in as_shares(rounds).items()),
            *([Releases(self.appraisal_sigma, 1.0, self.owners_per_person)] if self.appraisal_sigma else []),
        ]

    def rounds_within(self, epsilon: float, most: int) -> int:
        """How many rounds, up to `most`, stay within ε."""
        return most if self.epsilon(most) <= epsilon else bisect_right(range(1, most), epsilon, key=self.epsilon)

    def calibrated(self, epsilon: float, rounds: int | Shares) -> "Noise":
        """These settings with the least σ that keeps `rounds` rounds within ε."""
        shares = as_shares(rounds)
        if self.appraisal_sigma or set(shares) != {1}:
            return replace(
                self, sigma=least_sigma(lambda sigma: replace(self, sigma=sigma).epsilon(rounds), epsilon, 1e-5)
            )
        return replace(self, sigma=self.mechanism.least_sigma(epsilon, shares[1]))

    def leakage(self, rounds: int | Shares) -> float:
        """What an owner is taken to mind: ε for "record", and a round's zCDP ρ (P1's Eq. 6) for "client"."""
        return self.mechanism.leakage(rounds)


@dataclass(frozen=True)
class PrivacyMechanism(ABC):
    """Clips, adds noise, and describes itself to the accountant and to audits.

    `samples` is always the contract's public count. Tensors have a row for each owner.
    """

    noise: Noise

    @property
    def sample_rate(self) -> float | None:
        """The rate of Poisson sampling. None for batches of a fixed size."""
        return None

    @property
    def example_clip(self) -> float | None:
        """The bound on each example's gradient, if there is one."""
        return None

    @abstractmethod
    def privatise_step(self, step: "Tensor", deviations: "Tensor", add_noise: AddNoise) -> None:
        """Treat one local step, in place. `deviations` are those of the whole update."""

    @abstractmethod
    def privatise_update(self, update: "Tensor", deviations: "Tensor", add_noise: AddNoise) -> None:
        """Treat the round's update, in place, as it leaves."""

    @abstractmethod
    def deviation(self, samples: Any) -> Any:
        """The noise on each coordinate of a round's update. `samples`, σ and the steps may be arrays."""

    @abstractmethod
    def last_deviation(self, samples: int) -> float:
        """The part of that noise that is added last, and that no later step can undo."""

    @abstractmethod
    def reach(self, samples: int, rows: int) -> float:
        """The greatest length of an update before noise, from a file of `rows`, but for a chance of about 10⁻¹²."""

    @abstractmethod
    def releases(self, rounds: int) -> Releases:
        """What `rounds` rounds let out."""

    @abstractmethod
    def divisor(self, samples: int, used: int) -> float:
        """What the sum of the vectors of so many `used` records is divided by, to be released as their mean."""

    def record_releases(self, rounds: int) -> Releases:
        """The same, measured against one record, which is how an account adds all mechanisms up."""
        return self.releases(rounds)

    @abstractmethod
    def least_sigma(self, epsilon: float, rounds: int) -> float:
        """The least σ that keeps `rounds` rounds within ε."""

    @abstractmethod
    def leakage(self, rounds: int | Shares) -> float:
        """The measure of lost privacy that `leak_price` is a price for."""


class RecordLevel(PrivacyMechanism):
    """DP-SGD: each step samples records, clips each one's gradient, and adds noise of σ·clip to their sum."""

    @property
    def sample_rate(self) -> float:
        return self.noise.sample_rate

    @property
    def example_clip(self) -> float:
        return self.noise.clip

    def privatise_step(self, step: "Tensor", deviations: "Tensor", add_noise: AddNoise) -> None:
        add_noise(step, deviations / self.noise.local_steps**0.5)

    def privatise_update(self, update: "Tensor", deviations: "Tensor", add_noise: AddNoise) -> None:
        """Every step has had its noise."""

    def deviation(self, samples: Any) -> Any:
        noise = self.noise
        on_the_sum = noise.learning_rate * noise.sigma * noise.clip * np.sqrt(noise.local_steps)
        return on_the_sum / (noise.sample_rate * samples) * noise.rows_per_person

    def last_deviation(self, samples: int) -> float:
        return self.deviation(samples) / self.noise.local_steps**0.5

    def reach(self, samples: int, rows: int) -> float:
        from scipy.stats import binom  # slow to import

        noise = self.noise
        chosen = binom.isf(1e-12, rows, samples / rows) if rows > samples else samples
        draws = chosen * noise.local_steps
        most = min(draws, binom.isf(1e-12, draws, noise.sample_rate))
        return noise.learning_rate * noise.clip * most / (noise.sample_rate * samples) * noise.rows_per_person

    def divisor(self, samples: int, used: int) -> float:
        return self.noise.sample_rate * samples  # the number used is private

    def releases(self, rounds: int) -> Releases:
        return Releases(
            self.noise.sigma, self.noise.sample_rate, rounds * self.noise.local_steps * self.noise.owners_per_person
        )

    def least_sigma(self, epsilon: float, rounds: int) -> float:
        _, rate, steps = self.releases(rounds)
        return sampled_sigma(epsilon, self.noise.delta, rate, steps)

    def leakage(self, rounds: int | Shares) -> float:
        return self.noise.epsilon(rounds)


class ClientLevel(PrivacyMechanism):
    """P1's mechanism: clip each step and then the whole update, and add noise of σ to every coordinate."""

    def privatise_step(self, step: "Tensor", deviations: "Tensor", add_noise: AddNoise) -> None:
        clip_rows(step, self.noise.learning_rate * self.noise.clip)

    def privatise_update(self, update: "Tensor", deviations: "Tensor", add_noise: AddNoise) -> None:
        add_noise(clip_rows(update, self.noise.update_bound), deviations)

    def deviation(self, samples: Any) -> Any:
        return self.noise.sigma

    def last_deviation(self, samples: int) -> float:
        return self.noise.sigma

    def reach(self, samples: int, rows: int) -> float:
        return self.noise.update_bound

    def divisor(self, samples: int, used: int) -> float:
        return max(1, used)  # so the mean is no longer than 1, whatever the data

    def releases(self, rounds: int) -> Releases:
        return Releases(self.noise.sigma / self.noise.update_bound, 1.0, rounds * self.noise.owners_per_person)

    def record_releases(self, rounds: int) -> Releases:
        # One record can turn the clipped update round, which moves it by twice its bound.
        return Releases(self.noise.sigma / self.noise.update_bound / 2, 1.0, rounds * self.noise.owners_per_person)

    def least_sigma(self, epsilon: float, rounds: int) -> float:
        return (
            gaussian_sigma(epsilon, self.noise.delta, self.releases(rounds).steps)
            * self.noise.update_bound
            * (1 + 1e-12)
        )

    def leakage(self, rounds: int | Shares) -> float:
        return self.noise.update_bound**2 / (2 * self.noise.sigma**2)


_MECHANISMS: dict[Unit, type[PrivacyMechanism]] = {"record": RecordLevel, "client": ClientLevel}
