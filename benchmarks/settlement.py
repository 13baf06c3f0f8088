"""Shapley values against a loop over coalitions, the sampled estimate's error, and what the ledger and audits cost."""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from timing import best_time

import fedpact
from fedpact.algorithms.sgd.audits.coalitions import Coalitions
from fedpact.algorithms.shapley import exact_shapley, sampled_shapley
from fedpact.federation.owners import Call
from fedpact.federation.statistic import Query
from fedpact.ledger.database import Ledger
from fedpact.planning.contract import contract_of
from fedpact.publisher.training_run import TrainingRun
from fedpact.scenario.job import Job

CONSORTIUM = fedpact.load(Path(__file__).parent.parent / "examples/consortium.toml")


def third_round(owners):
    """The worth of coalitions, batched and as a plain loop."""
    changes = {"market": None, "privacy.clients": owners, "training.samples_per_owner": 800}
    scenario = fedpact.load(CONSORTIUM, changes | {"training.partition": "dirichlet"})
    job = Job(scenario)
    training_run = TrainingRun(job.task, contract_of(job, fedpact.plan(scenario)))
    simulated, task, server = (
        training_run.simulated_owners(),
        training_run.algorithm.task,
        training_run.algorithm.server,
    )
    for _ in range(2):
        training_run.federation.play(simulated)
    query = Query("update", {"parameters": server.parameters.numpy()})
    call = Call(3, query, training_run.algorithm.statistics()["update"], job.training.quota("update"))
    sent = map(server.updates_of, simulated.replies(call, 0, np.arange(owners)))
    start, rows = server.parameters, task.public(2000)
    steps, module = (
        torch.cat([part.values * server.weights[part.owners, None] for part in sent]),
        task.learner.module,
    )

    @torch.no_grad()
    def loop(coalitions):
        worths = []
        for members in coalitions:
            module.load_state_dict(task.learner.named(start + torch.from_numpy(members).float() @ steps))
            worths.append(float((module(rows.features).argmax(dim=1) == rows.labels).double().mean()))
        return np.array(worths)

    def batched():
        return Coalitions(
            task.learner,
            start,
            steps,
            rows.features,
            lambda o: task.encoder.target.score("accuracy", o, rows.labels.numpy()),
        )

    return batched, loop


def shapley():
    batched, loop = third_round(10)
    ours, found = best_time(lambda: exact_shapley(batched(), 10))
    theirs, looped = best_time(lambda: exact_shapley(loop, 10))
    gap = np.abs(found.values - looped.values).max()
    print(f"exact Shapley, 10 owners: {ours:.2f} s, {theirs / ours:.1f}× the loop, within {gap:.0e}")
    worth = third_round(50)[0]()
    reference = sampled_shapley(worth, 50, 2048, np.random.default_rng(0)).values
    for permutations in (8, 32, 128):
        start = time.process_time()
        found = sampled_shapley(worth, 50, permutations, np.random.default_rng(1))
        error, stated = (
            np.linalg.norm(v) / np.linalg.norm(reference) for v in (found.values - reference, found.errors)
        )
        seconds = time.process_time() - start
        print(f"50 owners, {permutations} orders: {seconds:.2f} s, error {error:.0%} (stated {stated:.0%})")


def overhead():
    spent = []

    def timed(method):
        def wrapper(*arguments):
            start = time.perf_counter()
            result = method(*arguments)
            spent.append(time.perf_counter() - start)
            return result

        return wrapper

    for name in ("open", "add_round", "close", "head", "read"):
        setattr(Ledger, name, timed(getattr(Ledger, name)))
    for audit in ("withhold", "off", "withhold"):  # the first run also imports, reads the data and finds each σ
        with tempfile.TemporaryDirectory(dir=".") as folder:
            spent.clear()
            start = time.perf_counter()
            fedpact.run(fedpact.load(CONSORTIUM, {"payments.audit": audit}), folder)
            whole = time.perf_counter() - start
        print(f"audit = {audit}: {whole:.2f} s, to which the ledger added {sum(spent) / (whole - sum(spent)):.1%}")


if __name__ == "__main__":
    overhead()
    shapley()
