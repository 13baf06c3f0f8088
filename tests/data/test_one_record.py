"""Follow one record from an owner's file to everything that leaves it."""

import csv
import inspect
import io
import math
import runpy
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
import torch
from cohorts import accepted, client_of
from helpers import ROOT, small, unsynced
from hypothesis import given
from hypothesis import strategies as st
from networks import private_local, updates
from torch import nn

import fedpact
from fedpact.algorithms.sgd.local_steps import TensorExamples
from fedpact.data.columns import Column
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.data.owner_file import read_owner_file
from fedpact.data.selection import chosen_rows
from fedpact.models.vetting import learner_for
from fedpact.scenario.datasets import load_dataset
from fedpact.tables import FileKeys
from fedpact.tables.delimited import QuoteError
from fedpact.targets import Classes

FRONT_DOOR = runpy.run_path(ROOT / "benchmarks/front_door.py")
ENCODER = Encoder(
    shape=(3,), columns=[Column(name="city", categories=["Genève", "Oslo"]), Column(name="x")], classes=["0", "1"]
)
GOOD = ["Genève,1.234,0", "Oslo,7,1.0", '"Oslo","2,500",1', "Bern,,0"]
READ = [[1, 0, 1.234, 0], [0, 1, 7, 1], [0, 1, 2500, 1], [0, 0, -1, 0]]


@given(st.lists(st.integers(0, 6), min_size=1, max_size=40), st.integers(0, 39))
def test_removing_a_row_changes_the_choice_by_that_row_alone(values, place):
    def chosen(values):
        examples = Examples(np.array(values, dtype=float)[:, None], np.zeros(len(values), dtype=int))
        return np.bincount(np.array(values, dtype=int)[chosen_rows(examples, "A", 15, 40)], minlength=7)

    place %= len(values)
    change = chosen(values) - chosen(values[:place] + values[place + 1 :])
    assert change.tolist() in ([0] * 7, np.eye(7)[values[place]].tolist())


def test_rows_are_chosen_at_the_public_rate_even_if_all_are_alike():
    for features in (np.arange(4000.0), np.zeros(4000)):
        chosen = chosen_rows(Examples(features[:, None], np.zeros(4000)), "A", 75, 300)
        assert len(chosen) == pytest.approx(1000, abs=4 * math.sqrt(4000 * 0.25 * 0.75))


def rows_of(path, lines):
    path.write_bytes(b"\r\n".join([b"city,x,label", *lines]))
    found = read_owner_file(path, ENCODER, "label", private=True)
    return np.column_stack(
        [np.nan_to_num(found.examples.features, nan=-1), found.examples.labels]
    ).tolist(), found.faults


@given(
    st.binary(max_size=12)
    | st.lists(st.sampled_from(['"', ",", "0,5", "1", "é", ";", "label", "x", "007"])).map(
        lambda s: "".join(s).encode("cp1252")
    ),
    st.integers(0, 4),
)
def test_no_line_changes_how_another_is_read(tmp_path_factory, line, place):
    lines, line = [row.encode() for row in GOOD], line.replace(b"\n", b"").replace(b"\r", b"")
    try:
        rows, _ = rows_of(tmp_path_factory.getbasetemp() / "line.csv", [*lines[:place], line, *lines[place:]])
    except QuoteError:
        assert b'"' in line
    else:
        assert READ in (rows, rows[:place] + rows[place + 1 :])


@given(
    st.lists(st.lists(st.sampled_from(['"', ",", "\n", "\r", " ", "1", *GOOD])).map("".join), min_size=1, max_size=4),
    st.integers(0, 4),
)
def test_no_record_of_a_well_formed_file_refuses_it_or_changes_another(tmp_path_factory, cells, place):
    csv.writer(record := io.StringIO()).writerow(cells)
    lines = [row.encode() for row in (*GOOD[:place], record.getvalue(), *GOOD[place:])]
    rows, _ = rows_of(tmp_path_factory.getbasetemp() / "record.csv", lines)
    assert READ in (rows, rows[:place] + rows[place + 1 :])


def test_a_huge_cell_is_one_bad_row(tmp_path):
    rows, (fault,) = rows_of(tmp_path / "d.csv", [b"x" * 2**21 + b",1,0", *(row.encode() for row in GOOD)])
    assert (rows, "line 2" in fault) == (READ, True)


@pytest.mark.parametrize("place", [0, 3, 4])
def test_a_file_with_an_open_quote_must_be_mended_first(tmp_path, place):
    with pytest.raises(fedpact.InputError, match=f"line {place + 2} has a quote that is not closed"):
        rows_of(tmp_path / "d.csv", [row.encode() for row in (*GOOD[:place], 'Oslo,1,"0', *GOOD[place:])])


@pytest.mark.parametrize("line", ['"Oslo,1,0"', "Oslo,lots,0", "Oslo,1,2", "Oslo,1,", "Oslo,1,0,9", "Oslo,inf,0"])
def test_a_bad_row_is_left_out_and_named(tmp_path, line):
    rows, (fault,) = rows_of(tmp_path / "d.csv", [row.encode() for row in (GOOD[0], line, GOOD[1])])
    assert (len(rows), "row 3" in fault) == (2, True)


