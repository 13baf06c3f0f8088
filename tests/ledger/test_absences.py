"""What the ledger and an account hold for an owner who is away."""

from types import SimpleNamespace

import numpy as np
import pytest
from helpers import table_owners, training_run

import fedpact
from fedpact.errors import FedpactError
from fedpact.flower.channels import GridChannel
from fedpact.flower.grid import Nodes, RoundLimits
from fedpact.flower.withholding import forfeiting_owners
from fedpact.home import Home
from fedpact.ledger import journal
from fedpact.ledger.payouts import settle
from fedpact.ledger.records import Attempt, Round
from fedpact.owner.account import Account, Use
from fedpact.privacy import Noise

USE = Use("one", "training", Noise("record", 5, 1, 1, 1e-5, 1, 1))


@pytest.mark.parametrize("before_a_crash", [False, True])
def test_an_owner_who_is_not_connected_spends_nothing_unless_it_was_asked_before(tmp_path, monkeypatch, before_a_crash):
    run = training_run(table_owners(**{"privacy.aggregation": "local"}))
    consents = SimpleNamespace(shares_model=True, request=lambda owner: None)
    monkeypatch.setattr("fedpact.flower.grid.Consents", lambda folder: consents)
    monkeypatch.setattr(Nodes, "check_quorum", lambda *_: None)
    if before_a_crash:
        journal.note_attempts(tmp_path, 1, 0, [Attempt(cohort=(0, 1, 2), query="sums", declined=(2,))])
    nobody, keys = GridChannel(SimpleNamespace(get_nodes=list)), {name: name.encode() for name in "ABC"}
    round_ = run.federation.play(Nodes(nobody, run.contract, keys, RoundLimits(0.01, 1), lambda: None, tmp_path))
    epsilons = np.array(settle(run.contract, [round_]).epsilons)
    assert (epsilons > 0).tolist() == [before_a_crash, before_a_crash, False]


def test_an_owner_who_sends_nothing_for_over_a_quarter_of_the_rounds_forfeits_the_model():
    rounds = [Round(number=n, asked=(0, 1, 2), declined=(1, 2) if n < 3 else (2,)) for n in (1, 2, 3)]
    assert forfeiting_owners(rounds, 8) == {2}


@pytest.mark.parametrize(("end", "spent"), [(KeyboardInterrupt, 1), (ValueError, 2)])
def test_a_crash_before_an_answer_is_kept_costs_nothing_but_a_failure_does(tmp_path, end, spent):
    account, checks = Account(Home(tmp_path)), []

    def cut_short():
        raise end

    with pytest.raises(end):
        account.release(USE, "round 1", cut_short, lambda: checks.append(1))
    assert account.release(USE, "round 1", lambda: b"made", lambda: checks.append(1)) == b"made"
    assert account.release(USE, "round 1", lambda: b"another") == b"made"
    assert (account.rounds("one"), len(checks)) == (spent, spent)


def test_two_answers_never_leave_for_one_release(tmp_path):
    account = Account(Home(tmp_path))
    with pytest.raises(FedpactError, match="Another process"):
        account.release(USE, "round 1", lambda: account.release(USE, "round 1", lambda: b"first") + b" and second")
    assert (account.release(USE, "round 1", lambda: b"third"), account.rounds("one")) == (b"first", 1)


@pytest.mark.slow
def test_verify_counts_only_those_who_are_paid(tmp_path):
    run = fedpact.run(table_owners(**{"cheats.B": "zeros", "payments.valuation": "shapley"}), tmp_path)
    check = fedpact.verify(tmp_path)
    assert (check.ok, check.owners, check.paid, run.withheld) == (True, 2, 120, 60)
    assert "paid nothing: B." in check.notes[-1]
    assert "untrained model" in (tmp_path / "report.html").read_text(encoding="utf-8")
