"""Models and a small federation for the tests of training."""

import numpy as np
import torch
from torch import nn

from fedpact.algorithms.sgd.local_steps import TensorExamples, local_updates
from fedpact.contract import LocalTraining
from fedpact.federation.randomness import RandomSource
from fedpact.models.builtin import Builtin
from fedpact.models.vetting import learner_for
from fedpact.privacy import Noise
from fedpact.targets import Classes, Number

SHAPE = (1, 6, 6)


class Odd(nn.Module):
    """A scalar, a frozen layer, tied weights and an unused parameter."""

    def __init__(self):
        super().__init__()
        self.temperature, self.unused = nn.Parameter(torch.tensor(1.0)), nn.Parameter(torch.ones(2))
        self.frozen = nn.Linear(36, 5).requires_grad_(False)
        self.one, self.two, self.out = nn.Linear(5, 5), nn.Linear(5, 5), nn.Linear(5, 3)
        self.two.weight = self.one.weight

    def forward(self, x):
        return self.out(self.two(self.one(self.frozen(x.view(len(x), -1))).tanh())) * self.temperature


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory, self.out = nn.LSTM(6, 4, batch_first=True), nn.Linear(4, 3)

    def forward(self, x):
        last = self.memory(x[:, 0])[0][:, -1]
        return self.out(last if last.isfinite().all() else last * 0)


def model(kind, outputs=3):
    torch.manual_seed(0)
    special = {"odd": Odd, "recurrent": Recurrent}
    return special[kind]() if kind in special else Builtin(kind, 7, (2, 3))(SHAPE, outputs)


def examples(count, regression=False):
    generator = torch.Generator().manual_seed(count)
    features = torch.randn(count, *SHAPE, generator=generator)
    return TensorExamples(features, features[:, 0, 0, 0].clone() if regression else features[:, 0, 0, :3].argmax(dim=1))


def classes(count):
    return Classes(names=tuple(map(str, range(count))))


def learner(module, store, private=True):
    target = Number() if store.labels.is_floating_point() else classes(3)
    return learner_for(module, store.features[:4], store.labels[:4], target, private=private)


def private_local(unit, sigma, steps=3, rate=0.5, clip=0.5, learning_rate=0.2):
    return LocalTraining(learning_rate, steps, 4, noise=Noise(unit, sigma, steps, clip, 1e-5, rate, learning_rate))


def updates(path, store, rows, rule, seed=0):
    sources = [RandomSource(seed, owner) for owner in range(len(rows))]
    return local_updates(path, path.initial(), store, [np.asarray(own) for own in rows], sources, rule)