@pytest.mark.parametrize(
    ("encoding", "stated"), [("utf-8-sig", None), ("utf-16", None), ("cp1252", "cp1252"), ("utf-8-sig", "cp1252")]
)
def test_an_owners_file_as_people_save_it(tmp_path, encoding, stated):
    path, text = tmp_path / "d.csv", "sep=;\nOur export\n\nLabel;X;City\n0;1,234;Genève\n1;7;Oslo\n"
    path.write_text(text, encoding=encoding)
    found = read_owner_file(path, ENCODER, "label", FileKeys(encoding=stated), private=True)
    assert (found.examples.features.tolist(), found.faults) == ([[1, 0, 1.234], [0, 1, 7]], [])
    found = read_owner_file(path, ENCODER, "label", FileKeys(encoding=stated, decimal="."), private=True)
    assert found.examples.features[0, 2] == 1234


def mixed_table(path, extra, **training):
    public = [f"{['Genève', 'Oslo'][n % 2]},{n},{n % 2},publisher" for n in range(12)] * ("holdout" not in training)
    private = [f"Genève,{n}.234,{n % 2},{'ABCD'[n % 4]}" for n in range(1, 60)]
    path.write_bytes("\n".join(["city,x,label,owner", *public, *private]).encode() + extra)
    keys = {f"training.{key}": value for key, value in training.items()}
    return load_dataset(small({"training.dataset": path, "training.decimal": "."} | keys))


@pytest.mark.parametrize("row", [b'\nOslo,"0,5",1,A', "\nZürich,1,1,A".encode(), b"\nOslo,1,01,A"])
def test_in_a_simulation_no_private_cell_changes_another_row(tmp_path, row):
    without, within = mixed_table(tmp_path / "a.csv", b""), mixed_table(tmp_path / "b.csv", row)
    assert within.encoder == without.encoder
    assert within.owners.take(slice(-1)).fingerprint() == without.owners.fingerprint()


def test_in_a_simulation_a_private_byte_does_not_choose_the_encoding(tmp_path):
    with pytest.raises(fedpact.InputError, match=r"row 73 is not text in UTF-8.*training\.encoding"):
        mixed_table(tmp_path / "a.csv", b"\nZ\xfcrich,1,1,A")


def test_in_a_simulation_an_open_quote_is_refused(tmp_path):
    with pytest.raises(fedpact.InputError, match="line 73 has a quote"):
        mixed_table(tmp_path / "a.csv", b'\nOslo,1,1,"A\nOslo,2,1,B')


def test_a_row_that_stays_private_does_not_change_which_are_held_out(tmp_path):
    without, private = mixed_table(tmp_path / "a.csv", b"", holdout=0.4), 0
    for number in range(6):
        within = mixed_table(tmp_path / f"{number}.csv", f"\nOslo,{number},1,A".encode(), holdout=0.4)
        if within.held_out == without.held_out:
            private += 1
            assert within.publisher.fingerprint() == without.publisher.fingerprint()
            assert within.owners.take(slice(-1)).fingerprint() == without.owners.fingerprint()
    assert private


def tokens():
    return nn.Sequential(nn.Embedding(5, 3), nn.Flatten(), nn.Linear(6, 2))


@pytest.mark.parametrize("unit", ["record", "client"])
def test_a_record_on_which_the_model_fails_has_a_zero_gradient(unit):
    store = TensorExamples(torch.tensor([[0, 1], [2, 3], [4, 0], [99, 1]]), torch.tensor([0, 1, 1, 0]))
    learner = learner_for(tokens(), store.features[:3], store.labels[:3], Classes(("0", "1")), private=True)
    rule = private_local(unit, 0, steps=1, rate=1, clip=1e3)
    without, within = (len(rows) * updates(learner, store, [rows], rule) for rows in (range(3), range(4)))
    assert without.any()
    torch.testing.assert_close(within, without)


def token_owner(folder, features, unit="record"):
    folder.mkdir(exist_ok=True)
    (folder / "token_model.py").write_text(f"from torch import nn\n{inspect.getsource(tokens)}")
    public = np.arange(80).reshape(40, 2) % 5
    scenario = small(
        {
            "market": {
                "solver": "agreed",
                "owners": [{"name": "A", "agreed_samples": 4, "agreed_tier": "open", "rows": 4}],
            },
            "privacy.unit": unit,
            "training.dataset": {"publisher": (public, public[:, 0] % 2)},
            "training.standardise": False,
            "training.model": "token_model:tokens",
        }
    )

    def write(place, path):
        np.savez(path.with_name("data.npz"), features=np.array(features), labels=np.zeros(len(features)))

    return accepted(folder, scenario, write)["A"]


