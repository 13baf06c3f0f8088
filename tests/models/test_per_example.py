"""The general path's gradients, against a plain loop over the examples."""

import copy
import logging

import numpy as np
import pytest
import torch
from clipping import clipped, clipped_by_a_loop
from helpers import small
from networks import classes, examples, learner, model, private_local, updates
from torch import nn
from torch.nn import functional

import fedpact
from fedpact.contract import LocalTraining
from fedpact.models.layer_gradients import OuterProducts
from fedpact.models.vetting import learner_for

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"))]


class Net(nn.Module):
    def __init__(self, run, **parts):
        super().__init__()
        self.run = run
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.run(self, x)


def frozen_norm():
    norm = nn.BatchNorm2d(4)
    norm.running_mean.normal_()
    return norm.eval()


def tied(self, x):
    return functional.linear(self.table(x).mean(1), self.table.weight)[:, :3]


def branching(self, x):
    return self.one(x[:, 0]) if x.sum() > 0 else self.other(x[:, 1])


def also_used_outside(self, x):
    return self.one(x[:, 0]) * self.one.weight.sum()


def residual(self, x):
    out = self.norm(self.conv(x))
    out += self.short(x)
    return self.out(out.relu_().mean((2, 3)))


IMAGES, STEPS, TOKENS = (2, 6, 6), (5, 6), "tokens"
MODELS = {
    "norms in place": (
        IMAGES,
        lambda: Net(
            residual,
            conv=nn.Conv2d(2, 4, 3, padding="same"),
            norm=nn.GroupNorm(2, 4),
            short=nn.Conv2d(2, 4, 1, bias=False),
            out=nn.Linear(4, 3),
        ),
    ),
    "frozen batch norm": (
        IMAGES,
        lambda: nn.Sequential(
            nn.Conv2d(2, 4, (3, 2), (2, 1), (2, 0), 2), frozen_norm(), nn.ReLU(True), nn.Flatten(), nn.LazyLinear(3)
        ),
    ),
    "wide kernel": (
        IMAGES,
        lambda: nn.Sequential(nn.Conv2d(2, 40, 5), nn.Conv2d(40, 4, 1, groups=2), nn.Flatten(), nn.Linear(16, 3)),
    ),
    "conv1d": (
        STEPS,
        lambda: nn.Sequential(
            nn.Conv1d(5, 4, 3, padding=1), nn.LayerNorm((4, 6)), nn.PReLU(), nn.Flatten(), nn.Linear(24, 3)
        ),
    ),
    "transformer": (
        STEPS,
        lambda: nn.Sequential(
            nn.TransformerEncoderLayer(6, 2, 64, 0.0, batch_first=True), nn.Flatten(), nn.Linear(30, 3)
        ),
    ),
    "lstm": (
        STEPS,
        lambda: Net(
            lambda s, x: s.out(s.rnn(x)[0][:, -2]),
            rnn=nn.LSTM(6, 4, 2, batch_first=True, bidirectional=True),
            out=nn.Linear(8, 3),
        ),
    ),
    "gru": (STEPS, lambda: Net(lambda s, x: s.rnn(x.transpose(0, 1))[1][0], rnn=nn.GRU(6, 3, bias=False))),
    "embedding": (TOKENS, lambda: nn.Sequential(nn.Embedding(4, 5, padding_idx=0), nn.Flatten(), nn.Linear(35, 3))),
    "tied": (TOKENS, lambda: Net(tied, table=nn.Embedding(4, 5))),
    "branching": (STEPS, lambda: Net(branching, one=nn.Linear(6, 3), other=nn.Linear(6, 3))),
    "also used outside": (STEPS, lambda: Net(also_used_outside, one=nn.Linear(6, 3))),
}
NEED_COPIES = {"wide kernel", "conv1d", "also used outside"}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", MODELS)
def test_one_pass_gives_what_a_loop_does(name, device):
    torch.manual_seed(0)
    shape, build = MODELS[name]
    features = (torch.randint(4, (9, 7)) if shape == TOKENS else torch.randn(9, *shape)).to(device)
    module, labels = build().to(device), torch.randint(3, (9,)).to(device)
    module(features[:1])
    path = learner_for(copy.deepcopy(module), features, labels, classes(3), private=True)
    assert (path.vectorised, bool(path.copied)) == (True, name in NEED_COPIES)
    for clip in (0.01, 1e3):
        expected = clipped_by_a_loop(module, features, labels, clip)
        assert (clipped(path, features, labels, clip) - expected).norm() < 1e-4 * expected.norm()


