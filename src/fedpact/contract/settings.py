"""How a federation trains: the settings that all owners share, and those of one owner."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from fedpact.arrays import Floats
from fedpact.contract.study import StudyTerms
from fedpact.formats.statistic_lists import with_statistics
from fedpact.privacy import Noise
from fedpact.privacy.accounting import Shares
from fedpact.records import Record, omitted_if

LocalOptimizer = Literal["sgd", "momentum", "adam"]


class PrivacyTier(Record):
    """A level of noise that the publisher offers."""

    name: str
    sigma: float
    local_steps: int | None
    cost: float
    """What its loss of privacy costs an owner."""
    epsilon: float | None
    """Over the whole run. None if the scenario does not say how long that is."""


@dataclass(frozen=True)
class LocalTraining:
    """How one owner trains in a round."""

    learning_rate: float
    local_steps: int
    batch_size: int
    proximal: float = 0.0
    noise: Noise | None = None
    optimizer: LocalOptimizer = "sgd"

    @property
    def sample_rate(self) -> float | None:
        """The rate of Poisson sampling. None for batches of `batch_size`."""
        return self.noise.mechanism.sample_rate if self.noise else None

    def batch(self, samples: int) -> float:
        """The expected number of examples in a step, for the contract's public `samples`."""
        rate = self.sample_rate
        return rate * samples if rate else min(self.batch_size, samples)

    def deviation(self, samples: int) -> float:
        """The noise on each coordinate of a whole round's update."""
        return float(self.noise.mechanism.deviation(samples)) if self.noise else 0.0


class AloneSettings(Record):
    """How a model is fitted to the publisher's rows alone: by ridge regression with a `penalty`, or else by Adam."""

    penalty: float | None = None
    learning_rate: float = 0.0
    steps: int = 0


class WarmStart(Record):
    """How the publisher's own rows take part."""

    fit: AloneSettings
    """How the first model is made."""
    share: float = Field(ge=0, le=1)
    """The weight of the publisher's own update in each round."""
    audit_round: bool = False
    """Whether round 1 only measures owners. They then step from the untrained model, where their data shows most."""


class SecureTerms(Record):
    """How a run with secure aggregation shares its noise."""

    colluders: int = Field(ge=1)
    spare_attempts: int = Field(ge=0)
    """Releases that each tier's ε allows beyond one for every round."""
    open_rounds: tuple[int, ...] = ()
    """In these, each owner answers by itself, with all of its noise."""
    private_statistics: bool = False
    """Whether the inputs' scaling and the model's score come from private sums, as the publisher has no rows."""
    confirmed_peers: bool = omitted_if(False)
    """Whether an owner must have confirmed all of its peers before it accepts."""
    exact_tier: Annotated[str, Field(min_length=1)] | None = omitted_if(None)
    """The name of the one tier, if that adds no noise. The terms of `contract/exact.py` then hold."""

    @property
    def fewest_owners(self) -> int:
        """For exact sums: two who do not collude, so that each hides the other."""
        return self.colluders + 2

    @property
    def extra_releases(self) -> int:
        """All that an owner may release beside one update in every round."""
        return self.spare_attempts + 6 * self.private_statistics


@dataclass(frozen=True)
class ExactLimits:
    """How often an owner answers each statistic of exact sums, where no ε ends its answers."""

    planned: Mapping[str, int]
    retries: int
    """Of all statistics together."""

    def allow(self, made: Mapping[str, int]) -> bool:
        """Whether so many answers to each statistic keep within these."""
        return sum(max(0, count - self.planned.get(name, 0)) for name, count in made.items()) <= self.retries


class Quota(Record):
    """A statistic that a contract allows, how often, and at what share of its ε."""

    statistic: str
    count: int = Field(default=1, ge=1, le=100_000)
    share: float = Field(default=1.0, ge=1e-3, le=1e3)
    """One release takes as much of the budget as so many of the share 1 would, as its noise is σ/√share."""
    when: Literal["each round", "once", "at the end"] = "each round"
    """`count` is for each round, or else for just one. Room is kept for those at the end. Missing one costs no pay."""