@pytest.mark.parametrize("unit", ["record", "client"])
@pytest.mark.parametrize("features", [[[0, 1], [2, 99]], [[-7, 1]]], ids=["one bad row", "no good row"])
@pytest.mark.slow
def test_an_owner_is_told_of_a_bad_token_and_the_publisher_is_not(tmp_path, monkeypatch, caplog, features, unit):
    monkeypatch.chdir(tmp_path)
    client = client_of(token_owner(tmp_path, features, unit))
    assert f"row {len(features) - 1} makes the model fail" in caplog.text
    reply = client.answer(FRONT_DOOR["request_to"](client, size=29))
    assert dict(reply["facts"]) == {"name": "A", "round": 1, "attempt": 0, "confirmed": 0}
    assert reply["arrays"]["values"].numpy().all()


@pytest.mark.slow
def test_a_run_folder_has_nothing_of_the_owners_rows_before_noise(tmp_path, monkeypatch):
    monkeypatch.setattr("secrets.token_hex", lambda size: "00" * size)  # each run has a random nonce
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=600), "label": rng.integers(2, size=600)})
    frame["owner"] = np.resize([*"ABCD", "publisher", "test"], 600)
    declared = {f"market.owners.{name}.rows": 100 for name in "ABCD"}
    terms = []
    for name, table in (("with", frame), ("without", frame[1:])):
        run = fedpact.run(small(declared | {"training.dataset": table}), tmp_path / name)
        with closing(sqlite3.connect(tmp_path / name / "ledger.sqlite")) as database:
            terms.append((database.execute("SELECT body FROM records").fetchone(), [o.samples for o in run.owners]))
    assert terms[0] == terms[1]
    with pytest.raises(fedpact.InputError, match="data has changed"):
        fedpact.run(small(declared | {"training.dataset": frame}), tmp_path / "without")


@pytest.mark.slow
def test_the_front_door_audit_holds_and_fails_on_the_old_choice_of_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("fedpact.owner.account.durable_database", unsynced)
    path = FRONT_DOOR["deploy"](tmp_path, sample_rate=1, local_steps=1)
    cases = ["without the first row", "with a planted outlier", "with a quoted line break"]
    stated, found = FRONT_DOOR["audit"](path, cases, 600)
    assert max(found.values()) < stated
    # The account was most of that time, and it has no part in the fault.
    monkeypatch.setattr("fedpact.owner.account.Account.release", lambda _, use, request, make, *__, **___: make())
    with FRONT_DOOR["with_the_old_row_choice"]():
        assert FRONT_DOOR["audit"](path, cases[:1], 1500)[1][cases[0]] > stated


@pytest.mark.slow
def test_the_real_count_does_not_scale_an_update(tmp_path):
    path = FRONT_DOOR["deploy"](tmp_path, samples=200, sample_rate=1, local_steps=1)
    deviation = FRONT_DOOR["client_of"](path).engagement.rule.deviation(200)
    for rows in (20, 200):
        seen = FRONT_DOOR["observe"](path, FRONT_DOOR["ROWS"][:rows], 15)
        assert seen.std(axis=0, ddof=1).mean() == pytest.approx(deviation, rel=0.15)


def test_a_header_and_a_cell_may_span_lines_but_two_stray_quotes_make_a_bad_row(tmp_path):
    rows = ['Oslo,"called twice,\r\n\r\n""will pay""",2,1', 'Oslo,"a,1,0\nlabel,,2,1\nOslo,5",7,0', "Oslo,,3,0"]
    (tmp_path / "d.csv").write_bytes("\n".join(['city,"note\n(free)",x,label', *rows]).encode())
    found = read_owner_file(tmp_path / "d.csv", ENCODER, "label", private=True)
    assert (found.examples.features[:, 2].tolist(), len(found.faults)) == ([2, 3], 1)
    assert "line 6 has a quote that is not closed until line 8" in found.faults[0]


def test_in_a_parquet_file_neither_minus_zero_nor_an_impossible_date_reaches_another_row(tmp_path):
    days = pyarrow.array([0, 1, -800_000], pyarrow.int32()).cast(pyarrow.date32())
    table = pyarrow.table({"city": ["Oslo"] * 3, "x": [-0.0, 0.0, 1.0], "label": [0, 1, 1], "born": days})
    pyarrow.parquet.write_table(table, tmp_path / "d.parquet")
    found = read_owner_file(tmp_path / "d.parquet", ENCODER, "label", private=True)
    assert np.signbit(found.examples.features[:, 2]).tolist() == [True, False]
    assert "row 4" in found.faults[0]


@pytest.mark.slow
@pytest.mark.parametrize("case", ["the owner's own column", "no column"])
def test_a_person_of_fifty_rows_passes_the_stated_epsilon_only_without_the_column(tmp_path, monkeypatch, case):
    monkeypatch.setattr("fedpact.owner.account.durable_database", unsynced)
    bits = np.random.SFC64(0)  # so few rounds prove too little now and then
    monkeypatch.setattr("fedpact.federation.randomness.SystemRandomSource.words", lambda _, n: bits.random_raw(n))
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    audited = runpy.run_path(ROOT / "benchmarks/persons.py")["audited"]
    stated, proven = audited(tmp_path, case, 300, samples=200, sample_rate=1, local_steps=1)
    assert (proven > stated) == (case == "no column")
