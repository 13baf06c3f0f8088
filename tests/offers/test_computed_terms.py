"""Terms that the publisher has computed are offered like agreed ones."""

import json
import shutil
from decimal import Decimal

import pandas as pd
import pytest
from cohorts import on_queries
from helpers import EXAMPLES, cli, payouts
from sales import NAMES, Lenders, join_offline, loans, rewrite

import fedpact
from fedpact import InputError
from fedpact.identity.signatures import read_signed
from fedpact.ledger.database import Ledger
from fedpact.mechanisms import Allocation, Award, DirectMechanism
from fedpact.offers.folders import OwnerFolder
from fedpact.offers.records import AwardNotice, SignedStatement

pytestmark = pytest.mark.slow

PAPERS = {
    "market.appraisal": 0,
    "market.owners.South.unit_cost": 0.6,
    "privacy.pool_scale": 531,
    "privacy.base_reward": 3.33,
    "privacy.loss_floor": 10,
    "privacy.noise_weight": 0.1,
    "market.solver": "exact",
    "publisher.value": 2000,
}
YES, NO = {}, {"decline": True}


class ByName(DirectMechanism):
    """It leaves East out."""

    def allocate(self, tender, rng):
        return Allocation({"North": Award(150, 77.77, "open"), "South": Award(90, 50, "guarded")})


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """East says no to the papers' plan, and South misses one of two rounds."""
    sale = Lenders(tmp_path_factory.mktemp("papers"), **PAPERS)
    sale.award({"North": YES, "South": YES, "East": NO})
    asked = []

    def lose_one(name, request, reply):
        asked.append(name)
        return None if (name, asked.count(name)) == ("South", 2) else reply

    sale.run = sale.train(on_queries(lose_one))
    return sale


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "copy")


def test_if_all_say_yes_they_are_paid_as_in_a_simulation(tmp_path):
    sale = Lenders(tmp_path, **PAPERS)
    assert sale.award(dict.fromkeys(NAMES, YES)).plan.total_pay == sale.offer.plan.total_pay
    run, rows = sale.train(), [loans(200, seed).assign(owner=name) for seed, name in enumerate(["publisher", *NAMES])]
    pd.concat([*rows, loans(50, 9).assign(owner="test")]).to_csv(tmp_path / "all.csv", index=False)
    fedpact.run(fedpact.load(sale.scenario, {"training.dataset": tmp_path / "all.csv"}), tmp_path / "simulation")
    assert payouts(run.folder) == payouts(tmp_path / "simulation")
    assert all(float(row[part]) > 0 for row in payouts(run.folder) for part in ("data_pay", "pool_pay", "base_pay"))


def test_an_owner_gets_what_its_page_showed_whatever_the_others_answer(finished):
    planned = {owner.name: owner.total_pay for owner in finished.offer.plan.privacy.owners}
    paid = {owner.name: owner.amount for owner in finished.run.owners}
    assert paid == pytest.approx({"North": planned["North"], "South": planned["South"] / 2, "East": 0}, abs=0.03)
    for page in ("offer.html", "contract.html"):
        shown = (finished.of("North") / page).read_text()
        assert f"{paid['North']:,.2f} USD" in shown and "pool" in shown and "3.33" in shown
    assert finished.deployment.plan.total_pay == pytest.approx(sum(x.price for x in finished.deployment.terms.values()))
    assert finished.join("East").statement.why == ("It said no.",)
    for name in NAMES:
        assert fedpact.verify(finished.of(name)).problems == ()
        assert fedpact.verify(finished.folder / "fed", statement=finished.of(name) / "award.json").problems == ()


@pytest.mark.parametrize("moved", [{"pool": -1}, {"base": -1}, {"pool": -1, "data": 1}, {"guaranteed": -1}])
def test_a_cent_out_of_place_is_caught_by_the_owner_and_by_the_auditor(finished, copy, moved):
    def move(pay):
        pay.update({part: pay[part] + change for part, change in moved.items()})

    award = json.loads(read_signed(copy / "owner 0/award.json", AwardNotice)[0].body)
    move(award["contract"]["pay"])
    finished.sign(AwardNotice(**award)).write(copy / "owner 0/award.json")
    with pytest.raises(InputError, match="not what you were offered"):
        join_offline(copy / "owner 0", accept=True)
    rewrite(copy / "fed/run", lambda records: move(records[0]["contract"]["owners"][0]["pay"]))
    assert "North: its contract is not what it was offered and answered." in fedpact.verify(copy / "fed").problems


