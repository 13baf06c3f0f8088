"""A model that nothing could score has no accuracy, and so neither a gain nor a loss."""

import pytest
from helpers import small

import fedpact
from fedpact.experiments import compare, stress, sweep
from fedpact.experiments.documents import comparison_document, stress_document
from fedpact.experiments.dry_run import DryRunResult
from fedpact.papers.mechanism.solvers import ExactPlan


@pytest.fixture(autouse=True)
def unscored(monkeypatch):
    def dry_run(scenario, task):
        pay = dict.fromkeys(task.contract.names, 1.0)
        return DryRunResult(None, None, 0.0, dict.fromkeys(("papers", "blend", "contribution"), pay), set())

    for module in (compare, stress, sweep):
        monkeypatch.setattr(module, "dry_run", dry_run)


def test_compare_says_that_the_gain_is_unknown(monkeypatch):
    monkeypatch.setattr(compare, "_mechanisms", lambda *_: {"exact": ExactPlan()})
    monkeypatch.setattr(compare, "best_false_bid", lambda *_: 0.0)
    result = fedpact.compare(small(privacy=False), seeds=1, train=True)
    (row,) = result.mechanisms
    assert (row.accuracy, row.publisher_utility, row.welfare, row.losers) == (None, None, None, ())
    assert row.total_pay.mean > 0
    assert "no score" in " ".join(comparison_document(result).notes)


def test_stress_counts_no_loss_of_score():
    result = fedpact.stress(small(privacy=False), seeds=1)
    assert {cheat.accuracy_lost for cheat in result.cheats} == {None}
    assert {row[-1] for row in stress_document(result).sections[1].blocks[0].rows} == {"–"}


def test_a_sweep_leaves_the_cell_empty():
    (cell,) = fedpact.sweep(small(privacy=False), {"publisher.value": [9000]}, train=True).cells
    assert (cell.error, cell.accuracy, cell.paid) == (None, None, cell.owners)
