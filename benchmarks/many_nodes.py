"""A hub and real nodes, each a process on a host of its own, over a slow network that loses packets.

It needs root on Linux, to make network namespaces. With --loopback it needs no root, and the network is perfect.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, nullcontext
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
import psutil
import slow_network

import fedpact
from fedpact.ledger.database import Ledger

DELAY, LOSS = 0.1, 0.01  # each way
GLANCE = 0.02  # seconds between two looks at the ledger: less than the shortest round
IDLE = 50  # seconds, in which each held call ends twice
SCENARIO = """
publisher = {{ name = "Harbour", purpose = "A benchmark.", baseline = "none" }}
accuracy = {{ curve = "power", ceiling = 0.9, scale = 3, exponent = 0.4 }}
market = {{ solver = "agreed", members = {{ rows = {rows}, agreed_pay = 60 }} }}
privacy = {{ tiers = [{{ name = "usual", epsilon = 3 }}], aggregation = "{aggregation}" }}
training = {{ dataset = "ours.csv", model = "trees", rounds = {rounds} }}
"""
POLICY = """
publishers = ["{fingerprint}"]
purposes = "any"
columns = "any"
algorithms = "any"
max_epsilon = 3
max_epsilon_a_year = 20
answer_after_seconds = 0.1
prices = {{ unit_cost = 0.00001 }}
"""


class Use(NamedTuple):
    """Of one process so far: seconds of CPU, and kB in and out."""

    cpu: float
    received: float
    sent: float


class Mark(NamedTuple):
    time: float
    uses: np.ndarray
    """A `Use` for the hub, and for each node."""
    busy: float
    """Seconds of CPU on the whole machine."""


def table(rows, seed):
    """Sixteen columns of numbers, three of categories, and a label."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(50, 10, (rows, 16)).round(2)).add_prefix("x")
    for name in ("home", "trade", "region"):
        frame[name] = rng.choice([f"{name} {letter}" for letter in "abcdef"], rows)
    return frame.assign(label=np.where(frame.x0 - frame.x1 + rng.logistic(0, 5, rows) > 0, "bad", "good"))


def peak(process):
    """The most that it has had in memory, in MB, with all of the libraries that it shares."""
    line = next(line for line in Path(f"/proc/{process.pid}/status").read_text().splitlines() if "VmHWM" in line)
    return int(line.split()[1]) * 1.024e-3


class Federation:
    def __init__(self, folder, stack, hosts):
        self.folder, self.stack, self.hosts, self.processes = folder, stack, hosts, []

    def start(self, name, *words):
        own = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
        process = psutil.Popen(
            [*self.hosts[len(self.processes)], sys.executable, "-m", "fedpact", *map(str, words)],
            env=own | {"FEDPACT_HOME": str(self.folder / name)},
            stdout=self.stack.enter_context((self.folder / f"{name}.log").open("w")),
            stderr=subprocess.STDOUT,
        )
        self.stack.callback(process.wait)
        self.stack.callback(lambda: process.poll() is None and process.kill())
        self.processes.append(process)

    def until(self, found, pause=1.0):
        deadline = time.monotonic() + 900
        while not (result := found()):
            if time.monotonic() > deadline or any(process.poll() is not None for process in self.processes):
                logs = (f"{log.name}: {log.read_text()[-500:]}" for log in sorted(self.folder.glob("*.log")))
                sys.exit("\n".join([*logs, "A process has ended, or the job is stuck."]))
            time.sleep(pause)
        return result

    def admit(self, number, rows):
        name, invited = f"N{number}", fedpact.invite(f"N{number}")
        table(rows, number).to_csv(data := self.folder / f"{name}.csv", index=False)
        (policy := self.folder / "policy.toml").write_text(POLICY.format(fingerprint=invited.fingerprint))
        with mock.patch.dict(os.environ, FEDPACT_HOME=str(self.folder / name)):
            fedpact.policy(policy)
        self.start(name, "node", invited.invitation, "--data", data, "--limit", 20)

    def until_online(self, count):
        self.until(lambda: sum(member.online for member in fedpact.jobs().members) >= count)

    def mark(self):
        uses = [
            Use(
                sum(process.cpu_times()[:2]),
                *np.divide(slow_network.traffic(process.pid) if host else (np.nan,) * 2, 1e3),
            )
            for process, host in zip(self.processes, self.hosts, strict=True)
        ]
        machine = psutil.cpu_times()
        return Mark(time.monotonic(), np.array(uses), machine.user + machine.nice + machine.system)

    def run(self, scenario, rounds):
        """A mark as it is submitted, after each round, and once every node has its statement."""
        job, marks = fedpact.submit(scenario).id, [self.mark()]
        run = self.folder / "hub/jobs" / job / "deploy/run"
        seen, done = None, 0

        def finished():
            nonlocal seen, done
            if seen != (stamps := [file.stat().st_mtime_ns for file in run.glob("ledger.sqlite")]) and stamps:
                seen, done = stamps, len(Ledger(run).read().rounds)
            return done

        for number in range(1, rounds + 1):
            self.until(lambda: finished() >= number, GLANCE)  # noqa: B023
            marks.append(self.mark())
        statements = f"N*/node/*/{job}*/folder/statement-*.json"
        self.until(lambda: len(list(self.folder.glob(statements))) >= len(self.hosts) - 1, 5 * GLANCE)
        marks.append(self.mark())
        (status,) = fedpact.jobs(job).jobs
        given = sum(owner.rounds or 0 for owner in status.owners)
        print(f"It is {status.state}. {given} of {rounds * len(status.owners)} answers counted.", end=" ")
        print(f"It verifies: {fedpact.verify(status.folder).ok}.")
        return marks


