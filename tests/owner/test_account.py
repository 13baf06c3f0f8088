"""One account for a data file, over all the contracts that it is used under."""

import shutil

import pytest
from cohorts import accepted
from helpers import ROOT, cli, cli_json, digit_owners
from opacus.accountants import PRVAccountant

import fedpact
from fedpact.owner.account import Account, LimitError, Use, beside
from fedpact.owner.budget import open_account, warn_of_copies
from fedpact.owner.files import read_owner
from fedpact.privacy import Noise, gaussian_epsilon

RECORD = Noise("record", 1.5, 10, 1, 1e-5, 0.25, 0.3)


@pytest.fixture
def data(tmp_path):
    (tmp_path / "north.csv").write_text("x,label\n1,0\n2,1\n")
    return tmp_path / "north.csv"


def spend(data, contract, noise, rounds):
    for number in range(rounds):
        Account(beside(data)).release(Use(contract, f"for {contract}", noise), str(number), lambda: b"update")


@pytest.mark.filterwarnings("ignore")
def test_contracts_with_other_settings_add_up_as_in_opacus(data):
    spend(data, "one", RECORD, 2)
    spend(data, "two", Noise("record", 3.0, 5, 1.0, 1e-6, 0.1, 1.0), 4)
    spend(data, "three", Noise("client", 12.0, 1, 1.0, 1e-5, 1, 1.0), 1)  # one record moves it by twice its bound
    accountant = PRVAccountant()
    accountant.history = [(1.5, 0.25, 20), (3.0, 0.1, 20), (6.0, 1 - 1e-9, 1)]
    shown = cli_json("account", data)
    assert shown["epsilon"] == pytest.approx(accountant.get_epsilon(1e-5, eps_error=0.005), abs=0.015)
    assert [(entry["purpose"], entry["releases"]) for entry in shown["spending"]] == [
        ("for one", 2),
        ("for two", 4),
        ("for three", 1),
    ]
    assert shown["spending"][2]["epsilon"] == pytest.approx(gaussian_epsilon(6, 1e-5))


def test_the_lifetime_limit_stops_any_contract_and_a_release_without_noise(data):
    fedpact.account(data, limit=RECORD.epsilon(3) * 1.001)
    spend(data, "one", RECORD, 2)
    with pytest.raises(LimitError, match="lifetime"):
        spend(data, "two", RECORD, 2)
    with pytest.raises(LimitError):
        spend(data, "three", None, 1)
    assert fedpact.account(data).epsilon == pytest.approx(RECORD.epsilon(3))


def test_after_a_release_without_noise_no_epsilon_holds(data):
    spend(data, "one", None, 1)
    assert fedpact.account(data).epsilon is None
    assert "without noise" in cli("account", data).stdout


def owner_file(tmp_path, name, **keys):
    text = (ROOT / "tests/stored/format-2/owner.toml").read_text(encoding="utf-8")
    (tmp_path / name).write_text(
        "".join(f'{key} = "{value}"\n' for key, value in keys.items()) + text, encoding="utf-8"
    )
    return tmp_path / name


def test_an_owner_is_told_before_it_joins_that_a_contract_does_not_fit(tmp_path):
    path = accepted(tmp_path, digit_owners(**{"privacy.spare_attempts": 0, "training.rounds": 4}))["A"]
    data = path.with_name("data.npz")
    whole = fedpact.account(path, data=data).contract
    assert (whole.rounds, whole.fits) == (4, True)
    assert 0 < fedpact.account(path, data=data, limit=0.8 * whole.epsilon).contract.rounds_that_fit < 4
    refused = cli("join", path, "--data", data, "--accept")
    assert (refused.exit_code, "past its limit" in refused.stderr) == (2, True)
    lowered = refused.stderr.split("max_epsilon = ")[1].strip().rstrip(".")
    path.write_text(path.read_text(encoding="utf-8").replace("max_epsilon = ", f"max_epsilon = {lowered} # "), "utf-8")
    assert fedpact.account(path, data=data).contract.fits


def test_a_file_that_names_a_fresh_account_does_not_get_round_the_datas_own(data, tmp_path):
    spend(data, "one", RECORD, 2)
    shown = fedpact.account(owner_file(tmp_path, "owner.toml", account="fresh.sqlite"), data=data)
    assert (shown.path, shown.epsilon) == (beside(data), RECORD.epsilon(2))


def test_an_old_account_migrates_and_merges_once(data, tmp_path):
    old = shutil.copy(ROOT / "tests/stored/format-1/account.sqlite", tmp_path)
    spend(data, "one", RECORD, 1)
    merged = [fedpact.account(data, merge=[old]) for _ in range(2)]
    assert merged[0] == merged[1]
    assert [entry.releases for entry in merged[0].spending] == [1, 1]
    assert merged[0].epsilon > max(RECORD.epsilon(1), fedpact.account(old).epsilon)


def test_a_damaged_account_is_never_to_be_restored(data):
    beside(data).write_bytes(b"not a database, but long enough to be read as one" * 9)
    result = cli("account", data)
    assert (result.exit_code, "would forget spent" in result.stderr) == (2, True)


def test_a_copy_of_the_data_is_noticed(data, tmp_path, caplog):
    data.write_text(str(tmp_path))
    spend(data, "one", RECORD, 1)
    copy = shutil.copy(data, tmp_path / "copy.csv")
    for path in (data, data, copy):
        warn_of_copies(path, Account(beside(path)))
    assert caplog.text.count("`merge=`") == 1


def test_a_contracts_count_outlives_its_data_file_and_shows_in_the_datas_account(data, tmp_path):
    path, other = owner_file(tmp_path, "owner.toml", account="named.sqlite"), shutil.copy(data, tmp_path / "saved.txt")
    account, use = open_account(read_owner(path, data))
    for number in range(4):
        account.release(use, str(number), lambda: b"update")
    assert fedpact.account(data).epsilon == fedpact.account(tmp_path / "named.sqlite").epsilon == use.noise.epsilon(4)
    with pytest.raises(LimitError, match="max_epsilon"):
        open_account(read_owner(path, other))[0].release(use, "5", lambda: b"update")
