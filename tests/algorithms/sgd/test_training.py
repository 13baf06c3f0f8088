import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import small
from hypothesis import given
from hypothesis import strategies as st
from networks import classes, examples, learner, model, private_local, updates
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import fedpact
from fedpact.algorithms.sgd.server import Server
from fedpact.algorithms.sgd.update import Update
from fedpact.contract import LocalTraining, OwnerContract
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.data.partition import partition
from fedpact.federation.aggregators.local import LocalAggregator
from fedpact.federation.allowance import Allowance
from fedpact.federation.holdings import Holdings
from fedpact.federation.owners import Call, Replies
from fedpact.federation.simulation import Simulation
from fedpact.federation.statistic import Query
from fedpact.models.convolution import ConvolutionLearner
from fedpact.models.dense import DenseLearner
from fedpact.models.learner import Learner
from fedpact.models.metadata import ModelMetadata
from fedpact.scenario.job import Job

ROWS = [np.arange(0, 10), np.arange(10, 16), np.arange(16, 40)]
RULES = {
    "plain": LocalTraining(0.2, 3, 4),
    "record": private_local("record", 0.3),
    "client": private_local("client", 0.01),
}


def terms_of(samples, rules, **settings):
    training = Job(small()).training.model_copy(update={"learning_rate": 0.2, "local_steps": 3, **settings})
    return training, [
        OwnerContract(name="", samples=size, noise=rule.noise) for size, rule in zip(samples, rules, strict=True)
    ]


def aggregate(server, terms, owners, statistic, asked=(0, 1), number=1):
    query = Query("update", {"parameters": server.parameters.numpy()}, server.correction_arrays)
    call = Call(number, query, statistic, terms[0].quota("update"))
    aggregator = LocalAggregator(Allowance(*terms))
    found = aggregator.ask(call, np.array(asked), owners, lambda sent: server.update_controls(server.updates_of(sent)))
    server.step(server.joined(found))
    return {absence.owner: absence.reason for absence in found.absent}


def joined(terms, replies):
    """A model of two parameters after one round with these replies, and why each other owner is absent."""
    server, owners = Server(torch.zeros(2), *terms), SimpleNamespace(replies=lambda *_: replies)
    statistic = SimpleNamespace(size=lambda _: 2, dtype=np.float32, deviation=lambda *_: 1.0)
    dropped = aggregate(server, terms, owners, statistic, range(len(terms[1])))
    return server.parameters.tolist(), dropped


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
    path = learner(copy.deepcopy(module), store)
    terms = terms_of([10, 6, 24], [RULES["plain"]] * 3, algorithm=algorithm, batch_size=99, proximal=0.5)
    encoder = Encoder(shape=store.features.shape[1:], classes=list("abc"))
    server, update = (
        Server(path.initial(), *terms),
        Update(ModelMetadata(encoder=encoder, metric="", builtin=None), terms[0], path),
    )
    owners = Simulation(Holdings.of(Examples(store.features.numpy(), store.labels.numpy()), [10, 6, 24], *terms), 0)
    for number, asked in enumerate(schedule):
        aggregate(server, terms, owners, update, asked, number)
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
        general = Learner(module, chosen.target)
        general.vectorised = vectorised
        expected = updates(general, store, ROWS, RULES[rule])
        torch.testing.assert_close(updates(chosen, store, ROWS, RULES[rule]), expected, atol=2e-6, rtol=1e-4)


def test_wide_inputs_and_large_batches_agree_too():
    store, module = examples(40), nn.Sequential(nn.Flatten(), nn.Linear(36, 130), nn.ReLU(), nn.Linear(130, 3))
    fast, general = (
        updates(path, store, ROWS, LocalTraining(0.2, 2, 20))
        for path in (learner(module, store), Learner(module, classes(3)))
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
        parameters, _ = joined(terms_of([10, 40], rules, weighting=weighting), [Replies(np.arange(2), np.eye(2))])
        assert parameters == pytest.approx(expected)


def test_bad_updates_are_dropped_and_the_rest_are_joined():
    terms = terms_of([1] * 4, [RULES["plain"]] * 4, algorithm="scaffold")
    values = np.array([[np.nan, 0], [1, 2], [np.inf, 0]])
    parameters, dropped = joined(terms, [Replies(np.arange(3), values), Replies(np.array([3]), np.ones((1, 5)))])
    assert dropped == {
        0: "its update was not finite",
        2: "its update was not finite",
        3: "its update had the wrong shape",
    }
    assert parameters == [1, 2]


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


@pytest.mark.slow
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
