"""Training against a lean PyTorch loop and Opacus. Name the parts to run: speed, population, quality, weights.

MNIST is read from the folder in MNIST_DIR, or else downloaded.
"""

import copy
import os
import resource
import sys
import tempfile
import time
import warnings

import numpy as np
import torch
from opacus import GradSampleModule
from opacus.grad_sample import GradSampleModuleExpandedWeights, GradSampleModuleFastGradientClipping
from opacus.optimizers import DPOptimizer, DPOptimizerFastGradientClipping
from opacus.utils.fast_gradient_clipping_utils import DPLossFastGradientClipping
from timing import best_time
from torch import nn

import fedpact
from fedpact.algorithms.sgd.algorithm import GradientDescent
from fedpact.contract import OwnerContract
from fedpact.data.named import load_named
from fedpact.federation.holdings import simulated_rows
from fedpact.federation.rounds import Federation
from fedpact.scenario.job import Job

STEPS, BATCH, SAMPLES = 10, 32, 400


def scenario(training, privacy=None, owners=2):
    # Untuned, so that a round has the steps and batches of the baselines.
    sections = {"training": {"dataset": "fashion-mnist", "tune": False, "warm_start": False, **training}}
    if privacy:
        game = {"pool_scale": 1, "loss_floor": 1, "noise_weight": 1, "clients": owners}
        return fedpact.Scenario(privacy={"tiers": [{"name": "only", "sigma": 1}], **game, **privacy}, **sections)
    market = {"solver": "exact", "owners": [{"name": "any", "unit_cost": 1}]}
    return fedpact.Scenario(publisher={"value": 1, "baseline": "none"}, market=market, **sections)


def federation_of(setting, noises, samples):
    job = Job(setting)
    owners = [OwnerContract(name=str(place), samples=samples, noise=noise) for place, noise in enumerate(noises)]
    federation = Federation(GradientDescent(job.task, job.training, owners))
    return federation, federation.simulation(*simulated_rows(job.task, owners, 0))


def loop_round(module, store, owners, step, private):
    """One model, reused by every owner, with no data loader and no copies beyond the needed ones."""
    parameters = list(module.parameters())
    start, total = [p.detach().clone() for p in parameters], [torch.zeros_like(p) for p in parameters]
    for owner in range(owners):
        features, labels = (part[owner * SAMPLES : (owner + 1) * SAMPLES] for part in (store.features, store.labels))
        for rows in torch.randperm(SAMPLES).split(BATCH)[:STEPS]:
            rows = (torch.rand(SAMPLES) < BATCH / SAMPLES).nonzero()[:, 0] if private else rows
            step(features[rows], labels[rows])
        with torch.no_grad():
            for now, first, summed in zip(parameters, start, total, strict=True):
                summed += now
                now.copy_(first)


def stepper(module, mode):
    loss, optimiser = nn.CrossEntropyLoss(), torch.optim.SGD(module.parameters(), 0.1)
    settings = {"noise_multiplier": 1, "max_grad_norm": 1, "expected_batch_size": BATCH}
    if mode == "ghost":
        module = GradSampleModuleFastGradientClipping(module, max_grad_norm=1, use_ghost_clipping=True)
        optimiser = DPOptimizerFastGradientClipping(optimiser, **settings)
        loss = DPLossFastGradientClipping(module, optimiser, loss)
    elif mode != "loop":
        module = (GradSampleModule if mode == "hooks" else GradSampleModuleExpandedWeights)(module)
        optimiser = DPOptimizer(optimiser, **settings)

    def step(features, labels):
        optimiser.zero_grad()
        loss(module(features), labels).backward()
        optimiser.step()

    return step


def race(model, hidden, owners, private):
    training = {"model": model, "hidden": hidden, "learning_rate": 0.1}
    setting = scenario(training, {"sample_rate": BATCH / SAMPLES} if private else None)
    federation, simulation = federation_of(setting, [setting.noise(1) if private else None] * owners, SAMPLES)
    task = federation.algorithm.task
    ours, theirs = best_time(lambda: federation.play(simulation), 5, time.process_time)[0], {}
    for mode in ("hooks", "ghost", "expanded weights") if private else ("loop",):
        module = copy.deepcopy(task.learner.module).train()
        work = (module, task.encoded(simulation.holdings.examples), owners, stepper(module, mode), private)
        theirs[mode] = best_time(lambda work=work: loop_round(*work), 3, time.process_time)[0]
    best = min(theirs, key=theirs.get)
    name = f"{model} of {hidden}, {owners} owners, {'DP-SGD' if private else 'FedAvg'}"
    print(f"{name}: {ours:.3f} s a round against {theirs[best]:.3f} s ({best}), {theirs[best] / ours:.1f}x", flush=True)


def speed():
    for private in (False, True):
        for model, hidden, owners in (("mlp", 12, 100), ("mlp", 32, 100), ("cnn", 128, 4)):
            race(model, hidden, owners, private)


def population():
    """Whole runs of three rounds. Fashion-MNIST is used twice over, so that each owner has one image."""
    data = load_named("fashion-mnist")
    arrays = tuple(np.concatenate([part] * 2) for part in (data.owners.features, data.owners.labels))
    training = {"dataset": arrays, "holdout": 0.1, "hidden": 12, "samples_per_owner": 1, "rounds": 3, "local_steps": 2}
    for owners in (20_000, 40_000, 80_000):
        setting = scenario(training, {"unit": "client", "tiers": [{"name": "only", "sigma": 0.5}]}, owners)
        with tempfile.TemporaryDirectory() as folder:
            times = []
            run = fedpact.run(setting, folder, progress=lambda *_, times=times: times.append(time.process_time()))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(
            f"{owners:,} owners: {times[-1] - times[-2]:.1f} s a round, {peak:.1f} GiB, {run.accuracy:.1%}", flush=True
        )


def trained(setting, noises, samples, part):
    federation, simulation = federation_of(setting, noises, samples)
    federation.finish(simulation)
    model, task = federation.algorithm.server.model, federation.algorithm.task
    return [task.score(model, getattr(task, name)) for name in part]


def quality():
    training = {"model": "cnn", "hidden": 128, "rounds": 30, "local_steps": 156, "learning_rate": 0.1}
    for name, rounds, folder in (("mnist", 8, os.environ.get("MNIST_DIR")), ("fashion-mnist", 30, None)):
        setting = scenario(training | {"dataset": name, "data_dir": folder, "rounds": rounds})
        print(f"CNN on {name}, {rounds} rounds: {trained(setting, [None] * 10, 5000, ['test'])[0]:.2%}", flush=True)


def weights():
    for weighting in ("size", "noise"):
        scores = {}
        for rate in (0.1, 0.25, 0.5, 1, 2, 4, 8):
            setting = scenario({"weighting": weighting, "learning_rate": rate}, {"sample_rate": 0.05})
            noises = [setting.noise(1).calibrated(epsilon, 30) for epsilon in (0.3, 8)] * 4
            scores[rate] = trained(setting, noises, 2000, ["validation", "test"])
        best = max(scores, key=scores.get)
        print(f"weights by {weighting}: {scores[best][1]:.1%} at a learning rate of {best}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"speed": speed, "population": population, "quality": quality, "weights": weights}
    for part in sys.argv[1:] or parts:
        parts[part]()
