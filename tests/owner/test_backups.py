"""A home that comes back from an older copy."""

import shutil
import sqlite3
import threading
from contextlib import closing
from dataclasses import replace

import pytest
from cohorts import home_of
from helpers import ROOT, cli
from sales import Lenders

import fedpact
from fedpact import InputError
from fedpact.home import Home
from fedpact.identity import Identity, passphrases
from fedpact.identity.succession import followed
from fedpact.owner.acceptance import awarded_at
from fedpact.owner.account import Account, LimitError, Use
from fedpact.owner.freeze import freeze_of
from fedpact.owner.recount import records_in, recount
from fedpact.privacy import Noise, gaussian_epsilon

STORED = ROOT / "tests/stored/format-3"
USE = Use("one", "a test", Noise("record", 5.0, 1, 1, 1e-5, 1, 0.3), planned={1.0: 5})


@pytest.fixture(autouse=True)
def _passphrase(tmp_path, monkeypatch):
    (tmp_path / "passphrase").write_text("correct horse battery staple\n")
    monkeypatch.setenv("FEDPACT_PASSPHRASE_FILE", str(tmp_path / "passphrase"))


@pytest.fixture
def at(tmp_path, monkeypatch):
    def move(name):
        monkeypatch.setenv("FEDPACT_HOME", str(tmp_path / name))
        return Home.current()

    return move


@pytest.fixture
def home(at):
    Identity.of(home := at("home"))
    fedpact.account(limit=8)
    return home


def spend(home, rounds=1, use=USE, name=None):
    account = Account(home, name)
    for _ in range(rounds):
        account.release(use, str(account.rounds(use.contract)), lambda: b"update")


def assert_frozen(home, why):
    with pytest.raises(LimitError, match="restored"):
        spend(home, use=replace(USE, contract="new"))
    with pytest.raises(InputError, match=why):
        Account(home).reserve(replace(USE, contract="new"))
    assert why in fedpact.account().frozen


def test_a_restored_home_counts_running_contracts_in_full_and_spends_only_once_confirmed(home, at, tmp_path):
    before = Identity.of(home).public
    Account(home).reserve(USE)
    spend(home, 2)
    fedpact.account(account="staff", limit=3)
    (home.folder("node") / "snapshots").mkdir()
    (home.path / "node/snapshots/rows.csv").write_text("secret")
    (home.path / "node/policy.toml").write_text("mine")
    assert cli("backup", tmp_path / "copy").exit_code == 0
    assert b"PRIVATE" not in (tmp_path / "copy").read_bytes() and b"policy" not in (tmp_path / "copy").read_bytes()

    new = at("new")
    assert "--confirm" in cli("restore", tmp_path / "copy").stdout
    assert [path.read_text() for path in (new.path / "node").rglob("*")] == ["mine"]
    assert all(path.stat().st_mode & 0o077 == 0 for path in (new.path, *new.path.rglob("*.key")))
    assert Identity.of(new).public == before and fedpact.account(account="staff").limit == 3
    assert fedpact.account().epsilon == pytest.approx(gaussian_epsilon(5, 1e-5, 5))
    assert_frozen(new, "restored from a backup")
    with pytest.raises(InputError, match="by itself"):
        fedpact.restore(tmp_path / "copy", confirm=True)

    done, now = fedpact.restore(confirm=True), Identity.of(new)
    assert (done.frozen, done.fingerprint) == (None, now.fingerprint)
    assert now.public.mask != before.mask and followed(before, now.successions) == now.public
    with pytest.raises(LimitError):
        spend(new)
    spend(new, use=replace(USE, contract="new"))
    assert fedpact.restore(confirm=True).fingerprint is None and Identity.of(new).public == now.public


def test_restoring_over_a_home_loses_nothing_and_mends_what_is_lost(home, tmp_path):
    spend(home)
    for name in ("kept", "lost", "peers/withdrawn"):
        (home.path / name).parent.mkdir(exist_ok=True)
        (home.path / name).write_text("old")
    fedpact.backup(tmp_path / "copy")
    spend(home, 2)
    fedpact.account(limit=9)
    (home.path / "kept").write_text("new")
    for name in ("lost", "peers/withdrawn", "identity/node.key"):
        (home.path / name).unlink()
    assert fedpact.restore(tmp_path / "copy").files == 2
    assert [(home.path / name).read_text() for name in ("kept", "lost")] == ["new", "old"]
    assert (Account(home).rounds("one"), fedpact.account().limit) == (3, 9)
    assert not (home.path / "peers/withdrawn").exists()

    fedpact.keys(passphrase_file=tmp_path / "passphrase")
    for name in ("accounts/default.sqlite", "account-twins/default.twin"):
        (home.path / name).write_text("damaged")
    fedpact.restore(tmp_path / "copy")
    assert Account(home).rounds("one") == 1 and len(list(home.path.rglob("*.damaged"))) == 2
    assert list(home.path.rglob("*.key")) == []


def test_bad_input_changes_nothing(home, at, tmp_path):
    for file, words in ((home.path / "copy", "inside the home"), (tmp_path / "passphrase", "is no backup")):
        with pytest.raises(InputError, match=words):
            fedpact.backup(file)
    whole, fingerprint = fedpact.backup(tmp_path / "copy").file.read_bytes(), fedpact.keys().fingerprint
    bad = [(whole[:-1], "damaged"), (whole[:40], "damaged"), (whole[:20], "damaged"), (b"", "is no backup")]
    for content, words in (*bad, (whole.replace(b"backup 1", b"backup 2"), "newer fedpact")):
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(InputError, match=words):
            fedpact.restore(tmp_path / "bad")
    assert (fedpact.restore().frozen, fedpact.keys().fingerprint) == (None, fingerprint)
    other = at("other")
    with pytest.raises(InputError, match="no keys and no account"):
        fedpact.backup(tmp_path / "copy")
    fedpact.keys()
    with pytest.raises(InputError, match="another home"):
        fedpact.restore(tmp_path / "copy")
    assert freeze_of(other) is None


