"""A study's plan against its runs: the forecast of each interval's width, on real tables.

python benchmarks/study_plans.py [development] [whole]

Ten owners share their noise. Public rows and owners' rows are drawn with replacement, each by themselves. A run is that
of `studies.py`, or with `whole` one of `fedpact.run`. Guesses are a column's true figures, to one or two digits.
"""

import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from studies import drawn, studied
from study_cases import DEVELOPMENT, REPORTED

import fedpact
from fedpact.forecast.study.rehearsal import widths_of
from fedpact.mechanisms import Award
from fedpact.planning.planner import Planner
from fedpact.planning.study_description import study_plan
from fedpact.scenario.job import Job

OWNERS, RUNS, ROWS, EPSILONS = 10, 4, (3000, 10_000), (1, 3)
BASES = {"1,000 public rows": 1000, "200 public rows": 200, "guesses": 0, "ranges alone": 0}
RESULTS = Path(os.environ.get("RESULTS_DIR", "."))


def guesses_of(case):
    def guess(name, cells):
        if isinstance(case.columns[name][0], str):
            shares = cells.value_counts(normalize=True)
            return {level: float(f"{share:.1g}") for level, share in shares.iloc[1:].items()}
        if case.columns[name] == [0, 1]:
            return float(f"{cells.mean():.2g}")
        return {
            "mean": float(f"{cells.mean():.{4 if cells.std() < cells.mean() / 50 else 2}g}"),
            "deviation": float(f"{cells.std():.2g}"),
        }

    return {name: guess(name, case.table[name]) for name in case.columns}


def scenario_of(case, dataset, rows, epsilons, guesses=None):
    training = {"columns": case.columns} | ({"dataset": dataset} if dataset else {})
    if case.person:
        training |= {
            "person_column": case.person,
            "rows_per_person": len(case.table) / case.table[case.person].nunique(),
        }
    terms = {"agreed_samples": rows // OWNERS, "agreed_tier": f"ε{epsilons[0]}"}
    return fedpact.Scenario(
        seed=0,
        market={"solver": "agreed", "owners": [{"name": f"o{place}", **terms} for place in range(OWNERS)]},
        privacy={"aggregation": "secure", "tiers": [{"name": f"ε{one}", "epsilon": one} for one in epsilons]},
        training=training,
        study={"formula": case.formula, "family": case.family, "guesses": guesses or {}},
    )


def forecasts(case, basis, rng):
    """Each size counts the public rows too, so that one run serves all bases."""
    own = BASES[basis]
    dataset = {"publisher": drawn(case, own, rng)} if own else None
    scenario = scenario_of(case, dataset, max(ROWS), EPSILONS, guesses_of(case) if basis == "guesses" else None)
    planner = Planner(job := Job(scenario))
    for rows in ROWS:
        for epsilon in EPSILONS:
            awards = {owner.name: Award((rows - own) / OWNERS, 0, f"ε{epsilon}") for owner in job.owners}
            study = study_plan(job, planner.tender, awards)
            for one in study.intervals:
                ends = {"low": study.low, "high": study.high} if one.term == study.term else {}
                yield {
                    "basis": basis,
                    "rows": rows,
                    "epsilon": epsilon,
                    "term": one.term,
                    "forecast": one.width or np.inf,
                    **ends,
                }


def runs(case, rng):
    for rows in ROWS:
        for epsilon in EPSILONS:
            for _ in range(RUNS):
                found = studied(case, drawn(case, rows, rng), epsilon, rng)
                for term, width in (found.high - found.low).items():
                    yield {"rows": rows, "epsilon": epsilon, "term": term, "width": width}


def whole_run(case, rng):
    """With 1,000 public rows and 2,000 of the owners', at ε = 3."""
    dataset = {f"o{place}": drawn(case, 200, rng) for place in range(OWNERS)} | {"publisher": drawn(case, 1000, rng)}
    if case.person:
        dataset = {
            name: t.assign(**{case.person: name + "-" + t[case.person].astype(str)}) for name, t in dataset.items()
        }
    with tempfile.TemporaryDirectory() as folder:
        run = fedpact.run(scenario_of(case, dataset, 2000, [3]), out=Path(folder) / "run")
    widths = widths_of(run.study)
    for one in run.plan.study.intervals:
        yield {
            "basis": "1,000 public rows",
            "term": one.term,
            "forecast": one.width or np.inf,
            "width": widths[one.term] or np.nan,
        }


def runs_agree(table):
    """Runs differ among themselves, which no forecast can follow."""
    one = table[table.basis == "guesses"]
    ratios = (one.groupby(["table", "rows", "epsilon", "term"]).width.shift() / one.width).dropna()
    return ((ratios - 1).abs() <= 0.2).mean()


def main(cases, whole):
    found = []
    for name, case in cases.items():
        rng = np.random.default_rng(0)
        if whole:
            table = pd.DataFrame(whole_run(case, rng))
        else:
            planned = pd.DataFrame(row for basis in BASES for row in forecasts(case, basis, rng))
            table = planned.merge(pd.DataFrame(runs(case, rng)))
        found.append(table.assign(table=name))
    table = pd.concat(found).query("term != 'Intercept'").reset_index(drop=True)
    table.to_csv(RESULTS / f"study_plans{'_whole' * whole}.csv")
    table["agrees on an estimate"] = np.isfinite(table.forecast) == table.width.notna()
    table["ratio"] = (table.forecast / table.width).replace(np.inf, np.nan)
    table["off by"] = (table.ratio - 1).abs()
    table["within 20%"] = (table["off by"] <= 0.2).astype(float).where(table.ratio.notna())
    summary = {
        "within 20%": "mean",
        "off by": "median",
        "ratio": "median",
        "agrees on an estimate": "mean",
        "term": "count",
    }
    print(table.groupby("basis", sort=False).agg(summary).round(3).to_string())
    print(table.pivot_table("within 20%", "table", "basis", sort=False).round(2).to_string())
    if not whole:
        print(table.pivot_table("within 20%", ["rows", "epsilon"], "basis", sort=False).round(2).to_string())
        print(f"One run's width is within 20% of another's in {runs_agree(table):.0%}.")
        bounded = table.dropna(subset=["low", "width"])
        print(f"The 90% interval holds the width in {bounded.width.between(bounded.low, bounded.high).mean():.0%}.")
    print("Nine in ten are off by a factor of at most:")
    print(np.exp(np.log(table.ratio).abs().groupby(table.basis, sort=False).quantile(0.9)).round(2).to_string())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(DEVELOPMENT if "development" in sys.argv else REPORTED, "whole" in sys.argv)
