"""How often honest true sites, and sites with empty columns, are flagged, and how often each cheat is caught.

python benchmarks/false_flags.py [RUNS]

RUNS is for each table and kind of site. A run of gradient descent is really trained. Boosting is trained once, and its
replies are then audited again and again under fresh noise. Claims are tested in round 1, which is really played.
"""

import sys
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from contributions import scenario_of, true_sites
from real_tables import TABLES, split

import fedpact
from fedpact.algorithms.boosting.audits.auditor import SumsAuditor
from fedpact.algorithms.boosting.sums import Sums
from fedpact.federation.owners import Replies
from fedpact.federation.simulation import Simulation
from fedpact.ledger.flags import flags_of, holds_to
from fedpact.ledger.records import Round
from fedpact.planning.contract import contract_of
from fedpact.publisher.training_run import TrainingRun
from fedpact.scenario.job import Job

CHEATS = ("extra-noise", "zeros", "pure-noise", "replay")
LOCAL = {"privacy.aggregation": "local", "market.appraisal": 1}
DESCENT = {"algorithm": "fedavg", "tune": False, "warm_start": False, "rounds": 3, "local_steps": 1}


@dataclass(frozen=True)
class Recorded(Simulation):
    """Honest owners, whose replies are also kept before noise."""

    kept: list = field(default_factory=list)

    def replies(self, call, attempt, asked):
        groups = (self.holdings.group(one, call.statistic, call.quota, [self.source(0)]) for one in asked[:, None])
        means = np.concatenate([call.statistic.means(group, call.query) for group in groups])
        self.kept.append((call.statistic.question(call.query), means))
        return super().replies(call, attempt, asked)


def with_empty_columns(table):
    """Two of four owners lack every other column, and a third has only the last."""
    publisher, test, theirs = split(table, 1000, 0, 4000)
    columns = [column for column in theirs if column != "label"]
    lacking = (columns[::2], columns[1::2], columns[:-1], [])
    owners = {f"owner {at}": theirs[at::4].assign(**dict.fromkeys(names, np.nan)) for at, names in enumerate(lacking)}
    return publisher, test[:500], owners


class Setting:
    def __init__(self, scenario):
        job = Job(scenario)
        self.task, self.contract = job.task, contract_of(job, fedpact.plan(scenario))

    def run(self, seed):
        training = self.contract.training.model_copy(update={"seed": seed})
        return TrainingRun(self.task, self.contract.model_copy(update={"training": training}))

    def flags(self, seed, cheats=None, rounds=None):
        run = self.run(seed)
        owners = run.simulated_owners(cheats)
        for _ in range(rounds or self.contract.training.rounds):
            run.federation.play(owners)
        return flags_of(run.contract, run.federation.rounds)

    def flags_under_fresh_noise(self, count, rng):
        run = self.run(0)
        honest, contract = run.simulated_owners(), run.contract
        owners, places = Recorded(honest.holdings, 0), np.arange(len(contract.owners))
        run.federation.finish(owners)
        auditor = SumsAuditor(Sums(run.algorithm.metadata), contract.training, contract.owners, None, audits=True)
        deviations = np.array([[bounds.deviation] for bounds in contract.audit.bounds])
        for _ in range(count):
            rounds = []
            for number, (question, means) in enumerate(owners.kept, 1):
                auditor.begin(number, question, None)
                auditor.see(Replies(places, means + deviations * rng.normal(size=means.shape)))
                rounds.append(Round(number=number, asked=places.tolist(), **auditor.findings()))
            yield flags_of(contract, rounds)


def count_honest(tally, what, runs):
    for flags in runs:
        tally[what, "of"] += 1
        tally[what, "flagged"] += bool(flags)
        for flag in flags:
            print("   ", what, flag)


def count_cheats(tally, what, setting, seeds):
    """Each owner plays one cheat, in turn. False claims have runs of their own."""
    names = setting.contract.names
    claimants = [owner.name for owner in setting.contract.owners if holds_to(owner.appraisal)]
    for seed in range(seeds):
        played = dict(zip(names, np.roll(CHEATS, seed).tolist(), strict=False))
        for cheats, rounds in ((played, None), (dict.fromkeys(claimants, "false-appraisal"), 1)):
            flagged = {flag.name for flag in setting.flags(seed, cheats, rounds)}
            for name, cheat in cheats.items():
                tally[f"{what}, {cheat}", "of"] += 1
                tally[f"{what}, {cheat}", "flagged"] += name in flagged


if __name__ == "__main__":
    runs, tally, rng = int(sys.argv[1]) if sys.argv[1:] else 250, Counter(), np.random.default_rng(0)
    for name, table in ((name, table) for name, table in TABLES.items() if table.site):
        for kind, parts in {
            "true sites": true_sites(table, 4, 1000),
            "empty columns": with_empty_columns(table),
        }.items():
            boosted = Setting(scenario_of(table, *parts, LOCAL))
            count_honest(tally, f"boosting, {kind}", boosted.flags_under_fresh_noise(runs, rng))
            count_honest(tally, f"boosting's claims, {kind}", (boosted.flags(s, None, 1) for s in range(runs // 10)))
            descent = Setting(scenario_of(table, *parts, LOCAL | {f"training.{k}": v for k, v in DESCENT.items()}))
            count_honest(tally, f"gradient descent, {kind}", map(descent.flags, range(runs)))
            if kind == "true sites":
                secure = Setting(scenario_of(table, *parts, LOCAL | {"privacy.aggregation": "secure"}))
                for what, setting in {"boosting": boosted, "secure boosting": secure, "descent": descent}.items():
                    count_cheats(tally, what, setting, 1)
            print(name, kind, [owner.samples for owner in boosted.contract.owners], flush=True)
    for what in dict.fromkeys(what for what, _ in tally):
        print(f"{what}: {tally[what, 'flagged']:,} of {tally[what, 'of']:,} flagged")
