"""A publisher's table with no column of owners."""

import pytest
from cohorts import deployed, serve
from sales import loans

import fedpact
from fedpact.errors import InputError
from fedpact.scenario.job import Job


def scenario(table, **training):
    return fedpact.Scenario(
        market={"solver": "agreed", "owners": [{"name": name, "agreed_pay": 1, "rows": 200} for name in "AB"]},
        privacy={"tiers": [{"name": "t", "epsilon": 8}]},
        training={"dataset": table, "model": "linear", "rounds": 2} | training,
    )


def test_a_holdout_of_one_gives_the_publisher_all_rows_but_never_an_owners():
    plain, named = (
        Job(scenario(loans(200, 0), holdout=1)).dataset,
        Job(scenario(loans(200, 0).assign(owner="publisher"))).dataset,
    )
    assert (len(plain.publisher) + len(plain.test), plain.publisher.fingerprint()) == (
        200,
        named.publisher.fingerprint(),
    )
    with pytest.raises(InputError, match="these have owners"):
        Job(scenario(loans(200, 0).assign(owner=["A", "B"] * 100), holdout=1)).dataset  # noqa: B018


@pytest.mark.slow
def test_with_real_owners_going_alone_has_all_of_its_rows(tmp_path):
    def write(place, path):
        loans(200, place + 1).to_csv(path.with_name("data.csv"), index=False)

    said = scenario(loans(200, 0))
    run = serve(tmp_path, said, deployed(tmp_path, said, write))
    assert run.plan.alone == fedpact.plan(scenario(loans(200, 0).assign(owner="publisher"))).alone
    assert run.plan.alone != fedpact.plan(said).alone  # a simulation deals most of them out
    assert fedpact.verify(run.folder)