def test_a_norm_whose_terms_cancel_is_not_understated():
    generator = torch.Generator().manual_seed(0)
    inputs, errors = (torch.randn(200, 1, 16, generator=generator) * 1e3 for _ in range(2))
    product = OuterProducts(torch.cat([inputs, inputs + 0.1], 1), torch.cat([errors, -errors], 1))
    assert (
        product.squared_norms() >= (product.errors.double().mT @ product.inputs.double()).square().sum((1, 2))
    ).all()


def test_a_model_cannot_keep_a_record_in_a_frozen_weight():
    def remember(self, x):
        if self.training and float(x.abs().max()) > 50:
            self.frozen.weight.data += 1
        return self.out(self.frozen(x.flatten(1)))

    module = Net(remember, frozen=nn.Linear(36, 4).requires_grad_(False), out=nn.Linear(4, 3))
    before, store = module.frozen.weight.clone(), examples(5)
    path = learner(module, store)
    store.features[0] *= 100
    updates(path, store, [range(5)], private_local("record", 0, rate=1))
    assert path.state_dict(path.initial())["frozen.weight"].equal(before)


def mixes_in_training(self, x):
    return self.out((x - x.mean(0) if self.training else x).flatten(1))


@pytest.mark.parametrize(
    ("module", "said"),
    [
        (Net(mixes_in_training, out=nn.Linear(36, 3)), "others are in its batch"),
        (nn.Sequential(nn.Flatten(), nn.utils.parametrizations.spectral_norm(nn.Linear(36, 3))), "spectral norm"),
        (Net(lambda s, x: s.out(x.flatten(1)) if not s.training else x.nothing, out=nn.Linear(36, 3)), "training mode"),
    ],
)
def test_a_refusal_gives_the_true_reason(module, said):
    with pytest.raises(fedpact.InputError, match=said):
        learner(module, examples(4))


def test_a_probability_is_not_read_as_a_logit():
    module = Net(lambda s, x: s.out(x.flatten(1)).sigmoid().squeeze(1), out=nn.Linear(36, 1))
    with pytest.raises(fedpact.InputError, match="sigmoid"):
        learner_for(module, examples(4).features, torch.tensor([0, 1, 0, 1]), classes(2), private=False)


def test_a_slow_path_is_said(caplog):
    module = Net(lambda s, x: s.out(torch.stack([row[row > -99] for row in x])), out=nn.Linear(36, 3))
    with caplog.at_level(logging.WARNING):
        path = learner(module, examples(4))
    assert "one example at a time" in caplog.text
    store = examples(6)
    torch.testing.assert_close(
        clipped(path, store.features, store.labels, 0.1), clipped_by_a_loop(module, store.features, store.labels, 0.1)
    )


@pytest.mark.parametrize("reason", ["packed sequences", "an LSTM with projections"])
@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_an_lstm_that_is_not_unrolled_still_gets_the_right_gradients(reason, caplog):
    is_packed = reason == "packed sequences"

    def run(net, x):
        steps = x.reshape(-1, 6, 6)
        if is_packed:  # by hand, since vmap would already stop at pack_padded_sequence
            steps = nn.utils.rnn.PackedSequence(steps.transpose(0, 1).flatten(0, 1), torch.full((6,), len(x)))
        return net.out(net.lstm(steps)[1][0][-1])

    lstm = nn.LSTM(6, 4, batch_first=True) if is_packed else nn.LSTM(6, 5, batch_first=True, proj_size=4)
    module, store = Net(run, lstm=lstm, out=nn.Linear(4, 3)), examples(6)
    with caplog.at_level(logging.WARNING):
        path = learner(module, examples(4))
    assert f"one example at a time, which is slow, as vmap cannot run it: {reason}" in caplog.text
    torch.testing.assert_close(
        clipped(path, store.features, store.labels, 0.1), clipped_by_a_loop(module, store.features, store.labels, 0.1)
    )


