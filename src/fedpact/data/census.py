"""The named data set that is a table: a sample of UCI's Adult. census.txt has its credit."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fedpact.data.dataset import Dataset
from fedpact.data.reading import Reading
from fedpact.data.splitting import PUBLISHER, TEST
from fedpact.data.user_data import load_user_data
from fedpact.errors import InputError

_FILE = Path(__file__).with_name("census.csv.gz")
_TEST_ROWS, _PUBLISHER_ROWS = 4000, 500


def load_census(reading: Reading, publisher_rows: int | None) -> Dataset:
    """The owners' rows are one pool. The split is the same for every scenario."""
    import pandas

    rows, ours = pandas.read_csv(_FILE), publisher_rows or _PUBLISHER_ROWS
    if (pooled := len(rows) - _TEST_ROWS - ours) < 1:
        raise InputError(f"training.publisher_rows is {ours:,}. Give 10 to {ours + pooled - 1:,} for this data set.")
    rows["owner"] = np.repeat([TEST, PUBLISHER, "pool"], [_TEST_ROWS, ours, pooled])
    data = load_user_data(rows, replace(reading, label_column="label", owner_column="owner"), private=False)
    return replace(data, owner_rows=None)
