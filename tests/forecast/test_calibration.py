import itertools
from dataclasses import replace

import numpy as np
import pytest
from helpers import DIGITS, cli, small, stop_after

import fedpact
from fedpact import market
from fedpact.data.named import load_named
from fedpact.forecast import pilots
from fedpact.papers.mechanism.pools import settled_counts
from fedpact.papers.mechanism.tiers import choose_tiers
from fedpact.planning.planner import Planner
from fedpact.scenario.job import Job

UNSTATED = dict.fromkeys(
    ["accuracy", "privacy.pool_scale", "privacy.loss_floor", "privacy.noise_weight", "privacy.base_reward"]
)


def truth(samples, sigma):
    return 0.9 - 4 * samples**-0.6 - 30 * sigma / samples


@pytest.fixture
def measured(tmp_path):
    rows = [f"{n},{s},{truth(n, s):.5f}" for n, s in itertools.product([250, 500, 1000, 2000, 4000], [0, 0.5, 1, 2])]
    (tmp_path / "measured.csv").write_text("\n".join(["Samples,Noise,Accuracy", *rows]))
    return small(UNSTATED | {"calibration.measurements": tmp_path / "measured.csv", "publisher.value": 50000})


@pytest.fixture
def counted(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDPACT_CACHE", str(tmp_path / "cache"))
    calls, run_pilot = [], pilots.run_pilot
    monkeypatch.setattr(pilots, "run_pilot", lambda bench, trial: calls.append(bench) or run_pilot(bench, trial))
    return calls


@pytest.mark.slow
def test_measurements_give_back_the_curve_that_made_them(measured):
    curve = fedpact.calibrate(measured).without_noise
    assert curve(16000) == pytest.approx(truth(16000, 0), abs=0.005)
    plan = fedpact.plan(measured)
    (sigma,) = (tier.sigma for tier in plan.privacy.tiers if tier.owners)
    assert plan.forecast.accuracy == pytest.approx(truth(plan.market.samples, sigma), abs=0.01)
    assert plan.forecast.low < plan.forecast.accuracy < plan.forecast.high


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ("samples,sigma,accuracy", "Did you mean 'noise'"),
        ("samples (thousands),noise,accuracy", "in 'thousands'"),
        ("samples,noise,accuracy", "only noised runs"),
    ],
)
def test_measurements_that_would_be_misread_are_refused(tmp_path, header, words):
    (tmp_path / "m.csv").write_text("\n".join([header, *(f"{2**n},1,0.{n}" for n in range(4, 9))]))
    with pytest.raises(fedpact.InputError, match=words):
        fedpact.calibrate(small({"calibration.measurements": tmp_path / "m.csv"}, privacy=False))


def test_the_log_curve_is_chosen_where_it_is_true(tmp_path):
    rows = [f"{n},{0.09 * np.log1p(0.5 * n):.5f}" for n in 50 * 2 ** np.arange(8)]
    (tmp_path / "log.csv").write_text("\n".join(["samples,accuracy", *rows]))
    calibration = fedpact.calibrate(small({"calibration.measurements": tmp_path / "log.csv"}, privacy=False))
    assert calibration.surface.curve == "log"
    assert calibration.without_noise.alpha == pytest.approx(0.09, rel=0.03)


@pytest.mark.slow
def test_no_invitation_budget_or_pool_beats_the_joint_plan(measured):
    planner = Planner(Job(measured))

    def play(owners, scale):
        game = planner.stages.game(planner.tender.pool, owners, scale)
        return choose_tiers(game, settled_counts(game, [0.5, 0.5]), None)

    plan, best = planner.plan(), -np.inf
    plays = {n: [play(n, r) for r in [0, *np.geomspace(0.3, 100, 25)]] for n in (2, 3, 4)}
    for invited, budget in itertools.product(itertools.product([False, True], repeat=4), np.geomspace(300, 6000, 25)):
        outcome = market.equilibrium(planner.stages.costs, budget, np.array(invited))
        ranked = np.argsort(-outcome.samples)[: np.count_nonzero(outcome.samples)]
        for game in plays.get(len(ranked), []):
            base = max(0, -(outcome.utilities[ranked] + game.gains).min())
            accuracy = planner.model.accuracy(outcome.samples[ranked], game.chosen)
            best = max(best, 50000 * accuracy - budget - game.pool - len(ranked) * base)
    assert best - 0.05 <= plan.publisher_net <= best * 1.005
    assert min(owner.net for owner in plan.privacy.owners) >= -1e-6


