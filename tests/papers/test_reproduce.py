import numpy as np
import pandas as pd
import pytest
from helpers import cli, cli_json

import fedpact
from fedpact.evolution import Game, equilibria
from fedpact.market import Costs, Outcome
from fedpact.market.asosa import Course
from fedpact.papers.figures import asosa, learning, privacy_game
from fedpact.papers.figures.reproduce import FIGURES

YES, CORRECTED, NO = "reproduced", "reproduced after a correction", "not reproduced"


@pytest.mark.slow
def test_the_quick_mode_makes_every_figure(tmp_path):
    result = cli_json("reproduce", "--quick", "--out", tmp_path, "--mnist-dir", tmp_path)
    assert "did not read `mnist_dir=`" in " ".join(result["notes"])
    verdicts = pd.DataFrame(result["claims"]).groupby("figure").verdict.agg(list).to_dict()
    assert set(verdicts) == set(FIGURES) == {choice["figure"] for choice in result["choices"]}
    assert [verdicts[f"p1-fig{n}"] for n in (5, 6, 7, 8)] == [
        [CORRECTED, NO, YES, NO, NO],
        [CORRECTED, NO, YES, NO, NO],
        [NO, YES],
        [NO, YES],
    ]
    assert verdicts["p2-fig2"] + verdicts["p2-fig3"] == [YES, CORRECTED, YES, YES]
    for name in FIGURES:
        assert (tmp_path / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    last = pd.read_csv(tmp_path / "p1-fig5.csv").query("case == 'corrected'").tail(2)
    assert last.share.tolist() == pytest.approx([0.281843, 0.718157], abs=1e-3)


@pytest.mark.slow
def test_a_verdict_follows_from_the_numbers(tmp_path):
    poor = fedpact.reproduce(tmp_path, figures=["p2-fig3"], overrides={"accuracy.beta": 0.0028})
    assert [claim.verdict for claim in poor.claims] == [NO, NO]  # the dearest markets have no deal at all
    assert sorted(path.name for path in tmp_path.glob("*.pdf")) == ["p2-fig3.pdf"]


def test_nothing_is_downloaded_unasked(tmp_path, monkeypatch):
    monkeypatch.setattr(learning, "is_at_hand", lambda name: False)
    result = fedpact.reproduce(tmp_path, figures="p2-training", overrides={"workers.supply_episodes": 10})
    assert (result.claims, ["`download=True`" in note for note in result.notes]) == ((), [True, True])


def test_an_unknown_figure(tmp_path):
    result = cli("reproduce", "--figure", "p1-fig55", "--out", tmp_path)
    assert (result.exit_code, "'p1-fig5'" in result.stderr) == (2, True)


def verdicts_of(folder, figure, **overrides):
    return [
        claim.verdict for claim in fedpact.reproduce(folder, figures=figure, quick=True, overrides=overrides).claims
    ]


def owners(*unit_costs, **keys):
    return {"market.owners": [{"name": f"O{n}", "unit_cost": cost} | keys for n, cost in enumerate(unit_costs)]}


@pytest.fixture
def no_files(monkeypatch):
    monkeypatch.setattr("fedpact.papers.figures.reproduce.figure_files", lambda finding: ())


@pytest.mark.usefixtures("no_files")
@pytest.mark.parametrize(
    ("market", "fig5", "fig6"),
    [
        (owners(0.9, 0.2, 0.2, 0.2), [YES, YES], [YES]),
        (owners(0.2, 0.2, 0.2, 0.2), [YES, NO], [YES]),
        (owners(0.9, 0.2, 0.2, 0.2, capacity=80), [CORRECTED, CORRECTED], [CORRECTED]),
        (owners(900, 200, 200, 200), [NO, NO], [NO]),
    ],
)
def test_the_printed_search_is_judged_by_running_it(tmp_path, market, fig5, fig6):
    assert (verdicts_of(tmp_path, "p2-fig5", **market), verdicts_of(tmp_path, "p2-fig6", **market)) == (fig5, fig6)


def test_a_search_has_not_settled_while_utility_moves():
    course = Course(Outcome(Costs([1, 1]), 0, np.zeros(2)))
    for samples in [1.0] * 11 + [2.0]:
        course.record(10, np.full(2, samples))
    assert asosa._settling(course, lambda outcome: outcome.budget) == (True, "it settles at step 1")
    assert asosa._settling(course, lambda o: o.budget, lambda o: o.total) == (False, "it settles at step 12")


def test_a_search_that_begins_near_its_end_has_not_settled_while_it_swings():
    course = Course(Outcome(Costs([1, 1]), 0, np.zeros(2)))
    for step in range(200):
        course.record(10 + 0.01 * (-0.9) ** step, np.ones(2))
    # 0.9 to the power of 22 is the first below a tenth.
    assert asosa._settling(course, lambda outcome: outcome.budget) == (False, "it settles at step 23")


@pytest.mark.slow
@pytest.mark.usefixtures("no_files")
@pytest.mark.parametrize(
    ("settles", "cheap", "verdict"), [(True, True, YES), (False, True, CORRECTED), (True, False, NO)]
)
def test_fig7_can_come_out_each_way(tmp_path, monkeypatch, settles, cheap, verdict):
    scenario = asosa.Setting.scenario

    def constant_costs(setting, count=4, seed=0, case="corrected"):
        unit_cost, room = 0.2 if cheap else 200, {} if settles or case == "corrected" else {"capacity": 1}
        return fedpact.load(scenario(setting, count, seed, case), owners(*[unit_cost] * count, **room))

    monkeypatch.setattr(asosa.Setting, "scenario", constant_costs)
    assert verdicts_of(tmp_path, "p2-fig7") == [verdict, verdict]


@pytest.mark.usefixtures("no_files")
@pytest.mark.parametrize(("good", "verdict"), [({-10, 10}, YES), ({10}, CORRECTED), (set(), NO)])
def test_fig4_can_come_out_each_way(tmp_path, monkeypatch, good, verdict):
    def staff(count, workers):
        if workers.fatigue_steepness in good:
            return None, None, np.full(40, 1.03 if workers.policy == "appo" else 1)
        return None, None, np.arange(1, 41) * (1.33 if workers.policy == "appo" else 1)

    monkeypatch.setattr(learning, "staff", staff)
    assert verdicts_of(tmp_path, "p2-fig4") == [verdict] * 3


def test_the_point_of_eq_24_is_never_stable_and_the_check_would_see_it_if_it_were(monkeypatch):
    rng, mixes = np.random.default_rng(0), 0
    for sigma, cost in rng.uniform(0.1, 1, (300, 2, 2)):
        found = privacy_game._stable_by_conditions(sigma, cost, rng.uniform(0.01, 0.3), 24, swapped=True)[1]
        if "the point (0." in found and "0.00" not in found.partition("the point")[2]:
            mixes += 1
            assert found.endswith("not stable")
    assert mixes > 10

    parameters = [1.23, 0.74], [0.645, 0.835], 0.344
    assert not privacy_game._stable_by_conditions(*parameters, 24, swapped=True)[0]
    monkeypatch.setattr(privacy_game, "_stable", lambda game: [point.shares for point in equilibria(game)])
    assert privacy_game._stable_by_conditions(*parameters, 24, swapped=True)[0]


def test_the_claims_on_stability_can_hold():
    assert privacy_game._stable_by_conditions([1.2, 0.3], [0.02, 0.27], 0.121, 23, swapped=False)[0]
    fixed_pool = Game([1, 2], [1, 0.5], 10, pool_scale=7.5, loss_floor=1, noise_weight=0)
    assert privacy_game._no_pure_state_is_stable(fixed_pool).as_printed
