"""A study from its scenario to its verified folder."""

import json
import shutil

import pandas as pd
import pytest
import statsmodels.formula.api as smf
from clinics import COLUMNS, ODDS, SURVIVAL, patients, study_of
from cohorts import accepted, at_home
from helpers import cli, stop_after
from links import joined
from sales import Lenders

import fedpact
from fedpact.flower import runtime
from fedpact.identity.signatures import sha256
from fedpact.ledger.database import Ledger
from fedpact.studies.results import StudyResult

pytestmark = pytest.mark.slow
TABLES = {"publisher": patients(100, 0), "A": patients(930, 1), "B": patients(270, 2), "C": patients(200, 3)}
TABLES["A"].loc[:19, "died"] = None
SEEDED = {"seed": 1}
EXACT = {"privacy.tiers": [{"name": "exact", "sigma": 0}]}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return fedpact.run(study_of(TABLES, changes=SEEDED), tmp_path_factory.mktemp("study") / "run")


def test_exact_sums_take_in_every_row_of_the_owners_and_the_publisher(tmp_path):
    pooled = smf.logit(ODDS["formula"], pd.concat(TABLES.values())).fit(disp=0)
    study = (finished := fedpact.run(study_of(TABLES, changes=EXACT), tmp_path)).study
    assert (study.fit.rows, study.fit.left_out) == (1480, 20)
    assert {c.term: c.estimate for c in study.coefficients} == pytest.approx(pooled.params.to_dict(), abs=1e-6)
    assert (finished.paid, finished.accuracy) == (30, None)


def test_the_ledger_vouches_for_the_result_and_a_changed_one_is_found_and_put_right(finished, tmp_path):
    file = shutil.copytree(finished.folder, tmp_path / "run") / "study.json"
    saved = file.read_bytes()
    assert StudyResult.model_validate_json(saved) == finished.study
    assert Ledger(file.parent).read().close.model_sha256 == sha256(saved)
    assert fedpact.verify(file.parent).ok and not list(file.parent.glob("*.safetensors"))
    file.write_bytes(saved.replace(b"Intercept", b"Other"))
    assert fedpact.verify(file.parent).problems == ("study.json is not the result that the ledger closed with.",)
    assert fedpact.run(study_of(TABLES, changes=SEEDED), file.parent).study == finished.study
    assert file.read_bytes() == saved


def test_a_stopped_study_resumes_to_the_same_result_or_is_closed_with_what_it_has(finished, tmp_path):
    scenario = study_of(TABLES, changes=SEEDED)
    with pytest.raises(KeyboardInterrupt):
        fedpact.run(scenario, tmp_path / "run", progress=stop_after(12, "Running the study"))
    closed = shutil.copytree(tmp_path / "run", tmp_path / "closed")
    assert fedpact.run(scenario, tmp_path / "run").study == finished.study
    assert fedpact.close(closed, scenario=scenario).ok and (closed / "report.html").is_file()
    early = StudyResult.model_validate_json((closed / "study.json").read_bytes())
    assert finished.study != early == fedpact.run(scenario, closed).study


def test_a_closed_study_keeps_its_result_under_a_release_that_would_find_another(finished, tmp_path, monkeypatch):
    monkeypatch.setattr("fedpact.algorithms.study.regression.part.Regression.result", lambda _: {})
    folder = shutil.copytree(finished.folder, tmp_path / "run")
    assert fedpact.run(study_of(TABLES, changes=SEEDED), folder).study == finished.study


def test_rows_with_no_owner_are_dealt_out_in_a_simulation_and_refused_in_an_offer(tmp_path):
    scenario = study_of(TABLES, changes={"training.dataset": patients(2000, 0), "seed": 1, "training.rounds": 8})
    assert fedpact.run(scenario, tmp_path / "run").study.fit.rows == pytest.approx(1400, abs=20)
    with pytest.raises(fedpact.InputError, match="rows with no owner"):
        fedpact.offer(scenario, tmp_path / "offer")


@pytest.mark.parametrize(
    "use",
    [
        fedpact.load_model,
        fedpact.explain,
        lambda run: fedpact.load_model(run / "study.json"),
        lambda run: fedpact.predict(run, "rows.csv"),
        lambda run: fedpact.export(run, run / "model.onnx"),
        lambda _: fedpact.compare(study_of(TABLES)),
        lambda _: fedpact.stress(study_of(TABLES)),
        lambda _: fedpact.sweep(study_of(TABLES), {"seed": [1]}, train=True),
    ],
)
def test_what_needs_a_model_says_so(finished, use):
    with pytest.raises(fedpact.InputError, match="a study"):
        use(finished.folder)


