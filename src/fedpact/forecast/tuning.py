"""Choose training settings from the publisher's rows. No owner's row is read, so this costs no ε.

The constants were set on the development tasks of `benchmarks/tasks.py`.
"""

import math
from dataclasses import dataclass

import numpy as np

from fedpact.arrays import Floats
from fedpact.contract import AloneSettings, TrainingSettings, WarmStart
from fedpact.data.encoder import Encoder
from fedpact.forecast.profile import Profile
from fedpact.forecast.publisher_rows import Geometry, OwnRows
from fedpact.forecast.versioned.step_rule import StepRule
from fedpact.privacy import Noise

MOMENTUM = 0.8
AVERAGE = 0.5
_ROUNDS = (40, 80, 160)  # few choices, so that a what-if seldom changes them
_FULL_BATCH = 100_000
_MOST_WORK = 5e10  # parameters times examples, over a whole run
_LEAST_DISTANCE = 0.08
_STABLE = 1.5  # for `StepRule.longest_path`
_FEWEST_ROUNDS_TO_SPARE_ONE = 10
_TYPICAL_CURVATURE = {"softmax": 1.5, "sigmoid": 3.0, "squared": 3.0, "hazard": 1.5}


def rounded(value: float) -> float:
    """Two digits are as exact as any of these rules, and keep a choice the same on every machine."""
    return float(f"{value:.2g}")


@dataclass(frozen=True)
class TuningBasis:
    """What settings are tuned by: a geometry that was measured on the publisher's rows, or else one that is assumed."""

    geometry: Geometry
    rows: int = 0
    training_rows: int = 0
    """The publisher's rows that a warm start trains on."""
    first_fit: AloneSettings | None = None

    @classmethod
    def measured(cls, rows: OwnRows) -> "TuningBasis":
        """From what the publisher's `rows` tell, which must include their geometry."""
        assert rows.geometry
        return cls(rows.geometry, rows.rows, rows.training_rows, rows.own_kind.settings)

    @classmethod
    def assumed(cls, encoder: Encoder) -> "TuningBasis":
        """For a publisher with no rows: a typical linear model on a table, as private sums will scale it."""
        inputs = math.prod(encoder.shape)
        return cls(
            Geometry(
                gradient_norms=np.linspace(0.3, 3.5, 20).tolist(),
                large_gradient_norm=3.7,
                separable=False,
                mean_gradient_norm=0.5,
                dimension=max(1, inputs * max(1, encoder.outputs - 1) / 2),
                parameters=(inputs + 1) * encoder.outputs,
                curvature=_TYPICAL_CURVATURE[encoder.target.loss],
                distance=0.5,
            )
        )

    def clip(self, unit: str) -> float:
        """A bound on gradients that loses little of what they say."""
        geometry = self.geometry
        if unit == "client":
            sampling = math.sqrt(geometry.gradient_energy(None) / max(self.training_rows, 10))
            return rounded(max(geometry.mean_gradient_norm, sampling) / 2)
        # Where the rows can be fitted perfectly, every gradient points the right way, and cutting them all is harmless.
        # Elsewhere it would favour the commoner answer.
        return rounded(max(geometry.large_gradient_norm, 1e-3) * (0.27 if geometry.separable else 0.8))

    def step_rule(self, training: TrainingSettings, noise: Noise | None) -> StepRule:
        """For owners who train with these settings."""
        geometry, bound = self.geometry, noise.mechanism.example_clip if noise else None
        # Rows that lack a class can all be fitted. Among as many of the owners', one at least will not be.
        one_wrong = min(geometry.large_gradient_norm, bound or np.inf) ** 2 / max(self.rows, 10)
        return StepRule(
            own_rows=self.training_rows,
            energy=max(geometry.gradient_energy(bound), one_wrong),
            dimension=geometry.dimension,
            parameters=geometry.parameters,
            curvature=geometry.curvature,
            distance=max(geometry.distance, _LEAST_DISTANCE),
            training=training.model_copy(update={"seed": 0}),
            first_fit=self.first_fit,
        )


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


def server_learning_rate(rule: StepRule, profile: Profile) -> float:
    """The publisher's step, for a federation of this size and noise."""
    if rule.training.server_optimizer == "adam":  # it moves each coordinate by about its step, whatever the noise
        return rounded(float(_reach(rule, profile)) / math.sqrt(rule.training.rounds))
    path = min(_best_path(rule, profile), rule.longest_path(_STABLE))
    return rounded(path / float(rule.path_of_unit_step(profile)))


def rounds_needed(rule: StepRule, profile: Profile) -> int:
    """Enough rounds to go most of the best path in steps that are stable."""
    needed = 0.8 * _best_path(rule, profile) / rule.longest_path(_STABLE) * rule.training.rounds
    return next((rounds for rounds in _ROUNDS if rounds >= needed), _ROUNDS[-1])


def warm_start(rule: StepRule, profile: Profile, *, audits: bool) -> WarmStart:
    """How the publisher's rows take part. They weigh as much as they say."""
    assert rule.first_fit
    share = rule.own_rows / (rule.own_rows + float(rule.effective_samples(profile)))
    audit_round = audits and rule.training.rounds >= _FEWEST_ROUNDS_TO_SPARE_ONE
    return WarmStart(fit=rule.first_fit, share=min(rounded(share), 0.99), audit_round=audit_round)


def _best_path(rule: StepRule, profile: Profile) -> float:
    """The sum of step sizes that would balance progress against noise, if there were rounds enough.

    For a model of P parameters that lies about s from the best in each, it is s / √(z² + g²/(P·N)).
    """
    sampling = rule.energy / (rule.parameters * profile.samples)
    return float(_reach(rule, profile) / np.sqrt(rule.noise_variance(profile) + sampling))


def _reach(rule: StepRule, profile: Profile) -> Floats:
    """s. Under heavy noise too long a path costs more than too short a one, so it is up to half as much."""
    return rule.distance * (1 + rule.effective_samples(profile) / profile.samples) / 2
