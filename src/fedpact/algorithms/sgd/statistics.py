"""The statistics of gradient descent, on the publisher's machine and on an owner's."""

from fedpact.algorithms.sgd.levels import Levels
from fedpact.algorithms.sgd.local_steps import TensorExamples
from fedpact.algorithms.sgd.private_scaling import Means, Spreads
from fedpact.algorithms.sgd.score import NetworkScore
from fedpact.algorithms.sgd.update import Update
from fedpact.contract import TrainingSettings
from fedpact.federation.algorithm import OwnerSetup
from fedpact.federation.statistic import Statistic
from fedpact.models.building import build_model
from fedpact.models.learner import Learner
from fedpact.models.metadata import ModelMetadata
from fedpact.models.vetting import learner_for


def statistics_of(metadata: ModelMetadata, settings: TrainingSettings, learner: Learner) -> dict[str, Statistic]:
    """By name. The contract says which of them may be asked."""
    return {
        "update": Update(metadata, settings, learner),
        "means": Means(metadata),
        "spreads": Spreads(metadata),
        "score": NetworkScore(metadata, learner),
        **({"levels": Levels(metadata, learner)} if settings.correct_mean else {}),
    }


def owners_learner(metadata: ModelMetadata, setup: OwnerSetup) -> Learner:
    """The metadata's model, built and vetted on an owner's machine."""
    module = build_model(metadata.builtin or setup.model, metadata.encoder, setup.seed).to(setup.device)
    metadata.check_frozen(module, "the publisher's")
    # Whatever the model kept of real rows would leave without noise.
    probe = TensorExamples.of(setup.examples.take(slice(8)), metadata.encoder, setup.device)
    probe = probe.blank(8) if setup.private else probe
    return learner_for(
        module,
        probe.features,
        probe.labels,
        metadata.encoder.target,
        private=setup.private,
        loss=setup.loss,
        power=metadata.power,
    )
