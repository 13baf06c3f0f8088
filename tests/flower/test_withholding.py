"""Which models reach an owner who does not train."""

from contextlib import nullcontext

import pytest
from cohorts import DirectNodes, deployed, named, serve
from helpers import digit_owners

from fedpact.flower.consents import ACCEPTANCE
from fedpact.flower.messages import REFUSED, note, pack_note
from fedpact.flower.withholding import stopped_owners
from fedpact.ledger.records import AT_LIMIT, Round
from fedpact.publisher.runner import Runner
from fedpact.report.run import write_report

REASONS = {".": None, "r": f"{REFUSED}it chose to", "l": AT_LIMIT, "s": "no update came within the timeout"}


@pytest.mark.parametrize(
    ("rounds", "is_stopped"),
    [("....", 0), ("r", 1), ("..r", 0), ("..rr", 1), (".sr", 1), (".l", 1), ("ss.ss", 0), (".sss", 1), ("sss.", 1)],
)
def test_who_is_sent_no_more(rounds, is_stopped):
    played = [
        Round(number=number, asked=(0, 1), dropped={1: REASONS[letter]} if REASONS[letter] else {})
        for number, letter in enumerate(rounds, 1)
    ]
    assert stopped_owners(played) == ({1} if is_stopped else set())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shares_model", "aggregation", "sent"),
    [(False, "local", {"C": 1, "D": 0}), (False, "secure", {"C": 1, "D": 0}), (True, "local", {"C": 2, "D": 0})],
)
def test_no_model_goes_to_an_owner_who_has_not_accepted_or_who_refuses(tmp_path, shares_model, aggregation, sent):
    changes = {"publisher.shares_model": shares_model, "privacy.aggregation": aggregation}
    scenario, models = named(digit_owners(**changes)), dict.fromkeys("ABCD", 0)

    def tamper(name, request, reply):
        models[name] += bool(request.array_records)
        is_willing = name in "AB" or (name == "C" and note(request, ACCEPTANCE) is not None)
        return reply if is_willing else pack_note("refusal", "it chose to")

    clients = deployed(tmp_path, scenario)
    runner = Runner(scenario, tmp_path / "fed/run")
    run = runner.carry_out(nullcontext(DirectNodes(runner, clients, tamper)), write_report)
    assert {name: models[name] for name in "CD"} == sent
    assert [(owner.rounds, owner.amount) for owner in run.owners] == [(6, 60), (6, 60), (0, 0), (0, 0)]
    assert [owner.epsilon for owner in run.owners[2:]] == [0, 0]


@pytest.mark.slow
def test_owners_who_are_sent_no_more_do_not_hold_up_the_others(tmp_path):
    scenario = named(digit_owners(**{"publisher.shares_model": False, "privacy.aggregation": "local"}))

    def tamper(name, request, reply):
        return reply if name == "A" or request["facts"]["round"] < 3 else pack_note("limit", "")

    run = serve(tmp_path, scenario, deployed(tmp_path, scenario), tamper)
    assert [(owner.rounds, owner.amount) for owner in run.owners] == [(6, 60), (2, 20), (2, 20), (2, 20)]
