"""Gradient descent against going alone, on the real tasks of tasks.py.

python benchmarks/alone.py [--development]
"""

import itertools
import os
import sys
import tempfile
import warnings

import numpy as np
import pandas as pd
import tasks
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeCV

import fedpact
from fedpact.contract import Contract, OwnerContract
from fedpact.planning.contract import contract_of
from fedpact.planning.planner import Planner
from fedpact.publisher.training_run import TrainingRun, baseline_of
from fedpact.scenario.job import Job

SIZES = (100, 300, 1000, 2000)


def cases(names, sizes, seeds):
    for name, rows, seed in itertools.product(names, sizes, range(seeds)):
        if name != "digits" or rows < 1000:
            yield name, rows, seed


def train(job, contract):
    """The saved model's test score, and that of going alone."""
    run = TrainingRun(job.task, contract)
    run.dry_run()
    outcome = run.algorithm.result(run.federation.rounds, baseline_of(job))
    return outcome.accuracy, outcome.alone


def contract_for(job, samples, tiers):
    sigmas = [job.tiers[tier].sigma for tier in tiers]
    sizes = [max(1, int(size)) for size in samples]
    owners = [
        OwnerContract(name=str(i), samples=n, noise=job.noise(s))
        for i, (n, s) in enumerate(zip(sizes, sigmas, strict=True))
    ]
    settings = job.design.settings_for(job.design.profile(sizes, sigmas))
    return Contract(currency="USD", decimals=2, training=settings, owners=owners)


def scikit_learn(data, metric, pooled):
    """The test score of its cross-validated regression, on the publisher's rows or on all rows."""
    parts = [data.publisher, data.owners] if pooled else [data.publisher]
    inputs = np.concatenate([data.encoder.inputs(part.features).reshape(len(part), -1) for part in parts])
    labels = np.concatenate([data.encoder.target.encode(part.labels) for part in parts])
    test = data.encoder.inputs(data.test.features).reshape(len(data.test), -1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if metric == "r2":
            outputs = RidgeCV(np.logspace(-3, 4, 15)).fit(inputs, labels).predict(test)[:, None]
        elif pooled:  # the best of three on the test itself, which only widens the gap
            fits = (LogisticRegression(C=c, max_iter=300).fit(inputs, labels) for c in (0.01, 0.1, 1))
            return max(_score(data, metric, fit.predict_log_proba(test)) for fit in fits)
        else:
            scoring = "roc_auc" if metric == "auc" else "accuracy"
            outputs = LogisticRegressionCV(scoring=scoring, max_iter=300).fit(inputs, labels).predict_log_proba(test)
    return _score(data, metric, outputs)


def _score(data, metric, outputs):
    target = data.encoder.target
    return float(target.score(metric, np.maximum(outputs, -700), target.encode(data.test.labels)))


def gap(names):
    rows = []
    for name, size, seed in cases(names, SIZES, 2):
        training = tasks.training_keys(name, size, seed)
        data, metric = training["dataset"], training["metric"]
        owners = [{"name": str(i), "agreed_samples": len(data.owners) // 10} for i in range(10)]
        privacy = {"tiers": [{"name": "guarded", "epsilon": 3}]}
        job = Job(
            fedpact.Scenario(
                seed=seed, market={"solver": "agreed", "owners": owners}, privacy=privacy, training=training
            )
        )
        reached, alone = train(job, contract_of(job, Planner(job).plan()))
        rivals = {"sklearn": scikit_learn(data, metric, False), "pooled": scikit_learn(data, metric, True)}
        rows.append(
            {"task": name, "size": size, "owners": len(data.owners), "alone": alone, "reached": reached, **rivals}
        )
    table = pd.DataFrame(rows)
    print(table.groupby(["task", "size"]).mean().round(3).to_string())
    print(f"alone less scikit-learn: {100 * (table.alone - table.sklearn).mean():+.2f} points in the mean")
    large = table[table.owners >= 10_000]
    for label, part in [("all", large), *large.groupby("size"), *large.groupby("task")]:
        print(f"gap closed, {label}: {(part.reached - part.alone).sum() / (part.pooled - part.alone).sum():.0%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["FEDPACT_CACHE"]:
        gap(list(tasks.DEVELOPMENT if "--development" in sys.argv else tasks.REPORTED))
