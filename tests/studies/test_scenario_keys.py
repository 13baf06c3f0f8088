"""What a [study] section implies for a scenario, and what it refuses."""

import re

import pytest
from clinics import ODDS, SURVIVAL, patients, study_of

import fedpact
from fedpact.publisher.run_folder import as_stored, changes_since
from fedpact.scenario.job import Job

TABLES = {"A": patients(30, 0), "B": patients(30, 1)}


def test_a_study_settles_the_keys_of_training():
    job = Job(study_of(TABLES, changes={"privacy.aggregation": "secure"}))
    settings, scenario = job.training, job.scenario
    assert (settings.algorithm, settings.rounds, settings.weighting) == ("study", 20, "size")
    assert (settings.secure.open_rounds, settings.secure.private_statistics) == ((), False)
    assert (scenario.payments.audit, scenario.baseline, scenario.appraisal_sigma) == ("off", "none", None)
    assert (settings.study.formula, job.noise(1).sample_rate) == (ODDS["formula"], 1)


def test_a_copy_with_no_study_is_rid_of_them():
    plain = fedpact.load(study_of(TABLES), {"study": None, "training.columns": None})
    assert (plain.training.algorithm, plain.training.weighting, plain.payments.audit) == ("fedavg", "noise", "withhold")


def test_a_stored_study_is_the_same_study_and_another_formula_is_not():
    stored = as_stored(scenario := study_of(TABLES))
    assert changes_since(stored, scenario) == []
    assert "study.formula was" in changes_since(stored, fedpact.load(scenario, {"study.formula": "died ~ age"}))[0]


@pytest.mark.parametrize(
    ("changes", "family"),
    [
        ({"study": SURVIVAL}, "hazards"),
        ({"training.time_column": "days"}, "hazards"),
        ({"study.event": 1}, "binomial"),
        ({"study.formula": "sex ~ age"}, "binomial"),
    ],
)
def test_a_family_that_is_plain_may_be_left_out(changes, family):
    assert study_of(TABLES, changes={"study.family": None} | changes).study_terms.family == family


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"study.family": None}, 'study.family is missing. Set it to "binomial" if died'),
        ({"study": {}}, "asks nothing"),
        ({"study.formula": None, "study.describe": ["age"]}, "has family, but no formula"),
        ({"study.formula": "died ~ __import__('os')"}, "has the function '__import__'"),
        ({"study.formula": "died ~ age + C(owner)"}, "set study.site_term = true"),
        ({"study.formula": "died ~ agee"}, "Did you mean 'age'?"),
        ({"study.formula": "died ~ log(sex)"}, "that column has categories"),
        ({"study.formula": "days ~ age"}, "an event needs categories"),
        ({"study.describe": ["sex"], "study.by": "days"}, "study.by"),
        ({"study": SURVIVAL, "training.time_column": "age"}, "another in training.time_column"),
        ({"training.time_column": "days"}, 'study.family = "hazards"'),
        ({"training.ignore_columns": ["Age"]}, "both in its study and in training.ignore_columns"),
        ({"training.columns": None, "training.dataset": None}, "the range or the categories of died, age, sex."),
        ({"training.columns": None, "training.dataset": "digits"}, "digits is none"),
        ({"privacy": None}, "no [privacy] section"),
        ({"study": None, "training.algorithm": "study"}, "Add a [study] section"),
        *(
            ({key: value}, f"has {key}, which is for a model")
            for key, value in {
                "training.holdout": 0.3,
                "training.model": "trees",
                "training.algorithm": "fedavg",
                "training.weighting": "noise",
                "training.participation": 0.5,
                "privacy.unit": "client",
                "privacy.sample_rate": 0.05,
                "payments.audit": "withhold",
                "payments.rule": "blend",
                "market.appraisal": 0.5,
                "publisher.baseline": "own-rows",
            }.items()
        ),
    ],
)
def test_what_a_study_cannot_do_is_refused_with_its_mend(changes, said):
    with pytest.raises(fedpact.InputError, match=re.escape(said)):
        fedpact.plan(study_of(TABLES, changes=changes))