@pytest.mark.slow
def test_the_three_questions(measured):
    profitable = fedpact.plan(measured)
    capped = fedpact.plan(fedpact.load(measured, {"publisher.max_spend": 600}))
    assert 595 < capped.total_pay <= 600
    assert capped.forecast.accuracy < profitable.forecast.accuracy
    reaching = fedpact.plan(fedpact.load(measured, {"publisher.target_accuracy": capped.forecast.accuracy}))
    assert reaching.forecast.accuracy >= capped.forecast.accuracy
    assert reaching.total_pay == pytest.approx(capped.total_pay, rel=0.01)
    assert "No plan reaches" in fedpact.plan(fedpact.load(measured, {"publisher.target_accuracy": 0.99})).market.no_deal
    steps = np.diff([(point.total_pay, point.accuracy) for point in profitable.frontier], axis=0)
    assert len(steps) > 10
    assert (steps > 0).all()


@pytest.mark.slow
def test_dearer_data_lowers_the_forecast(measured):
    plan = fedpact.plan(measured)
    cheaper, dearer = (entry.accuracy for entry in plan.sensitivities if entry.input == "unit_cost")
    sigma = max(tier.sigma for tier in plan.privacy.tiers if tier.owners)
    assert cheaper > plan.forecast.accuracy > dearer
    assert dearer == pytest.approx(truth(plan.market.samples / 1.2, sigma), abs=0.01)


@pytest.mark.slow
def test_a_plan_far_beyond_the_measurements_says_so(measured):
    notes = fedpact.plan(fedpact.load(measured, {"publisher.value": 1e8})).notes
    assert any("far outside what was measured" in note for note in notes)


@pytest.mark.slow
def test_pilots_resume_and_are_reused_while_their_settings_match(counted):
    scenario = small(UNSTATED | {"calibration.pilots": 20})
    with pytest.raises(KeyboardInterrupt):
        fedpact.calibrate(scenario, progress=stop_after(7, "Running pilots"))
    fedpact.calibrate(scenario)
    fedpact.plan(fedpact.load(scenario, {"publisher.value": 5000, "seed": 4}))
    assert len(counted) == 20
    fedpact.calibrate(fedpact.load(scenario, {"training.learning_rate": 0.5}))
    assert len(counted) == 40


@pytest.mark.slow
def test_pilots_see_neither_the_owners_rows_nor_the_test_set(counted):
    data = load_named("digits")
    spoiled = replace(data, owners=data.owners.take(slice(None, None, -1)), test=data.test.take(slice(None, None, -1)))
    calibrations = [
        fedpact.calibrate(small(UNSTATED | {"calibration.pilots": 15, "training.dataset": d})) for d in (data, spoiled)
    ]
    assert calibrations[0] == calibrations[1]
    assert {(len(bench.task.data.owners), len(bench.task.data.test)) for bench in counted} == {(0, 0)}


@pytest.mark.slow
def test_a_warm_start_needs_no_pilot_federations_and_its_calibration_can_be_kept(counted, tmp_path):
    plain = fedpact.plan(DIGITS).forecast
    made = fedpact.calibrate(DIGITS, out=tmp_path / "kept.json")
    assert (counted, made.format) == ([], 2)
    assert fedpact.plan(fedpact.load(DIGITS, {"calibration.file": tmp_path / "kept.json"})).forecast == plain


def test_another_file_is_never_overwritten(tmp_path):
    (tmp_path / "notes.json").write_text("mine")
    assert cli("calibrate", DIGITS, "--out", tmp_path / "notes.json").exit_code == 2
    assert (tmp_path / "notes.json").read_text() == "mine"
