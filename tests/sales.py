"""A signed sale among three lenders, with their clients in this process."""

import json
import shutil
import sqlite3
from contextlib import closing, nullcontext, suppress

import numpy as np
import pandas as pd
import pytest
from cohorts import DirectNodes, at_home, client_of, home_of

import fedpact
from fedpact.identity import Identity
from fedpact.ledger.database import chain
from fedpact.offers.statements import write_results
from fedpact.publisher.runner import Runner
from fedpact.report.run import write_report

NAMES = ("North", "South", "East")
BIDS = {"North": {"unit_cost": 0.4517}, "South": {"unit_cost": 0.4, "refuses": "open"}, "East": {"unit_cost": 9}}


def loans(count, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"rate": rng.uniform(5, 25, count), "income": rng.lognormal(11, 0.5, count).round()})
    table["home"] = rng.choice(["own", "rent"], count)
    return table.assign(label=np.where(table.rate / 3 + rng.logistic(size=count) > 5, "bad", "good"))


class Lenders:
    def __init__(self, folder, names=NAMES, **changes):
        self.folder = folder
        loans(200, 0).assign(owner="publisher").to_csv(folder / "ours.csv", index=False)
        scenario = fedpact.Scenario(
            publisher={"value": 20_000, "baseline": "none", "name": "Harbour", "purpose": "Bad loans."},
            accuracy={"curve": "power", "ceiling": 0.9, "scale": 3, "exponent": 0.4},
            market={"appraisal": 0.5, "owners": [{"name": name, "rows": 200, "unit_cost": 0.5} for name in names]},
            privacy={"leak_price": 2, "tiers": [{"name": "open", "epsilon": 8}, {"name": "guarded", "epsilon": 3}]},
            training={"dataset": folder / "ours.csv", "rounds": 2},
        )
        self.scenario = fedpact.load(scenario, changes)
        (folder / "offer").mkdir()
        with self.as_publisher():
            self.offer = fedpact.offer(self.scenario, folder / "offer")
        self.home = home_of(folder / "offer")
        self.names = list(self.offer.owners)
        for seed, (name, path) in enumerate(self.offer.owners.items(), 1):
            shutil.copytree(path, self.of(name))
            loans(200, seed).to_csv(self.data(name), index=False)

    def of(self, name):
        return self.folder / f"owner {self.names.index(name)}"

    def data(self, name):
        return self.of(name) / "rows.csv"

    def as_publisher(self):
        return at_home(self.folder / "offer")

    def as_owner(self, name):
        return at_home(self.of(name))

    def sign(self, record):
        """As the publisher."""
        return Identity.of(self.home).sign(record)

    def account(self, name, **options):
        with self.as_owner(name):
            return fedpact.account(self.data(name), **options)

    def bid(self, name, **costs):
        with self.as_owner(name):
            made = fedpact.bid(self.of(name), **{"data": self.data(name)} | costs)
        shutil.copy(made.file, self.offer.bids)
        return made

    def deploy(self, out="fed", **options):
        with self.as_publisher():
            result = fedpact.deploy(
                self.scenario, self.folder / out, address="127.0.0.1:1", bids=self.offer.bids, **options
            )
        for name, file in (result.owners | result.left_out | result.waiting).items():
            for path in [file] if result.waiting else file.parent.iterdir():
                shutil.copy(path, self.of(name))
        self.deployment = result
        return result

    def award(self, bids=None):
        for name, costs in zip(self.names, (bids or BIDS).values(), strict=True):
            self.bid(name, **costs)
        return self.deploy()

    def join(self, name, **options):
        return join_offline(self.of(name), **options)

    def train(self, tamper=None, online=True):
        clients = {}
        for name in self.deployment.owners:
            self.join(name, accept=True)
            clients[name] = client_of(self.of(name))
        runner = Runner(self.scenario, self.folder / "fed/run")
        nodes = DirectNodes(runner, clients, tamper)
        run = runner.carry_out(nullcontext(nodes), write_report)
        nodes.send_statements(run.folder, self.home) if online else write_results(
            self.folder / "fed", run.folder, self.home
        )
        return run


def join_offline(folder, **options):
    """All of `join` but the network, from the folder's own home."""
    with at_home(folder), pytest.MonkeyPatch.context() as patch:
        patch.setattr("fedpact.flower.node.join", _stop)
        with suppress(_Connects):
            return fedpact.join(folder, **options)


def rewrite(run, change):
    """Change the ledger's records, and make its chain whole again."""
    with closing(sqlite3.connect(run / "ledger.sqlite")) as database, database:
        records, previous = [json.loads(body) for (body,) in database.execute("SELECT body FROM records")], ""
        before = json.dumps(records)
        change(records)
        assert json.dumps(records) != before
        for position, record in enumerate(records):
            previous = chain(previous, body := json.dumps(record, separators=(",", ":"), ensure_ascii=False))
            database.execute("REPLACE INTO records VALUES (?, ?, ?)", (position, body, previous))


class _Connects(Exception):
    pass


def _stop(*_, **__):
    raise _Connects
