"""The survival task: its score, its likelihood, how its two columns are read, and what takes it or refuses it."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.hazard_regression import PHReg

import fedpact
from fedpact import InputError
from fedpact.algorithms import private_score
from fedpact.algorithms.boosting.histograms import Shapes
from fedpact.algorithms.boosting.own_model import fit_own_model
from fedpact.algorithms.boosting.residuals import ResidualRule
from fedpact.data.dataset import Examples
from fedpact.data.dictionary import dictionary_of
from fedpact.data.encoder import Encoder
from fedpact.data.label_trends import trends_of
from fedpact.data.reading import Reading
from fedpact.data.stated import stated_encoder
from fedpact.data.user_data import load_user_data
from fedpact.federation.statistic import Query
from fedpact.federation.task import TaskSpec
from fedpact.models.metadata import ModelMetadata
from fedpact.models.ridge import ridge_fits
from fedpact.models.trees.links import link_for
from fedpact.offers.sizes import encoder_problems
from fedpact.owner.file_check import check_file
from fedpact.scenario.model_choice import regression_does_better
from fedpact.targets import Survival
from fedpact.targets.survival import FollowUp

KEYS = {"task": "survival", "label_column": "died", "time_column": "days"}
TARGET = Survival(follow_up=FollowUp(time_column="days"))
COLUMNS = {"age": [20, 100], "smokes": [0, 1], "days": [0, 2000]}


def true_hazards(rows):
    return np.exp((rows.age.to_numpy() - 60) / 12 + 0.7 * rows.smokes.to_numpy()) / 3000


def patients(count, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"age": rng.normal(60, 12, count).round(1), "smokes": rng.integers(2, size=count)})
    ends, left = rng.exponential(1 / true_hazards(rows)), rng.uniform(0, 2000, count)
    return rows.assign(days=np.minimum(ends, left).round(), died=(ends < left).astype(int))


def by_all_pairs(risks, times, seen):
    pairs = [
        (risks[i] > risks[j]) + (risks[i] == risks[j]) / 2
        for i in np.flatnonzero(seen)
        for j in range(len(times))
        if times[j] > times[i] or (times[j] == times[i] and not seen[j])
    ]
    return np.mean(pairs) if pairs else 0.5


def loaded(rows, **reading):
    return load_user_data({"publisher": rows, "test": rows}, Reading(**KEYS | reading), private=True)


@pytest.mark.parametrize("count", [1, 2, 3, 8, 17, 64, 90])
def test_the_c_index_is_that_of_all_pairs_with_ties_of_both_kinds(count):
    rng = np.random.default_rng(count)
    times, seen = rng.integers(1, 9, count), rng.random(count) < 0.6
    risks = rng.normal(size=(2, 2, count)).round(1) - times // 3
    found = TARGET.score("c_index", risks[..., None], TARGET.encode(np.where(seen, times, -times)))
    for model in np.ndindex(2, 2):
        assert found[model] == pytest.approx(by_all_pairs(risks[model], times, seen))


def test_a_time_of_zero_keeps_its_event_and_the_time_is_no_input():
    rows = patients(40)
    rows.loc[:1, ["days", "died"]] = [[0, 1], [0, 0]]
    data = loaded(rows.assign(years=rows.days / 365, dead=rows.died))
    target, labels = data.encoder.target, data.publisher.labels
    assert [column.name for column in data.encoder.columns] == ["age", "smokes"]
    assert (target.times(labels) == rows.days).all()
    assert (target.outcomes(labels) == rows.died).all()
    assert ((target.encode(labels) > 0) == rows.died).all()
    assert target.expected(target.constant_outputs()) == pytest.approx(rows.died.sum() / rows.days.sum())
    assert Encoder.model_validate_json(data.encoder.model_dump_json()).target == target
    assert [column.name for column in stated_encoder(COLUMNS, Reading(**KEYS)).columns] == ["age", "smokes"]


@pytest.mark.parametrize(("spelled", "classes"), [((False, True), None), (("no", "yes"), None), ((1, 2), ("1", "2"))])
def test_events_may_be_written_otherwise(spelled, classes):
    rows = patients(40)
    found = loaded(rows.assign(died=[spelled[one] for one in rows.died]), classes=classes)
    assert (found.publisher.labels == loaded(rows).publisher.labels).all()


@pytest.mark.parametrize(
    ("change", "reading", "words"),
    [
        (lambda rows: rows.assign(died=rows.died + 1), {}, "has the value '2'.*training.classes"),
        (lambda rows: rows.assign(died=0), {}, "None of the publisher's rows has the died '1'"),
        (lambda rows: rows.assign(days=rows.days - 900), {}, "has the negative days"),
        (lambda rows: rows.assign(days=rows.days.where(rows.index != 3)), {}, "has no days"),
        (
            lambda rows: rows.assign(days=rows.days.where(rows.index != 3, 9999)),
            {"missing": (9999.0,)},
            "code for a gap",
        ),
        (lambda rows: rows.rename(columns={"days": "day"}), {}, "no column 'days'.*day"),
        (lambda rows: rows, {"classes": ("0", "1", "2")}, "training.classes has 3"),
    ],
)
def test_labels_that_cannot_be_read_are_named(change, reading, words):
    with pytest.raises(InputError, match=words):
        loaded(change(patients(40)), **reading)


def test_an_owners_check_names_bad_times_a_wrong_unit_and_reversed_events(tmp_path):
    data, rows = loaded(patients(300)), patients(300, 1)

    def found(theirs):
        theirs.to_csv(tmp_path / "d.csv", index=False)
        dictionary = dictionary_of(data, "died", None)
        _, findings = check_file(tmp_path / "d.csv", dictionary, None, private=True, trends=trends_of(data))
        return " ".join(finding.message for finding in findings)

    assert found(rows) == ""
    assert "2 rows cannot be used" in (said := found(rows.assign(days=[-5, None, *rows.days[2:]])))
    assert "negative days -5" in said
    assert "has no days" in said
    assert "has no column 'days'" in found(rows.drop(columns="days"))
    assert "unit" in found(rows.assign(days=(rows.days / 365).round(2)))
    assert "seem reversed" in found(rows.assign(died=1 - rows.died))
    assert "have the label '0'" in found(rows.assign(died=0))


def test_an_owner_refuses_an_encoder_whose_time_is_an_input_or_that_has_another_label():
    encoder = loaded(patients(40)).encoder
    assert not list(encoder_problems(encoder, "It"))
    for change in ({"follow_up": FollowUp(time_column="Age")}, {"classes": ("a", "b")}, {"columns": None}):
        assert "follow_up" in " ".join(encoder_problems(encoder.model_copy(update=change), "It"))


@pytest.mark.parametrize("hazard", [0.1, 1, 5])
def test_pulls_are_bounded_and_balance_at_the_true_hazard_alone(hazard):
    rng, link = np.random.default_rng(0), link_for(TARGET)
    ends, left = rng.exponential(1 / hazard, 100_000), rng.uniform(0, 3, 100_000)
    truths = link.truths(np.where(ends < left, ends, -left))
    at, above = (ResidualRule().of(link, np.full_like(truths, np.log(hazard) + off), truths) for off in (0, 0.2))
    assert np.abs([at.pulls, at.curvatures]).max() <= 1
    assert abs(at.pulls.mean()) < 0.008
    assert (at.pulls - above.pulls).mean() == pytest.approx(0.2 * at.curvatures.mean(), rel=0.15)


def test_the_regression_of_networks_finds_coxs_slopes():
    rows = patients(1500)
    inputs, labels = np.column_stack([(rows.age - 60) / 12, rows.smokes]), np.where(rows.died, 1, -1) * (rows.days + 1)
    target = TARGET.fitted(labels.to_numpy())
    slopes, _ = next(ridge_fits(target, inputs, target.encode(labels.to_numpy()), [1e-3]))
    cox = PHReg(rows.days.to_numpy(), inputs, rows.died.to_numpy()).fit()
    assert (np.abs(slopes[0] - cox.params) < cox.bse).all()


@pytest.mark.slow
def test_the_publishers_own_model_finds_the_true_hazards():
    data, new = loaded(patients(1500)), patients(300, 1)
    own = fit_own_model(data.encoder, data.publisher).ensemble
    hazards = data.encoder.target.decide(own.outputs(new[["age", "smokes"]].to_numpy()), "c_index")
    assert own.terms
    assert np.abs(np.log(hazards / true_hazards(new))).mean() < 0.15


@pytest.mark.parametrize("followed", [0.3, 1, 10])
def test_the_private_score_is_a_little_below_the_exact_one(followed):
    rng = np.random.default_rng(0)
    risks = rng.normal(0, 0.8, 4000)
    ends, left = rng.exponential(np.exp(-risks)), rng.uniform(0, followed, len(risks))
    rows = Examples(risks[:, None], np.where(ends < left, ends, -left))

    class OfInput(private_score.Score):
        def check(self, query):
            pass

        def outputs(self, rows, query):
            return rows.features

    metadata = ModelMetadata(encoder=Encoder(shape=(1,), **TARGET.stored()), metric="c_index", builtin=None)
    cells = OfInput(metadata).vectors(rows, Query("score", {}))
    assert (cells.sum(axis=1) == 1).all()
    exact = TARGET.score("c_index", rows.features, TARGET.encode(rows.labels))
    assert exact - 0.05 < private_score._score("c_index", cells.mean(axis=0)) < exact


@pytest.mark.parametrize(("noise", "keep_their_size"), [(0, [True, False]), (0.2, [True, True])])
def test_a_stated_mark_keeps_its_size_and_so_does_a_share_that_noise_hides(noise, keep_their_size):
    encoder = stated_encoder({"mark": [0, 1], "share": [0, 1], "days": [0, 9]}, Reading(**KEYS))
    counts = np.zeros((3, 25))
    counts[0, [1, 24]], counts[1, 8:12], counts[2, 1:] = (0.98, 0.02), 0.25, 1 / 24
    knots = np.linspace([0, 0, -9], [1, 1, 9], 25, axis=1)
    shapes = Shapes(knots, counts.ravel() + noise * np.random.default_rng(0).normal(size=75))
    assert [
        scale == 1 for scale in shapes.guide(encoder, None, trees=False).start.encoder.scale[::2]
    ] == keep_their_size


def scenario(training=None, *, public=True, aggregation="secure", market=None, **sections):
    rows = {name: patients(400, seed) for seed, name in enumerate("ABC")}
    rows |= {"publisher": patients(80, 5), "test": patients(300, 6)} if public else {}
    return fedpact.Scenario(
        format=2,
        market={"solver": "agreed", "owners": [{"name": name, "agreed_samples": 400} for name in "ABC"]}
        | (market or {}),
        privacy={"aggregation": aggregation, "tiers": [{"name": "usual", "epsilon": 8}]},
        training={"dataset": rows, **KEYS, **({} if public else {"columns": COLUMNS}), **(training or {})},
        **sections,
    )


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"training": {"time_column": None}}, "no training.time_column"),
        ({"training": {"time_column": "Died"}}, "also the label"),
        ({"training": {"read_as": {"days": "number"}}}, "or an input"),
        ({"training": {"metric": "auc"}}, "not for survival"),
        ({"market": {"appraisal": 0.1}}, '"survival", which an appraisal cannot count'),
    ],
)
def test_what_does_not_fit_is_refused_by_name(keys, words):
    with pytest.raises((InputError, ValueError), match=words):
        scenario(**keys)


@pytest.mark.parametrize(("rows", "is_regression"), [(200, True), (600, False)])
def test_trees_are_the_default_only_where_the_publisher_has_many_events(rows, is_regression):
    spec = TaskSpec(loaded(patients(rows)), None, "c_index", "cpu", None, private=True, seed=0)
    assert regression_does_better(spec) == is_regression


@pytest.mark.slow
@pytest.mark.parametrize(
    ("training", "keys"),
    [({"model": "trees", "rounds": 10}, {"aggregation": "local"}), ({"model": "mlp", "rounds": 20}, {"public": False})],
    ids=["trees", "a network with no public rows"],
)
def test_a_saved_model_orders_rows_explains_itself_and_exports(tmp_path, training, keys):
    import onnxruntime

    fedpact.run(scenario(training, **keys), tmp_path / "run")
    new = patients(200, 7)
    times, seen, inputs = new.days.to_numpy(), new.died.to_numpy() == 1, new[["age", "smokes"]]
    hazards = fedpact.load_model(tmp_path / "run").predict(inputs)
    score = by_all_pairs(hazards, times, seen)
    assert score > by_all_pairs(true_hazards(new), times, seen) - 0.02
    assert hazards @ times == pytest.approx(seen.sum(), rel=0.3)

    found = fedpact.explain(tmp_path / "run", data=new, row=1)
    assert found.performance.scores == {"c_index": pytest.approx(score)}
    assert np.exp(found.reasons.start + sum(one.adds for one in found.reasons.reasons)) == pytest.approx(
        hazards[0], 1e-4
    )
    highest = hazards > np.quantile(hazards, 0.9)
    assert found.performance.bands[-1].observed == pytest.approx(seen[highest].sum() / times[highest].sum())

    fedpact.export(tmp_path / "run", tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (exported,) = session.run(None, {name: inputs[name].to_numpy(float) for name in inputs})
    assert exported == pytest.approx(hazards, rel=1e-4)
