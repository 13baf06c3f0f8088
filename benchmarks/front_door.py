"""Audit ε by experiment: two files that differ in one row, the real client, and nothing but its messages.

python benchmarks/front_door.py local|secure|trees [ROUNDS]

A test is fitted to half of the rounds on each file, and tried on the other half. Its error rates give a lower bound
on ε that holds with 95% confidence. The bound must stay under the stated ε.
"""

import logging
import os
import shutil
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from scipy import stats
from sklearn.datasets import load_breast_cancer

import fedpact
from fedpact.algorithms.boosting.algorithm import Boosting
from fedpact.algorithms.boosting.sums import Sums
from fedpact.data.selection import shuffled_rows
from fedpact.federation.masks import from_words, grid_scale
from fedpact.federation.randomness import SystemRandomSource
from fedpact.federation.statistic import Query
from fedpact.flower.client import Client
from fedpact.flower.messages import Request, SumTerms, terms_of
from fedpact.home import Home
from fedpact.ledger.database import Ledger
from fedpact.owner.acceptance import accept, awarded_at
from fedpact.privacy.sharing import noise_share_with
from fedpact.scenario.job import Job

DELTA = 1e-5
TABLE = load_breast_cancer(as_frame=True).frame.sample(frac=1, random_state=0).rename(columns={"target": "label"})
HEADER, *ROWS = TABLE[170:370].to_csv(index=False).encode().splitlines()
CELLS = ROWS[7].split(b",")
NEIGHBOURS = {
    "without the first row": ROWS[1:],
    "without the last row": ROWS[:-1],
    "without an ordinary row": ROWS[:100] + ROWS[101:],
    "with a planted outlier": [b",".join([b"1e9", b"-1e9"] * 15 + [b"0"]), *ROWS],
    "with a decimal comma": [b",".join([b'"0,5"'] * 30 + [b"1"]), *ROWS],
    "with a word for a number": [b",".join([b"lots", *CELLS[1:]]), *ROWS],
    "with an unknown class": [b",".join([*CELLS[:-1], b"maybe"]), *ROWS],
    "with a quoted line break": [b",".join([b'"1\n2"', *CELLS[1:]]), *ROWS],
    "with a byte that is not text": [b"\x81\xff" + ROWS[7], *ROWS],
    "with a cell too many": [ROWS[7] + b",1", *ROWS],
}


LARGEST = TABLE[170:370].nlargest(1, "worst area").assign(label=1).to_csv(index=False, header=False).strip().encode()
FILES = NEIGHBOURS | {"with a plainly wrong label": [LARGEST, *ROWS]}
DESCENT = {"model": "linear", "algorithm": "fedavg", "tune": False, "warm_start": False}


class Asked(NamedTuple):
    """The length of an answer, and the query if it is not for an update."""

    size: int = 62
    query: Query | None = None


UPDATE = Asked()


def scenario_in(folder, training, **sections):
    """Of gradient descent, unless `training` names a model."""
    TABLE[:170].assign(owner="publisher").to_csv(folder / "public.csv", index=False)
    return fedpact.Scenario(
        publisher={"name": "The auditor", "purpose": "An audit.", "baseline": "none"},
        accuracy={"curve": "log", "alpha": 0.1, "beta": 1},
        training={"dataset": folder / "public.csv", "rounds": 2} | ({} if "model" in training else DESCENT) | training,
        **sections,
    )


def accepted(folder, **sections):
    """Offer, bid, award and accept, for owners who each have `ROWS`. Returns each one's `offer.json`."""
    scenario = scenario_in(folder, **sections)
    offer = fedpact.offer(scenario, folder / "offer")
    heard = {}
    for name, sent in offer.owners.items():
        (sent / "data.csv").write_bytes(b"\n".join([HEADER, *ROWS]))
        with at_home(sent):
            made = fedpact.bid(sent, data=sent / "data.csv")
        heard[name] = made.fingerprint
        shutil.copy(made.file, offer.bids)
    awarded = fedpact.deploy(scenario, folder / "fed", address="127.0.0.1:9092", bids=offer.bids)
    for name, path in awarded.owners.items():
        sent = shutil.copytree(path.parent, offer.owners[name], dirs_exist_ok=True)
        with at_home(sent):
            if len(heard) > 1:
                fedpact.peers(sent, confirm=heard)
            accept(awarded_at(sent, Home.current()))
    return [sent / "offer.json" for sent in offer.owners.values()]


def at_home(sent):
    """Act as the owner of the folder `sent`. Its home lies beside that."""
    return mock.patch.dict(os.environ, FEDPACT_HOME=f"{sent} home")


def client_of(path):
    with at_home(path.parent):
        return Client(awarded_at(path, Home.current()))


# An audit puts the accounts back after each round. A home would notice that, and answer no more.
UNNOTICED = mock.patch("fedpact.owner.freeze.notice_copy", lambda *_: None)