@pytest.mark.slow
def test_a_backup_is_whole_while_the_home_is_at_work(home, at, tmp_path):
    done = threading.Event()

    def work():
        while not done.wait(0.01):
            spend(home, use=replace(USE, noise=replace(USE.noise, sigma=500.0)))

    with closing(sqlite3.connect(home.path / "ledger.sqlite", isolation_level=None)) as ledger:
        ledger.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (1)")
        ledger.executescript("BEGIN; INSERT INTO t VALUES (2)")
        spend(home)
        (worker := threading.Thread(target=work)).start()
        try:
            fedpact.backup(tmp_path / "copy")
        finally:
            done.set()
            worker.join()
    new = at("new")
    fedpact.restore(tmp_path / "copy")
    assert 1 <= Account(new).rounds("one") <= Account(home).rounds("one")
    with closing(sqlite3.connect(new.path / "ledger.sqlite")) as ledger:
        assert ledger.execute("SELECT n FROM t").fetchall() == [(1,)]


def test_a_home_that_is_copied_back_in_place_is_noticed_by_the_mark_outside(home, tmp_path):
    spend(home)
    shutil.copytree(home.path, tmp_path / "older")
    spend(home)
    shutil.copytree(tmp_path / "older", home.path, dirs_exist_ok=True)
    assert_frozen(home, "once had 2")
    fedpact.restore(confirm=True)
    spend(home)


def test_a_copy_elsewhere_is_noticed_and_a_renamed_home_is_not_taken_for_one(home, at, tmp_path):
    spend(home)
    home.path.rename(tmp_path / "renamed")
    spend(at("renamed"))
    shutil.copytree(tmp_path / "renamed", tmp_path / "copy")
    assert_frozen(at("copy"), "is a copy")
    fedpact.restore(confirm=True)
    spend(Home.current())
    assert "put back" in fedpact.restore(copied=True).frozen


def test_its_own_signed_records_show_what_a_home_forgot_and_no_others_do(at, tmp_path):
    whole = Home(shutil.copytree(STORED / "homes/north", tmp_path / "whole"))
    (own,), (other,) = (records_in(STORED / name) for name in ("north", "south"))
    recount(whole, [own], "hub")
    assert freeze_of(whole) is None

    shutil.copytree(whole.path / "identity", tmp_path / "older/identity")
    older = at("older")
    fedpact.account(account="staff")
    altered = own.acceptance.model_copy(update={"body": own.acceptance.body + " "})
    forged = [{"acceptance": other.acceptance}, {"acceptance": altered}, {"invitation": other.invitation}]
    recount(older, [other, *(own.model_copy(update=change) for change in forged)], "hub")
    assert freeze_of(older) is None
    for _ in range(2):
        recount(older, [own, own.model_copy(update={"acceptance": None})], "hub")
    assert_frozen(older, "hub has a record")
    contract = awarded_at(STORED / "north", whole, data=STORED / "north.csv")
    (counted,) = fedpact.restore().counted
    assert counted.accepted and counted.epsilon == pytest.approx(contract.epsilon, rel=1e-4)
    for name in (None, "staff"):
        assert Account(older, name).rounds(contract.use.contract) == len(contract.use.shares)
    assert fedpact.account().epsilon_person is None
    fedpact.restore(confirm=True)
    recount(older, [own], "hub")
    assert freeze_of(older) is None
    with pytest.raises(InputError, match="counted in full"):
        Account(older).reserve(contract.use)


@pytest.mark.slow
def test_after_a_sale_by_hand_the_count_comes_to_what_was_spent(at, tmp_path):
    sale = Lenders(tmp_path)
    with sale.as_owner("North"):
        fedpact.keys()
        fedpact.backup(tmp_path / "before")
    sale.award()
    sale.train()
    with sale.as_owner("North"):
        spent = fedpact.account()
        fedpact.backup(tmp_path / "after")
    assert spent.epsilon > 0 and not Account(home_of(sale.of("North"))).standing()[1].open
    at("from before")
    assert fedpact.restore(tmp_path / "before").counted == ()
    assert "Bad loans." in cli("restore", "--recount", sale.of("North")).stdout
    assert spent.epsilon <= fedpact.account().epsilon < 1.2 * spent.epsilon
    at("from after")
    fedpact.restore(tmp_path / "after", recount=sale.of("North"))
    assert fedpact.account().spending == spent.spending


@pytest.mark.slow
def test_the_stored_backup_and_the_stored_frozen_home_open(at, tmp_path):
    shutil.copytree(STORED / "restored/home", tmp_path / "frozen")
    at("frozen")
    state = fedpact.restore()
    assert (state.frozen, state.sources) == ("was put back from a copy", ("this home",))
    assert Account(Home.current()).standing()[1].recounted == ("one",)
    passphrases._known.clear()
    assert fedpact.restore(confirm=True).frozen is None

    shutil.copytree(STORED / "restored/running", tmp_path / "running")
    at("running")
    assert [(one.contract, one.releases) for one in fedpact.account().reservations] == [("one", 3)]
    new = at("new")
    fedpact.restore(STORED / "restored/home.backup")
    assert Identity.of(new).has_passphrase and len(Identity.of(new).successions) == 1
    assert (Account(new).rounds("one"), fedpact.account().limit) == (5, 8)
