import itertools
from decimal import Decimal

import numpy as np
import pytest
import torch
from helpers import payouts, small
from hypothesis import given
from hypothesis import strategies as st

import fedpact
from fedpact.algorithms.sgd.audits.coalitions import Coalitions
from fedpact.algorithms.sgd.task import LearningTask
from fedpact.algorithms.shapley import exact_shapley, leave_one_out, sampled_shapley
from fedpact.contract import Contract, OwnerContract, Pay
from fedpact.ledger.payouts import settle
from fedpact.ledger.records import Contribution, Round
from fedpact.ledger.statements import statements
from fedpact.scenario.job import Job

GAMES = {
    "gloves": (lambda m: np.minimum(m[:, :2].sum(axis=1), m[:, 2]), [1 / 6, 1 / 6, 2 / 3]),
    "airport": (lambda m: (m * [8, 11, 13, 18]).max(axis=1), [2, 3, 4, 9]),
    "EEC council of 1958": (lambda m: 1.0 * (m @ [4, 4, 4, 2, 2, 1] >= 12), np.array([14, 14, 14, 9, 9, 0]) / 60),
}


@pytest.mark.parametrize("name", GAMES)
def test_textbook_games(name):
    worth, known = GAMES[name]
    assert exact_shapley(worth, len(known)).values == pytest.approx(known)


@pytest.mark.slow
@given(st.integers(1, 5), st.integers(0, 10**6))
def test_shapley_is_the_mean_over_all_orders_and_meets_the_axioms(players, seed):
    table = np.random.default_rng(seed).normal(size=(2**players, 3))

    def worth(members):  # then come two alike players, and a null one
        return table[members[:, :players] @ 2 ** np.arange(players), members[:, players : players + 2].sum(axis=1)]

    values = exact_shapley(worth, players + 3).values
    assert values.sum() == pytest.approx(table[-1, 2] - table[0, 0])
    assert values[-3] == pytest.approx(values[-2])
    assert values[-1] == 0
    if players <= 2:
        orders = [np.array(order) for order in itertools.permutations(range(players + 3))]
        gains = [worth((order <= order[0])[None]) - worth((order < order[0])[None]) for order in orders]
        assert values[0] == pytest.approx(np.mean(gains))


def test_leave_one_out():
    assert leave_one_out(GAMES["airport"][0], 4).values.tolist() == [0, 0, 0, 5]


def test_sampled_values_lie_within_their_errors():
    costs = np.arange(1.0, 31)
    known = np.cumsum(1 / np.arange(30, 0, -1))
    found = sampled_shapley(lambda m: (m * costs).max(axis=1), 30, 2000, np.random.default_rng(0))
    assert found.values.sum() == pytest.approx(30)
    assert 0.6 < np.std((found.values - known) / found.errors) < 1.5


@pytest.mark.parametrize("model", ["linear", "mlp", "cnn"])
def test_batched_coalitions_equal_models_loaded_one_by_one(model):
    task = LearningTask(Job(small({"training.model": model})).task)
    learner, rows = task.learner, task.public(50)
    start, steps = learner.initial(), torch.randn(3, learner.size, generator=torch.Generator().manual_seed(0)) / 20
    members = np.array(list(itertools.product([False, True], repeat=3)))
    found = Coalitions(learner, start, steps, rows.features, lambda outputs: np.square(outputs).mean(axis=(1, 2)))(
        members
    )
    for coalition, value in zip(members, found, strict=True):
        learner.module.load_state_dict(learner.named(start + steps[coalition].sum(dim=0)))
        assert value == pytest.approx(learner.module(rows.features).square().mean().item(), rel=1e-4)


@pytest.mark.parametrize(("currency", "clients"), [("JPY", 4), ("KWD", 14)])
@pytest.mark.slow
def test_a_run_pays_by_contribution(tmp_path, currency, clients):
    names, settings = "ABCDEFGHIJKLMN"[:clients], {"payments.rule": "contribution", "payments.audit": "off"}
    costs = {f"market.owners.{name}.unit_cost": 0.4 for name in names}
    scenario = small(settings | costs | {"currency": currency, "cheats": {"A": "zeros", "B": "flipped-labels"}}, names)
    run = fedpact.run(scenario, tmp_path)
    idle, harmful, *honest = run.owners
    assert (idle.contribution, idle.data_pay, harmful.data_pay) == (0, 0, 0)
    assert harmful.contribution < 0 < np.median([owner.data_pay for owner in honest])
    assert (harmful.contribution_error > 0) == (clients > 12)
    task = LearningTask(Job(scenario).task)
    scores = [task.score(task.learner.initial(), task.validation)]
    right = fedpact.load_model(tmp_path).predict(task.data.publisher.features).astype(int) == task.data.publisher.labels
    assert sum(owner.contribution for owner in run.owners) == pytest.approx(right.mean() - scores[0], abs=1e-6)
    assert sum(Decimal(row["amount"]) for row in payouts(tmp_path)) == Decimal(str(run.plan.total_pay))
    assert any("voids the plan's equilibrium" in note for note in run.plan.notes)
    assert fedpact.verify(tmp_path).ok


@pytest.mark.parametrize(
    ("part", "values", "paid"),
    [(0, [1, 0], [250, 750]), (1, [3, 1], [750, 250]), (0.4, [1, -5], [550, 450]), (1, [0, -1], [250, 750])],
)
def test_the_rules_by_hand(part, values, paid):
    owners = [
        OwnerContract(name=name, samples=1, pay=Pay(data=data, guaranteed=round((1 - part) * data)))
        for name, data in (("A", 250), ("B", 750))
    ]
    contract = Contract(currency="USD", decimals=2, training=Job(small()).training, owners=owners, by_contribution=part)
    found = {owner: Contribution(value=value, error=0) for owner, value in enumerate(values)}
    settled = settle(contract, [Round(number=1, asked=(0, 1), contributions=found)])
    assert [payout.amount for payout in settled.payouts] == paid
    why = next(statements(contract, settled, "")).why[0]
    assert ("contribution" in why) == (paid != [250, 750])
