"""Choose training settings from the publisher's own rows. No owner's row is read, so this costs no ε.

The constants were set on the development tasks of `benchmarks/tasks.py`.
"""

import math

import numpy as np

from fedpact.arrays import Floats
from fedpact.contract import AloneSettings, TrainingSettings, WarmStart
from fedpact.data.encoding import Encoder
from fedpact.forecast.profile import Profile
from fedpact.forecast.publisher_rows import AloneFit, Geometry, OwnRows
from fedpact.privacy import Noise
from fedpact.records import Record

MOMENTUM = 0.8
AVERAGE = 0.5
_ROUNDS = (40, 80, 160)  # few choices, so that a what-if seldom changes them
_FULL_BATCH = 100_000
_MOST_WORK = 5e10  # parameters times examples, over a whole run
_LEAST_DISTANCE = 0.08
_STABLE = 1.5  # times (1 + momentum)/curvature. Gradient descent diverges from 2 on.
_FEWEST_ROUNDS_TO_SPARE_ONE = 10


def rounded(value: float) -> float:
    """Two digits are as exact as any of these rules, and keep a choice the same on every machine."""
    return float(f"{value:.2g}")


def typical_rows(encoder: Encoder) -> OwnRows:
    """What a publisher with no rows tunes by: a linear model on a table, as private sums will scale it."""
    inputs = math.prod(encoder.shape)
    geometry = Geometry(
        gradient_norms=np.linspace(0.3, 3.5, 20).tolist(),
        large_gradient_norm=3.7,
        separable=False,
        mean_gradient_norm=0.5,
        dimension=max(1, inputs * max(1, encoder.outputs - 1) / 2),
        parameters=(inputs + 1) * encoder.outputs,
        curvature=1.5 if encoder.classes else 3.0,
        distance=0.5,
    )
    unknown = AloneFit(settings=AloneSettings(), score=0, error=1, training_score=0)
    return OwnRows(
        rows=1, training_rows=1, scored_rows=0, guessing=0, regression=unknown, own_kind=unknown, geometry=geometry
    )


def clip(own: OwnRows, unit: str) -> float:
    """A bound on gradients that loses little of what they say."""
    assert own.geometry
    if unit == "client":
        sampling = math.sqrt(own.geometry.gradient_energy(None) / max(own.training_rows, 10))
        return rounded(max(own.geometry.mean_gradient_norm, sampling) / 2)
    # Where the rows can be fitted perfectly, every gradient points the right way, and cutting them all is harmless.
    # Elsewhere it would favour the commoner answer.
    return rounded(max(own.geometry.large_gradient_norm, 1e-3) * (0.27 if own.geometry.separable else 0.8))


def local_learning_rate(geometry: Geometry, steps: int) -> float:
    """Small enough for an owner's steps to point as one gradient does. The publisher's step sets the pace."""
    return rounded(1 / (geometry.curvature * steps))


def sample_rate(geometry: Geometry, samples: float, steps: int) -> float:
    """A full batch gets the most from an ε. It is halved until the run is affordable."""
    work = geometry.parameters * samples * steps * _ROUNDS[0]
    return 2.0 ** -int(np.clip(np.ceil(np.log2(work / _MOST_WORK)), 0, 6))


def batch_size(rate: float, samples: float) -> int:
    """The power of two that is nearest to `rate` of an owner's `samples`."""
    return _FULL_BATCH if rate == 1 else 2 ** int(np.clip(round(math.log2(rate * samples)), 5, 16))


