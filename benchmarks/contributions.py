"""Whether boosting's contributions rank good, noisy and wrong owners rightly, on real tables and true sites.

python benchmarks/contributions.py [development|reported]
"""

import sys

import numpy as np
import pandas as pd
from real_tables import DEVELOPMENT, REPORTED, rows_of, split, split_by_site

import fedpact
from fedpact.ledger.payouts import settle
from fedpact.planning.contract import contract_of
from fedpact.publisher.training_run import TrainingRun
from fedpact.scenario.job import Job

NAMES = ("good", "also good", "good too", "half random", "random", "flipped")
VALUED = {"payments.valuation": "shapley", "privacy.aggregation": "secure"}


def scenario_of(table, publisher, test, owners, changes):
    """Agreed terms at ε = 3, for the `owners`' rows by name."""
    scenario = fedpact.Scenario(
        seed=0,
        market={"solver": "agreed", "owners": [{"name": name, "agreed_pay": 100} for name in owners]},
        privacy={"tiers": [{"name": "only", "epsilon": 3}]},
        training={
            "dataset": pd.concat(
                [rows.assign(owner=name) for name, rows in {"publisher": publisher, "test": test, **owners}.items()]
            ),
            "task": "regression" if table.metric == "r2" else "classification",
            "person_column": table.person,
        },
    )
    return fedpact.load(scenario, changes)


def ready(scenario):
    job = Job(scenario)
    return TrainingRun(job.task, contract_of(job, fedpact.plan(scenario)))


def contributions(scenario):
    run = ready(scenario)
    run.dry_run(scenario.cheats)
    found = settle(run.contract, run.federation.rounds).contributions
    return np.array([found[place].value for place in range(len(found))])


def true_sites(table, count, most_rows=2000):
    """The publisher is the largest site, and the owners are the next."""
    ours, *others = rows_of(table)[table.site].value_counts().index[: count + 1]
    publisher, test, theirs = split_by_site(table, ours, 1000, 0, None)
    owners = {f"site {site}": theirs[theirs[table.site] == site][:most_rows] for site in others}
    return publisher, test[:500], owners


def shuffled(rows, share):
    labels, count = rows.label.to_numpy().copy(), round(share * len(rows))
    labels[:count] = np.random.default_rng(0).permutation(labels[:count])
    return rows.assign(label=labels)


if __name__ == "__main__":
    print("per cent of the loss, for", ", ".join(NAMES))
    for name, table in (REPORTED if sys.argv[1:] == ["reported"] else DEVELOPMENT).items():
        publisher, test, theirs = split(table, 1000, 0, 12_000)
        owners = dict(zip(NAMES, (theirs.iloc[rows] for rows in np.array_split(range(len(theirs)), 6)), strict=True))
        owners |= {"half random": shuffled(owners["half random"], 0.5), "random": shuffled(owners["random"], 1)}
        found = contributions(
            scenario_of(table, publisher, test[:500], owners, VALUED | {"cheats.flipped": "flipped-labels"})
        )
        is_right = found[:3].min() > max(0, found[3]) and found[3] > found[4] > found[5]
        print(
            f"{name}, {len(theirs) // 6} rows each: {(100 * found).round(2)}",
            "" if is_right else "MISRANKED",
            flush=True,
        )
        if table.site:
            print("  true sites:", (100 * contributions(scenario_of(table, *true_sites(table, 5), VALUED))).round(2))
