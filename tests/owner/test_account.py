"""One account for a home's people, over all the files and contracts that they are in."""

import math
import threading
from dataclasses import replace

import pytest
from cohorts import accepted, at_home
from helpers import cli, cli_json, digit_owners
from opacus.accountants import PRVAccountant, RDPAccountant

import fedpact
from fedpact.home import Home
from fedpact.owner.account import APPRAISAL, Account, LimitError, Use
from fedpact.owner.budget import account_for, prospect, refuse_unless_it_fits
from fedpact.privacy import Noise, gaussian_epsilon

SAMPLED = Noise("record", 1.5, 10, 1, 1e-5, 0.25, 0.3)
ALL_ROWS = Noise("record", 5.0, 1, 1, 1e-5, 1, 0.3)
CLIENT = Noise("client", 12.0, 1, 1.0, 1e-5, 1, 1.0)  # one row moves it by twice its bound, so σ counts as 6


@pytest.fixture
def account():
    return Account(Home.current())


def spend(account, contract, noise, rounds, **more):
    for number in range(rounds):
        account.release(Use(contract, f"for {contract}", noise, **more), str(number), lambda: b"update")


def given(account, use, shares):
    """Those of `shares` that the account lets out, if they are asked in that order."""
    made = []
    for number, share in enumerate(shares):
        try:
            account.release(replace(use, share=share), str(number), lambda: b"update")
            made.append(share)
        except LimitError:
            pass
    return made


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_contracts_with_other_settings_add_up_as_in_opacus(account):
    spend(account, "one", SAMPLED, 2)
    spend(account, "two", Noise("record", 3.0, 5, 1.0, 1e-6, 0.1, 1.0), 4)
    spend(account, "three", CLIENT, 1)
    renyi, tight = RDPAccountant(), PRVAccountant()
    renyi.history, tight.history = [(1.5, 0.25, 20), (3.0, 0.1, 20), (6.0, 1, 1)], [(1.5, 0.25, 20)]
    shown = cli_json("account")
    assert shown["epsilon"] == pytest.approx(renyi.get_epsilon(1e-5, alphas=[5]), rel=1e-5)
    spending = [(entry["purpose"], entry["releases"]) for entry in shown["spending"]]
    assert spending == [("for one", 2), ("for two", 4), ("for three", 1)]
    assert shown["spending"][0]["epsilon"] == pytest.approx(tight.get_epsilon(1e-5, eps_error=0.005), abs=0.015)
    assert shown["spending"][2]["epsilon"] == pytest.approx(gaussian_epsilon(6, 1e-5))


def test_all_files_share_one_account_and_other_people_have_their_own(tmp_path):
    january, february = tmp_path / "loans_jan.csv", tmp_path / "loans_feb.csv"
    for file in (january, february):
        file.write_text(f"x,label\n{file.stem},0\n")
    assert cli("account", january, "--limit", "8").exit_code == 0
    spend(account_for(Home.current(), january), "one", ALL_ROWS, 3)
    shown = fedpact.account(february)
    assert (shown.limit, shown.epsilon) == (8, gaussian_epsilon(5, 1e-5, 3))
    assert shown.epsilon_replaced == gaussian_epsilon(2.5, 1e-5, 3)
    with pytest.raises(fedpact.InputError, match="no account 'staff'"):
        account_for(Home.current(), february, "staff")
    staff = cli_json("account", "--account", "Staff")
    assert (staff["limit"], staff["epsilon"]) == (None, 0)
    assert str(account_for(Home.current(), february, "staff ").path) == staff["path"]


def test_any_name_is_a_file_of_its_own_in_the_home(account):
    names = ["../up", "/up", "up", "con", "患者", "職員", "a" * 400, "a" * 401, "."]
    paths = {fedpact.account(account=name).path for name in names}
    assert (len(paths), {path.parent for path in paths}) == (len(names), {account.path.parent})
    for name in (" ", "a\nb"):
        with pytest.raises(fedpact.InputError, match="cannot name"):
            fedpact.account(account=name)


