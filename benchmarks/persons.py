"""What ε for a person costs, and an audit of it by experiment.

python benchmarks/persons.py cost [SEEDS]
python benchmarks/persons.py audit [ROUNDS]

The audit is that of front_door.py, on two files that differ in one person of fifty rows.
"""

import itertools
import logging
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import front_door
import pandas as pd
import trees
from real_tables import TABLES, split

import fedpact

HEADER = b"id," + front_door.HEADER
ROWS = [b"%d," % place + row for place, row in enumerate(front_door.ROWS)]
_OUTLIER = front_door.NEIGHBOURS["with a planted outlier"][0]
WITH_THE_PERSON = [spelling + b"," + _OUTLIER for spelling in (b"777", b"777.0", b"0777", b" 777", b"+777")] * 10 + ROWS
CASES = {  # the scenario's training keys, and the owner's arguments
    "the contract's column": ({"person_column": "id", "rows_per_person": 2}, {}),
    "the owner's own column": ({}, {"person_column": "id"}),
    "no column": ({}, {"ignore_columns": ["id"]}),
}
SETTINGS = {
    "every row in one step": {"samples": len(ROWS), "sample_rate": 1, "local_steps": 1},
    "sampled steps on a part of the rows": {"samples": 150, "sample_rate": 0.25, "local_steps": 10},
    "a secure sum of three": {"samples": len(ROWS), "sample_rate": 1, "local_steps": 1, "cohort": 3},
}


def audited(folder, case, rounds, samples, sample_rate, local_steps, cohort=1):
    """The stated ε of one round, and the proven one."""
    keys, arguments = CASES[case]
    owners = [{"name": f"owner {n}", "rows": len(ROWS), "agreed_samples": samples} for n in range(cohort)]
    privacy = {"sample_rate": sample_rate, "tiers": [{"name": "only", "epsilon": 4}]}
    with (
        mock.patch.multiple(front_door, HEADER=HEADER, ROWS=ROWS),
        mock.patch("fedpact.bid", partial(fedpact.bid, **arguments)),
    ):
        paths = front_door.accepted(
            folder,
            market={"solver": "agreed", "owners": owners},
            privacy=privacy | ({"aggregation": "secure", "colluders": 1} if cohort > 1 else {}),
            training=keys | {"local_steps": local_steps},
        )
        within, without = (
            front_door.observe_sums(paths, 1, rows, range(first, first + rounds))
            if cohort > 1
            else front_door.observe(paths[0], rows, rounds)
            for rows, first in ((WITH_THE_PERSON, 0), (ROWS, rounds))
        )
        return front_door.client_of(paths[0]).engagement.rule.noise.epsilon(1), front_door.proven_epsilon(
            within, without
        )


def audit(rounds=1000):
    in_memory = "/dev/shm" if Path("/dev/shm").is_dir() else None  # the account waits for the disk twice a round
    for title, settings in SETTINGS.items():
        for case in CASES:
            with tempfile.TemporaryDirectory(dir=in_memory) as folder, front_door.at_home(Path(folder) / "publisher"):
                stated, proven = audited(Path(folder), case, int(rounds), **settings)
            print(f"{title}, with {case}: stated {stated:.2f}, proven {proven:.2f}", flush=True)


def cost(seeds=3):
    """On the tables of real_tables.py that have persons. No person is on two sides of a split."""
    for name, table in ((name, table) for name, table in TABLES.items() if table.person):
        keys = {"metric": table.metric, "task": "regression" if table.metric == "r2" else "classification"}
        units = {"a row": {"ignore_columns": [table.person]}, "a person": {"person_column": table.person}}
        scores = []
        for seed in range(int(seeds)):
            publisher, test, rest = split(table, 1000, seed)
            owners, predicted = trees.dealt(rest, table.person), {"alone": trees.by_lightgbm(table, publisher, test)}
            data = {"publisher": publisher, "test": test, **owners}
            samples = {owner: len(rows) for owner, rows in owners.items()}
            for epsilon, unit in itertools.product((1, 3), units):
                scenario = trees.scenario_of(data, samples, epsilon, seed, **keys, **units[unit])
                predicted[f"ε = {epsilon} for {unit}"] = trees.predicted_by_run(scenario, table, test)
            truth = trees.truths(table, test)
            scores.append({way: trees.score(table, truth, found) for way, found in predicted.items()})
        print(f"{name} ({table.metric}), with {len(rest) / rest[table.person].nunique():.1f} rows for each person")
        print(pd.DataFrame(scores).agg(["mean", "sem"]).round(4).to_string(), flush=True)


if __name__ == "__main__":
    logging.disable()
    {"cost": cost, "audit": audit}[sys.argv[1]](*sys.argv[2:])
