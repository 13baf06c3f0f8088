"""Accounts that are brought in, and accounts that are damaged. Neither may forget spent ε."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from helpers import ROOT, cli

import fedpact
from fedpact import files
from fedpact.home import Home
from fedpact.owner.account import Account, Use
from fedpact.owner.budget import account_for
from fedpact.privacy import Noise

NOISE = Noise("record", 5.0, 1, 1, 1e-5, 1, 0.3)
STORED = ROOT / "tests/stored"
OLD = STORED / "format-2/open-sale/north/data.csv.account.sqlite"  # an appraisal and a round, whose answer is kept


@pytest.fixture
def account():
    """It has three releases, and a limit of 8."""
    account = Account(Home.current())
    account.set_limit(8, None)
    for number in range(3):
        account.release(Use("one", "for one", NOISE), str(number), lambda: b"update")
    return account


def edit(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)
    return path


def twin_of(account):
    return account.path.parents[1] / "account-twins/default.twin"


def with_noise(**changes):
    return "; ".join(f"UPDATE releases SET noise = json_set(noise, '$.{k}', {v})" for k, v in changes.items())


@pytest.mark.parametrize("old", [STORED / "format-1/account.sqlite", STORED / "format-2/account.sqlite", OLD])
def test_an_old_account_and_its_copy_count_once_and_are_not_changed(account, old, tmp_path):
    copies = [shutil.copy(old, tmp_path / name) for name in ("a #1?.sqlite", "b.sqlite")]
    alone, before = fedpact.account(copies[0]), fedpact.account()
    assert (before.epsilon, "by itself" in alone.warnings[0]) == (NOISE.epsilon(3), True)
    merged = [fedpact.account(merge=copy) for copy in copies]
    assert merged[0] == merged[1]
    assert merged[0].spending == before.spending + alone.spending
    assert merged[0].epsilon > max(before.epsilon, alone.epsilon)
    assert {copy.read_bytes() for copy in copies} == {old.read_bytes()}


def test_two_accounts_of_format_1_with_the_same_requests_are_two(tmp_path):
    first, second = (shutil.copy(STORED / "format-1/account.sqlite", tmp_path / f"{n}.sqlite") for n in "ab")
    edit(second, "UPDATE spent SET sent = x'01'")
    assert [entry.releases for entry in fedpact.account(merge=[first, second]).spending] == [1, 1]


def test_the_account_beside_a_file_is_brought_in_and_its_limit_only_once(tmp_path):
    (data := tmp_path / "north.csv").touch()
    shutil.copy(STORED / "format-2/account.sqlite", tmp_path / "north.csv.account.sqlite")
    assert account_for(Home.current(), data).limit() == (20, 1e-5)
    fedpact.account(data, limit=30)
    shown = fedpact.account(data)
    assert (shown.limit, [entry.releases for entry in shown.spending]) == (30, [1])


def test_an_account_in_a_received_folder_is_only_named(tmp_path):
    (data := tmp_path / "received/rows/north.csv").parent.mkdir(parents=True)
    data.touch()
    (tmp_path / "received/offer.json").touch()
    shutil.copy(STORED / "format-2/account.sqlite", f"{data}.account.sqlite")
    shown = fedpact.account(data)
    assert (shown.spending, shown.limit, "`merge=`" in shown.warnings[0]) == ((), None, True)


@pytest.mark.parametrize(
    "script",
    [
        "UPDATE releases SET steps = -3",
        "UPDATE releases SET steps = -3; " + with_noise(local_steps=-3),
        "UPDATE releases SET steps = -3; " + with_noise(owners_per_person=-3),
        "UPDATE releases SET sigma = -sigma; " + with_noise(sigma="sigma"),
        "UPDATE releases SET rate = 0; " + with_noise(sample_rate=0),
        "UPDATE releases SET sigma = 1e-300; " + with_noise(sigma=1e-300),
        "UPDATE releases SET sigma = 1000",
        "UPDATE releases SET sigma = 'much'",
        "UPDATE releases SET noise = replace(noise, '1e-05', 'NaN')",
        "UPDATE releases SET noise = '[1]'",
        "UPDATE releases SET noise = x'00ff'",
        "UPDATE releases SET purpose = CAST(x'ff' AS TEXT)",
        with_noise(unit="'none'"),
        with_noise(unit="'client'", clip=1e-300, learning_rate=1e-300),
        "ALTER TABLE releases RENAME TO old; CREATE TABLE releases AS SELECT * FROM old UNION ALL SELECT * FROM old",
        "ALTER TABLE releases RENAME TO old; CREATE VIEW releases AS SELECT * FROM old",
        "UPDATE settings SET max_epsilon = -1",
        "UPDATE settings SET max_epsilon = 9e999",
        "UPDATE settings SET max_epsilon = 1, delta = 0",
        "DELETE FROM settings",
        "PRAGMA user_version = 3",
        "PRAGMA user_version = 1",
        "PRAGMA user_version = 0",
    ],
)
def test_an_import_that_cannot_be_true_is_refused_whole(account, script, tmp_path):
    before, wrong = fedpact.account(), edit(shutil.copy(OLD, tmp_path / "wrong.sqlite"), script)
    with pytest.raises(fedpact.InputError, match=r"wrong\.sqlite is damaged"):
        fedpact.account(merge=[OLD, wrong])
    assert fedpact.account() == before


@pytest.mark.parametrize(
    ("theirs", "kept"),
    [("1000, 0.9", (8, 1e-5)), ("2, 0.9", (2, 1e-5)), ("9, 1e-7", (8, 1e-7)), ("NULL, 0.9", (8, 1e-5))],
)
def test_an_import_only_tightens_the_limit(account, theirs, kept, tmp_path):
    other = edit(shutil.copy(OLD, tmp_path / "other.sqlite"), f"UPDATE settings SET (max_epsilon, delta) = ({theirs})")
    shown = fedpact.account(merge=other)
    assert ((shown.limit, shown.delta), shown.epsilon > NOISE.epsilon(3)) == (kept, True)


def test_an_import_cannot_hide_a_release_by_taking_its_id_nor_answer_for_the_owner(account, tmp_path):
    harmless = edit(
        shutil.copy(OLD, tmp_path / "a.sqlite"), "UPDATE releases SET sigma = 1e6; " + with_noise(sigma=1e6)
    )
    assert fedpact.account(merge=[harmless, OLD]).spending[1].epsilon >= fedpact.account(OLD).epsilon
    with closing(sqlite3.connect(harmless)) as database:
        contract, request = database.execute("SELECT contract, request FROM releases WHERE sent NOT NULL").fetchone()
    assert account.release(Use(contract, "", NOISE), request, lambda: b"its own") == b"its own"


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "halved": lambda path: path.write_bytes(path.read_bytes()[:8192]),
    "no database": lambda path: path.write_bytes(b"not a database, but long enough to be read as one" * 9),
    "of format 2": lambda path: shutil.copy(OLD, path),
    "row deleted": lambda path: edit(path, "DELETE FROM releases WHERE rowid = 2"),
    "row changed": lambda path: edit(path, "UPDATE releases SET sigma = 50 WHERE rowid = 2"),
    "noise garbled": lambda path: edit(path, "UPDATE releases SET noise = CAST(x'ff' AS TEXT)"),
    "limit raised": lambda path: edit(path, "UPDATE settings SET max_epsilon = 80"),
    "delta raised": lambda path: edit(path, "UPDATE settings SET delta = 0.9"),
    "table dropped": lambda path: edit(path, "DROP TABLE settings"),
}


@pytest.mark.parametrize("which", ["account", "twin"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_account_spends_nothing_and_is_mended_with_all_that_it_had(account, damage, which):
    before = fedpact.account()
    DAMAGE[damage](account.path if which == "account" else twin_of(account))
    for attempt in (fedpact.account, lambda: account.release(Use("two", "", NOISE), "1", pytest.fail)):
        with pytest.raises(fedpact.InputError, match=r"is damaged.*`repair=True`"):
            attempt()
    assert fedpact.account(repair=True) == before


def test_an_earlier_copy_that_is_put_back_is_noticed(account):
    earlier = account.path.read_bytes()
    account.release(Use("two", "", NOISE), "1", lambda: b"update")
    account.path.write_bytes(earlier)
    refused = cli("account")
    assert (refused.exit_code, "would forget spent" in refused.stderr, "--repair" in refused.stderr) == (2, True, True)
    assert json.loads(cli("account", "--repair", "--json").stdout)["epsilon"] == pytest.approx(NOISE.epsilon(4))


def test_an_account_that_has_lost_both_files_never_begins_anew(account):
    backup = account.path.read_bytes()
    for path in (account.path, twin_of(account)):
        path.unlink()
    for arguments in ({}, {"limit": 8}, {"repair": True}):
        with pytest.raises(fedpact.InputError, match="damaged"):
            fedpact.account(**arguments)
    account.path.write_bytes(backup)
    assert fedpact.account(repair=True).epsilon == NOISE.epsilon(3)


def test_an_account_of_a_later_release_is_not_taken_for_a_damaged_one(account):
    edit(account.path, "PRAGMA user_version = 99")
    for arguments in ({}, {"repair": True}, {"account": "other", "merge": account.path}):
        with pytest.raises(fedpact.InputError, match="Upgrade fedpact"):
            fedpact.account(**arguments)


@pytest.mark.parametrize("full", ["main", "twin"])
def test_a_full_disk_spends_nothing_and_leaves_the_account_sound(account, full, monkeypatch):
    class Full(sqlite3.Connection):
        def execute(self, statement, *values):
            if statement == "BEGIN IMMEDIATE":
                super().execute(f"PRAGMA {full}.max_page_count = 1")  # it cannot grow
            return super().execute(statement, *values)

    before = fedpact.account()
    with monkeypatch.context() as patch:
        patch.setattr(
            "fedpact.owner.account.durable_database",
            lambda path: sqlite3.connect(path, isolation_level=None, factory=Full),
        )
        with pytest.raises(fedpact.InputError, match="disk is full"):
            account.release(Use("two", "a long purpose " * 1000, NOISE), "1", pytest.fail)
    assert fedpact.account() == before


@pytest.mark.parametrize("room", [0, 1, 2])
def test_a_full_disk_leaves_no_half_begun_account(room, monkeypatch):
    written = []

    def write_whole(path, content):
        if len(written) == room:
            raise OSError(28, "No space left on device")
        written.append(files.write_whole(path, content))

    with monkeypatch.context() as patch:
        patch.setattr("fedpact.owner.account.write_whole", write_whole)
        with pytest.raises(fedpact.InputError, match="No space"):
            fedpact.account()
    assert fedpact.account().epsilon == 0
