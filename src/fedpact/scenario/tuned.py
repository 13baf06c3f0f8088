"""Fill in the settings that a scenario leaves to `training.tune`, as far as they are needed before the plan."""

from dataclasses import replace
from typing import Any

import numpy as np

from fedpact.forecast import tuning
from fedpact.forecast.design import FederationDesign
from fedpact.forecast.tuning import TuningBasis
from fedpact.scenario.schema import Scenario


def tuned_settings(scenario: Scenario, basis: TuningBasis, samples: float, owners: int) -> dict[str, dict[str, Any]]:
    """The chosen keys of `[training]` and `[privacy]`, for a federation of up to so many `samples` and `owners`."""
    training, privacy, fixed = scenario.training, scenario.privacy, _fixed_keys(scenario)
    chosen: dict[str, dict[str, Any]] = {"training": {}, "privacy": {}}

    def choose(section: str, key: str, value: Any) -> None:
        if key not in fixed:
            chosen[section][key] = value

    choose("training", "local_steps", 1)
    choose("training", "momentum", tuning.MOMENTUM)
    choose("training", "average", tuning.AVERAGE)
    steps = chosen["training"].get("local_steps", training.local_steps)
    steps = max([steps, *(tier.local_steps or 1 for tier in (privacy.tiers if privacy else ()))])
    choose("training", "learning_rate", tuning.local_learning_rate(basis.geometry, steps))
    rate = tuning.sample_rate(basis.geometry, samples, steps)
    if privacy and privacy.unit == "record":
        choose("privacy", "sample_rate", rate)
    else:
        choose("training", "batch_size", tuning.batch_size(rate, samples / owners))
    if privacy:
        choose("privacy", "clip", basis.clip(privacy.unit))
    if "rounds" not in fixed:
        choose("training", "rounds", _rounds(with_settings(scenario, chosen), basis, samples, owners))
    return chosen


def with_settings(scenario: Scenario, chosen: dict[str, dict[str, Any]]) -> Scenario:
    """`scenario` as if it had stated the `chosen` keys."""
    sections = {name: getattr(scenario, name).model_copy(update=keys) for name, keys in chosen.items() if keys}
    return scenario.model_copy(update=sections)


def _fixed_keys(scenario: Scenario) -> set[str]:
    """Those that are stated, and those that give a stated σ its meaning."""
    privacy, fixed = scenario.privacy, set(scenario.training.model_fields_set)
    if scenario.training.local_optimizer != "sgd":
        fixed.add("momentum")
    if privacy:
        fixed |= privacy.model_fields_set
        if scenario.calibration.measurements or any(tier.sigma for tier in privacy.tiers):
            fixed |= {"rounds", "local_steps", "sample_rate"}
            fixed |= {"clip", "learning_rate"} if privacy.unit == "client" else set()
    return fixed


def _rounds(scenario: Scenario, basis: TuningBasis, samples: float, owners: int) -> int:
    """Enough for the largest federation in the tier of least noise. At a given ε, more rounds add no noise in all."""
    training, noise = scenario.training_settings(), None
    if scenario.privacy:
        loosest = max(tier.epsilon or 0 for tier in scenario.privacy.tiers)
        noise = replace(scenario.noise(1.0), sample_rate=1.0, appraisal_sigma=None).calibrated(
            loosest, training.planned_releases
        )
    design = FederationDesign(training, noise, (), owners, scenario.training.chosen_metric)
    profile = design.profile(np.full(min(owners, 10**6), samples / owners), noise.sigma if noise else None)
    return tuning.rounds_needed(basis.step_rule(training, noise), profile)
