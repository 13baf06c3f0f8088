import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from fedpact import InputError
from fedpact.hub import tickets
from fedpact.standing.invitations import HubInvitation
from fedpact.standing.post import FileName

ONE = HubInvitation("fl.example.org:9092", bytes(range(16)).hex(" ", 2), "North", "ab" * 16)


@given(st.text(min_size=1, max_size=30), st.binary(min_size=32, max_size=32))
def test_a_line_holds_any_name_and_survives_a_shell_and_a_mail_program(name, raw):
    invitation = HubInvitation("fl.example.org:9092", raw[:16].hex(" ", 2), name, raw[16:].hex())
    line = invitation.line
    assert shlex.split(line) == [line] and line.isascii()
    assert HubInvitation.read(f" {line[:40]}\n{line[40:]}\n") == invitation


def test_a_line_is_short_and_any_slip_in_it_is_found():
    assert len(ONE.line) < 100 and ONE.secret not in repr(ONE)
    for place, letter in enumerate(ONE.line):
        for wrong in ("", "2" if letter != "2" else "3"):
            with pytest.raises(InputError, match="Copy the whole line"):
                HubInvitation.read(ONE.line[:place] + wrong + ONE.line[place + 1 :])


@pytest.mark.parametrize(
    "name",
    [
        "../offer.json",
        "/offer.json",
        "code/../../x.py",
        "pretrained/..",
        "pretrained/a/../../b",
        "pretrained/a\\b",
        "acceptance.json",
        "bid-north-1234.json",
        "offer.json\n",
        "C:offer.json",
        "",
    ],
)
def test_a_hub_cannot_name_a_file_outside_an_owners_folder_or_one_of_the_owners_own(name):
    names = TypeAdapter(FileName)
    assert names.validate_python("code/models/own.py")
    with pytest.raises(ValidationError):
        names.validate_python(name)


def test_a_ticket_is_good_once_briefly_and_only_where_it_was_given(monkeypatch):
    desk = tickets.Tickets()
    first, second = desk.issue(), desk.issue()
    assert not any(map(desk.take, [tickets.Tickets().issue(), "", "é-é", f"9{first}"]))
    assert desk.take(first) and not desk.take(first)
    monkeypatch.setattr(desk, "_now", lambda: 200.0)
    assert not desk.take(first) and not desk.take(second) and desk.take(desk.issue())