def test_batch_norm_trains_on_one_row():
    module = nn.Sequential(nn.Flatten(), nn.Linear(36, 4), nn.BatchNorm1d(4), nn.Linear(4, 3))
    path = learner(module, examples(4), private=False)
    assert updates(path, examples(1), [[0]], LocalTraining(0.1, 2, 4)).isfinite().all()


@pytest.mark.parametrize("optimizer", ["momentum", "adam"])
def test_local_optimizers_are_pytorchs(optimizer):
    module, store = model("mlp"), examples(8)
    path = learner(copy.deepcopy(module), store, private=False)
    ours = updates(path, store, [range(8)], LocalTraining(0.01, 5, 8, optimizer=optimizer))[0]
    # With so large an eps, Adam is the running mean of the gradients.
    rate, eps = (0.01, 1e-8) if optimizer == "adam" else (0.01 * 1e6, 1e6)
    theirs = torch.optim.Adam(module.parameters(), rate, (0.9, 0.99), eps)
    for _ in range(5):
        theirs.zero_grad()
        functional.cross_entropy(module(store.features), store.labels).backward()
        theirs.step()
    expected = nn.utils.parameters_to_vector(module.parameters()).detach() - path.initial()
    assert (ours - expected).norm() < 1e-3 * expected.norm()


def test_an_own_loss_is_what_trains():
    module, store = model("mlp"), examples(6)

    def doubled(outputs, labels):
        return 2 * functional.cross_entropy(outputs, labels, reduction="none")

    own = learner_for(module, store.features, store.labels, classes(3), private=True, loss=doubled)
    plain = clipped_by_a_loop(module, store.features, store.labels, 1e9)
    torch.testing.assert_close(clipped(own, store.features, store.labels, 1e9), 2 * plain)
    with pytest.raises(fedpact.InputError, match="one number for each example"):
        learner_for(module, store.features, store.labels, classes(3), private=True, loss=functional.cross_entropy)


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.usefixtures("brief_training_alone")
def test_a_run_with_an_own_loss_and_local_adam(tmp_path, device):
    changes = {
        "training.loss": lambda outputs, labels: functional.cross_entropy(
            outputs, labels, reduction="none", label_smoothing=0.1
        ),
        "training.local_optimizer": "adam",
        "training.learning_rate": 0.05,
        "training.device": device,
    }
    with pytest.raises(fedpact.InputError, match="audit"):
        small(changes)
    assert fedpact.run(small(changes | {"payments.audit": "off"}), tmp_path).accuracy > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["uint8", "int64"])
@pytest.mark.usefixtures("brief_training_alone")
def test_tokens_of_any_type_stay_tokens(tmp_path, dtype):
    tokens = np.random.default_rng(0).integers(20, size=(3000, 2)).astype(dtype)

    def build(outputs):
        return Net(lambda s, x: s.table(x.long().clamp(0, 19))[:, 0], table=nn.Embedding(20, outputs))

    changes = {
        "training.dataset": (tokens, tokens[:, 0] % 2),
        "training.model": build,
        "training.learning_rate": 20,
        "training.rounds": 2,
    }
    assert fedpact.run(small(changes), tmp_path).accuracy > 0.95
    assert (fedpact.load_model(tmp_path, build).predict(tokens) == tokens[:, 0] % 2).mean() > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("tuned", [False, True])
def test_several_labels_for_a_row(tmp_path, tuned):
    from sklearn.metrics import roc_auc_score

    features = np.random.default_rng(0).normal(size=(3000, 4))
    labels = (features[:, :3] > [0, 0.5, -1]).astype(int)
    data = {"publisher": (features[:60], labels[:60]), "test": (features[60:400], labels[60:400])}
    data |= {name: (features[400 + at :: 4], labels[400 + at :: 4]) for at, name in enumerate("ABCD")}
    changes = {"training.dataset": data, "training.metric": "auc", "publisher.baseline": "none"}
    changes |= {"training.tune": tuned, "training.warm_start": tuned}
    with pytest.raises(fedpact.InputError, match="multilabel"):
        fedpact.plan(small(changes))
    run = fedpact.run(small(changes | {"training.task": "multilabel"}), tmp_path)
    saved = fedpact.load_model(tmp_path)
    assert run.accuracy == pytest.approx(roc_auc_score(labels[60:400], saved.probabilities(features[60:400])), abs=1e-4)
    assert (saved.predict(features) == labels).mean() > 0.85 and not run.flags
