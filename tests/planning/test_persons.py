"""Plans and simulated runs in which a person has several rows."""

import numpy as np
import pandas as pd
import pytest
from cohorts import deployed, serve

import fedpact
from fedpact.errors import InputError
from fedpact.forecast.appraisal import appraisal_query
from fedpact.forecast.versioned.appraisal import CELL
from fedpact.forecast.versioned.cells import FOR_STRATA
from fedpact.identity.signatures import read_signed
from fedpact.offers.records import SignedBid
from fedpact.report.privacy import tiers_section
from fedpact.scenario.job import Job

STATED = {"columns": {"x": [-10, 30], "z": [-10, 10], "label": ["no", "yes"]}}


def visits(persons=200, each=4, owners=("A", "B", "C", "publisher", "test")):
    rng, ids = np.random.default_rng(0), np.arange(persons * len(owners)).repeat(each)
    x, z = rng.normal(size=(2, ids[-1] + 1))[:, ids] + rng.normal(0, 0.5, (2, len(ids)))
    label = np.where(3 * (x - z) + rng.logistic(size=len(ids)) > 0, "yes", "no")
    return pd.DataFrame({"id": ids, "x": 20 + x, "z": z, "label": label, "owner": np.array(owners)[ids % len(owners)]})


def scenario(table, privacy=None, market=None, **training):
    return fedpact.Scenario(
        seed=0,
        market={"solver": "agreed", "owners": [{"name": name, "agreed_pay": 1} for name in "ABC"]} | (market or {}),
        privacy={"tiers": [{"name": "t", "epsilon": 8}]} | (privacy or {}),
        training={"dataset": table, "rounds": 10} | training,
    )


def without_public_rows(persons=10, **training):
    return scenario(visits(persons, owners=tuple("ABC")), {"aggregation": "secure"}, **STATED | training)


def test_a_repeated_id_stops_a_plan_even_if_it_is_no_stated_column():
    with pytest.raises(InputError, match=r"(?s)'id' looks like.*person_column.*ignore_columns.*training\.columns"):
        fedpact.plan(without_public_rows())
    with pytest.raises(InputError, match="read_as"):
        fedpact.plan(scenario(visits()))


@pytest.mark.parametrize(
    ("said", "protects"),
    [
        ({"person_column": "id"}, "one person, with all rows of one value in “id”, who is at one owner"),
        ({"ignore_columns": ["id"]}, "one row"),
        ({"columns": STATED["columns"] | {"id": [0, 99]}}, "one row"),
    ],
)
def test_a_plan_goes_on_once_it_is_told_and_says_what_it_protects(said, protects):
    plan = fedpact.plan(without_public_rows(**said))
    assert f"ε protects {protects}" in str(tiers_section(plan.privacy, plan.currency).blocks)


@pytest.mark.parametrize("column", ["label", "Owner", "x", ""])
def test_the_person_column_is_nothing_else(column):
    with pytest.raises(InputError, match="person_column"):
        without_public_rows(person_column=column)


def test_rows_per_person_come_from_public_rows_alone():
    table = visits(20)
    more = pd.concat([table, *[table[table.owner == "A"]] * 9])
    assert [Job(scenario(rows, person_column="id", tune=False)).noise(1).rows_per_person for rows in (table, more)] == [
        4,
        4,
    ]
    assert Job(without_public_rows(person_column="id")).noise(1).rows_per_person == 1


def test_a_simulation_names_a_person_who_is_at_more_owners_than_allowed(caplog):
    table = visits(20)
    table.loc[1, "owner"] = "B"
    assert Job(scenario(table, {"owners_per_person": 2}, person_column="id")).dataset
    assert not caplog.text
    assert Job(scenario(table, person_column="id")).dataset
    assert "privacy.owners_per_person = 2" in caplog.text


def test_a_person_counts_once_in_an_appraisal_and_an_honest_owner_is_not_marked_down():
    job = Job(scenario(visits(), person_column="id"))
    query, appraiser = appraisal_query(job.dataset, 1.0, job.rows_per_person)
    rows = job.dataset.owners.take(job.dataset.owner_rows["A"])
    fifty = rows.take(np.append(np.zeros(46, int), np.arange(len(rows))))
    assert 0.5 < np.linalg.norm(query.counts(fifty) - query.counts(rows.take(slice(4, None)))) <= 1
    assert appraiser.appraisal(query.counts(rows), 1, len(rows), 1).agreement > 0.9


@pytest.mark.slow
def test_audits_flag_a_false_appraisal_and_no_honest_owner_of_persons_with_many_rows(tmp_path):
    table = visits(300, each=6)
    table = pd.concat([table, *[table[table.owner == "B"]] * 2])  # three times the rows that the publisher's have
    said = scenario(table, market={"appraisal": 2}, person_column="id")
    run = fedpact.run(said.model_copy(update={"cheats": {"C": "false-appraisal"}}), tmp_path / "run")
    assert {flag.name for flag in run.flags} == {"C"}
    assert fedpact.verify(tmp_path / "run")
    assert (fedpact.load_model(tmp_path / "run").predict(table.drop(columns="id")) == table.label).mean() > 0.85


@pytest.mark.slow
def test_private_scaling_needs_no_number_of_rows_per_person(tmp_path):
    fedpact.run(without_public_rows(1000, person_column="id"), tmp_path / "run")
    assert fedpact.load_model(tmp_path / "run").metadata.encoder.centre == pytest.approx([20, 0, 0, 0], abs=0.3)


@pytest.mark.slow
def test_real_owners_are_appraised_and_train_by_person(tmp_path):
    table, owners = visits(), [{"name": name, "agreed_pay": 1, "rows": 800} for name in "ABC"]
    public = table[~table.owner.isin([*"ABC"])]
    with pytest.raises(InputError, match="looks like a person's ID"):
        deployed(tmp_path, scenario(public, market={"owners": owners}))
    said = scenario(public, market={"owners": owners, "appraisal": 2}, person_column="id")

    def write(place, path):
        table[table.owner == "ABC"[place]].to_csv(path.with_name("data.csv"), index=False)

    run = serve(tmp_path, said, deployed(tmp_path, said, write, anyway=False))
    answers = [read_signed(file, SignedBid)[1].counts for file in tmp_path.glob("offer/bids/*.json")]
    counts = [sum(answer[:4]) / (CELL * FOR_STRATA**0.5) for answer in answers]  # two classes, which agree or not
    assert counts == pytest.approx([200] * 3, abs=40)
    assert (run.flags, run.accuracy > 0.85) == ((), True)
    assert fedpact.verify(run.folder)


@pytest.mark.slow
def test_an_owner_who_counts_persons_by_itself_still_answers_all_that_a_contract_for_rows_asks(tmp_path):
    table, owners = visits(1000, owners=tuple("ABC")), [{"name": name, "agreed_pay": 1, "rows": 1000} for name in "ABC"]
    said = scenario(None, {"aggregation": "secure"}, {"owners": owners}, **STATED)

    def write(place, path):
        table[table.owner == "ABC"[place]].to_csv(path.with_name("data.csv"), index=False)

    run = serve(tmp_path, said, deployed(tmp_path, said, write, anyway=False, person_column="id"))
    assert fedpact.load_model(run.folder).metadata.encoder.centre == pytest.approx([20, 0, 0, 0], abs=0.3)
    assert run.paid == 3
