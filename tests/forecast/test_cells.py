"""The part of an appraisal that is for tables."""

import numpy as np
import pandas as pd
import pytest

from fedpact.data.reading import Reading
from fedpact.data.user_data import load_user_data
from fedpact.forecast.appraisal import AppraisalQuery, Appraiser, appraisal_query
from fedpact.forecast.versioned.versions import newest_forecaster
from fedpact.offers.sizes import appraisal_problems
from fedpact.privacy.accounting import gaussian_sigma

TASKS = ["two classes", "three classes", "regression"]


def sites(task):
    """Each owner differs from the publisher in one way, or in none."""
    rng = np.random.default_rng(0)

    def rows(owner, count=3000, ports="abcd", effect=1, offset=0):
        x, z, port = rng.normal(offset, size=count), rng.normal(size=count), rng.choice([*ports], count)
        score = 1.5 * x + effect * z + (port == "a") + rng.normal(size=count)
        labels = {"two classes": score > 0, "three classes": np.digitize(score, [-1, 1]), "regression": score}
        return pd.DataFrame({"x": x, "z": z, "port": port, "label": labels[task], "owner": owner})

    parts = [rows("publisher", 600), rows("test", 50), rows("alike"), rows("other ports", ports="auvwx")]
    parts += [rows("other effect", effect=-1), rows("elsewhere", offset=1.5)]
    reading = Reading(task="regression" if task == "regression" else "classification")
    return load_user_data(pd.concat(parts), reading, private=False)


@pytest.mark.parametrize("task", TASKS)
def test_each_way_of_being_unlike_is_seen_through_the_noise(task):
    data, rng, sigma = sites(task), np.random.default_rng(1), gaussian_sigma(1, 1e-5)
    query, appraiser = appraisal_query(data, None, with_cells=True)
    query = AppraisalQuery.model_validate_json(query.model_dump_json())
    appraiser = Appraiser.model_validate_json(appraiser.model_dump_json())
    found = {
        name: appraiser.appraisal(rng.normal(query.counts(data.owners.take(rows)), sigma, query.size), sigma, 3000, 1)
        for name, rows in data.owner_rows.items()
    }
    useful = {name: newest_forecaster().boosted.useful(appraisal) for name, appraisal in found.items()}
    assert useful["alike"] > 0.85
    assert found["other ports"].shift == pytest.approx(0.8, abs=0.04)
    assert found["other ports"].agreement > 0.8
    assert useful["other ports"] < 0.4
    assert found["other effect"].apart < 0.02 < found["other effect"].drift
    assert useful["other effect"] < 0.2
    assert found["elsewhere"].apart > 0.1


@pytest.mark.parametrize("task", TASKS)
def test_no_row_moves_the_answer_by_more_than_one(task):
    data = sites(task)
    query, _ = appraisal_query(data, None, with_cells=True)
    rows = data.owners.take(data.owner_rows["other ports"][:40])
    rows.features[:8, 0], rows.features[8], rows.features[9] = 1e30, np.nan, -np.inf
    with np.errstate(all="ignore"):
        whole = query.counts(rows)
        moves = [np.linalg.norm(whole - query.counts(rows.without([row]))) for row in range(40)]
    assert 0.9 < max(moves) <= 1 + 1e-9


def test_an_owner_refuses_cells_that_lie_outside_its_columns():
    query, _ = appraisal_query(sites("regression"), None, with_cells=True)
    assert not list(appraisal_problems(query))
    stored = query.model_dump()
    stored["cells"]["columns"][0]["first"] = 6
    assert "cells" in next(appraisal_problems(AppraisalQuery.model_validate(stored)))
