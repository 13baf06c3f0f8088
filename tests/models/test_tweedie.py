"""Poisson's and Tweedie's losses, against scikit-learn's."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance

from fedpact.models.builtin import Builtin
from fedpact.models.learner import Batch, Learner
from fedpact.models.losses import Tweedie
from fedpact.models.vetting import learner_for
from fedpact.targets import Number

RNG = np.random.default_rng(0)
INPUTS = RNG.normal(size=(200, 3)).astype(np.float32)
AMOUNTS = RNG.gamma(2, 30 * np.exp(INPUTS @ [0.5, -0.3, 0]))
TARGET = Number().fitted(AMOUNTS)
LABELS = torch.from_numpy(TARGET.encode(AMOUNTS))


def step(learner, at, features, clip=None):
    total, count = torch.zeros_like(at), len(features)
    with learner.training(0):
        batch = Batch(features[None], LABELS[None, :count], torch.full((1, count), -1 / count))
        learner.add_gradients(total[None], at[None], batch, clip)
    return total


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_the_loss_changes_as_half_the_deviance_does(power):
    loss, multiples = Tweedie.of(power, TARGET), AMOUNTS / AMOUNTS.mean()
    first, second = (torch.from_numpy(INPUTS[:, [place]]) for place in (0, 1))
    theirs = [mean_tweedie_deviance(multiples, logs.exp().numpy(), power=power) / 2 for logs in (first, second)]
    ours = (loss.each(first, LABELS) - loss.each(second, LABELS)).mean()
    assert float(ours) == pytest.approx(theirs[0] - theirs[1], rel=1e-4)


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_descent_reaches_scikit_learns_fit(power):
    features = torch.from_numpy(INPUTS)
    learner = learner_for(Builtin("linear", 1, (1, 1))((3,), 1), features, LABELS, TARGET, private=True, power=power)
    at = learner.initial()
    for _ in range(60):
        at += 0.5 * step(learner, at, features)
    theirs = TweedieRegressor(power=power, link="log", alpha=0, tol=1e-8).fit(INPUTS.astype(float), AMOUNTS)
    for outputs in (learner.outputs(at, features), learner.outputs_apart(at, features)):
        assert TARGET.decide(outputs.numpy(), "r2") == pytest.approx(theirs.predict(INPUTS), rel=1e-3)


@pytest.mark.parametrize("kind", ["mlp", "cnn"])
def test_a_fast_path_agrees_with_the_general_one(kind):
    images = torch.randn(6, 1, 4, 4, generator=torch.Generator().manual_seed(0))
    module = Builtin(kind, 4, (2, 2))((1, 4, 4), 1)
    fast, general = (
        learner_for(module, images, LABELS[:6], TARGET, private=True, power=1.3),
        Learner(module, TARGET, power=1.3),
    )
    assert type(fast) is not Learner
    torch.testing.assert_close(*(step(path, path.initial(), images, clip=0.5) for path in (fast, general)))