def test_the_lifetime_limit_stops_any_contract_and_a_release_without_noise(account):
    fedpact.account(limit=ALL_ROWS.epsilon(3) * (1 + 1e-9))
    spend(account, "one", ALL_ROWS, 2)
    with pytest.raises(LimitError, match="lifetime"):
        spend(account, "two", ALL_ROWS, 2)
    with pytest.raises(LimitError):
        spend(account, "three", None, 1)
    assert fedpact.account().epsilon == pytest.approx(ALL_ROWS.epsilon(3))


def test_a_sampled_contract_needs_a_margin_under_the_lifetime_limit_and_none_under_its_own(account):
    use = Use("one", "", SAMPLED, SAMPLED.epsilon(4), planned={1.0: 4})
    fedpact.account(limit=use.max_epsilon)
    assert prospect(account, use).rounds_that_fit == len(given(account, use, [1] * 5)) == 3
    fedpact.account(limit=use.max_epsilon * 1.15)
    assert (len(given(account, use, [1] * 2)), account.spent_on(use)) == (1, use.max_epsilon)


def test_after_a_release_without_noise_no_epsilon_holds(account):
    spend(account, "one", None, 1)
    shown = fedpact.account()
    assert (shown.epsilon, shown.epsilon_replaced, shown.epsilon_person) == (None, None, None)
    assert "without noise" in cli("account").stdout


def test_a_total_for_a_person_is_given_only_while_every_release_is_for_the_same_persons(account):
    spend(account, "one", replace(ALL_ROWS, owners_per_person=2), 2, person_column="patient")
    spend(account, "two", CLIENT, 1)
    exact = gaussian_epsilon((4 / 5**2 + 1 / 6**2) ** -0.5, 1e-5)
    shown = fedpact.account()
    assert (shown.epsilon, shown.epsilon_person) == (pytest.approx(exact), pytest.approx(exact))
    assert "one person with all of their rows" in " ".join(cli("account").stdout.split())
    for name, column in (("rows", None), ("homes", "household")):
        fedpact.account(account=name, merge=account.path)
        spend(Account(Home.current(), name), "three", ALL_ROWS, 1, person_column=column)
        mixed = fedpact.account(account=name)
        assert (mixed.epsilon > exact, mixed.epsilon_person) == (True, None)
        assert [entry.person_column for entry in mixed.spending] == ["patient", None, column]


def test_where_persons_are_sampled_a_row_that_joins_one_costs_more_than_a_person(account):
    spend(account, "one", SAMPLED, 2, person_column="patient")
    shown = fedpact.account()
    assert shown.spending[0].epsilon == SAMPLED.epsilon(2) < shown.epsilon_person < shown.epsilon
    assert shown.epsilon_replaced == gaussian_epsilon(1.5 / 2, 1e-5, 20)


@pytest.mark.slow
@pytest.mark.parametrize("lowered", [False, True])
def test_a_publisher_cannot_choose_the_mix_of_a_sampled_contracts_shares(lowered):
    noise, kept = replace(SAMPLED, sigma=3.0, local_steps=1), {1.0: 3 if lowered else 5, 0.25: 2}
    use = Use("one", "", noise, noise.epsilon(kept) * 1.0001, planned={1.0: 5, 0.25: 2})
    orders = {"large first": [1.0] * 7 + [0.25] * 3, "small first": [0.25] * 2 + [1.0] * 7, "small": [0.25] * 12}
    accounts = {name: Account(Home.current(), name, create=True) for name in orders}
    assert prospect(accounts["small"], use).rounds == sum(kept.values())
    made = {name: sorted(given(accounts[name], use, order)) for name, order in orders.items()}
    assert made["large first"] == made["small first"] == [0.25] * 2 + [1.0] * kept[1]
    assert len(made["small"]) == sum(kept.values())
    assert noise.epsilon({0.25: 12}) < use.max_epsilon  # so the tight accountant alone would have let all twelve out


