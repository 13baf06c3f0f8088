from dataclasses import dataclass

import numpy as np
import pytest

from fedpact.data.columns import Column
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.models.metadata import ModelMetadata
from fedpact.models.predictor import Predictor
from fedpact.owner.lead import lead_over_own, on_own_rows

FEATURES = np.random.default_rng(0).normal(size=(200, 2))
FAR_OUT = (np.abs(FEATURES[:, 0]) > 0.7).astype(np.int64)
BLANK = Encoder(shape=(2,), columns=(Column(name="a"), Column(name="b")))
CLASSES = BLANK.model_copy(update={"classes": ("no", "yes"), "class_shares": (0.5, 0.5)})


@dataclass(kw_only=True)
class Constant(Predictor):
    output: float = 0.0

    def outputs_of(self, features):
        return np.full((len(features), self.metadata.encoder.outputs), self.output)


def joint(encoder, metric, **output):
    return Constant(metadata=ModelMetadata(encoder=encoder, metric=metric, builtin=None), **output)


@pytest.mark.slow
def test_an_owners_own_model_has_trees_where_no_regression_would_do():
    alone, lead = lead_over_own(joint(CLASSES, "auc"), Examples(FEATURES, FAR_OUT))
    assert alone > 0.85
    assert lead.accuracy == pytest.approx(0.5 - alone) and lead.high < 0


@pytest.mark.slow
def test_both_models_are_scored_in_the_labels_unit():
    labels = 500 + 20 * FEATURES[:, 0]
    theirs = BLANK.model_copy(update={"label_centre": 100.0, "label_scale": 8.0})
    alone, lead = lead_over_own(joint(theirs, "r2", output=(labels.mean() - 100) / 8), Examples(FEATURES, labels))
    assert alone > 0.98
    assert alone + lead.accuracy == pytest.approx(0, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("encoder", "metric"), [(CLASSES, "accuracy"), (CLASSES, "auc"), (BLANK, "r2")])
def test_labels_that_are_all_alike_do_not_cost_an_owner_its_page(encoder, metric):
    labels = np.zeros(40, np.int64 if encoder.classes else float)
    found = lead_over_own(joint(encoder, metric), Examples(FEATURES[:40], labels))
    assert found is None or np.isfinite(found[0])


@pytest.mark.parametrize("output", [np.nan, np.inf, 1e300])
def test_a_model_that_gives_no_numbers_is_not_compared(output, caplog):
    assert lead_over_own(joint(BLANK, "r2", output=output), Examples(FEATURES, FEATURES[:, 0])) is None
    assert "no usable number" in caplog.text


def test_an_owners_scores_are_in_its_labels_unit_and_none_if_they_overflow():
    rows = Examples(FEATURES, 100 + FEATURES[:, 0])
    found = on_own_rows(
        joint(BLANK.model_copy(update={"label_centre": 90.0, "label_scale": 2.0}), "r2", output=1), rows
    )
    assert found.scores["mae"] == pytest.approx(rows.labels.mean() - 92)
    assert [(band.rows, band.predicted) for band in found.bands] == [(200, 92)]
    assert on_own_rows(joint(BLANK.model_copy(update={"label_scale": 1e-300}), "r2"), rows) is None
