"""A run's files while it is live, and after a crash or a spreadsheet has touched them."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from helpers import small, stop_after

import fedpact
from fedpact.ledger.database import Ledger


@pytest.mark.parametrize(("currency", "options"), [("USD", {}), ("KWD", {"sep": ";", "decimal": ","})])
def test_payouts_that_a_spreadsheet_saved_again_verify(tmp_path, currency, options):
    fedpact.run(small({"currency": currency}, names=["007", "1e3", "B", "C"]), tmp_path)
    table = pd.read_csv(tmp_path / "payouts.csv", dtype={"name": str}).replace({"name": {"007": "7", "1e3": "1000"}})
    table.to_csv(tmp_path / "payouts.csv", index=False, **options)
    assert fedpact.verify(tmp_path).ok
    table.assign(amount=table.amount[::-1].to_numpy()).to_csv(tmp_path / "payouts.csv", index=False, **options)
    assert not fedpact.verify(tmp_path).ok


def test_names_that_a_spreadsheet_took_for_dates_verify(tmp_path):
    fedpact.run(small(names=["1-2", "MAR1", "B", "C"]), tmp_path)
    table = pd.read_csv(tmp_path / "payouts.csv").assign(withheld="-")
    for saved, holds in ((["2-Jan", "3/1/2030"], True), (["2-Jan", "Mallory 3 1"], False), (["2-Jan", "4-Apr"], False)):
        table.assign(name=[*saved, "B", "C"]).to_csv(tmp_path / "payouts.csv", index=False)
        assert fedpact.verify(tmp_path).ok is holds


@pytest.mark.parametrize(("name", "kept"), [("model.safetensors", 100), ("payouts.csv", 0), ("payouts.csv", 150)])
def test_run_makes_a_cut_off_file_whole(tmp_path, name, kept):
    fedpact.run(small(), tmp_path)
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[:kept])
    fedpact.run(small(), tmp_path)
    assert (tmp_path / name).read_bytes() == whole


def test_a_ledger_is_read_in_one_transaction(tmp_path, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        fedpact.run(small(), tmp_path, progress=stop_after(2))
    connect, could_write = sqlite3.connect, []

    def try_to_write():
        other = connect(tmp_path / "ledger.sqlite", timeout=0, isolation_level=None)
        try:
            return bool(other.execute("BEGIN EXCLUSIVE"))
        except sqlite3.OperationalError:
            return False
        finally:
            other.close()

    def watched(*arguments, **options):
        database = connect(*arguments, **options)
        database.set_trace_callback(
            lambda sql: "SELECT" in sql and could_write.append(pool.submit(try_to_write).result())
        )
        return database

    monkeypatch.setattr(sqlite3, "connect", watched)
    with ThreadPoolExecutor(1) as pool:
        assert len(Ledger(tmp_path).read().rounds) == 2
    assert len(could_write) > 1
    assert not any(could_write)


@pytest.mark.slow
def test_a_perfect_score_still_has_an_interval(tmp_path):
    table = pd.DataFrame({"x": [-1.0, 1.0] * 100, "label": [0, 1] * 100})
    table["owner"] = ["publisher"] * 20 + ["test"] * 60 + list("AABBCCDD") * 15
    run = fedpact.run(small({"training.dataset": table}, privacy=False), tmp_path)
    assert (run.accuracy, run.interval.low) == (1, pytest.approx(0.05 ** (1 / 60), abs=0.002))