class StepRule(Record):
    """What a federation's size and noise mean for the publisher's step, and what its data is worth.

    Let z² be the variance that noise leaves on each coordinate of the mean gradient of a whole run, and g² a clipped
    gradient's mean square. If gradients fill D directions, then N noised samples say as much as

        effective samples = 1 / (1/N + D·z²/g²)

    clean ones. A run's *path* is the sum of its step sizes, with momentum. For a model of P parameters that lies about
    s from the best in each, the path that balances progress against noise is s / √(z² + g²/(P·N)).
    """

    own_rows: int
    energy: float
    """g²."""
    dimension: float
    parameters: int
    curvature: float
    distance: float
    training: TrainingSettings
    first_fit: AloneSettings

    @classmethod
    def of(cls, own: OwnRows, training: TrainingSettings, noise: Noise | None) -> "StepRule":
        """For owners who train with these settings."""
        assert own.geometry
        bound = noise.mechanism.example_clip if noise else None
        # Rows that lack a class can all be fitted. Among as many of the owners', one at least will not be.
        one_wrong = min(own.geometry.large_gradient_norm, bound or np.inf) ** 2 / max(own.rows, 10)
        return cls(
            own_rows=own.training_rows,
            energy=max(own.geometry.gradient_energy(bound), one_wrong),
            dimension=own.geometry.dimension,
            parameters=own.geometry.parameters,
            curvature=own.geometry.curvature,
            distance=max(own.geometry.distance, _LEAST_DISTANCE),
            training=training.model_copy(update={"seed": 0}),
            first_fit=own.own_kind.settings,
        )

    def effective_samples(self, profile: Profile) -> Floats:
        """How many samples without noise would say as much as the federation's."""
        return 1 / (1 / profile.samples + self.dimension * self._noise_variance(profile) / self.energy)

    def best_path(self, profile: Profile) -> Floats:
        """The sum of step sizes that would be best, if there were rounds enough."""
        sampling = self.energy / (self.parameters * profile.samples)
        return self._reach(profile) / np.sqrt(self._noise_variance(profile) + sampling)

    def progress(self, profile: Profile, server_learning_rate: float | None) -> Floats:
        """From 0 to 1: how far a run can go, with a stated step or else the longest stable one.

        The measure is the best path for as many clean rows as the publisher has, after which most is learned.
        """
        if self.training.server_optimizer == "adam":
            return np.minimum(1, (server_learning_rate or np.inf) * self.training.rounds / self.distance)
        path: Floats | float = self.training.rounds * self._longest_step
        if server_learning_rate:
            path = server_learning_rate * self._path_of_unit_step(profile)
        return np.minimum(1, path / self.distance * np.sqrt(self.energy / (self.parameters * self.own_rows)))

    def server_learning_rate(self, profile: Profile) -> float:
        """The tuned step."""
        if self.training.server_optimizer == "adam":  # it moves each coordinate by about its step, whatever the noise
            return rounded(float(self._reach(profile)) / math.sqrt(self.training.rounds))
        path = min(float(self.best_path(profile)), self.training.rounds * self._longest_step)
        return rounded(path / float(self._path_of_unit_step(profile)))

    def rounds_needed(self, profile: Profile) -> int:
        """To go most of the best path in steps that are stable."""
        needed = 0.8 * float(self.best_path(profile)) / self._longest_step
        return next((rounds for rounds in _ROUNDS if rounds >= needed), _ROUNDS[-1])

    def warm_start(self, profile: Profile, *, audits: bool) -> WarmStart:
        """The publisher's rows weigh as much as they say."""
        share = self.own_rows / (self.own_rows + float(self.effective_samples(profile)))
        audit_round = audits and self.training.rounds >= _FEWEST_ROUNDS_TO_SPARE_ONE
        return WarmStart(fit=self.first_fit, share=min(rounded(share), 0.99), audit_round=audit_round)

    def _reach(self, profile: Profile) -> Floats:
        """s. Under heavy noise too long a path costs more than too short a one, so it is up to half as much."""
        return self.distance * (1 + self.effective_samples(profile) / profile.samples) / 2

    @property
    def _longest_step(self) -> float:
        momentum = self.training.momentum
        return _STABLE * (1 + momentum) / (1 - momentum) / self.curvature

    def _path_of_unit_step(self, profile: Profile) -> Floats:
        training = self.training
        return training.rounds * training.learning_rate * profile.steps / (1 - training.momentum)

    def _noise_variance(self, profile: Profile) -> Floats:
        """z²."""
        return (profile.noise / (self.training.learning_rate * profile.steps)) ** 2 / self.training.planned_rounds
