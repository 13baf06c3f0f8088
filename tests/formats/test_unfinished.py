"""Runs that earlier releases left unfinished go on, or else are closed and paid."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from cohorts import deployed, named, serve
from helpers import ROOT, cli, digit_owners, edit_ledger, payouts, small, stop_after
from safetensors.numpy import load, load_file, save

import fedpact
from fedpact.data.dictionary import entries_from_scaling
from fedpact.flower.messages import pack_note
from fedpact.formats.model_files import without_entries
from fedpact.ledger.database import Ledger
from fedpact.publisher.recorder import Recorder


def stored(name, tmp_path):
    return shutil.copytree(ROOT / "tests/stored" / name, tmp_path / "stored")


def test_a_run_of_format_1_on_a_named_data_set_resumes(tmp_path):
    folder = stored("format-1", tmp_path)
    assert fedpact.run(folder / "scenario.toml", folder / "unfinished").accuracy > 0.8
    assert fedpact.verify(folder / "unfinished").ok


@pytest.mark.slow
@pytest.mark.parametrize("name", ["no-format", "no-rows"])
def test_a_run_of_format_2_ends_as_its_release_ended_it(name, tmp_path):
    folder = stored(f"format-2/{name}", tmp_path)
    run, released = (fedpact.run(folder / "scenario.toml", folder / part) for part in ("unfinished", "run"))
    assert payouts(folder / "unfinished") == payouts(folder / "run")
    assert (run.accuracy, run.owners) == (pytest.approx(released.accuracy, abs=1e-5), released.owners)
    ours, theirs = (load_file(folder / part / "model.safetensors") for part in ("unfinished", "run"))
    assert ours["1.weight"] == pytest.approx(theirs["1.weight"], abs=1e-5)
    assert fedpact.verify(folder / "unfinished").ok


def test_a_run_on_the_first_releases_choice_of_rows_is_closed_and_paid_but_not_trained_on(tmp_path):
    folder = stored("format-1/own-rows", tmp_path)
    scenario, run = folder / "scenario.toml", folder / "unfinished"
    before = Ledger(run).read()
    refused = cli("run", scenario, "--out", run)
    assert (refused.exit_code, "fedpact close" in refused.stderr, Ledger(run).head()) == (2, True, before.head)
    with pytest.raises(fedpact.InputError, match="can do without the scenario"):  # its holdout was another one
        fedpact.close(run, scenario=scenario)
    closed = fedpact.close(run)
    due = sum(owner.pay.data + owner.pay.pool + owner.pay.base for owner in before.terms.contract.owners) / 100
    assert (closed.ok, closed.rounds, closed.paid, due > 0) == (True, len(before.rounds), due, True)
    assert fedpact.close(run).head == closed.head == fedpact.verify(run).head
    (run / "model.safetensors").write_bytes(b"any")
    assert "does not vouch" in fedpact.verify(run).notes[0]
    assert ("No model was saved" in closed.warnings[0], Ledger(run).read().checkpoint) == (True, before.checkpoint)


@pytest.mark.slow
def test_an_unsigned_deployment_is_closed_and_paid(tmp_path):
    folder = stored("format-2/unsigned", tmp_path)
    assert fedpact.close(folder / "fed", scenario=folder / "scenario.toml").paid == 50
    assert [row["rounds"] for row in payouts(folder / "fed/run")] == ["1", "1"]
    weights = load_file(folder / "fed/run/model.safetensors")["1.weight"].ravel()
    assert (weights == load(Ledger(folder / "fed/run").read().checkpoint)["parameters"][: len(weights)]).all()
    assert len(fedpact.load_model(folder / "fed/run").predict(pd.read_csv(folder / "rows.csv")[:3])) == 3


@pytest.mark.slow
def test_a_closed_run_takes_no_more_rounds_and_one_without_rounds_owes_nothing(tmp_path):
    for rounds in (0, 2):
        with pytest.raises(KeyboardInterrupt):
            fedpact.run(small(), tmp_path / str(rounds), progress=stop_after(rounds))
    with pytest.raises(fedpact.InputError, match="nothing is owed"):
        fedpact.close(tmp_path / "0")
    head = fedpact.close(tmp_path / "2", scenario=small()).head
    run = fedpact.run(small(), tmp_path / "2")
    assert (run.head, "The run was closed after 2 of 4 rounds." in run.notes) == (head, True)
    edit_ledger(tmp_path / "2", """UPDATE records SET body = json_remove(body, '$.unfinished') WHERE position = 3""")
    assert not fedpact.verify(tmp_path / "2").ok


@pytest.mark.slow
def test_a_signed_run_that_is_closed_early_gives_each_owner_its_statement_and_the_model(tmp_path):
    folder = stored("format-2/open-sale", tmp_path)
    with pytest.raises(fedpact.InputError, match="may promise the model"):
        fedpact.close(folder / "fed")
    assert fedpact.close(folder / "fed", scenario=folder / "scenario.toml").paid == 350.56
    shutil.copytree(folder / "fed/results/1-north", folder / "north", dirs_exist_ok=True)
    told = fedpact.verify(folder / "north")
    assert (told.ok, told.paid, told.rounds) == (True, 124.5, 1)


@pytest.mark.slow
@pytest.mark.parametrize("aggregation", ["local", "secure"])
def test_closing_counts_the_unfinished_round_and_those_who_stopped_it_gain_nothing(tmp_path, aggregation):
    scenario = named(digit_owners(**{"privacy.aggregation": aggregation, "training.local_steps": 1}))
    clients = deployed(tmp_path, scenario)
    for name in "BCD":
        answer = clients[name].answer
        clients[name].answer = lambda request, answer=answer: (
            pack_note("refusal", "no") if "facts" in request and request["facts"]["round"] > 1 else answer(request)
        )
    with pytest.raises(fedpact.FedpactError, match="no quorum"):
        serve(tmp_path, scenario, clients)
    assert fedpact.close(tmp_path / "fed", scenario=scenario).ok
    told = [json.loads(path.read_text()) for path in sorted((tmp_path / "fed/run/statements").glob("*.json"))]
    assert [statement["amount"] for statement in told] == ["60.00", "10.00", "10.00", "10.00"]
    assert [statement["epsilon"] for statement in told] == [client.epsilon for client in clients.values()]
    assert told[0]["epsilon"] > told[1]["epsilon"]


@pytest.mark.slow
def test_a_lost_model_of_format_2_is_made_again_with_the_ledgers_hash_or_not_under_its_name(tmp_path):
    folder = stored("format-2/auction", tmp_path)
    path = folder / "run/model.safetensors"
    released = path.read_bytes()
    path.unlink()
    run = fedpact.run(folder / "scenario.toml", folder / "run")
    if path.exists():
        assert (path.read_bytes(), run.share, run.accuracy) == (released, 1, pytest.approx(run.joint))
    else:  # another machine rounds the calibration otherwise
        assert any("remade.safetensors" in warning for warning in run.warnings)
    assert fedpact.verify(folder / "run").ok


def test_metadata_without_its_entries_has_the_bytes_of_format_2():
    path = ROOT / "tests/stored/format-2/no-format/run/model.safetensors"
    metadata = fedpact.load_model(path).metadata
    entries = tuple(entries_from_scaling(metadata.encoder))
    today = save(load_file(path), {"fedpact": metadata.model_copy(update={"entries": entries}).model_dump_json()})
    assert without_entries(today) == path.read_bytes() != today


def test_a_model_that_cannot_be_made_again_gets_another_name(tmp_path):
    folder = stored("format-2/no-format", tmp_path) / "run"
    (folder / "model.safetensors").unlink()
    history = Ledger(folder).read()
    other = save({"weight": np.zeros(1)})
    Recorder(folder, history.terms.contract, history.rounds, None, history.close).close(other)
    assert [path.name for path in folder.glob("*.safetensors")] == ["remade.safetensors"]
    assert fedpact.verify(folder).ok
