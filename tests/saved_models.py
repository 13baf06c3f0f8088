"""Small saved models of a table with every kind of column, made with no run."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from fedpact.algorithms.boosting.edges import columns_from_rows
from fedpact.data.dictionary import input_entries
from fedpact.data.reading import Reading
from fedpact.data.user_data import load_user_data
from fedpact.models.builtin import Builtin
from fedpact.models.metadata import ModelMetadata
from fedpact.models.trees.bins import MOST_BINS
from fedpact.models.trees.ensemble import Ensemble, Term
from fedpact.models.trees.links import link_for
from fedpact.models.trees.partitions import Grid, Tree

TARGETS = {
    "two classes": {"classes": ("good", "bad"), "class_shares": (0.8, 0.2)},
    "three classes": {"classes": ("1", "2", "10"), "class_shares": (0.5, 0.3, 0.2)},
    "several labels": {"classes": (), "tags": ("a", "b", "c"), "class_shares": (0.5, 0.3, 0.2)},
    "a number": {"classes": (), "label_centre": 2e5, "label_scale": 5e4},
    "an amount": {"classes": (), "label_centre": 300.0, "label_scale": 500.0},
}


def loans(count, seed=0):
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(0, 900, count), "D")
    return pd.DataFrame(
        {
            "age": np.where(rng.random(count) < 0.1, -999, rng.integers(20, 70, count)),
            "debt_ratio": np.where(rng.random(count) < 0.1, np.nan, rng.gamma(4, 2, count).round(2)),
            "rate": [f"{rate:.1f}%" for rate in rng.uniform(5, 25, count)],
            "income": [f"${income:,.0f}" for income in rng.lognormal(11, 0.4, count)],
            "opened": days.strftime("%d/%m/%Y"),
            "town": rng.choice(["Bath", "St Ives", "Gießen", "Zürich", ""], count),
            "owns": rng.choice(["yes", "no"], count),
        }
    )


@cache
def _publisher():
    data = load_user_data({"publisher": loans(400).assign(label=[0, 1] * 200)}, Reading(), private=True)
    return data.encoder.whitened(data.publisher.features), tuple(input_entries(data)), data.publisher


def metadata_of(kind, **keys):
    encoder, entries, _ = _publisher()
    keys = {"metric": "accuracy", "builtin": Builtin("trees", 1, (1, 1)), "is_ensemble": True} | keys
    return ModelMetadata(encoder=encoder.model_copy(update=TARGETS[kind]), entries=entries, **keys)


def ensemble_of(kind):
    """Random slopes, trees with splits of every sort, and grids."""
    rng, encoder = np.random.default_rng(1), metadata_of(kind).encoder
    link = link_for(encoder.target, logarithmic=kind == "an amount", limits=(-0.5, 1.0))
    columns = columns_from_rows(encoder, _publisher()[2])
    partitions = [Tree(np.zeros(0, int), np.zeros((0, MOST_BINS), bool), np.zeros(0, int))]
    for _ in range(12):
        used = rng.choice(len(columns), 3, replace=False)
        sizes = [columns[column].size for column in used]
        goes_left = np.arange(MOST_BINS) <= rng.integers(sizes)[:, None]
        goes_left[0, 0], goes_left[1] = False, rng.random(MOST_BINS) < 0.5
        groups = [rng.integers(3, size=size) for size in sizes]
        partitions += [Tree(used, goes_left, np.array([2, 1, 1])), Grid.of(used[:2], groups[:2])]
        partitions.append(Grid.of(used[2:], groups[2:]))
    terms = [Term(one, rng.normal(0, 0.1, (link.width, one.size))) for one in partitions]
    terms.append(Term(partitions[1], rng.normal(0, 0.1, (1, 4)), link.width - 1))
    blank = Ensemble.constant(encoder, link, columns, rng.normal(0, 0.1, link.width))
    return replace(blank, slopes=rng.normal(0, 0.2, blank.slopes.shape), terms=tuple(terms))


def saved(folder, kind="two classes", **keys):
    (path := folder / "model.safetensors").write_bytes(ensemble_of(kind).file(metadata_of(kind, **keys)))
    return path
