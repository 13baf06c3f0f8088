"""Secure aggregation in a plan and a simulation."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import DIGITS, digit_owners, payouts, stop_after, training_run

import fedpact
from fedpact.algorithms.sgd.algorithm import GradientDescent
from fedpact.federation.rounds import Federation
from fedpact.ledger.database import Ledger
from fedpact.privacy.accounting import gaussian_epsilon
from fedpact.scenario.job import Job

pytestmark = pytest.mark.slow


def first_steps(scenario, count):
    """The model's change in round 1 under so many seeds, and the run."""
    run = training_run(scenario)
    owners, task, steps = run.simulated_owners(), run.algorithm.task, []
    for seed in range(count):
        algorithm = GradientDescent(task.spec, run.contract.training, run.contract.owners, task)
        Federation(algorithm).play(replace(owners, seed=seed))
        steps.append(algorithm.server.parameters - task.learner.initial())
    return torch.stack(steps).double(), run


@pytest.mark.parametrize("unit", ["record", "client"])
@pytest.mark.parametrize("colluders", [1, 2, 7])
def test_the_joined_update_has_the_noise_of_its_formula(unit, colluders):
    changes = {"market.owners.A.agreed_tier": "strict", "market.owners.B.agreed_samples": 40, "payments.audit": "off"}
    scenario = digit_owners(**changes, **{"privacy.unit": unit, "privacy.colluders": colluders})
    steps, run = first_steps(scenario, 30)
    # Worked out from DP-SGD's own definition, and not by the code under test.
    alone = [4 * o.noise.sigma / o.samples if unit == "record" else o.noise.sigma for o in run.contract.owners]
    expected = math.sqrt(4 / max(1, 4 - colluders)) / sum(1 / deviation for deviation in alone)
    assert float(steps.var(dim=0).mean().sqrt()) == pytest.approx(expected, rel=0.03)
    sigmas = [owner.noise.sigma for owner in run.contract.owners]
    steps = [owner.noise.local_steps for owner in run.contract.owners]
    assert Job(scenario).design.profile([100, 40, 100, 100], sigmas, steps).noise == pytest.approx(expected)


def test_equal_owners_move_the_model_as_under_local_noise():
    faint = {"privacy.tiers.open": {"name": "open", "sigma": 1e-4}, "training.local_steps": 1, "payments.audit": "off"}
    secure, local = (
        first_steps(digit_owners(**faint, **{"privacy.aggregation": kind}), 1)[0] for kind in ("secure", "local")
    )
    assert torch.allclose(secure, local, atol=1e-4)
    assert secure.norm() > 0.1


def test_a_tier_allows_for_the_spare_attempts_and_a_drop_out_uses_one(tmp_path):
    run = fedpact.run(digit_owners(**{"cheats.D": "drop-out"}), tmp_path)
    sigma = run.plan.privacy.tiers[0].sigma
    assert gaussian_epsilon(sigma, 1e-5, 6 + 3) == pytest.approx(8, rel=1e-4)
    assert [owner.epsilon for owner in run.owners] == [gaussian_epsilon(sigma, 1e-5, sent) for sent in (7, 7, 7, 3)]
    assert [owner.amount for owner in run.owners] == [60, 60, 60, 30]
    cohorts = [[attempt.cohort for attempt in round_.attempts] for round_ in Ledger(tmp_path).read().rounds]
    assert cohorts[0] == [(0,), (1,), (2,), (3,)]
    assert cohorts[2:5] == [[(0, 1, 2, 3)], [(0, 1, 2, 3), (0, 1, 2)], [(0, 1, 2), (3,)]]
    assert fedpact.verify(tmp_path).ok


def test_without_spare_attempts_training_ends_early_and_honest_owners_keep_their_pay(tmp_path):
    run = fedpact.run(digit_owners(**{"cheats.D": "drop-out", "privacy.spare_attempts": 0}), tmp_path)
    assert max(owner.epsilon for owner in run.owners) == pytest.approx(8, rel=1e-4)
    assert [owner.amount for owner in run.owners[:3]] == [60] * 3
    assert any("spare_attempts" in note for note in run.notes)


@pytest.mark.parametrize("cheat", ["extra-noise", "zeros", "replay"])
def test_open_rounds_catch_cheats(cheat, tmp_path):
    run = fedpact.run(digit_owners(**{"cheats.B": cheat, "privacy.open_rounds": 0.3}), tmp_path)
    assert {flag.name for flag in run.flags} == {"B"}


def test_only_open_rounds_leave_evidence_and_contributions(tmp_path):
    scenario = digit_owners(**{"payments.valuation": "shapley", "cheats.C": "flipped-labels"})
    with pytest.raises(KeyboardInterrupt):
        fedpact.run(scenario, tmp_path / "broken", progress=stop_after(3))
    run = fedpact.run(scenario, tmp_path / "broken")
    rounds = Ledger(run.folder).read().rounds
    assert [round_.number for round_ in rounds if round_.evidence or round_.contributions] == [1, 4]
    assert min(run.owners, key=lambda owner: owner.contribution).name == "C"
    assert run.head == fedpact.run(scenario, tmp_path / "whole").head
    assert payouts(tmp_path / "broken") == payouts(tmp_path / "whole")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"training.local_steps": 2}, "a record has moved the model"),
        ({"privacy.tiers.strict.local_steps": 2}, "a record has moved the model"),
        ({"training.algorithm": "scaffold"}, "every single update"),
        ({"privacy.colluders": 0}, "colluders"),
        ({"privacy.open_rounds": 0, "payments.valuation": "shapley"}, "open rounds"),
    ],
)
def test_what_is_not_sound_is_refused(changes, reason):
    with pytest.raises(fedpact.InputError, match=reason):
        digit_owners(**changes)


def test_a_plan_with_local_noise_says_what_secure_aggregation_would_gain():
    owners = [{"name": str(place), "agreed_samples": 120, "agreed_tier": "strict"} for place in range(10)]
    agreed = {"market.solver": "agreed", "market.owners": owners}
    local, secure = (
        fedpact.plan(fedpact.load(DIGITS, agreed | {"privacy.aggregation": kind})) for kind in ("local", "secure")
    )
    gained = secure.forecast.accuracy - local.forecast.accuracy
    assert gained > 0.02
    assert local.privacy.if_secure.accuracy == pytest.approx(gained, rel=1e-3)
    assert local.privacy.if_secure.noise == pytest.approx(np.sqrt(44 / 40 / 9 / (0.95 + 0.05 / 9)))
