"""Plans for boosting against the trainings that they forecast, on the tables of real_tables.py.

    python benchmarks/verdicts.py verdicts|purchases [development]

Each training's lead is kept in the folder RESULTS_DIR, so a second call only plans.
"""

import hashlib
import itertools
import os
import sys
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from real_tables import DEVELOPMENT, REPORTED, TABLES, rows_of, split, split_by_site

import fedpact
from fedpact.data.reading import Reading
from fedpact.data.user_data import load_user_data
from fedpact.planning.contract import contract_of
from fedpact.planning.planner import Planner
from fedpact.publisher.training_run import TrainingRun, baseline_of
from fedpact.scenario.job import Job

RESULTS = Path(os.environ.get("RESULTS_DIR", "verdict-results"))
SIZES, OWNERS, MOST_EACH = (300, 1000, 3000), 4, 4000
UNIT_COST, FIXED_COST, EPSILON, APPRAISAL = 0.1, 50, 3, 0.5
VALUES = (30_000, 100_000, 300_000)  # at which about half of the deals lose on the development tables
DEALS, GRID = (500, MOST_EACH), (500, 1500, MOST_EACH)  # rows from each owner
SPOILED = "random labels"


@dataclass(frozen=True)
class Case:
    name: str
    rows: int
    site: object = None

    @cached_property
    def data(self):
        """By site, the owners are the largest other sites. One more has the first one's rows with random labels."""
        table, rng = TABLES[self.name], np.random.default_rng(0)
        if self.site is None:
            publisher, test, rest = split(table, self.rows, self.rows, OWNERS * MOST_EACH)
            turn = pd.factorize(rest[table.person])[0] if table.person else np.arange(len(rest))
            owners = [rest[turn % OWNERS == place] for place in range(OWNERS)]
        else:
            publisher, test, rest = split_by_site(table, self.site, self.rows, 0, None)
            owners = [rest[rest[table.site] == site] for site in rest[table.site].value_counts().index[:OWNERS]]
        parts = {f"owner {place}": rows[:MOST_EACH] for place, rows in enumerate(owners)}
        parts |= {SPOILED: parts["owner 0"].assign(label=rng.permutation(parts["owner 0"].label))}
        rows = pd.concat(
            part.assign(owner=who) for who, part in (parts | {"publisher": publisher, "test": test}).items()
        )
        rows = rows if self.site is None else rows.drop(columns=table.site)
        return load_user_data(rows, Reading(task=self.task, find_text=False, person_column=table.person), private=False)

    @property
    def task(self):
        return "regression" if TABLES[self.name].metric == "r2" else "classification"

    @property
    def honest(self):
        return [name for name in self.data.owner_rows if name != SPOILED]

    def job(self, value, **market):
        table = TABLES[self.name]
        training = {"dataset": self.data, "task": self.task, "metric": table.metric, "model": "trees"}
        scenario = fedpact.Scenario(
            seed=0,
            publisher={"value": value},
            market={"appraisal": APPRAISAL} | market,
            privacy={"aggregation": "secure", "tiers": [{"name": "standard", "epsilon": EPSILON}]},
            training=training | ({"person_column": table.person} if table.person else {}),
            payments={"audit": "off"},
        )
        return Job(scenario)

    def agreed(self, value, each, names=None, **market):
        """So many rows from each owner, at their cost."""
        sizes = {name: min(each, len(self.data.owner_rows[name])) for name in names or self.honest}
        owners = [{"name": o, "agreed_samples": n, "agreed_pay": cost(n)} for o, n in sizes.items()]
        return self.job(value, solver="agreed", owners=owners, **market)

    def lead(self, job, plan):
        """The saved model's test score less that of going alone."""
        contract = contract_of(job, plan)
        key = repr((self, sorted((owner.name, owner.samples) for owner in contract.owners)))
        if not (path := RESULTS / hashlib.sha256(key.encode()).hexdigest()[:20]).exists():
            run = TrainingRun(job.task, contract)
            run.dry_run()
            result = run.algorithm.result(run.federation.rounds, baseline_of(job))
            RESULTS.mkdir(exist_ok=True)
            path.write_text(repr(result.accuracy - result.alone))
        return float(path.read_text())


