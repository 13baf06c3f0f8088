"""One private query about each owner's data, and what a plan makes of it."""

import numpy as np
import pytest
from helpers import DIGITS, own_digits, training_run
from sklearn.datasets import load_digits

import fedpact
from fedpact.forecast.appraisal import AppraisalQuery, Appraiser, appraisal_query
from fedpact.planning.planner import Planner
from fedpact.privacy.accounting import gaussian_epsilon, gaussian_sigma
from fedpact.scenario.job import Job

pytestmark = pytest.mark.slow


def unlike(**changes):
    """Owners of 150 digits. The cheap ones have random labels, only low digits, and only low digits again."""
    digits, rng = load_digits(), np.random.default_rng(0)
    order = rng.permutation(len(digits.target))
    features, labels = digits.data[order], digits.target[order]
    low, high = (np.flatnonzero(keep & (np.arange(len(labels)) >= 800)) for keep in (labels < 5, labels >= 5))
    rows = {"test": slice(350), "publisher": slice(350, 410), "random": slice(500, 650), "good": slice(650, 800)}
    rows |= {"low": low[:150], "low too": low[150:300], "high": high[:150]}
    data = {name: (features[part], labels[part]) for name, part in rows.items()}
    data["random"] = data["random"][0], rng.permutation(data["random"][1])
    owners = [
        {"name": name, "unit_cost": 0.1 + 0.02 * i}
        for i, name in enumerate(["random", "low", "low too", "high", "good"])
    ]
    return own_digits(
        **{"training.dataset": data, "market.owners": owners, "market.appraisal": 2, "privacy.aggregation": "secure"}
        | changes
    )


def test_the_appraisal_tells_the_owners_apart():
    found = {owner.name: owner.appraisal for owner in fedpact.plan(unlike()).market.owners}
    assert found["random"].agreement < 0.2
    assert min(found[name].agreement for name in ("low", "high", "good")) > 0.85
    assert sum(found["low"].mix[:5]) > 0.85 > 0.15 > sum(found["high"].mix[:5])


def test_complements_are_worth_more_than_duplicates_and_bad_rows_less_than_none():
    model = Planner(Job(unlike())).model

    def score(*names):
        return float(model.of(names).accuracy([150] * len(names), [0] * len(names)))

    assert score("low", "high") > score("low", "low too") + 0.01
    assert score("good", "random") < score("good")


def test_a_plan_turns_the_cheapest_down_and_gets_as_good_a_model_for_less(tmp_path):
    run, blind = fedpact.run(unlike(), tmp_path / "a"), fedpact.run(unlike(**{"market.appraisal": 0}), tmp_path / "b")
    assert "labels are no better than guesses" in run.plan.market.owners[0].excluded
    assert (run.owners[0].samples, run.owners[0].epsilon, blind.owners[0].samples) == (0, 2, 150)
    assert run.lead.accuracy > blind.lead.accuracy - 0.01
    assert run.paid < blind.paid
    assert not run.flags
    assert fedpact.verify(tmp_path / "a").ok


def test_the_query_and_the_training_together_spend_the_tiers_epsilon():
    noise = training_run(unlike()).contract.owners[0].noise
    together = (44 / noise.sigma**2 + 1 / gaussian_sigma(2, 1e-5) ** 2) ** -0.5
    assert gaussian_epsilon(together, 1e-5) == pytest.approx(8, rel=1e-4)
    assert noise.epsilon(44) == pytest.approx(8, rel=1e-4)
    with pytest.raises(fedpact.InputError, match="would spend all"):
        fedpact.plan(unlike(**{"market.appraisal": 8}))


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_one_row_moves_the_answer_by_at_most_one_and_noise_is_all_that_hides_it(task):
    data = Job(unlike(**{"training.task": task})).dataset
    appraiser, rows = appraisal_query(data, 1.0)[0], data.owners.take(slice(60))
    rows.features[0], rows.features[1] = 1e30, np.nan
    moves = [np.linalg.norm(appraiser.counts(rows) - appraiser.counts(rows.without([row]))) for row in range(60)]
    assert max(moves) == pytest.approx(1)


def test_a_regression_and_shifted_inputs_are_appraised():
    rng, weights = np.random.default_rng(0), np.linspace(-1, 1, 6)

    def rows(count, noise=0.3, offset=0):
        features = rng.normal(size=(count, 6))
        return features + offset, features @ weights + noise * rng.normal(size=count)

    data = {
        "publisher": rows(200),
        "test": rows(200),
        "A": rows(600),
        "B": rows(600, noise=30),
        "C": rows(600, offset=4),
    }
    plan = fedpact.plan(own_digits(**{"training.dataset": data, "training.task": "regression", "market.appraisal": 1}))
    good, noisy, shifted = (owner.appraisal for owner in plan.market.owners)
    assert (good.agreement > 0.85, good.shift, noisy.agreement < 0.3, shifted.shift > 0.8) == (True, 0, True, True)


def test_the_answer_has_the_noise_of_its_epsilon(monkeypatch):
    noises, appraisal = [], Appraiser.appraisal

    def spy(self, noised, *rest):
        noises.append(noised)
        return appraisal(self, noised, *rest)

    monkeypatch.setattr(Appraiser, "appraisal", spy)
    monkeypatch.setattr(AppraisalQuery, "counts", lambda self, rows: np.zeros(21))
    for seed in range(4):
        assert Planner(Job(unlike(seed=seed))).model.unlike
    assert np.std(noises) == pytest.approx(gaussian_sigma(2, 1e-5), rel=0.12)


def test_a_stated_quality_scales_an_owners_rows():
    owners = [{"name": "cheap", "unit_cost": 1, "quality": 0.05}, {"name": "dear", "unit_cost": 1.2}]
    scenario = fedpact.Scenario(
        publisher={"value": 540},
        accuracy={"curve": "log", "alpha": 1, "beta": 0.01},
        market={"owners": owners},
    )
    assert [owner.name for owner in fedpact.plan(scenario).market.members] == ["dear"]


def test_a_false_appraisal_is_flagged_and_not_paid(tmp_path):
    run = fedpact.run(fedpact.load(DIGITS, {"cheats.Bargain Scans": "false-appraisal"}), tmp_path)
    assert [(flag.name, flag.kind) for flag in run.flags] == [("Bargain Scans", "false-appraisal")]
    assert run.owners[-1].amount == 0 < run.owners[-1].withheld
    assert fedpact.verify(tmp_path).ok


@pytest.mark.parametrize("change", [lambda x: x / 4, lambda x: 16 - x, lambda x: x + 5, lambda x: x[:, ::-1]])
def test_an_honest_owner_whose_data_is_only_different_keeps_its_pay(change, tmp_path):
    scenario = unlike(**{"market.solver": "agreed", **{f"market.owners.{i}.agreed_pay": 10 for i in range(5)}})
    features, labels = scenario.training.dataset["good"]
    run = fedpact.run(fedpact.load(scenario, {"training.dataset.good": (change(features), labels)}), tmp_path)
    assert [owner.amount for owner in run.owners] == [10] * 5


def test_an_honest_answer_that_noise_drowned_is_no_claim(tmp_path):
    run = fedpact.run(fedpact.load(DIGITS, {"market.appraisal": 0.05}), tmp_path)
    assert (run.owners[-1].name, run.owners[-1].amount > 0, run.flags) == ("Bargain Scans", True, ())
    assert any("say little" in note for note in run.plan.notes)
