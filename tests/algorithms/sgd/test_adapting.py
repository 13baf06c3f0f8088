"""What gradient descent hands over lies between the publisher's own model and the joint one."""

import numpy as np
import pytest
from helpers import table_owners, table_rows, training_run
from scipy import special
from sklearn.metrics import r2_score, roc_auc_score

from fedpact.algorithms.sgd.adapting import HeldOut, adapted
from fedpact.contract import AloneSettings
from fedpact.data.dataset import Examples
from fedpact.federation.algorithm import Baseline
from fedpact.models.blend import Blend
from fedpact.models.loading import read_model
from fedpact.offers.sizes import metadata_problems
from fedpact.targets import Classes, Number

RNG = np.random.default_rng(0)
TRUTH, OURS, THEIRS, LUCK = RNG.normal(size=(4, 2000))


def blend_of(kind, own, joint):
    """Each model is given as its score, whose best value is `TRUTH`."""
    if kind == "number":
        target, labels, outputs = Number(), TRUTH + LUCK, (own[:, None], joint[:, None])
    else:
        target, labels = Classes(("a", "b"), (0.5, 0.5)), (special.ndtr(LUCK) < special.expit(2 * TRUTH)).astype(int)
        outputs = (np.column_stack([-scores, scores]) for scores in (own, joint))
    return adapted(target, HeldOut(Examples(TRUTH[:, None], labels), *outputs), same_kind=False, lowest=None)


@pytest.mark.parametrize("kind", ["number", "classes"])
def test_the_share_follows_the_errors_of_both_models(kind):
    assert blend_of(kind, TRUTH + 0.3 * OURS, -TRUTH) is None
    assert blend_of(kind, TRUTH + OURS, TRUTH) == Blend(share=1, factor=1, shifts=[0] * (1 + (kind == "classes")))
    # The least variance is at weights of one over each error's.
    both = blend_of(kind, TRUTH + 0.3 * OURS, TRUTH + 0.4 * THEIRS)
    assert both.share == pytest.approx(0.3**2 / (0.3**2 + 0.4**2), abs=0.12)


@pytest.mark.parametrize("kind", ["number", "classes"])
def test_owners_at_another_level_still_count(kind):
    blend = blend_of(kind, TRUTH + OURS, TRUTH + 0.3)
    assert (blend.share, blend.shifts[-1]) == (1, pytest.approx(-0.3, abs=0.07))


def finished(rows, **changes):
    settings = {"training.algorithm": "fedavg", "training.rounds": 15, "payments.audit": "off"}
    run = training_run(table_owners(rows, **settings | changes))
    run.dry_run()
    return run


def opened(folder, file):
    (folder / "model").write_bytes(file)
    return read_model(folder / "model")


@pytest.mark.slow
@pytest.mark.parametrize("rival", ["trees", "network"])
def test_each_file_has_the_score_that_is_reported_and_test_rows_decide_nothing(rival, tmp_path):
    rows = table_rows("regression", ours=60, each=600)
    rows["label"] += 3 * rows.z
    keys = {"training.task": "regression", "training.model": "linear", "training.warm_start": False}
    network = AloneSettings(penalty=300)
    baseline = Baseline(must_be_beaten=True, fit=network, is_ensemble=rival == "trees")
    if rival == "network":  # owners whose slope is too steep, beside a model whose slope is too flat
        rows.loc[rows.owner.isin([*"ABC"]), "label"] += 3 * rows.z
    run, test = finished(rows, **keys), rows[rows.owner == "test"]
    result = run.algorithm.result(run.federation.rounds, baseline)
    assert 0 < result.share < 1
    assert result.accuracy > max(result.alone, result.joint) - 0.01
    files = {"saved": result.model_file, **result.other_models}
    scores = {name: r2_score(test.label, opened(tmp_path, file).predict(test)) for name, file in files.items()}
    assert scores == pytest.approx({"saved": result.accuracy, "own": result.alone, "joint": result.joint}, abs=1e-5)

    metadata = opened(tmp_path, result.model_file).metadata
    assert (metadata.format, list(metadata_problems(metadata, metadata.encoder, "It"))) == (3, [])
    for field, value in (("own", None), ("own", metadata), ("blend", Blend(share=0.5, factor=1, shifts=(0, 0)))):
        (problem,) = metadata_problems(metadata.model_copy(update={field: value}), metadata.encoder, "It")
        assert f"value for {field}" in problem

    rows.loc[test.index, "label"] = test.label.to_numpy()[::-1]
    other = finished(rows, **keys)
    assert other.algorithm.result(other.federation.rounds, baseline).model_file == result.model_file


@pytest.mark.slow
def test_trees_alone_are_kept_where_a_federated_line_cannot_follow(tmp_path):
    rows = table_rows()
    run, test = finished(rows, **{"training.model": "linear", "training.metric": "auc"}), rows[rows.owner == "test"]
    baseline = Baseline(must_be_beaten=True, fit=AloneSettings(penalty=1), is_regression=True, is_ensemble=True)
    result = run.algorithm.result(run.federation.rounds, baseline)
    saved = roc_auc_score(test.label == "yes", opened(tmp_path, result.model_file).probabilities(test)[:, 1])
    assert (result.saved, result.model_file) == ("alone", result.other_models["own"])
    assert saved == pytest.approx(result.alone)
    assert saved > 0.9 > 0.75 > result.joint
    assert 'training.model = "trees"' in next(iter(result.notes))
