"""Contracts that run at once, and an account over time."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from helpers import cli
from hypothesis import given, settings
from hypothesis import strategies as st

import fedpact
from fedpact import InputError
from fedpact.home import Home
from fedpact.owner.account import APPRAISAL, Account, LimitError, Use
from fedpact.owner.account_file import StoredAccount
from fedpact.owner.budget import prospect
from fedpact.privacy import Noise, gaussian_epsilon

NOISE = Noise("record", 5.0, 1, 1, 1e-5, 1, 0.3)


def after(releases):
    return gaussian_epsilon(5, 1e-5, releases)


def job(name, rounds):
    return Use(name, f"for {name}", NOISE, after(rounds) * 1.00001, planned={1.0: rounds})


def with_room_for(releases, home=None):
    account = Account(home or Home.current())
    account.set_limit(after(releases) * 1.00001, None)
    return account


def give(account, use, rounds):
    for _ in range(rounds):
        account.release(use, str(account.rounds(use.contract)), lambda: b"update")


def test_what_is_reserved_is_kept_from_all_others_until_it_is_freed():
    account, first = with_room_for(6), job("first", 4)
    account.reserve(first)
    give(account, first, 1)
    account.reserve(first)
    shown = fedpact.account()
    assert (shown.epsilon, shown.reserved) == pytest.approx((after(1), after(4) - after(1)))
    assert shown.epsilon + shown.reserved + shown.free == pytest.approx(shown.limit)
    assert [(one.contract, one.releases) for one in shown.reservations] == [("first", 3)]
    assert "Reserved for" in cli("account").stdout
    assert prospect(account, job("second", 3)).rounds_that_fit == 2
    assert account.epsilon_with(job("second", 3)) == pytest.approx(after(7))
    with pytest.raises(InputError, match="spent and reserved"):
        account.reserve(job("second", 3))
    give(account, job("unreserved", 3), 2)
    for use in (job("unreserved", 3), Use("first", APPRAISAL, NOISE)):
        with pytest.raises(LimitError, match="reserved"):
            account.release(use, "more", lambda: b"")
    with pytest.raises(InputError, match="No contract 'frist'"):
        fedpact.account(free="frist")
    assert fedpact.account(free="first").reserved == 0
    account.reserve(job("second", 3))


def test_a_lower_max_epsilon_reserves_less_and_no_noise_fits_no_limit():
    account = with_room_for(3)
    account.reserve(replace(job("long", 50), max_epsilon=after(2) * 1.00001))
    account.reserve(job("short", 1))
    with pytest.raises(InputError, match="past its limit"):
        account.reserve(Use("bare", "", None, planned={1.0: 1}))


def test_another_mix_of_shares_cannot_starve_the_next_job():
    account, mixed = with_room_for(4), replace(job("mixed", 2), planned={1.0: 1, 0.25: 4})
    account.reserve(mixed)
    account.reserve(job("next", 2))
    for number, share in enumerate([1.0, 1.0, *[0.25] * 4]):
        with suppress(LimitError):
            account.release(replace(mixed, share=share), str(number), lambda: b"")
    give(account, job("next", 2), 2)
    assert fedpact.account().epsilon == pytest.approx(after(4))


def _takes(name):
    try:
        Account(Home.current()).reserve(job(name, 2))
    except InputError:
        return False
    return True


def test_threads_that_accept_at_once_share_the_room():
    with_room_for(6)
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(_takes, "abcdefgh")) == 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="a new interpreter would take seconds")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_processes_that_accept_at_once_share_the_room():
    account, children = with_room_for(4), []
    for name in "abcde":
        if (child := os.fork()) == 0:
            try:
                os._exit(_takes(name))
            finally:
                os._exit(9)
        children.append(child)
    assert sorted(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children) == [0, 0, 0, 1, 1]
    assert len(account.standing()[1].open) == 2


@pytest.mark.slow
@settings(max_examples=12)
@given(
    st.lists(
        st.tuples(st.sampled_from(["accept", "accept", "ask", "ask", "end"]), st.integers(1, 4)),
        min_size=8,
        max_size=14,
    )
)
def test_in_any_order_a_job_is_refused_only_for_lack_of_room_and_never_once_accepted(tmp_path_factory, steps):
    account, spent, kept = with_room_for(5, Home(tmp_path_factory.mktemp("home"))), dict.fromkeys(range(5), 0), set()
    for step, size in steps:
        use, room = job(str(size), size), 5 - sum(n if n in kept else made for n, made in spent.items())
        if step == "end":
            account.free(use.contract)
            kept.discard(size)
        elif step == "accept" and (size in kept or size - spent[size] <= room):
            account.reserve(use)
            kept.add(size)
        elif step == "ask" and spent[size] < size and (size in kept or room):
            give(account, use, 1)
            spent[size] += 1
        else:
            with pytest.raises((InputError, LimitError)):
                account.reserve(use) if step == "accept" else give(account, use, 1)


def test_a_year_has_the_last_365_days_what_is_reserved_and_what_has_no_date():
    account, now = Account(Home.current()), datetime.now(UTC)
    times = [(now - timedelta(days=days)).isoformat(timespec="seconds") for days in (400, 366, 366, 364)]
    made = [
        {"id": str(place), "time": time, "contract": "old", "purpose": "", "noise": NOISE}
        for place, time in enumerate([*times, None])
    ]
    account.merge(StoredAccount(id="other", releases=made))
    shown = fedpact.account()
    assert (shown.epsilon, shown.epsilon_year) == pytest.approx((after(5), after(2)))
    assert [day.epsilon for day in shown.days] == pytest.approx([after(2), after(4), after(5)])
    assert times[0][:10] in cli("account").stdout
    assert account.year_with(job("first", 2)) <= after(5) * 1.00001
    account.reserve(job("first", 2))
    assert account.year_with(job("second", 2)) == pytest.approx(after(6))
    assert account.year_with(job("second", 1)) <= after(5) * 1.00001 < account.year_with(job("second", 2))
