"""A simulation on named owners' rows claims a guarantee only where nobody else can repeat its noise."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import UNTUNED, small, stop_after
from sales import loans
from scipy import stats

import fedpact
from fedpact.errors import InputError
from fedpact.federation.randomness import SecretRandomSource, secret_for
from fedpact.home import Home
from fedpact.ledger.database import Ledger

pytestmark = pytest.mark.slow


@pytest.fixture
def lenders(tmp_path):
    path = tmp_path / "folder of ada" / "loans.csv"
    path.parent.mkdir()
    names = ["North", "South", "publisher", "test"]
    pd.concat(loans(100, seed).assign(owner=name) for seed, name in enumerate(names)).to_csv(path, index=False)
    return fedpact.Scenario(
        publisher={"value": 20_000, "baseline": "none"},
        accuracy={"curve": "power", "ceiling": 0.9, "scale": 3, "exponent": 0.4},
        market={"appraisal": 0.5, "owners": [{"name": name, "unit_cost": 0.1} for name in names[:2]]},
        privacy={"tiers": [{"name": "open", "epsilon": 3}]},
        training={"dataset": path, "model": "linear", "rounds": 3, **UNTUNED},
    )


def model(run):
    return (run.folder / "model.safetensors").read_bytes()


def statements(run):
    return [json.loads(path.read_text()) for path in (run.folder / "statements").iterdir()]


def test_secret_noise_is_normal_and_each_stream_is_its_own():
    first, again, *others = (
        SecretRandomSource(secret_for(secret, *facts), *stream).normal(20_000)
        for secret, facts, stream in [
            (b"a", [b"xy"], (1, 23)),
            (b"a", [b"xy"], (1, 23)),
            (b"b", [b"xy"], (1, 23)),
            (b"a", [b"x", b"y"], (1, 23)),
            (b"a", [b"xy"], (12, 3)),
        ]
    )
    assert (first == again).all() and stats.kstest(first, "norm").pvalue > 1e-3
    assert all(abs(np.corrcoef(first, other)[0, 1]) < 0.03 for other in others)


@pytest.mark.parametrize("aggregation", ["local", "secure"])
def test_a_run_resumes_in_its_home_and_cannot_be_repeated_elsewhere(lenders, tmp_path, monkeypatch, aggregation):
    scenario = fedpact.load(lenders, {"privacy.aggregation": aggregation})
    with pytest.raises(KeyboardInterrupt):
        fedpact.run(scenario, tmp_path / "a", progress=stop_after(1))
    for name in "bc":
        shutil.copytree(tmp_path / "a", tmp_path / name)
    run = fedpact.run(scenario, tmp_path / "a")
    assert model(fedpact.run(scenario, tmp_path / "b")) == model(run)
    assert model(fedpact.run(scenario, tmp_path / "anew")) != model(run)
    secret = Home.current().simulation_secret()
    kept = b"".join(path.read_bytes() for path in run.folder.rglob("*") if path.is_file())
    assert secret not in kept and secret.hex().encode() not in kept
    monkeypatch.setenv("FEDPACT_HOME", str(tmp_path / "a stranger"))
    assert model(fedpact.run(scenario, tmp_path / "c")) != model(run)
    assert all(2 < told["epsilon"] <= 3 and told["delta"] == 1e-5 for told in statements(run))
    assert fedpact.verify(run.folder).ok
    path = run.folder / "statements/1-north.json"
    told = json.loads(path.read_text())
    assert (told["epsilon"], told["protects"]) == (run.owners[0].epsilon, "a row")
    for key, value in [
        ("epsilon", 0.001),
        ("epsilon", 99),
        ("epsilon", None),
        ("delta", 1e-9),
        ("protects", "a person"),
    ]:
        path.write_text(json.dumps(told | {key: value}))
        (problem,) = fedpact.verify(run.folder).problems
        assert key in problem


def test_an_appraisal_is_the_same_in_one_home_and_not_in_another(lenders, tmp_path, monkeypatch):
    def answers(scenario):
        return [owner.appraisal for owner in fedpact.plan(scenario).market.owners]

    seeded = fedpact.load(lenders, {"seed": 0})
    here, repeatable = answers(lenders), answers(seeded)
    assert answers(fedpact.load(lenders, {"publisher.value": 30_000})) == here != repeatable
    monkeypatch.setenv("FEDPACT_HOME", str(tmp_path / "a stranger"))
    assert answers(lenders) != here and answers(seeded) == repeatable


@pytest.mark.parametrize("owners", ["named", "imagined", "imagined and appraised"])
def test_what_anyone_can_repeat_claims_no_guarantee(lenders, tmp_path, owners):
    scenario = fedpact.load(lenders, {"seed": 0}) if owners == "named" else small()
    if owners == "imagined and appraised":
        scenario = fedpact.load(lenders, {"training.dataset": "digits"})
    run = fedpact.run(scenario, tmp_path / "a")
    assert model(fedpact.run(scenario, tmp_path / "b")) == model(run)
    for told in statements(run):
        assert (told["epsilon"], told["epsilon_replaced"], told["delta"]) == (None, None, None)
        assert "no privacy guarantee" in told["why"][-1]
    assert any("guarantees no privacy" in note for note in run.notes) and fedpact.verify(run.folder).ok


def test_one_more_row_changes_no_public_count(lenders):
    before = [owner.samples for owner in fedpact.plan(lenders).market.owners]
    with lenders.training.dataset.open("a") as file:
        file.write("7,50000,rent,good,North\n")
    assert [owner.samples for owner in fedpact.plan(lenders).market.owners] == before == [100, 100]


def test_a_damaged_secret_is_never_used(lenders):
    Home.current().simulation_secret()
    (Home.current().folder("secrets") / "simulations.key").write_bytes(b"")
    with pytest.raises(InputError, match="is damaged"):
        fedpact.plan(lenders)


def test_a_run_tells_nothing_of_where_the_publisher_keeps_its_files(lenders, tmp_path):
    path = lenders.training.dataset
    path.write_text(path.read_text().replace("rent", "loué"), encoding="cp1252")  # so that a note names the file
    run = fedpact.run(lenders, tmp_path / "run")
    assert Ledger(run.folder).read().terms.scenario["training"]["dataset"] == "./loans.csv"
    assert [p.name for p in run.folder.rglob("*") if p.is_file() and b"folder of ada" in p.read_bytes()] == []


def test_the_starter_states_no_seed(tmp_path):
    fedpact.init(tmp_path / "new")
    assert "seed" not in fedpact.load(tmp_path / "new/scenario.toml").model_fields_set
