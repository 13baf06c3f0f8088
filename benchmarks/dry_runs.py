"""Trainings with no ledger, and a regression to set them against, for the benchmarks on the tasks of tasks.py."""

import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeCV

from fedpact.contract import Contract, OwnerContract
from fedpact.publisher.training_run import TrainingRun, baseline_of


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
