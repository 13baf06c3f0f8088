"""Small made-up tasks for boosting, and runs of it in memory."""

import numpy as np

from fedpact.algorithms.boosting.algorithm import Boosting
from fedpact.contract import OwnerContract, TrainingSettings
from fedpact.data.dataset import Dataset, Examples
from fedpact.data.encoder import Encoder
from fedpact.federation.algorithm import Baseline
from fedpact.federation.rounds import Federation
from fedpact.federation.task import TaskSpec
from fedpact.models.builtin import Builtin
from fedpact.privacy import Noise

KINDS = {
    "two classes": {"classes": ("a", "b")},
    "three classes": {"classes": ("a", "b", "c")},
    "several labels": {"tags": ("a", "b", "c")},
    "a number": {},
    "an amount": {},
}


def made_up(kind, count, rng):
    """Only a model that is not linear can learn the most of these labels."""
    x = rng.normal(size=(count, 4))
    signals = np.array([2 * np.sin(2 * x[:, 0]) + x[:, 1], 2 * x[:, 1] * x[:, 2], 2 * np.abs(x[:, 2]) - 1.5])
    noisy = signals + rng.logistic(size=signals.shape)
    labels = {
        "two classes": (noisy[0] + signals[1] > 0).astype(int),
        "three classes": noisy.argmax(axis=0),
        "several labels": np.array([1, 2, 4]) @ (noisy > 0),
        "a number": noisy[0] + signals[1],
        "an amount": np.exp(signals[0] / 3 + rng.normal(size=count)),
    }
    return Examples(x, labels[kind])


def dataset(kind, publisher=120, owners=4000, seed=0):
    rng = np.random.default_rng(seed)
    ours, theirs, test = (made_up(kind, count, rng) for count in (publisher, owners, 3000))
    return Dataset(theirs, ours, test, Encoder(shape=(), **KINDS[kind]).fitted(ours.features, ours.labels))


def trained(data, metric, *, sigma=4.0, rounds=15, model="trees", power=None):
    """The algorithm after a run with one owner, and its result."""
    keys = {"participation": 1, "learning_rate": 1, "local_steps": 1, "batch_size": 1, "proximal": 0}
    settings = TrainingSettings(rounds=rounds, algorithm="boosting", weighting="noise", **keys)
    settings = settings.model_copy(update={"statistics": tuple(Boosting.quotas(settings))})
    noise = Noise("record", sigma, 1, 1, 1e-5, 1, 1) if sigma else None
    spec = TaskSpec(data, Builtin(model, 1, (1, 1)), metric, "cpu", None, True, 0, warm_start=True, power=power)
    algorithm = Boosting(spec, settings, [OwnerContract(name="all", samples=len(data.owners), noise=noise)])
    federation = Federation(algorithm)
    federation.finish(federation.simulation(data.owners, [len(data.owners)]))
    return algorithm, algorithm.result(federation.rounds, Baseline(must_be_beaten=True))


def model_in(file, encoder):
    import safetensors.numpy

    from fedpact.models.trees.ensemble import Ensemble

    return Ensemble.of(safetensors.numpy.load(file), encoder)