class TrainingSettings(Record):
    """The settings that all owners share. They mean what the scenario's keys of the same names do."""

    rounds: int = Field(gt=0)
    participation: float = Field(gt=0, le=1)
    learning_rate: float
    local_steps: int
    batch_size: int
    algorithm: str
    proximal: float
    weighting: Literal["noise", "size"]
    aggregation: str = "local"
    seed: int = 0
    server_optimizer: Literal["sgd", "adam"] = "sgd"
    server_learning_rate: float = 1.0
    momentum: float = 0.0
    weight_decay: float = 0.0
    average: float = 0.0
    warm_start: WarmStart | None = None
    secure: SecureTerms | None = None
    local_optimizer: LocalOptimizer = omitted_if("sgd")
    person_column: str | None = omitted_if(None)
    """The rows of one value in it are one person, and ε is for that person. With None, it is for one row."""
    owners_per_person: Annotated[int, Field(ge=1, le=1000)] = omitted_if(1)
    correct_mean: bool = omitted_if(False)
    study: StudyTerms | None = omitted_if(None)
    statistics: Annotated[tuple[Quota, ...], Field(min_length=1)] = omitted_if((Quota(statistic="update"),))
    """All that an owner answers. By default, one update in each round."""

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, stored: Any) -> Any:
        return with_statistics(stored)

    @model_validator(mode="after")
    def _lists_each_statistic_once(self) -> Self:
        if len({quota.statistic for quota in self.statistics}) < len(self.statistics):
            raise ValueError("lists a statistic twice")
        return self

    def quota(self, statistic: str) -> Quota:
        """It raises `LookupError` for a statistic that is not allowed."""
        for quota in self.statistics:
            if quota.statistic == statistic:
                return quota
        raise LookupError(f"its contract does not allow the statistic {statistic!r:.40}")

    @property
    def is_exact(self) -> bool:
        """Whether owners send masked sums with no noise."""
        return self.secure is not None and self.secure.exact_tier is not None

    @property
    def exact_limits(self) -> ExactLimits:
        """All that the quotas plan, and the spare attempts."""
        planned = {q.statistic: q.count * (self.rounds if q.when == "each round" else 1) for q in self.statistics}
        return ExactLimits(planned, self.secure.spare_attempts if self.secure else 0)

    @property
    def has_one_release_a_round(self) -> bool:
        """Whether a round's record need list no attempts, as each owner who was asked got just one request."""
        return not self.secure and [(quota.count, quota.when) for quota in self.statistics] == [(1, "each round")]

    @property
    def planned_rounds(self) -> int:
        """The most rounds that an owner is asked for."""
        return max(1, math.ceil(round(self.participation * self.rounds, 9)))

    @property
    def planned_releases(self) -> Shares:
        """The messages that a tier's ε allows each owner."""
        planned = Counter[float]()
        for quota in self.statistics:
            planned[quota.share] += quota.count * (self.planned_rounds if quota.when == "each round" else 1)
        planned[max(planned)] += self.secure.spare_attempts if self.secure else 0
        return planned

    @property
    def most_releases(self) -> int:
        """How many those are."""
        return sum(self.planned_releases.values())

    def is_audit_round(self, number: int) -> bool:
        """Whether the round's updates are only measured, and do not move the model."""
        return number == 1 and bool(self.warm_start and self.warm_start.audit_round)

    def open_weight(self, noisier: Any) -> Any:
        """The mean weight of a round, if an open one has `noisier` times the variance and counts that much less."""
        share = len(self.secure.open_rounds) / self.rounds if self.secure else 0.0
        return 1 - share + share / noisier

    def local(self, noise: Noise | None) -> LocalTraining:
        """How an owner with this `noise` trains."""
        return LocalTraining(
            learning_rate=self.learning_rate,
            local_steps=noise.local_steps if noise else self.local_steps,
            batch_size=self.batch_size,
            proximal=self.proximal if self.algorithm == "fedprox" else 0.0,
            noise=noise,
            optimizer=self.local_optimizer,
        )

    def owner_weights(self, owners: Sequence[tuple[int, Noise | None]]) -> Floats:
        """`weights`, from each owner's samples and noise."""
        sigmas = [noise.sigma if noise else 1.0 for _, noise in owners]
        deviations = [self.local(noise).deviation(samples) for samples, noise in owners if self.secure]
        return self.weights([samples for samples, _ in owners], sigmas, deviations)

    def weights(self, samples: ArrayLike, sigma: ArrayLike | None, deviation: ArrayLike = 1.0) -> Floats:
        """Each update's share in the mean, with owners on the last axis: by samples/σ², or by samples alone.

        Shared noise leaves no choice. There it goes by one over the `deviation` of the noise that an owner would add.
        """
        weights = self.raw_weights(samples, sigma, deviation)
        return weights / weights.sum(axis=-1, keepdims=True)

    def raw_weights(self, samples: ArrayLike, sigma: ArrayLike | None, deviation: ArrayLike) -> Floats:
        """`weights` before they are scaled to add up to 1."""
        weights = np.asarray(samples, dtype=float)
        if sigma is not None and self.secure:
            weights = (weights > 0) / np.maximum(deviation, 1e-100)
        elif sigma is not None and self.weighting == "noise":
            weights = weights / np.maximum(sigma, 1e-100) ** 2
        return weights
