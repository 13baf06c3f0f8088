"""A hub and five nodes as real processes. They are given nothing but their invitations, and some are killed."""

import os
import random
import subprocess
import sys
import time
from contextlib import ExitStack
from decimal import Decimal

import pandas as pd
import pytest
from hubs import AUCTION, PUBLISHER, Standing, until

import fedpact
from fedpact.identity.signatures import sha256
from fedpact.ledger.database import Ledger
from fedpact.offers.folders import OwnerFolder

SEED = 1
LIMITS = {"East": 50, "North": 50, "South": 50, "West": 5}  # two contracts of ε = 3 fit into 5, and three do not
_STAGES = ["bidding", "accepting", "training"]
_WITHOUT_CHARTS = "import matplotlib.figure as f, fedpact.cli as c; f.Figure.savefig = lambda *_, **__: None; c.main()"


class Processes(Standing):
    def __init__(self, folder, stack, seed):
        super().__init__(folder)
        self._stack, self._random, self._processes = stack, random.Random(seed), {}

    def start(self, name, *words):
        program = ["-c", _WITHOUT_CHARTS, "hub"] if name == PUBLISHER else ["-m", "fedpact", "node"]
        environment = os.environ | {"FEDPACT_HOME": str(self.home(name).path)}
        process = subprocess.Popen([sys.executable, *program, *map(str, words)], env=environment)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        self._processes[name] = process

    def join(self, name, limit):
        self.start(name, fedpact.invite(name).invitation, "--data", self.data(name), "--limit", limit)
        until(lambda: name in [one.name for one in fedpact.jobs().members if one.online])
        with self.as_party(name):
            fedpact.policy(self.policy_file(name))

    def kill_during(self, job, name, stage=None):
        """At a random moment of the job. It is then started again, with no arguments."""
        stage = stage or self._random.choice(_STAGES)
        rounds = self.when(job, *_STAGES[_STAGES.index(stage) :]).rounds
        if stage == "training":  # rounds are so quick that a pause by itself would often outlast them all
            played = self._random.randrange(rounds)
            until(lambda: (now := self.job(job)).is_over or (now.round or 0) >= played)
        time.sleep(self._random.uniform(0, 0.1))
        print(f"Killed {name} at", self.job(job).model_dump(include={"kind", "state", "round"}))
        assert self._processes[name].poll() is None
        self._processes[name].kill()
        self._processes[name].wait()
        self.start(name)


@pytest.mark.slow
def test_a_model_a_study_and_a_refresh_survive_kills_and_all_verifies(tmp_path, seed=SEED):
    with ExitStack() as stack:
        hub = Processes(tmp_path, stack, seed)
        stack.enter_context(hub.as_party(PUBLISHER))
        hub.start(PUBLISHER, hub.address)
        until(lambda: fedpact.jobs().hub_is_up)
        for name, limit in LIMITS.items():
            hub.join(name, limit)

        model = hub.submit(AUCTION | {"training.rounds": 6})
        hub.kill_during(model, PUBLISHER, "training")
        hub.when(model)
        columns = {"rate": [5, 25], "home": ["own", "rent"]}
        asked = {"study": {"describe": list(columns)}, "training": {"columns": columns}, "accuracy": None}
        study = hub.submit(asked | {"privacy.aggregation": "secure"})
        hub.kill_during(study, "South", "training")
        hub.when(study)
        hub.join("Fifth", 50)
        refresh = hub.submit({"training.rounds": 6}, refresh=model)
        hub.kill_during(refresh, PUBLISHER)
        hub.kill_during(refresh, "North", "training")

        jobs = [hub.when(job) for job in (model, study, refresh)]
        assert [(job.state, job.why) for job in jobs] == [("done", None)] * 3
        states = [{owner.name: owner.state for owner in job.owners} for job in jobs]
        everyone = dict.fromkeys(LIMITS, "accepted")
        assert states == [everyone, everyone, everyone | {"West": "declined", "Fifth": "accepted"}]
        assert "run out of ε" in hub.when(refresh, name="West").why
        began_from = Ledger(jobs[2].folder / "run").read().terms.fingerprints["earlier model"]
        assert began_from == sha256(jobs[0].result.read_bytes())
        for job in jobs:
            assert fedpact.verify(job.folder).ok
            payouts = pd.read_csv(job.folder / "run/payouts.csv", index_col="name").amount
            assert job.amount == pytest.approx(payouts.sum()) and job.amount > 0
        for name, limit in (LIMITS | {"Fifth": 50}).items():
            _check_owner(
                hub,
                name,
                limit,
                [job for job, state in zip(jobs, states, strict=True) if state.get(name) == "accepted"],
            )


def _check_owner(hub, name, limit, jobs):
    """It gave every round, is paid in full, has the results, and its own account agrees with its statements."""
    stated = []
    for job in jobs:
        own = hub.when(job.id, name=name)
        (told,), (file,) = OwnerFolder.at(own.folder).statements(), own.folder.glob("statement-*.json")
        assert fedpact.verify(job.folder, statement=file).ok
        with hub.as_party(name):
            assert fedpact.verify(own.folder).ok
        pay = OwnerFolder.at(own.folder).award()[1].contract.pay
        assert (told.statement.rounds, told.statement.amount) == (
            job.rounds,
            Decimal(pay.data + pay.pool + pay.base) / 100,
        )
        assert (own.folder / job.result.name).read_bytes() == job.result.read_bytes()
        stated.append(told.statement.epsilon)
    with hub.as_party(name):
        until(lambda: not fedpact.account().reserved)
        account = fedpact.account()
    assert max(stated) * 0.999 <= account.epsilon <= limit
    assert all(0 < spent.epsilon <= said * (1 + 1e-6) for spent, said in zip(account.spending, stated, strict=True))
