"""The keys that only gradient descent has."""

from typing import Any

from fedpact.scenario.privacy import Privacy
from fedpact.scenario.training import Training

_NO_VALUE = object()
GRADIENT_KEYS: dict[str, dict[str, Any]] = {
    "training": {
        "tune": False,
        "whiten": None,
        "correct_mean": True,
        "class_weights": False,
        "local_steps": 1,
        "device": "cpu",
        **dict.fromkeys(("hidden", "channels", "proximal", "learning_rate", "batch_size"), _NO_VALUE),
        **dict.fromkeys(("local_optimizer", "server_optimizer", "server_learning_rate"), _NO_VALUE),
        **dict.fromkeys(("momentum", "weight_decay", "average"), _NO_VALUE),
    },
    "privacy": {"clip": 1, "sample_rate": 1},
}
"""By section, each with the value that says what boosting does anyway, if there is one."""


def gradient_keys(training: Training, privacy: Privacy | None) -> dict[str, bool]:
    """Those that are stated, each with whether boosting would have to go against it."""
    found = {
        f"{name}.{key}": getattr(section, key) != harmless
        for name, section in (("training", training), ("privacy", privacy))
        for key, harmless in GRADIENT_KEYS[name].items()
        if section and key in section.model_fields_set
    }
    if training.own_loss is not None:
        found["a training.loss of your own"] = True
    for tier in privacy.tiers if privacy else ():
        if tier.local_steps:
            found[f"privacy.tiers.{tier.name}.local_steps"] = tier.local_steps > 1
        if tier.sigma:  # it was chosen for sampled batches, and would give a far larger ε to whole ones
            found[f"privacy.tiers.{tier.name}.sigma"] = False
    return found
