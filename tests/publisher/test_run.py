import json
import shutil
from decimal import Decimal

import numpy as np
import pytest
from helpers import HOSTILE, cli, cli_json, edit_ledger, idx_bytes, payouts, small
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import fedpact
from fedpact.api import DEMO
from fedpact.arrays import apportion
from fedpact.data.named import load_named
from fedpact.scenario.job import Job


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return fedpact.run(small(names=HOSTILE), tmp_path_factory.mktemp("run"))


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "copy")


@pytest.mark.slow
def test_the_demo(tmp_path):
    run = cli_json("demo", "--out", tmp_path)
    owners = run["plan"]["market"]["owners"]
    assert len(owners) >= 5
    assert any("labels are no better than guesses" in (owner["excluded"] or "") for owner in owners)
    assert run["plan"]["market"]["solver"] == "auction"
    assert len({owner["tier"] for owner in run["owners"]} - {None}) >= 2
    assert all(0 < owner["epsilon"] <= 8 for owner in run["owners"])
    assert run["plan"]["verdict"] == "federate"
    assert run["accuracy"] >= max(0.9, run["alone"] + 0.01)
    assert run["alone"] > lightgbms_kind_of_trees_alone() - 0.005
    assert cli("verify", tmp_path).exit_code == 0
    assert json.loads((tmp_path / "plan.json").read_text()) == run["plan"]


def lightgbms_kind_of_trees_alone():
    data = Job(fedpact.load(DEMO)).dataset
    trees = HistGradientBoostingClassifier(max_depth=3).fit(data.publisher.features, data.publisher.labels)
    return roc_auc_score(data.test.labels, trees.predict_proba(data.test.features)[:, 1])


def test_a_networks_weights_are_saved_in_single_precision(finished):
    weights = load_file(finished.folder / "model.safetensors")
    assert {array.dtype for array in weights.values()} == {np.dtype("float32")}


@pytest.mark.slow
def test_init_writes_a_scenario_that_runs_and_never_overwrites(tmp_path):
    assert cli("init", tmp_path / "new").exit_code == 0
    assert (
        cli("run", tmp_path / "new/scenario.toml", "--set", "training.rounds=5", "--out", tmp_path / "run").exit_code
        == 0
    )
    assert cli("init", tmp_path / "new").exit_code == 2


@pytest.mark.parametrize(("currency", "decimals"), [("USD", 2), ("JPY", 0), ("KWD", 3)])
@pytest.mark.slow
def test_payouts_follow_the_plan_and_add_up_exactly(tmp_path, currency, decimals):
    run = fedpact.run(small({"currency": currency}), tmp_path)
    rows, plan = payouts(tmp_path), run.plan
    assert sum(Decimal(row["amount"]) for row in rows) == Decimal(str(run.paid)) == Decimal(str(plan.total_pay))
    assert float(sum(Decimal(row["data_pay"]) for row in rows)) == round(plan.market.budget, decimals)
    assert float(sum(Decimal(row["pool_pay"]) for row in rows)) == round(plan.privacy.pool, decimals)
    for row, planned, result, bought in zip(rows, plan.privacy.owners, run.owners, plan.market.owners, strict=True):
        assert Decimal(row["amount"]).as_tuple().exponent == -decimals
        assert float(row["amount"]) == pytest.approx(planned.total_pay, abs=2 * 10**-decimals)
        assert result.samples == round(bought.samples)
    assert fedpact.verify(tmp_path).ok


@given(st.integers(0, 10**17), st.lists(st.floats(1e-9, 1e9), min_size=1, max_size=20))
def test_apportioning_is_exact_and_within_one_unit(total, weights):
    parts = apportion(total, weights)
    assert sum(parts) == total
    assert apportion(np.int64(total), weights) == parts
    for part, weight in zip(parts, weights, strict=True):
        assert abs(part - total * Decimal(weight) / sum(map(Decimal, weights))) < 1 + 1e-6


def test_a_cent_more_in_the_csv_names_the_owner(folder):
    amount = payouts(folder)[2]["amount"]
    text = (folder / "payouts.csv").read_text(encoding="utf-8")
    (folder / "payouts.csv").write_text(text.replace(amount, str(Decimal(amount) + Decimal("0.01"))), encoding="utf-8")
    result = cli("verify", folder)
    assert result.exit_code == 1
    assert "$x_$" in result.stdout
    assert "R&D" not in result.stdout


def test_a_cent_more_in_the_ledger_names_the_owner(folder):
    edit_ledger(folder, "UPDATE payments SET amount = amount + 1 WHERE name = '=1+1'")
    result = cli("verify", folder)
    assert result.exit_code == 1
    assert "=1+1" in result.stdout


def test_a_csv_saved_again_by_a_spreadsheet_verifies(folder):
    rows = [f'"{row["name"].lstrip(chr(39))}";{row["amount"].replace(".", ",")}' for row in payouts(folder)]
    (folder / "payouts.csv").write_text("\r\n".join(["Name;Amount", *reversed(rows)]), encoding="utf-16")
    assert fedpact.verify(folder).problems == ()


