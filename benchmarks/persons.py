"""What ε for a person costs, and an audit of it by experiment.

python benchmarks/persons.py cost SCENARIO COLUMN ROWS_PER_PERSON [SEEDS]
"""

import logging
import sys
import tempfile
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

import fedpact


def cost(path, column, rows_per_person, seeds=12):
    """The saved model on all rows of a table with two classes. A private score would be mostly noise."""
    by_person = {"training.person_column": column}
    cases = {
        "ε for a row": {"training.ignore_columns": [column]},
        "ε for a person": by_person,
        "the same with rows_per_person": by_person | {"training.rows_per_person": float(rows_per_person)},
    }
    for case, keys in cases.items():
        scores = []
        for seed in range(int(seeds)):
            scenario = fedpact.load(path, keys | {"seed": seed})
            table = pd.read_csv(scenario.training.dataset)
            with tempfile.TemporaryDirectory() as folder, mock.patch("matplotlib.figure.Figure.savefig"):
                fedpact.run(scenario, folder)
                chances = fedpact.load_model(folder).probabilities(table)[:, 1]
            labels = table[scenario.training.label_column]
            scores.append((roc_auc_score(labels, chances), log_loss(labels, chances)))
        (auc, loss), (auc_error, loss_error) = np.mean(scores, 0), np.std(scores, 0, ddof=1) / len(scores) ** 0.5
        print(f"{case}: AUC {auc:.3f} ± {auc_error:.3f}, log loss {loss:.4f} ± {loss_error:.4f}", flush=True)


if __name__ == "__main__":
    logging.disable()
    {"cost": cost}[sys.argv[1]](*sys.argv[2:])