def test_an_owner_sees_that_a_statement_leaves_out_its_base_pay(finished, copy):
    (path,) = (copy / "owner 0").glob("statement-*")
    told = read_signed(path, SignedStatement)[1]
    less = told.statement.model_copy(update={"amount": told.statement.amount - Decimal("3.33")})
    finished.sign(told.model_copy(update={"statement": less})).write(path)
    assert "the contract gives" in fedpact.verify(copy / "owner 0").problems[0]


def test_a_users_mechanism_is_offered_beside_agreed_terms_and_a_no_can_be_taken_back(tmp_path):
    agreed = {"market.owners.East.agreed_tier": "open", "market.owners.East.agreed_pay": 9}
    sale = Lenders(tmp_path, **{"market.solver": ByName(), "payments.rule": "contribution"}, **agreed)
    assert "may be nothing" in (sale.of("North") / "offer.html").read_text()
    assert "may be nothing" not in (sale.of("East") / "offer.html").read_text()
    shutil.copy(sale.bid("North", **NO).file, sale.offer.bids / "earlier.json")
    assert not sale.account("North").spending
    assert "below the costs" in sale.bid("North", unit_cost=1).notes[-1]
    shutil.copy(sale.bid("South").file, sale.offer.bids / "earlier too.json")
    with sale.as_owner("South"):
        assert "It says no." in cli("bid", sale.of("South"), "--decline").stdout
    terms = sale.award({"North": YES, "South": NO, "East": YES}).terms
    assert {name: tuple(dict(line).values()) for name, line in terms.items()} == {
        "North": (150, "open", 77.77),
        "East": (200, "open", 9),
    }
    assert [owner.amount for owner in sale.train().owners] == [77.77, 0, 9]
    assert all(fedpact.verify(folder).problems == () for folder in (tmp_path / "fed", *map(sale.of, NAMES)))


def test_an_owner_whom_the_mechanism_leaves_out_gets_no_offer_and_all_may_say_no(tmp_path):
    sale = Lenders(tmp_path, ("North", "East", "South"), **{"market.solver": ByName()})
    assert [path.name for path in sale.offer.owners.values()] == ["1-north", "3-south"]
    sale.bid("North", **NO)
    result = sale.deploy()
    assert (result.owners, list(result.left_out), result.plan.total_pay) == ({}, ["North", "South"], 0)
    assert OwnerFolder.at(sale.of("South")).award()[1].why_out == "It did not say yes to its terms."


def test_a_no_to_an_auction_moves_prices_as_silence_does(tmp_path):
    sale = Lenders(tmp_path)
    for name in NAMES[:2]:
        sale.bid(name, unit_cost=0.4)
    silent = shutil.copytree(tmp_path / "offer", tmp_path / "silent")
    sale.bid("East", **NO)
    with sale.as_publisher():
        without = fedpact.deploy(sale.scenario, tmp_path / "without", address="a:1", bids=silent / "bids")
    assert sale.deploy().terms == without.terms != {}
    sale.train()
    assert all(fedpact.verify(folder).problems == () for folder in (tmp_path / "fed", sale.of("East")))


def test_a_game_with_no_market_is_offered_too(tmp_path):
    game = {key: value for key, value in PAPERS.items() if key.startswith("privacy")}
    sale = Lenders(tmp_path, **game, **{"market": None, "privacy.clients": 3, "training.samples_per_owner": 100})
    offer = sale.offer
    sale.award({"owner 1": NO, "owner 2": {"rows": 200}, "owner 3": {"rows": 200}})
    run = sale.train()
    offered = [OwnerFolder.at(path).invitation.agreed.price for path in offer.owners.values()]
    assert [owner.amount for owner in run.owners] == [0, *offered[1:]] and run.plan.total_pay == run.paid > 0
    assert Ledger(run.folder).read().terms.contract.outsiders == {0: "owner 1"}
    assert all(fedpact.verify(folder).problems == () for folder in (run.folder, *map(sale.of, offer.owners)))
    assert sorted(path.name for path in (tmp_path / "fed/results").iterdir()) == ["2-owner-2", "3-owner-3"]


def test_a_deployment_without_bids_is_told_the_steps(tmp_path):
    told = cli("deploy", EXAMPLES / "agreed.toml", "--out", tmp_path / "fed", "--address", "a:1", "--keys", tmp_path)
    assert told.exit_code == 2 and all(word in told.stderr for word in ("fedpact offer", "fedpact bid", "--bids"))
    assert not (tmp_path / "fed").exists()
