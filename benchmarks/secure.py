"""Secure aggregation against local noise and one trusted curator, and what it costs.

python benchmarks/secure.py scores|digits|open|no-rows|masks|flower
"""

import os
import sys
import tempfile
import time
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import tasks
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from dry_runs import train
from flwr.common.secure_aggregation.ndarrays_arithmetic import parameters_addition, parameters_mod
from flwr.common.secure_aggregation.secaggplus_utils import pseudo_rand_gen
from flwr.common.serde import recorddict_to_proto
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score
from timing import best_time

import fedpact
from fedpact.federation.masks import add_masks
from fedpact.flower.grid import Nodes
from fedpact.planning.contract import contract_of
from fedpact.planning.planner import Planner
from fedpact.scenario.job import Job


def score(training, owners, epsilon, seed, audit="withhold", **privacy):
    """The saved model's test score and that of going alone, for equal owners who hold the whole pool."""
    size = len(training["dataset"].owners) // owners
    market = {"solver": "agreed", "owners": [{"name": str(i), "agreed_samples": size} for i in range(owners)]}
    privacy["tiers"] = [{"name": "only", "epsilon": epsilon}]
    sections = {"market": market, "privacy": privacy, "training": training, "payments": {"audit": audit}}
    job = Job(fedpact.Scenario(seed=seed, **sections))
    return train(job, contract_of(job, Planner(job).plan()))


def scores():
    """The curator is one owner with all rows. It needs no audits and no spare attempts."""
    rows = []
    for name in ("Fashion-MNIST", "bank marketing", "doctor visits", "hotel rates", "late flights"):
        for seed in range(3):
            training = tasks.training_keys(name, 300, seed)
            for epsilon in (1, 3):
                curator, alone = score(training, 1, epsilon, seed, audit="off")
                row = {"task": name, "ε": epsilon, "alone": alone, "curator": curator}
                for owners in (10, 50):
                    for kind in ("local", "secure"):
                        row[f"{kind} {owners}"] = score(training, owners, epsilon, seed, aggregation=kind)[0]
                rows.append(row)
    table = 100 * pd.DataFrame(rows).groupby(["ε", "task"]).mean()
    print(table.round(1).to_string())
    print(table.sub(table.curator, axis=0).groupby("ε").mean().round(2).to_string())


def pooled_accuracy(data):
    """Of a regression on all rows. Its penalty is the best of three on the test itself, which only widens the gap."""
    parts = (data.publisher, data.owners, data.test)
    *inputs, test = (data.encoder.inputs(part.features).reshape(len(part), -1) for part in parts)
    *labels, truths = (data.encoder.target.encode(part.labels) for part in parts)
    rows = np.concatenate(inputs), np.concatenate(labels)
    with warnings.catch_warnings(action="ignore"):
        return max(LogisticRegression(C=c, max_iter=300).fit(*rows).score(test, truths) for c in (0.01, 0.1, 1))


def digits():
    rows = []
    for seed in range(10):
        training = tasks.training_keys("digits", 100, seed)
        local, alone = score(training, 10, 3, seed)
        secure = score(training, 10, 3, seed, aggregation="secure")[0]
        rows.append([alone, local, secure, pooled_accuracy(training["dataset"])])
    alone, local, secure, pooled = np.mean(rows, axis=0)
    print(f"alone {alone:.1%}, local {local:.1%}, secure {secure:.1%}, pooled {pooled:.1%}")
    print(
        f"gap closed: local {(local - alone) / (pooled - alone):.0%}, secure {(secure - alone) / (pooled - alone):.0%}"
    )


def open_rounds():
    for name, rows, seeds in (("digits", 100, 10), ("MNIST", 300, 2), ("Adult", 300, 3)):
        trainings = [tasks.training_keys(name, rows, seed) for seed in range(seeds)]
        found = {}
        for share in (0, 0.05, 0.25, 0.5, 1):
            runs = [
                score(own, 10, 3, seed, aggregation="secure", open_rounds=share) for seed, own in enumerate(trainings)
            ]
            found[share] = round(100 * float(np.mean(runs, axis=0)[0]), 2)
        print(name, found, flush=True)


