"""The data, model and rules that a scenario's training section describes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from fedpact.planning.privacy import noise_of
from fedpact.planning.results import TierPlan
from fedpact.scenario import Scenario
from fedpact.training.data import Dataset, Examples
from fedpact.training.encoding import Encoder
from fedpact.training.images import load_images
from fedpact.training.learner import Learner
from fedpact.training.local import Rule, Store
from fedpact.training.models import build_model
from fedpact.training.partition import partition
from fedpact.training.server import Server
from fedpact.training.simulation import Simulation


def load_dataset(scenario: Scenario) -> Dataset:
    training = scenario.training
    if training.dataset is None:
        raise scenario.problem('training.dataset is missing. Name the data to train on, such as "digits".')
    return load_images(training.dataset, training.data_dir)


def rule_of(scenario: Scenario, tier: TierPlan | None) -> Rule:
    training, section = scenario.training, scenario.privacy
    noise = noise_of(scenario, section, tier.sigma, tier.local_steps) if section and tier else None
    return Rule(
        learning_rate=training.learning_rate,
        local_steps=noise.local_steps if noise else training.local_steps,
        batch_size=training.batch_size,
        proximal=training.proximal if training.algorithm == "fedprox" else 0.0,
        noise=noise,
    )


@dataclass(frozen=True)
class Workshop:
    """The publisher's side of training: the encoding, the model and the means to score it."""

    scenario: Scenario
    data: Dataset
    encoder: Encoder
    learner: Learner

    @classmethod
    def of(cls, scenario: Scenario, data: Dataset) -> "Workshop":
        training, encoder = scenario.training, Encoder.fit(data)
        with torch.random.fork_rng(devices=[]):  # layers draw their first weights from the global generator
            torch.manual_seed(scenario.seed)
            module = build_model(training.model, encoder.shape, len(data.classes), training.hidden)
        return cls(scenario, data, encoder, Learner(module))

    def store(self, examples: Examples) -> Store:
        return Store(torch.from_numpy(self.encoder(examples.features)), torch.from_numpy(examples.labels))

    def server(self, sizes: Sequence[int], rules: Sequence[Rule]) -> Server:
        training = self.scenario.training
        by_noise, scaffold = training.weighting == "noise", training.algorithm == "scaffold"
        return Server(self.learner.initial(), sizes, rules, by_noise=by_noise, scaffold=scaffold)

    def simulation(self, pool: Examples, sizes: Sequence[int], rules: Sequence[Rule], seed: int) -> Simulation:
        """Owners with `sizes` examples each, dealt from `pool`."""
        training = self.scenario.training
        if sum(sizes) > len(pool):
            raise self.scenario.problem(
                f"the plan needs {sum(sizes):,} samples, but training.dataset has {len(pool):,} for owners. "
                "Lower publisher.max_budget, give owners a capacity, or use a larger data set."
            )
        concentration = training.concentration if training.partition == "dirichlet" else None
        parts = partition(pool.labels, sizes, np.random.default_rng(seed), concentration)
        rows = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        return Simulation(self.learner, self.store(pool.take(np.concatenate(parts))), rows, rules, seed)

    def score(self, parameters: torch.Tensor, store: Store) -> float:
        outputs = self.learner.outputs(parameters, store.features)
        return float((outputs.argmax(dim=1) == store.labels).double().mean())