def test_names_stay_text_in_the_csv(finished):
    assert [row["name"] for row in payouts(finished.folder)] == ["<b>R&D", "'=1+1", *HOSTILE[2:]]


@pytest.mark.slow
def test_the_same_seed_gives_the_same_run(finished, tmp_path):
    assert fedpact.run(small(names=HOSTILE), tmp_path / "same").head == finished.head
    fedpact.run(small({"seed": 1}, names=HOSTILE), tmp_path / "other")
    models = [(path / "model.safetensors").read_bytes() for path in (finished.folder, *sorted(tmp_path.iterdir()))]
    assert models[0] == models[2] != models[1]


def test_another_scenarios_folder_is_left_alone(folder):
    before = {path: path.read_bytes() for path in folder.glob("*.*")}
    with pytest.raises(fedpact.InputError, match=r"training\.rounds was 4 and is now 5"):
        fedpact.run(small({"training.rounds": 5}, names=HOSTILE), folder)
    assert {path: path.read_bytes() for path in folder.glob("*.*")} == before


@pytest.mark.slow
def test_without_privacy_training_is_plain(tmp_path):
    run = fedpact.run(small({"training.model": "mlp", "training.rounds": 20}, privacy=False), tmp_path)
    assert run.accuracy > 0.92
    assert {owner.epsilon for owner in run.owners} == {None}


def test_more_samples_than_the_data_holds(tmp_path):
    with pytest.raises(fedpact.InputError, match="1,200 for owners"):
        fedpact.run(small({"publisher.value": 1e6}), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_three_parts_of_digits_do_not_overlap():
    data = load_named("digits")
    parts = [{image.tobytes() for image in part.features} for part in (data.owners, data.publisher, data.test)]
    assert len(set().union(*parts)) == sum(map(len, parts)) == 1797


def test_idx_files_train_and_a_cut_one_is_refused(tmp_path):
    rng = np.random.default_rng(0)
    for part, count in (("train", 1500), ("t10k", 100)):
        labels = rng.integers(0, 4, count)
        images = rng.integers(0, 60, (count, 4, 4)) + 150 * np.eye(4)[labels][:, :, None]
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(idx_bytes(images))
        (tmp_path / f"{part}-labels-idx1-ubyte.gz").write_bytes(idx_bytes(labels))
    scenario = small({"training.dataset": "mnist", "training.data_dir": tmp_path})
    assert fedpact.run(scenario, tmp_path / "run").accuracy == 1
    (tmp_path / "t10k-labels-idx1-ubyte.gz").write_bytes(idx_bytes(labels)[:-9])
    with pytest.raises(fedpact.InputError, match=r"t10k-labels.*cut off"):
        fedpact.run(scenario, tmp_path / "again")


@pytest.mark.parametrize("forgery", ["row,payee,amount\n1,Mallory,9999.00\n{text}", "{swapped}"])
def test_rows_above_the_header_and_other_currencies_do_not_verify(folder, forgery):
    text, amount = (folder / "payouts.csv").read_text(encoding="utf-8-sig"), payouts(folder)[0]["amount"]
    forged = forgery.format(text=text, swapped=text.replace(amount, f"KWD {amount}", 1))
    (folder / "payouts.csv").write_text(forged, encoding="utf-8")
    assert not fedpact.verify(folder)


def test_the_users_additions_to_the_payouts_outlive_another_run(folder):
    header, *rows = (folder / "payouts.csv").read_text(encoding="utf-8").splitlines()
    (folder / "payouts.csv").write_text(
        "\n".join([f"{header},sent", *(f"{row},yes" for row in rows)]), encoding="utf-8"
    )
    assert any("payouts.csv" in note for note in fedpact.run(small(names=HOSTILE), folder).notes)
    assert [row["sent"] for row in payouts(folder)] == ["yes"] * 4
    assert fedpact.verify(folder)


def test_no_other_command_writes_over_a_run(folder):
    before = {path: path.read_bytes() for path in folder.glob("*.*")}
    for use in (
        lambda: fedpact.plan(small(), report=folder / "ledger.sqlite"),
        lambda: fedpact.plan(small(), report=folder),
        lambda: fedpact.compare(small(), report=folder / "payouts.csv"),
        lambda: fedpact.calibrate(small(), out=folder / "payouts.csv"),
        lambda: fedpact.sweep(small(), {"seed": [1]}, out=folder),
        lambda: fedpact.reproduce(folder / "plan.json"),
        lambda: fedpact.init(folder / "plan.json"),
    ):
        with pytest.raises(fedpact.InputError, match="another"):
            use()
    assert {path: path.read_bytes() for path in folder.glob("*.*")} == before


def test_caps_hold_after_rounding():
    yen = {"currency": "JPY", "privacy.base_reward": 30.6}
    assert fedpact.plan(small(yen | {"publisher.max_budget": 66.6})).market.budget == 66
    assert 320 < fedpact.plan(small(yen | {"publisher.max_spend": 323.5})).total_pay <= 323