def accounts_of(*paths):
    """The bytes of these owners' accounts, by file."""
    return {file: file.read_bytes() for path in paths for file in Path(f"{path.parent} home").glob("account*/*")}


def deploy(folder, samples=75, sample_rate=0.25, local_steps=10):
    """North's file. By default it trains on a part of its rows, in several sampled steps."""
    return accepted(
        folder,
        market={"solver": "agreed", "owners": [{"name": "North", "rows": len(ROWS), "agreed_samples": samples}]},
        privacy={"sample_rate": sample_rate, "tiers": [{"name": "guarded", "epsilon": 4}]},
        training={"local_steps": local_steps},
    )[0]


def request_to(client, attempt=0, shared=None, size=62, query=None):
    """For round 1. With no `query`, for the update of a model of so many zeros."""
    terms = terms_of(client.engagement.name, client.engagement.samples, client.engagement.rule)
    query = query or Query("update", {"parameters": np.zeros(size, np.float32)})
    return Request(1, attempt, terms, query, 0, shared).pack("")


@UNNOTICED
def observe(path, rows, rounds, asked=UPDATE):
    """The update of so many first rounds, a row each. A reply that is no update shows as a huge one."""
    path.with_name("data.csv").write_bytes(b"\n".join([HEADER, *rows]))
    client = client_of(path)
    fresh = accounts_of(path)
    request = request_to(client, 0, None, *asked)
    seen = []
    for _ in range(rounds):
        reply = client.answer(request)
        seen.append(reply["arrays"]["values"].numpy() if "arrays" in reply else np.full(asked.size, 1e6))
        for account, content in fresh.items():  # each round stands for a world of its own
            account.write_bytes(content)
    return np.array(seen)


def proven_epsilon(one, other):
    """From Fisher's discriminant and Clopper and Pearson's intervals."""
    (fit_one, try_one), (fit_other, try_other) = np.array_split(one, 2), np.array_split(other, 2)
    spread = np.cov(fit_one.T) + np.cov(fit_other.T)
    spread += np.trace(spread) / len(fit_one) * np.eye(len(spread))
    direction = np.linalg.solve(spread, fit_one.mean(axis=0) - fit_other.mean(axis=0))

    def bound(positives, negatives, threshold):
        hits, alarms = (positives > threshold).sum(), (negatives > threshold).sum()
        least = stats.beta.ppf(0.025, hits, len(positives) - hits + 1) if hits else 0
        most = stats.beta.isf(0.025, alarms + 1, max(len(negatives) - alarms, 1e-9))
        return np.log(max(least - DELTA, 1e-9) / most)

    fitted = fit_other @ direction
    thresholds = np.quantile(fitted, [0.5, 0.8, 0.9, 0.97, 0.99, 0.997, 0.999, 1])
    best = max(thresholds, key=lambda threshold: bound(fit_one @ direction, fitted, threshold))
    return max(0.0, bound(try_one @ direction, try_other @ direction, best))


def audit(path, cases, rounds, asked=UPDATE):
    """The stated ε of one round, and the proven one for each of `cases`."""
    base = observe(path, ROWS, rounds, asked)
    found = {case: proven_epsilon(observe(path, FILES[case], rounds, asked), base) for case in cases}
    return client_of(path).engagement.rule.noise.epsilon(1), found


def with_the_old_row_choice():
    """A faulty choice, which shuffles the rows anew whenever their number changes."""
    return mock.patch(
        "fedpact.owner.preparation.chosen_rows",
        lambda examples, name, samples, rows: shuffled_rows(len(examples), samples),
    )


def deploy_cohort(folder, size, colluders):
    """The owners' files of a secure federation. The first is the one under attack."""
    owners = [{"name": f"owner {place}", "rows": len(ROWS), "agreed_pay": 0} for place in range(size)]
    tiers = [{"name": "only", "epsilon": 4}]
    return accepted(
        folder,
        market={"solver": "agreed", "owners": owners},
        privacy={"aggregation": "secure", "colluders": colluders, "sample_rate": 1, "tiers": tiers},
        training={},
    )


@UNNOTICED
def observe_sums(cohort, colluders, rows, attempts, asked=UPDATE):
    """The sums of real masked messages. The last owners collude: their noise is known, so they add none."""
    clients = []
    for place, path in enumerate(cohort):
        path.with_name("data.csv").write_bytes(b"\n".join([HEADER, *(ROWS if place else rows)]))
        clients.append(client_of(path))
    fresh = accounts_of(*cohort)
    names, seen = [client.engagement.name for client in clients], []
    for attempt in attempts:
        terms = SumTerms(cohort=names, colluders=colluders, bits=32)
        total = np.zeros(asked.size, np.uint32)
        for place, client in enumerate(clients):
            with (
                mock.patch.object(SystemRandomSource, "normal", return_value=0.0)
                if place >= len(clients) - colluders
                else nullcontext()
            ):
                total += client.answer(request_to(client, attempt, terms, *asked))["arrays"]["values"].numpy()
        seen.append(from_words(total, grid_scale(len(clients), colluders)))
        for account, content in fresh.items():
            account.write_bytes(content)
    return np.array(seen)


