import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import small
from hypothesis import given
from hypothesis import strategies as st
from networks import examples, learner, model, private_local, updates
from sklearn import metrics as sklearn_metrics
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import fedpact
from fedpact.algorithms.sgd.server import Server, Updates
from fedpact.contract import LocalTraining, OwnerContract
from fedpact.data.encoding import Encoder
from fedpact.data.partition import partition
from fedpact.federation.aggregators.local import LocalAggregator
from fedpact.federation.simulation import Simulation
from fedpact.models.layered import ConvolutionLearner, DenseLearner
from fedpact.models.learner import Learner
from fedpact.models.metrics import score
from fedpact.scenario.job import Job

ROWS = [np.arange(0, 10), np.arange(10, 16), np.arange(16, 40)]
RULES = {
    "plain": LocalTraining(0.2, 3, 4),
    "record": private_local("record", 0.3),
    "client": private_local("client", 0.01),
}


def server_of(parameters, samples, rules, **settings):
    training = Job(small()).training.model_copy(update={"learning_rate": 0.2, "local_steps": 3, **settings})
    owners = [OwnerContract(name="", samples=size, noise=rule.noise) for size, rule in zip(samples, rules, strict=True)]
    return Server(parameters, training, owners)


def aggregate(server, replies):
    owners = SimpleNamespace(replies=lambda *_: replies)
    found = LocalAggregator(None).aggregate(1, None, owners, server, server.update_controls)
    server.step(found.update)
    return {absence.owner: absence.reason for absence in found.absent}


def published(algorithm, module, store, schedule, rate=0.2, steps=3, mu=0.5):
    """The three papers' updates, with full batches."""
    x = parameters_to_vector(module.parameters()).detach()
    shares = torch.tensor([len(rows) / 40 for rows in ROWS])
    c, own_c = torch.zeros_like(x), torch.zeros(3, len(x))
    for asked in schedule:
        ends, change = [], 0
        for i in asked:
            y = x.clone()
            for _ in range(steps):
                vector_to_parameters(y.clone(), module.parameters())
                loss = nn.functional.cross_entropy(module(store.features[ROWS[i]]), store.labels[ROWS[i]])
                gradient = parameters_to_vector(torch.autograd.grad(loss, list(module.parameters())))
                y -= rate * (gradient + {"fedavg": 0, "fedprox": mu * (y - x), "scaffold": c - own_c[i]}[algorithm])
            new_c = own_c[i] - c + (x - y) / (steps * rate)
            change, own_c[i] = change + shares[i] * (new_c - own_c[i]), new_c
            ends.append(y)
        x, c = shares[asked] @ torch.stack(ends) / shares[asked].sum(), c + change
    return x


@pytest.mark.parametrize("algorithm", ["fedavg", "fedprox", "scaffold"])
def test_rounds_follow_the_published_updates(algorithm):
    store, module, schedule = examples(40), model("mlp"), [[0, 1, 2], [0, 2], [1, 2], [0, 1]]
    path, rules = learner(copy.deepcopy(module), store), [LocalTraining(0.2, 3, 99, 0.5 * (algorithm == "fedprox"))] * 3
    server = server_of(path.initial(), [10, 6, 24], rules, algorithm=algorithm)
    for number, asked in enumerate(schedule):
        aggregate(server, Simulation(path, store, ROWS, rules, 0, [10, 6, 24]).replies(number, np.array(asked), server))
    torch.testing.assert_close(server.parameters, published(algorithm, module, store, schedule))


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("kind", "fast"), [("linear", DenseLearner), ("mlp", DenseLearner), ("cnn", ConvolutionLearner)]
)
def test_the_fast_and_general_paths_agree(kind, fast, rule, regression):
    store, module = examples(40, regression), model(kind, 1 if regression else 3)
    chosen = learner(module, store)
    assert type(chosen) is fast
    for vectorised in (True, False):
        general = Learner(module, chosen.width)
        general.vectorised = vectorised
        expected = updates(general, store, ROWS, RULES[rule])
        torch.testing.assert_close(updates(chosen, store, ROWS, RULES[rule]), expected, atol=2e-6, rtol=1e-4)


def test_wide_inputs_and_large_batches_agree_too():
    store, module = examples(40), nn.Sequential(nn.Flatten(), nn.Linear(36, 130), nn.ReLU(), nn.Linear(130, 3))
    fast, general = (
        updates(path, store, ROWS, LocalTraining(0.2, 2, 20)) for path in (learner(module, store), Learner(module, 3))
    )
    torch.testing.assert_close(fast, general)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["mlp", "cnn"])