def show(what, before, after, parts=1):
    seconds, uses = after.time - before.time, after.uses - before.uses
    hub, node = (Use(*each / parts) for each in (uses[0], np.median(uses[1:], axis=0)))
    ours, others = uses[:, 0].sum() / seconds, (after.busy - before.busy - uses[:, 0].sum()) / seconds
    print(
        f"{what}: {seconds / parts:.2f} s. "
        f"Hub: {hub.cpu:.2f} s of CPU, {hub.received:,.0f} kB in, {hub.sent:,.0f} out. "
        f"Median node: {node.cpu:.3f} s, {node.received:,.1f} kB in, {node.sent:,.1f} out. "
        f"Cores busy: {ours:.2f} with these, {others:.2f} with all else. Load {os.getloadavg()[0]:.1f}.",
        flush=True,
    )


def measure(folder, stack, asked):
    network = (
        nullcontext([[]] * (asked.nodes + 1)) if asked.loopback else slow_network.hosts(asked.nodes + 1, DELAY, LOSS)
    )
    federation = Federation(folder, stack, stack.enter_context(network))
    os.environ.update(FEDPACT_HOME=str(folder / "hub"), FEDPACT_CACHE=str(folder / "cache"))
    table(500, 0).assign(owner="publisher").to_csv(folder / "ours.csv", index=False)
    federation.start("hub", "hub", f"{'127.0.0.1' if asked.loopback else slow_network.address_of(0)}:{asked.port}")
    federation.until(lambda: fedpact.jobs().hub_is_up)
    for number in range(1, asked.nodes + 1):
        federation.admit(number, asked.rows)
        federation.until_online(number - 2)  # a few at a time, since they share the cores
    federation.until_online(asked.nodes)
    for aggregation in asked.aggregations:
        (scenario := folder / "job.toml").write_text(SCENARIO.format(**vars(asked), aggregation=aggregation))
        print(
            f"{asked.nodes} nodes of {asked.rows:,} rows, {asked.rounds} rounds, {aggregation} noise.",
            flush=True,
        )
        submitted, *rounds, ended = federation.run(scenario, asked.rounds)
        show("Offers, bids, awards and round 1", submitted, rounds[0])
        show("Each later round", rounds[0], rounds[-1], asked.rounds - 1)
        print("Those rounds:", *(f"{after.time - before.time:.2f}" for before, after in pairwise(rounds)))
        show("Statements and models", rounds[-1], ended)
    time.sleep(5)
    before = federation.mark()
    time.sleep(asked.idle)
    show("Idle", before, federation.mark())
    hub, *nodes = federation.processes
    peaks, own = [*map(peak, nodes)], statistics.median(node.memory_full_info().uss for node in nodes) / 1e6
    print(f"Peak memory: hub {peak(hub):.0f} MB, nodes {min(peaks):.0f} to {max(peaks):.0f} MB.", end=" ")
    print(f"A node shares all but {own:.0f} MB with the others.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=50)
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--aggregations", nargs="+", default=["local", "secure"])
    parser.add_argument("--idle", type=float, default=IDLE)
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument("--loopback", action="store_true")
    with tempfile.TemporaryDirectory() as name, ExitStack() as opened:
        measure(Path(name), opened, parser.parse_args())
