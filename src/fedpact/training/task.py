"""The publisher's means of training: the encoded data, the model and its score."""

import hashlib
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fedpact.basics import Progress, silent
from fedpact.data.dataset import Examples
from fedpact.data.partition import chosen_rows, partition
from fedpact.models.building import Builtin, build_model, layer_names, own_code
from fedpact.models.metrics import score
from fedpact.models.predictor import ModelCard
from fedpact.models.vetting import learner_for
from fedpact.privacy import Noise
from fedpact.scenario import Scenario
from fedpact.scenario.job import load_dataset, own_model
from fedpact.training.local import LocalTraining, TensorExamples
from fedpact.training.server import Server
from fedpact.training.simulation import Simulation

_MOST_CONTROLS = 200_000_000  # float32 values, below SQLite's limit for a checkpoint


class LearningTask:
    def __init__(self, scenario: Scenario, progress: Progress = silent) -> None:
        training = scenario.training
        self.scenario, self.data = scenario, load_dataset(scenario, progress)
        self.encoder, self.metric = self.data.encoder, training.chosen_metric
        if training.device != "cpu" and int(training.device[5:] or 0) >= torch.cuda.device_count():
            raise scenario.problem(f'training.device is {training.device!r}, but PyTorch finds no such GPU. Use "cpu".')
        model = own_model(scenario)
        builtin = Builtin(training.model, training.hidden, training.channels) if model is None else None
        module = build_model(builtin or model, self.encoder, scenario.seed).to(training.device)
        layers = None if builtin else layer_names(module)
        self.card = ModelCard(encoder=self.encoder, metric=self.metric, builtin=builtin, layers=layers)
        self._public: dict[int, TensorExamples] = {}
        probe = self.store(self.data.publisher.take(slice(8)))
        private = scenario.privacy is not None
        self.learner = learner_for(module, probe.features, probe.labels, self.encoder.outputs, private=private)

    def fingerprints(self) -> dict[str, str]:
        """Of the data, and of the model's layout and code. First weights vary with PyTorch, so they are left out."""
        layout = [(name, tuple(value.shape)) for name, value in self.learner.named(self.learner.initial()).items()]
        model = layout if self.card.builtin else (layout, self.card.layers, own_code(self.learner.module))
        return self.data.fingerprints() | {"model": hashlib.sha256(repr(model).encode()).hexdigest()}

    def store(self, examples: Examples) -> TensorExamples:
        return TensorExamples.of(examples, self.encoder, self.scenario.training.device)

    @cached_property
    def validation(self) -> TensorExamples:
        return self.store(self.data.publisher)

    @cached_property
    def test(self) -> TensorExamples:
        return self.store(self.data.test)

    def public(self, most: int) -> TensorExamples:
        """A random part of the publisher's rows, in a random order."""
        if most not in self._public:
            rows = np.random.default_rng(0).permutation(len(self.data.publisher))[:most]
            self._public[most] = self.store(self.data.publisher.take(rows))
        return self._public[most]

    def rule(self, noise: Noise | None) -> LocalTraining:
        training = self.scenario.training
        return LocalTraining(
            learning_rate=training.learning_rate,
            local_steps=noise.local_steps if noise else training.local_steps,
            batch_size=training.batch_size,
            proximal=training.proximal if training.algorithm == "fedprox" else 0.0,
            noise=noise,
        )

    def server(self, sizes: Sequence[int], rules: Sequence[LocalTraining]) -> Server:
        training = self.scenario.training
        by_noise, scaffold = training.weighting == "noise", training.algorithm == "scaffold"
        if scaffold and len(sizes) * self.learner.size > _MOST_CONTROLS:
            raise self.scenario.problem(
                f'SCAFFOLD keeps a vector the size of the model for each owner. For {len(sizes):,}, use "fedavg".'
            )
        return Server(self.learner.initial(), sizes, rules, by_noise=by_noise, scaffold=scaffold)

    def deal(self, pool: Examples, sizes: Sequence[int], seed: int) -> Examples:
        """Examples from one pool, owner after owner."""
        training = self.scenario.training
        if sum(sizes) > len(pool):
            raise self.scenario.problem(
                f"the plan needs {sum(sizes):,} samples, but training.dataset has {len(pool):,} for owners. "
                "Lower publisher.max_budget, give owners a capacity, or use a larger data set."
            )
        concentration = training.concentration if training.partition == "dirichlet" else None
        strata = pool.labels if self.encoder.classes else pool.labels.argsort().argsort() * 10 // len(pool)
        return pool.take(np.concatenate(partition(strata, sizes, np.random.default_rng(seed), concentration)))

    def owned(self, names: Sequence[str], sizes: Sequence[int]) -> Examples:
        """What the named owners train on, owner after owner."""
        data, seed = self.data, self.scenario.seed
        if data.owner_rows is None:
            return self.deal(data.owners, sizes, seed)
        picks = []
        for name, size in zip(names, sizes, strict=True):
            rows = data.owner_rows.get(name, ())
            if len(rows) < size:
                raise self.scenario.problem(
                    f"{name} is to bring {size:,} samples, but training.dataset has {len(rows):,} for it. Add rows."
                )
            picks.append(np.asarray(rows)[chosen_rows(len(rows), size)])
        return data.owners.take(np.concatenate(picks))

    def simulation(
        self, examples: Examples, sizes: Sequence[int], rules: Sequence[LocalTraining], seed: int
    ) -> Simulation:
        rows = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        return Simulation(self.learner, self.store(examples), rows, rules, seed)

    def score(self, parameters: Tensor, store: TensorExamples) -> float:
        """NaN if the model's outputs are not finite."""
        outputs = self.learner.outputs(parameters, store.features)
        return float(score(self.metric, outputs, store.labels, self.encoder)) if outputs.isfinite().all() else np.nan