def cost(rows):
    return round(FIXED_COST + UNIT_COST * rows, 2)


def planned(job):
    return Planner(job).plan(tries_values=False)


def cases(tables, sizes):
    for name, table in tables.items():
        yield from (Case(name, size) for size in sizes if len(rows_of(table)) >= 2.5 * size)
        if table.site:
            sites = rows_of(table)[table.site].value_counts().index[:4].tolist()
            yield from (Case(name, (300, 1000)[place % 2], site) for place, site in enumerate(sites))


def verdicts(tables):
    rows = []
    for case in cases(tables, SIZES):
        for each in DEALS:
            planners = {True: Planner(case.agreed(1, each)), False: Planner(case.agreed(1, each, appraisal=0))}
            lead = case.lead(planners[True].job, planners[True].plan(tries_values=False))
            for (appraised, planner), value in itertools.product(planners.items(), VALUES):
                plan = planner.plan_with({"publisher.value": value})
                facts = {"table": case.name, "size": "by site" if case.site else case.rows, "value": value}
                facts |= {"case": repr(case), "appraised": appraised, "verdict": plan.verdict, "pay": plan.total_pay}
                rows.append(facts | {"lead": lead, **plan.lift.model_dump()})
    table = pd.DataFrame(rows).eval("gain = value * lead - pay\nwidth = high - low\ninside = low <= lead <= high")
    table.to_csv(RESULTS / "verdicts.csv")
    for appraised, part in table.groupby("appraised"):
        print(f"\nappraised: {appraised}. Of {len(part)} deals, {(part.gain < 0).mean():.0%} lose.")
        print(part.groupby("verdict").gain.agg(deals=len, gaining=lambda gain: (gain > 0).mean()).round(3))
        clear = part[part.gain > 3 * part.pay]
        print(f"of {len(clear)} that gain over three times the pay: {clear.verdict.value_counts().to_dict()}")
        by_size = part[part.value == VALUES[0]].groupby("size", sort=False)
        columns = {"runs": ("lead", len), "inside": ("inside", "mean"), "width": ("width", "median")}
        print(by_size.agg(**columns, lead=("lead", "median"), lift=("accuracy", "median")).round(4))
        choices = part.eval("expected = value * accuracy - pay").groupby(["case", "value"])
        chosen = sum(both.gain[both.expected.idxmax()] for _, both in choices if both.expected.max() > 0)
        print(f"of the best of both deals and none: {chosen / choices.gain.max().clip(lower=0).sum():.1%}")


def purchases(tables):
    rows = []
    for case in cases(tables, [1000]):
        halves = [case.honest[:2], case.honest[-2:]] * (case.site is not None)
        jobs = [*(case.agreed(1, each) for each in GRID), *(case.agreed(1, MOST_EACH, half) for half in halves)]
        tried = [(case.lead(job, plan), plan.total_pay) for job, plan in zip(jobs, map(planned, jobs), strict=True)]
        honest = [{"name": name, "unit_cost": UNIT_COST, "fixed_cost": FIXED_COST} for name in case.honest]
        for value in VALUES[1:]:
            for owners in (honest, [{"name": SPOILED, "unit_cost": UNIT_COST / 2, "fixed_cost": FIXED_COST}, *honest]):
                plan = planned(job := case.job(value, owners=owners, uncertainty=0))
                gain = 0.0 if plan.market.no_deal else value * case.lead(job, plan) - plan.total_pay
                gains = [value * lead - pay for lead, pay in tried]
                facts = {"by site": case.site is not None, "bad owner": owners is not honest, "value": value}
                rows.append(facts | {"best": max(0, gain, *gains), "plan": gain, "everything": gains[len(GRID) - 1]})
    table = pd.DataFrame(rows)
    table.to_csv(RESULTS / "purchases.csv")
    for keys in (["bad owner"], ["bad owner", "by site"], ["bad owner", "value"]):
        sums = table.groupby(keys)[["best", "plan", "everything"]].sum()
        print(sums.div(sums.best, axis=0).drop(columns="best").round(3))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"verdicts": verdicts, "purchases": purchases}[sys.argv[1]](DEVELOPMENT if "development" in sys.argv else REPORTED)