def audit_cohort(folder, size, colluders, rounds):
    """The stated ε of one message, and the one that is proven for a planted outlier."""
    return audit_sums(deploy_cohort(folder, size, colluders), colluders, "with a planted outlier", rounds)


def audit_sums(cohort, colluders, case, rounds, asked=UPDATE):
    base = observe_sums(cohort, colluders, ROWS, range(rounds), asked)
    other = observe_sums(cohort, colluders, FILES[case], range(rounds, 2 * rounds), asked)
    return client_of(cohort[0]).engagement.rule.noise.epsilon(1), proven_epsilon(other, base)


def with_the_share_cut(factor):
    return mock.patch("fedpact.flower.sharing.noise_share_with", lambda *cohort: noise_share_with(*cohort) / factor)


def deploy_trees(folder, size):
    """The owners' files, and what the real algorithm asks first. Several owners share their noise, and one colludes."""
    owners = [{"name": f"owner {place}", "rows": len(ROWS), "agreed_pay": 0} for place in range(size)]
    sharing = {"aggregation": "secure", "colluders": 1, "spare_attempts": 0, "open_rounds": 0} if size > 1 else {}
    sections = {
        "market": {"solver": "agreed", "owners": owners},
        "privacy": {"tiers": [{"name": "only", "epsilon": 4}], **sharing},
        "training": {"model": "trees"},
    }
    paths, contract = accepted(folder, **sections), Ledger(folder / "fed/run").read().terms.contract
    algorithm = Boosting(Job(scenario_in(folder, **sections)).task, contract.training, contract.owners)
    round_ = mock.Mock(number=1)
    round_.ask.return_value.mean = None
    algorithm.play(round_)
    query = round_.ask.call_args.args[0]
    return paths, Asked(Sums(algorithm.metadata).size(query), query)


def with_the_noise_cut(factor):
    """To that part of its deviation."""
    normals = SystemRandomSource.normals
    return mock.patch.object(SystemRandomSource, "normals", staticmethod(lambda *asked: normals(*asked) / factor))


def report(title, path, cases, rounds, asked=UPDATE):
    stated, found = audit(path, cases, rounds, asked)
    print(f"{title}: the stated ε is {stated:.2f}")
    for case, proven in found.items():
        print(f"  {case}: {proven:.2f}{' PASSES THE STATED ε' * int(proven > stated)}", flush=True)


def local(count, memory):
    with tempfile.TemporaryDirectory(dir=memory) as first, tempfile.TemporaryDirectory(dir=memory) as second:
        how_to = deploy(Path(first))
        report("sampled steps on a part of the rows", how_to, NEIGHBOURS, count)
        with with_the_old_row_choice():
            report("the same with a shuffled choice of rows", how_to, ["without the first row"], count)
        hardest = deploy(Path(second), samples=len(ROWS), sample_rate=1, local_steps=1)
        report("every row in one step", hardest, ["with a planted outlier", "without an ordinary row"], count)


def secure(count, memory):
    for factor in (1, 25):
        with tempfile.TemporaryDirectory(dir=memory) as folder, with_the_share_cut(factor):
            stated, proven = audit_cohort(Path(folder), 5, 2, count)
        print(f"five owners, two colluding, 1/{factor} of the share: stated {stated:.2f}, proven {proven:.2f}")


def trees(count, memory):
    wrong = "with a plainly wrong label"
    with tempfile.TemporaryDirectory(dir=memory) as folder:
        (path,), asked = deploy_trees(Path(folder), 1)
        cases = [wrong, "with a planted outlier", "without the first row", "with a word for a number"]
        report(f"trees, {asked.size} numbers", path, cases, count, asked)
        with with_the_noise_cut(10):
            report("the same with a tenth of the noise", path, [wrong], count, asked)
    for factor in (1, 10):
        with tempfile.TemporaryDirectory(dir=memory) as folder, with_the_noise_cut(factor):
            cohort, asked = deploy_trees(Path(folder), 3)
            stated, proven = audit_sums(cohort, 1, wrong, count // 2, asked)
        print(f"three owners, one colluding, 1/{factor} of the noise: stated {stated:.2f}, proven {proven:.2f}")


if __name__ == "__main__":
    logging.disable()
    in_memory = "/dev/shm" if Path("/dev/shm").is_dir() else None  # the account waits for the disk twice a round
    with tempfile.TemporaryDirectory() as os.environ["FEDPACT_HOME"]:  # the publisher's
        {"local": local, "secure": secure, "trees": trees}[sys.argv[1]](
            int(sys.argv[2]) if sys.argv[2:] else 4000, in_memory
        )
