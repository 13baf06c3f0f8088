import csv
import gzip
import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from typer import testing

import fedpact
from fedpact.cli.commands import app
from fedpact.planning.contract import contract_of
from fedpact.scenario.job import Job

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
DIGITS = ROOT / "tests/digits/scenario.toml"
ON_FLOWER = ("federation.md", "no-public-rows.md")  # pages whose examples need a shell
UNTUNED = {"tune": False, "warm_start": False}  # keys of [training]: plain settings, from an untrained model
ASKING = {"name": "Harbour", "purpose": "A test."}  # keys of [publisher] that an offer needs
HOSTILE = ["<b>R&D", "=1+1", "$x_$", "_[red]'; DROP TABLE payments;--"]
testing._get_command = cache(testing._get_command)  # or Typer builds all commands anew for each call


def cli(*arguments):
    return testing.CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def cli_json(*arguments):
    result = cli(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)


def small(overrides=None, names="ABCD", privacy=True):
    """The papers' plan under an assumed curve. It trains in a fraction of a second."""
    tiers = [{"name": "open", "sigma": 1.0, "cost": 9}, {"name": "strict", "sigma": 2.0, "cost": 2}]
    game = {"tiers": tiers, "sample_rate": 0.2, "pool_scale": 530, "loss_floor": 10, "noise_weight": 0.1}
    scenario = fedpact.Scenario(
        publisher={"value": 9000, "baseline": "none", **ASKING},
        accuracy={"curve": "power", "ceiling": 0.96, "scale": 9, "exponent": 0.7},
        market={
            "solver": "exact",
            "draw_costs": False,
            "owners": [{"name": name, "unit_cost": 0.3 + 0.01 * i} for i, name in enumerate(names)],
        },
        privacy={**game, "base_reward": 3} if privacy else None,
        training={
            "dataset": "digits",
            "model": "linear",
            "rounds": 4,
            "local_steps": 4,
            "learning_rate": 1.0,
            **UNTUNED,
        },
    )
    return fedpact.load(scenario, overrides)


def training_run(scenario, plan=None):
    """The scenario's contract, ready to train in memory."""
    from fedpact.publisher.training_run import TrainingRun

    job = Job(scenario)
    return TrainingRun(job.task, contract_of(job, plan or fedpact.plan(scenario)))


def payouts(folder):
    with (folder / "payouts.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def edit_ledger(folder, *statements):
    with closing(sqlite3.connect(folder / "ledger.sqlite")) as database, database:
        for statement in statements:
            database.execute(statement)


def stop_after(steps, task="Training"):
    """A progress callback that presses Ctrl-C."""

    def progress(name, done, total):
        if (name, done) == (task, steps):
            raise KeyboardInterrupt

    return progress


def idx_bytes(array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    return gzip.compress(header + array.astype(np.uint8).tobytes(), mtime=0)


# A block after <!-- not run: reason --> is skipped. One after <!-- file: name --> is saved under that name.
BLOCK = re.compile(r"(?:<!-- (not run|file): (.*?) -->\n)?```(\w+)\n(.*?)```", re.DOTALL)


def blocks(page):
    return [block for block in BLOCK.findall(page.read_text(encoding="utf-8")) if block[0] != "not run"]


def manual_pages():
    """The pages with examples."""
    return [page for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))] if blocks(page)]


def needs_a_shell(page):
    return page.name in ON_FLOWER or page == ROOT / "docs/tutorial.md"


def page_id(page):
    return f"{page.parent.name}/{page.name}" if page.parent != ROOT else page.name


def own_digits(relabel=lambda labels, _: labels, ours=lambda labels, _: labels, rows=150, **changes):
    """Three owners of 300 digits each. `relabel` spoils their labels, and `ours` the publisher's."""
    rng, digits = np.random.default_rng(0), load_digits()
    order = rng.permutation(len(digits.target))
    features, labels = digits.data[order], digits.target[order]
    data = {name: (features[i:900:3], relabel(labels[i:900:3], rng)) for i, name in enumerate("ABC")}
    data["test"] = features[900:1300], labels[900:1300]
    data["publisher"] = features[1300:][:rows], ours(labels[1300:][:rows], rng)
    scenario = fedpact.Scenario(
        publisher={"value": 100_000},
        market={"owners": [{"name": name, "unit_cost": 0.05} for name in "ABC"]},
        privacy={"tiers": [{"name": "open", "epsilon": 8}]},
        training={"dataset": data},
    )
    return fedpact.load(scenario, changes)


def shuffle(labels, rng):
    return rng.permutation(labels)


def digit_owners(names="ABCD", **changes):
    """Owners of 100 digits each, under secure aggregation and agreed terms."""
    scenario = fedpact.Scenario(
        publisher={"baseline": "none", **ASKING},
        accuracy={"curve": "log", "alpha": 0.1, "beta": 1},
        market={
            "solver": "agreed",
            "owners": [{"name": name, "rows": 100, "agreed_tier": "open", "agreed_pay": 60} for name in names],
        },
        privacy={
            "aggregation": "secure",
            "sample_rate": 1,
            "tiers": [{"name": "open", "epsilon": 8}, {"name": "strict", "epsilon": 2}],
        },
        training={"dataset": "digits", "model": "linear", "rounds": 6, "learning_rate": 4, **UNTUNED},
    )
    return fedpact.load(scenario, changes)


def unsynced(path):
    """An account's database that does not wait for the disk."""
    database = sqlite3.connect(path, isolation_level=None)
    database.execute("PRAGMA synchronous = OFF")
    return database


def table_rows(task="classification", ours=200, each=300, seed=0):
    """Rows of three owners, the publisher and the test. The label rises with |x|, which no regression can follow."""
    rng, owners = np.random.default_rng(seed), [*"ABC" * each, *["publisher"] * ours, *["test"] * 400]
    x, z, region = rng.normal(size=len(owners)), rng.normal(size=len(owners)), rng.choice([*"nesw"], len(owners))
    score = 3 * np.abs(x) - 2.4 + 0.5 * z + (region == "n") + rng.normal(0, 0.5, len(owners))
    labels = {
        "classification": np.where(score > 0, "yes", "no"),
        "classes": np.array(["low", "middle", "high"])[np.digitize(score, [-1, 1])],
        "multilabel": np.char.add(np.where(score > 0, "far", "near"), np.where(z > 0, ";up", "")),
        "regression": score.round(3),
        "counts": rng.poisson(np.exp(score / 3)),
    }
    return pd.DataFrame({"x": x.round(3), "z": z.round(3), "region": region, "label": labels[task], "owner": owners})


def table_owners(rows=None, **changes):
    """Three owners of a table, under secure aggregation and agreed terms. Nothing says what is trained."""
    scenario = fedpact.Scenario(
        seed=0,
        publisher=ASKING,
        market={
            "solver": "agreed",
            "owners": [{"name": name, "agreed_tier": "open", "agreed_pay": 60} for name in "ABC"],
        },
        privacy={"aggregation": "secure", "tiers": [{"name": "open", "epsilon": 8}, {"name": "strict", "epsilon": 2}]},
        training={"dataset": table_rows() if rows is None else rows, "rounds": 6},
    )
    return fedpact.load(scenario, changes)
