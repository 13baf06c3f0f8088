"""scikit-learn's tools take a loaded model."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from saved_models import loans, saved
from sklearn import base, calibration, inspection, metrics, model_selection, pipeline, preprocessing

import fedpact

ROWS = loans(120, 2).assign(unused=np.arange(120))


def test_a_classifier_whose_classes_are_not_sorted(tmp_path):
    model = fedpact.load_model(saved(tmp_path))
    good = model.probabilities(ROWS)[:, 0]
    labels = np.where(good > np.median(good), "good", "bad")
    assert base.is_classifier(model) and (model.classes, list(model.classes_)) == (("good", "bad"), ["bad", "good"])
    assert metrics.get_scorer("roc_auc")(model, ROWS, labels) == 1
    assert model.score(ROWS, labels) == np.mean(model.predict(ROWS) == labels)
    shown = calibration.CalibrationDisplay.from_estimator(model, ROWS, labels, ax=Figure().subplots())
    assert shown.y_prob.tolist() == good.tolist()
    found = inspection.permutation_importance(model, ROWS, labels, scoring="roc_auc", n_repeats=1, random_state=0)
    assert found.importances_mean[-1] == 0 < found.importances_mean.max()
    steps = pipeline.make_pipeline(preprocessing.FunctionTransformer(lambda rows: rows.drop(columns="unused")), model)
    assert model_selection.cross_val_score(steps, ROWS, labels, cv=2, scoring="roc_auc").tolist() == [1, 1]
    assert steps.fit(ROWS, labels).predict_proba(ROWS)[:, 1].tolist() == good.tolist() and "Predictor" in repr(steps)
    assert pickle.loads(pickle.dumps(model)).score(ROWS, labels) == model.score(ROWS, labels)


def test_a_regressor(tmp_path):
    model = fedpact.load_model(saved(tmp_path, "a number"))
    labels = model.predict(ROWS) + 100
    assert base.is_regressor(model) and not hasattr(model, "predict_proba") and not hasattr(model, "classes_")
    assert metrics.get_scorer("neg_mean_absolute_error")(model, ROWS, labels) == pytest.approx(-100)
    assert model.score(ROWS, labels) == pytest.approx(1 - 100**2 / labels.var())
    assert set(model.feature_names_in_) == set(loans(1))