def test_its_plans_can_be_swept():
    cells = fedpact.sweep(study_of(TABLES), {"market.owners.A.agreed_pay": [1, 5]}).cells
    assert [cell.total_pay for cell in cells] == [21, 25]


def test_the_command_studies_persons_in_one_file_and_prints_the_result(tmp_path):
    visits = patients(300, 0).rename_axis("patient").reset_index().assign(site=["A", "B", "C"] * 100)
    pd.concat([visits] * 3).to_csv(tmp_path / "visits.csv", index=False)
    owners = ", ".join(f'{{ name = "{name}", agreed_samples = 300, agreed_pay = 1 }}' for name in "ABC")
    (tmp_path / "s.toml").write_text(
        f'market = {{ solver = "agreed", owners = [{owners}] }}\n'
        'privacy.tiers = [{ name = "t", sigma = 0 }]\n'
        'study = { formula = "age ~ sex", family = "gaussian" }\n'
        '[training]\ndataset = "visits.csv"\nowner_column = "site"\nperson_column = "patient"\nrows_per_person = 3\n'
        'columns = { age = [20, 100], sex = ["f", "m"] }\n'
    )
    study = json.loads(cli("run", tmp_path / "s.toml", "--out", tmp_path / "run", "--json").stdout)["study"]
    once = smf.ols("age ~ sex", visits).fit(cov_type="HC1")
    assert study["fit"]["persons"] == 300
    assert [term["error"] for term in study["coefficients"]] == pytest.approx(once.bse.tolist(), rel=0.01)


def test_real_owners_bid_for_a_study_and_each_sees_its_own_table_beside_the_joint_one(tmp_path):
    changes = {"accuracy": None, "market.appraisal": None, "training.rounds": None, "publisher.value": 5000}
    sale = Lenders(tmp_path, study={"describe": ["rate", "home"], "by": "label"}, **changes)
    assert list(sale.award().owners) == ["North", "South"]
    run = sale.train(online=False)
    assert fedpact.verify(run.folder).ok
    shutil.copytree(tmp_path / "fed/results/1-north", sale.of("North"), dirs_exist_ok=True)
    membership = sale.join("North")
    cells = {(cell.column, cell.group, cell.measure): cell.estimate for cell in membership.own_study.summary}
    assert cells["rate", None, "mean"] == pytest.approx(pd.read_csv(sale.data("North")).rate.mean())
    assert membership.study == run.study != membership.own_study


def test_real_owners_do_a_survival_study_over_tls_and_both_sides_verify(tmp_path):
    tables = [patients(1000, seed) for seed in (1, 2)]
    owners = ", ".join(f'{{ name = "{name}", rows = 1000, agreed_pay = 50 }}' for name in "AB")
    (tmp_path / "s.toml").write_text(
        'publisher = { name = "Registry", purpose = "A test." }\n'
        f'market = {{ solver = "agreed", owners = [{owners}] }}\n'
        'privacy = { aggregation = "secure", tiers = [{ name = "t", epsilon = 20 }] }\n'
        f'study = {{ formula = "{SURVIVAL["formula"]}" }}\n'
        "[training]\nrounds = 10\n"
        + "".join(f"columns.{name} = {json.dumps(ends)}\n" for name, ends in COLUMNS.items())
    )

    def write(place, path):
        tables[place].to_csv(path.with_name("data.csv"), index=False)

    files = accepted(tmp_path, tmp_path / "s.toml", write, address=f"127.0.0.1:{runtime.free_port()}")
    running = [joined(file.parent) for file in files.values()]
    fedpact.serve(tmp_path / "s.toml", tmp_path / "fed")
    for owner in running:
        owner.result(60)

    assert fedpact.verify(tmp_path / "fed").ok
    study = StudyResult.model_validate_json((tmp_path / "fed/run/study.json").read_bytes())
    pooled = pd.concat(tables)
    cox = smf.phreg("days ~ age + sex", pooled, status=pooled.died.to_numpy()).fit()
    found = {term.term: term for term in study.coefficients}
    for name, estimate, error in zip(cox.model.exog_names, cox.params, cox.bse, strict=True):
        assert abs(found[name].estimate - estimate) < 4 * error and 0.8 * error < found[name].error < 2 * error
    for file in files.values():
        with at_home(file):
            assert fedpact.verify(file.parent).ok
            membership = fedpact.join(file.parent)
        assert (membership.study, membership.statement.amount, membership.rounds) == (study, 50, 10)
        assert 0 < membership.epsilon <= 20
        (file.parent / "study.json").write_text("{}")
        with at_home(file):
            assert "study.json is missing or is not the one" in fedpact.verify(file.parent).problems[0]