def test_where_all_rows_are_taken_any_mix_may_fill_a_contracts_limit(account):
    use = Use("one", "", ALL_ROWS, ALL_ROWS.epsilon(2) * 1.0001, planned={1.0: 1, 0.25: 4})
    assert given(account, use, [0.25] * 9) == [0.25] * 8


def test_an_appraisal_counts_under_its_contracts_limit_and_is_no_round(account):
    account.release(Use("one", f"{APPRAISAL} for Harbour", ALL_ROWS), APPRAISAL, lambda: b"counts")
    use = Use("one", "", ALL_ROWS, ALL_ROWS.epsilon(3) * 1.0001, planned={1.0: 3})
    assert (account.holds("one"), account.rounds("one"), prospect(account, use).rounds) == (True, 0, 2)
    assert account.epsilon_with(use, Use("two", "", ALL_ROWS)) == pytest.approx(ALL_ROWS.epsilon(5))


def test_a_contract_that_does_not_fit_is_refused_with_a_lower_limit_that_does(account):
    use = Use("one", "", ALL_ROWS, planned={1.0: 10})
    fedpact.account(limit=ALL_ROWS.epsilon(4) * 1.01)
    with pytest.raises(fedpact.InputError, match="give 4 of 10 rounds") as refusal:
        refuse_unless_it_fits(account, use)
    lowered = replace(use, max_epsilon=float(str(refusal.value).split()[-1].rstrip(".")))
    assert (prospect(account, lowered).fits, len(given(account, lowered, [1.0] * 10))) == (True, 4)


@pytest.mark.slow
def test_an_owner_is_told_before_it_joins_that_a_contract_does_not_fit(tmp_path):
    path = accepted(tmp_path, digit_owners(**{"privacy.spare_attempts": 0, "training.rounds": 4}))["A"]
    with at_home(path):
        whole = fedpact.account(path.parent).contract
        assert (whole.rounds, whole.fits) == (4, True)
        assert 0 < fedpact.account(path, limit=0.8 * whole.epsilon).contract.rounds_that_fit < 4
        refused = cli("join", path, "--accept")
        assert (refused.exit_code, "past its limit" in refused.stderr) == (2, True)
        lowered = refused.stderr.split("--max-epsilon ")[1].split()[0].rstrip(".")
        with pytest.raises(fedpact.InputError, match="not accepted"):
            fedpact.join(path, max_epsilon=float(lowered))
        assert fedpact.account(path).contract.fits


def test_the_last_request_is_answered_again_at_no_cost_and_a_failure_is_paid_for(account):
    use = Use("one", "", ALL_ROWS)
    assert [account.release(use, "1", answer.encode) for answer in ("first", "second")] == [b"first"] * 2
    with pytest.raises(ZeroDivisionError):
        account.release(use, "2", lambda: b"refused", check=lambda: 1 / 0)
    assert account.rounds("one") == 1
    with pytest.raises(ZeroDivisionError):
        account.release(use, "2", lambda: 1 / 0)
    assert account.rounds("one") == 2


def test_two_at_once_cannot_together_pass_the_limit(account):
    account.set_limit(ALL_ROWS.epsilon(1) * 1.01, None)
    inside, made = threading.Event(), []

    def second():
        inside.wait()
        made.extend(given(Account(Home.current()), Use("two", "", ALL_ROWS), [1.0]))

    def let_the_second_try():
        inside.set()
        other.join(0.3)  # the first has passed its checks, and has written nothing yet

    other = threading.Thread(target=second)
    other.start()
    account.release(Use("one", "", ALL_ROWS), "1", lambda: b"update", let_the_second_try)
    other.join()
    assert (made, [entry.contract for entry in account.entries()]) == ([], ["one"])


@pytest.mark.parametrize("wrong", [{"limit": 0}, {"limit": math.nan}, {"delta": 1}, {"path": "absent.csv"}])
def test_wrong_arguments_are_refused(wrong):
    with pytest.raises(fedpact.InputError):
        fedpact.account(**wrong)
