"""What earlier releases stored. These files are never made again: every later release must open them."""

import hashlib
import json
import shutil
import tomllib

import pandas as pd
import pytest
from helpers import ROOT, payouts
from sklearn.datasets import load_breast_cancer, load_digits

import fedpact
from fedpact.identity.keys import read_public
from fedpact.ledger.journal import attempts_in
from fedpact.owner.files import PublisherFile, read_file
from fedpact.privacy import sampled_epsilon
from fedpact.workers import Crew, collect
from fedpact.workers.store import load_policy


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(ROOT / "tests/stored/format-1", tmp_path / "stored")


def test_a_finished_run_verifies_predicts_and_is_left_as_it_is(stored):
    check = fedpact.verify(stored / "run", statement=stored / "run/statements/2-007.json")
    assert (check.ok, [(flag.name, flag.kind) for flag in check.flags]) == (True, [("007", "extra-noise")])
    digits = load_digits()
    assert (fedpact.load_model(stored / "run").predict(digits.images) == digits.target).mean() > 0.8
    before = payouts(stored / "run")
    assert (
        fedpact.run(fedpact.load(stored / "scenario.toml", {"cheats.007": "extra-noise"}), stored / "run").head
        == check.head
    )
    assert payouts(stored / "run") == before


def test_an_epsilon_that_is_too_low_is_found_in_format_1_too(stored):
    path = stored / "run/statements/3-north.json"
    path.write_text(json.dumps(json.loads(path.read_text(encoding="utf-8")) | {"epsilon": 0.001}))
    assert "epsilon 0.001" in fedpact.verify(stored / "run").problems[0]


def test_a_calibration_is_used(stored):
    settings = {"accuracy": None, "calibration": {"pilots": 15, "file": "calibration.json"}}
    tasks = []
    plan = fedpact.plan(fedpact.load(stored / "scenario.toml", settings), progress=lambda task, *_: tasks.append(task))
    assert (plan.forecast.basis, set(tasks) - {"Training alone"}) == ("measured", set())


def test_a_policy_plays(stored):
    few, many = collect(Crew(2), load_policy(stored / "policy.safetensors").policy, [0.1, 10], 20, 0).samples
    assert 0 < few < many


def one_round(stored):
    """Its ε, by the stored owner's file."""
    owner = tomllib.loads((stored / "owner.toml").read_text(encoding="utf-8"))
    tier = owner["privacy"]
    return sampled_epsilon(tier["sigma"], tier["delta"], tier["sample_rate"], owner["training"]["local_steps"])


def test_a_deployment_and_an_account_open(stored):
    owner = tomllib.loads((stored / "owner.toml").read_text(encoding="utf-8"))
    assert owner["name"] in read_file(stored / "publisher.toml", PublisherFile).keys
    for named in ("account.sqlite", "owner.toml"):
        assert [entry.epsilon for entry in fedpact.account(stored / named).spending] == [one_round(stored)]


@pytest.mark.slow
def test_format_2_verifies_resumes_and_keeps_its_account(tmp_path):
    stored = shutil.copytree(ROOT / "tests/stored/format-2", tmp_path / "stored")
    check = fedpact.verify(stored / "run")
    assert (check.ok, check.paid) == (True, sum(float(row["amount"]) for row in payouts(stored / "run")))
    fedpact.run(stored / "scenario.toml", stored / "unfinished")
    assert payouts(stored / "unfinished") == payouts(stored / "run")
    account = fedpact.account(stored / "account.sqlite")
    assert (account.limit, account.spending[0].epsilon) == (20, one_round(stored))


def test_newer_formats_are_refused(stored):
    for name in ("calibration.json", "run/statements/2-007.json"):
        (stored / name).write_text(json.dumps(json.loads((stored / name).read_text(encoding="utf-8")) | {"format": 99}))
    (stored / "offer.json").write_text('{"format": 99}')
    for use in (
        lambda: fedpact.calibrate(stored / "scenario.toml", out=stored / "calibration.json"),
        lambda: fedpact.verify(stored / "run", statement=stored / "run/statements/2-007.json"),
        lambda: fedpact.join(stored / "offer.json"),
        lambda: fedpact.load(stored / "scenario.toml", {"format": 99}),
    ):
        with pytest.raises(fedpact.InputError, match="newer fedpact"):
            use()


@pytest.mark.slow
def test_a_secure_auction_of_format_2_verifies_resumes_and_predicts(tmp_path):
    stored = shutil.copytree(ROOT / "tests/stored/format-2/auction", tmp_path / "stored")
    assert fedpact.verify(stored / "run").ok
    fedpact.run(stored / "scenario.toml", stored / "unfinished")
    assert payouts(stored / "unfinished") == payouts(stored / "run")
    cancer, model = load_breast_cancer(), fedpact.load_model(stored / "run")
    assert (model.metadata.format, (model.predict(cancer.data) == cancer.target_names[cancer.target]).mean() > 0.9) == (
        2,
        True,
    )
    calibration = fedpact.Calibration.model_validate_json((stored / "calibration.json").read_bytes())
    assert (calibration.format, calibration.surface.own.rows) == (2, 30)
    sent = read_public(stored / "public.json")
    shown_then = hashlib.sha256(bytes.fromhex(sent.mask) + b"A").digest()[:16].hex(" ", 2)
    assert fedpact.peers(stored / "owner.toml").peers[0].fingerprint == shown_then
    assert attempts_in(stored, 8)[0].senders == [0, 1, 2]


def test_a_signed_sale_verifies_from_either_side(tmp_path):
    stored = shutil.copytree(ROOT / "tests/stored/format-2/sale", tmp_path / "stored")
    assert fedpact.verify(stored / "owner").ok
    assert fedpact.verify(stored / "run", statement=stored / "owner/award.json").paid == 320.49
    (stored / "owner/model.safetensors").write_bytes(b"another model")
    assert not fedpact.verify(stored / "owner").ok


def test_a_model_of_text_dates_and_units_predicts_as_it_did():
    row = pd.DataFrame({"review": ["The tea was superb"], "day": ["20/01/2026"], "weight": ["3 kg"]})
    model = fedpact.load_model(ROOT / "tests/stored/format-2/text")
    assert model.probabilities(row)[0, 0] == pytest.approx(1.0482e-4, rel=1e-3)