def no_rows():
    """The ranges are the data's own least and greatest values. The test rows are used by this script alone."""
    for name in ("Adult", "wages", "bank marketing", "doctor visits", "hotel rates"):
        metric, (public, test, owned) = tasks.TASKS[name][0], tasks.split(name, 300, 0)
        whole = pd.concat([public, test, owned])
        columns = {
            key: [float(cells.min()), float(cells.max())] if cells.dtype.kind in "if" else sorted(set(map(str, cells)))
            for key, cells in whole.items()
        }
        names = [f"owner {place}" for place in range(10)]
        training = {"dataset": owned.assign(owner=np.resize(names, len(owned))), "columns": columns, "metric": metric}
        training |= {"task": "regression"} if metric == "r2" else {"classes": sorted(set(map(str, whole.label)))}
        scenario = fedpact.Scenario(
            market={"solver": "agreed", "owners": [{"name": name, "agreed_pay": 0} for name in names]},
            privacy={"aggregation": "secure", "tiers": [{"name": "only", "epsilon": 3}]},
            training=training,
        )
        with tempfile.TemporaryDirectory() as folder:
            run, model = fedpact.run(scenario, folder), fedpact.load_model(folder)
        if metric == "r2":
            true = r2_score(test.label, model.predict(test))
        else:
            true = roc_auc_score(test.label.astype(str) == str(model.classes[1]), model.probabilities(test)[:, 1])
        with_rows = score(tasks.training_keys(name, 300, 0), 10, 3, 0, aggregation="secure")[0]
        told = f"{run.accuracy:.3f} ({run.interval.low:.3f} to {run.interval.high:.3f})"
        print(f"{name}: test {true:.3f}, private score {told}, with 300 public rows {with_rows:.3f}", flush=True)


def masks(size=1_000_000, count=100):
    """Flower's side is the loop of its `secaggplus_mod`, without the key agreement that ours includes."""
    key = X25519PrivateKey.generate()
    peers = [X25519PrivateKey.generate().public_key().public_bytes_raw() for _ in range(count)]

    def flower():
        values = [np.zeros(size, dtype=np.int64)]
        for peer in peers:
            values = parameters_addition(values, pseudo_rand_gen(peer, 2**32, [(size,)]))
        return parameters_mod(values, 2**32)

    ours = best_time(lambda: add_masks(np.zeros(size, np.uint32), key, peers, b"context"))[0]
    theirs = best_time(flower)[0]
    print(f"fedpact {ours:.3f} s, Flower {theirs:.3f} s, {theirs / ours:.1f}×")


def flower_rounds(rounds=9):
    """Three owners of the default MLP on Fashion-MNIST, each in a process of its own, over Flower. No round is open."""
    found, exchange = {}, Nodes._exchange
    for kind in ("local", "secure"):
        scenario = fedpact.Scenario(
            accuracy={"curve": "log", "alpha": 0.1, "beta": 1},
            market={"solver": "agreed", "owners": [{"name": name, "agreed_samples": 1000} for name in "ABC"]},
            privacy={"aggregation": kind, "sample_rate": 1, "tiers": [{"name": "only", "epsilon": 3}]},
            training={
                "dataset": "fashion-mnist",
                "publisher_rows": 100,
                "rounds": rounds,
                "local_steps": 1,
                "tune": False,
                "warm_start": False,
            },
            payments={"audit": "off"},
        )
        marks, sizes = [], []

        def counted(nodes, contents, *rest, marks=marks, sizes=sizes):
            answers = exchange(nodes, contents, *rest)
            sizes.append(sum(recorddict_to_proto(sent).ByteSize() for sent in (*contents.values(), *answers.values())))
            marks.append(time.monotonic())
            return answers

        with tempfile.TemporaryDirectory() as folder, mock.patch.object(Nodes, "_exchange", counted):
            fedpact.run(scenario, Path(folder), engine="flower")
        found[kind] = np.array([(marks[rounds - 1] - marks[0]) / (rounds - 1), np.mean(sizes[:rounds])])
        print(f"{kind}: {found[kind][0]:.2f} s and {found[kind][1]:,.0f} bytes a round", flush=True)
    print(f"secure over local, in time and bytes: {(found['secure'] / found['local']).round(3)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["FEDPACT_CACHE"]:
        studies = {"scores": scores, "digits": digits, "open": open_rounds, "no-rows": no_rows, "masks": masks}
        (studies | {"flower": flower_rounds})[sys.argv[1]]()
