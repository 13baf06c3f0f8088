"""The noise that one owner adds, and what it guarantees."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from typing import Literal

from fedpact.privacy.accounting import gaussian_epsilon, gaussian_sigma, sampled_epsilon, sampled_sigma

Unit = Literal["record", "client"]


@dataclass(frozen=True)
class Noise:
    """One owner's privacy mechanism.

    With unit "record" it is DP-SGD, and `sigma` multiplies the clip. With unit "client" a round's whole
    update is clipped to learning_rate·local_steps·clip, and `sigma` is the noise on each coordinate.
    """

    unit: Unit
    sigma: float
    local_steps: int
    clip: float
    delta: float
    sample_rate: float
    learning_rate: float

    @property
    def update_bound(self) -> float:
        """The longest update that unit "client" lets out, before noise."""
        return self.learning_rate * self.local_steps * self.clip

    def epsilon(self, rounds: int) -> float:
        """ε after taking part in `rounds` rounds."""
        if self.unit == "client":
            return gaussian_epsilon(self.sigma / self.update_bound, self.delta, rounds)
        return sampled_epsilon(self.sigma, self.delta, self.sample_rate, rounds * self.local_steps)

    def rounds_within(self, epsilon: float, most: int) -> int:
        """How many rounds, up to `most`, stay within ε."""
        return most if self.epsilon(most) <= epsilon else bisect_right(range(1, most), epsilon, key=self.epsilon)

    def calibrated(self, epsilon: float, rounds: int) -> "Noise":
        """This mechanism with the least σ that keeps `rounds` rounds within ε."""
        if self.unit == "record":
            sigma = sampled_sigma(epsilon, self.delta, self.sample_rate, rounds * self.local_steps)
        else:
            sigma = gaussian_sigma(epsilon, self.delta, rounds) * self.update_bound * (1 + 1e-12)
        return replace(self, sigma=sigma)

    def leakage(self, rounds: int) -> float:
        """What an owner is taken to mind: ε for "record", and a round's zCDP ρ (P1's Eq. 6) for "client"."""
        if self.unit == "record":
            return self.epsilon(rounds)
        return self.update_bound**2 / (2 * self.sigma**2)