def test_a_private_step_is_the_one_that_opacus_takes(kind):
    from opacus import GradSampleModule
    from opacus.optimizers import DPOptimizer

    store, module = examples(12), model(kind)
    path = learner(copy.deepcopy(module), store)
    ours = updates(path, store, [range(12)], private_local("record", 0, steps=1, rate=1))[0]
    wrapped = GradSampleModule(module)
    plain = torch.optim.SGD(wrapped.parameters(), 0.2)
    optimiser = DPOptimizer(plain, noise_multiplier=0, max_grad_norm=0.5, expected_batch_size=12)
    nn.functional.cross_entropy(wrapped(store.features), store.labels).backward()
    optimiser.step()
    torch.testing.assert_close(path.initial() + ours, parameters_to_vector(module.parameters()))


def test_weights_by_size_and_by_noise():
    rules = [private_local("record", 1), private_local("record", 2)]
    for weighting, expected in (("size", [0.2, 0.8]), ("noise", [0.5, 0.5])):
        server = server_of(torch.zeros(2), [10, 40], rules, weighting=weighting)
        aggregate(server, [Updates(np.arange(2), torch.eye(2))])
        assert server.parameters.tolist() == pytest.approx(expected)


def test_bad_updates_are_dropped_and_the_rest_are_joined():
    server = server_of(torch.zeros(2), [1] * 4, [RULES["plain"]] * 4, algorithm="scaffold")
    values = torch.tensor([[np.nan, 0], [1, 2], [np.inf, 0]])
    dropped = aggregate(server, [Updates(np.arange(3), values), Updates(np.array([3]), torch.ones(1, 5))])
    assert dropped == {
        0: "its update was not finite",
        2: "its update was not finite",
        3: "its update had the wrong shape",
    }
    assert server.parameters.tolist() == [1, 2]


@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.sampled_from([None, 0.01, 0.5]))
def test_partitions_honour_the_counts(sizes, concentration):
    parts = partition(np.arange(200) % 7 // 2, sizes, np.random.default_rng(0), concentration)
    assert [len(part) for part in parts] == sizes
    assert len(np.unique(np.concatenate(parts))) == sum(sizes)


def test_a_smaller_concentration_is_more_skewed():
    labels = np.arange(5000) % 10
    parts = {alpha: partition(labels, [100] * 10, np.random.default_rng(0), alpha) for alpha in (0.05, 50)}
    top = {alpha: np.mean([np.bincount(labels[part]).max() for part in own]) for alpha, own in parts.items()}
    assert top[0.05] > 60 > 25 > top[50]


@pytest.mark.parametrize("classes", [2, 4])
def test_metrics_agree_with_scikit_learn(classes):
    rng, encoder = np.random.default_rng(0), Encoder(shape=(1,))
    labels, outputs = (
        rng.integers(0, classes, 90),
        torch.tensor(rng.integers(0, 3, (3, 90, 1)) * np.arange(classes) - 1.5),
    )
    found = {name: score(name, outputs, torch.tensor(labels), encoder, False) for name in ("auc", "balanced_accuracy")}
    for index, own in enumerate(outputs):
        chances = own.softmax(dim=1).numpy()
        auc = sklearn_metrics.roc_auc_score(labels, chances[:, 1] if classes == 2 else chances, multi_class="ovr")
        assert found["auc"][index] == pytest.approx(auc)
        assert found["balanced_accuracy"][index] == pytest.approx(
            sklearn_metrics.balanced_accuracy_score(labels, own.argmax(1))
        )
        r2 = score("r2", own[:, 1:], torch.tensor(labels * 1.0), encoder)
        assert r2 == pytest.approx(sklearn_metrics.r2_score(labels, own[:, 1]))


def test_divergence_names_the_setting(tmp_path):
    wild = {"training.model": "mlp", "training.learning_rate": 1e12}
    with pytest.raises(fedpact.FedpactError, match=r"diverged.*learning_rate"):
        fedpact.run(small(wild, privacy=False), tmp_path / "a")
    run = fedpact.run(small(wild | {"training.learning_rate": 30}, privacy=False), tmp_path / "b")
    assert "learning_rate" in run.notes[0]


@pytest.mark.slow
@pytest.mark.usefixtures("brief_training_alone")
def test_the_cnn_learns_and_loads(tmp_path):
    changes = {
        "training.model": "cnn",
        "training.rounds": 25,
        "training.local_steps": 10,
        "training.learning_rate": 0.2,
    }
    run = fedpact.run(small(changes, privacy=False), tmp_path)
    test = fedpact.data.named.load_named("digits").test
    assert (fedpact.load_model(tmp_path).predict(test.features) == test.labels).mean() == run.accuracy > 0.9


@pytest.mark.parametrize("kind", ["mlp", "cnn"])
def test_cuda_runs_the_same_code_or_is_refused(kind, tmp_path):
    on_gpu = small({"training.device": "cuda", "training.model": kind})
    if torch.cuda.is_available():
        expected = fedpact.run(small({"training.model": kind}), tmp_path / "cpu").accuracy
        assert fedpact.run(on_gpu, tmp_path / "gpu").accuracy == pytest.approx(expected, abs=0.02)
    else:
        with pytest.raises(fedpact.InputError, match="no such GPU"):
            fedpact.run(on_gpu, tmp_path)
