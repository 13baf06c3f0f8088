"""Two signed sales among the same lenders: what the second learns, and what each side sees of both."""

import shutil
import sys

import pytest
from cohorts import at_home, home_of
from helpers import cli, cli_json
from sales import BIDS, Lenders, rewrite

import fedpact
from fedpact.history.game import Seller, predicted_shares
from fedpact.history.next_sale import closed_bids, going_on
from fedpact.publisher.bids import read_sale

pytestmark = pytest.mark.slow
DEAR = {
    "North": {"unit_cost": 0.9, "leak_price": 3},
    "South": {"unit_cost": 0.92, "leak_price": 4},
    "East": {"unit_cost": 0.9517, "leak_price": 5},
}


@pytest.fixture(scope="module")
def sales(tmp_path_factory):
    first = Lenders(tmp_path_factory.mktemp("first"))
    first.award(DEAR)
    earlier = going_on(first.scenario, [first.offer.folder]).market.earlier_bids
    second = Lenders(tmp_path_factory.mktemp("second"), **{"market.earlier_bids": [dict(bid) for bid in earlier]})
    second.award(DEAR | {"South": BIDS["South"] | {"leak_price": 9}})
    second.run = second.train()
    return first, second


@pytest.fixture
def publisher(sales, tmp_path):
    """A folder whose home has both sales as a hub keeps them."""
    for number, sale in enumerate(sales):
        for name, source in (("offer", "offer"), ("deploy", "fed")):
            if (sale.folder / source).exists():
                shutil.copytree(sale.folder / source, home_of(tmp_path).path / "jobs" / str(number) / name)
    return tmp_path


def test_owners_whom_the_roster_shut_out_sell_in_the_next_sale_which_verifies(sales):
    first, second = sales
    assert not first.deployment.owners
    assert list(second.deployment.owners) == ["North", "South", "East"]
    assert fedpact.verify(second.run.folder).problems == ()
    with second.as_owner("North"):
        assert fedpact.verify(second.of("North")).problems == ()


def test_what_was_learned_is_committed_to(sales, tmp_path):
    run = shutil.copytree(sales[1].run.folder, tmp_path / "run")
    rewrite(run, lambda records: records[0]["plan"]["market"]["sale"]["rule"]["learned"].update(North=9))
    assert "commit" in " ".join(fedpact.verify(run).problems)


def test_the_latest_cost_of_data_is_kept_with_the_first_price_of_privacy(sales, tmp_path):
    first, second = sales
    found = going_on(first.scenario, [first.offer.folder, tmp_path, second.offer.folder]).market.earlier_bids
    south = next(bid for bid in found if bid.name == "South")
    assert (south.unit_cost, south.leak_price) == pytest.approx((0.4, 4))
    for keys in ({"currency": "EUR"}, {"market.earlier_bids": []}):
        assert not going_on(fedpact.load(first.scenario, keys), [first.offer.folder]).market.earlier_bids


def test_no_later_price_of_privacy_stands_in_for_a_first_that_is_of_no_use(sales, monkeypatch):
    module, offers = sys.modules[going_on.__module__], [sale.offer.folder for sale in sales]
    first, second = (list(module._stated_costs(offer)) for offer in offers)
    in_euros = [(terms.model_copy(update={"currency": "EUR"}), bid) for terms, bid in first]
    monkeypatch.setattr(module, "_stated_costs", dict(zip(offers, (in_euros, second), strict=True)).get)
    assert [bid.leak_price for bid in going_on(sales[0].scenario, offers).market.earlier_bids] == [None] * 3


def test_the_publisher_sees_every_contract(sales, publisher, tmp_path):
    with at_home(publisher):
        none, deal = fedpact.history(report=tmp_path / "page.html").jobs
        assert "You bought in 1 of 2 jobs" in cli("history").stdout
    run = sales[1].run
    assert (none.contracts, none.pay, none.sample_price) == ((), 0, None)
    assert (deal.pay, deal.gain) == pytest.approx((run.paid, run.plan.publisher_net))
    assert [(c.name, c.tier, c.paid) for c in deal.contracts] == [(o.name, o.tier, o.amount) for o in run.owners]
    assert sum(tier.share for tier in deal.tiers) == pytest.approx(sum(tier.predicted for tier in deal.tiers))
    assert "privacy game" in (tmp_path / "page.html").read_text()


def test_a_damaged_job_is_named_and_the_others_are_shown(publisher):
    (home_of(publisher).path / "jobs/0/offer/publisher/closed.json").write_text("{")
    with at_home(publisher):
        found = fedpact.history()
    assert (len(found.jobs), "is left out" in found.warnings[0]) == (1, True)


def test_an_owner_sees_its_own_gain_and_nothing_of_another(sales):
    second = sales[1]
    with second.as_owner("North"):
        told = cli_json("history")
    (job,), own = told["jobs"], second.run.owners[0]
    assert job["gain"] == pytest.approx(own.amount - 0.9 * own.samples - 3 * own.epsilon)
    assert not any(word in str(told) for word in ("South", "East", "0.9517"))


def test_an_empty_home_says_so():
    assert "No bid has been answered" in cli("history").stdout


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_the_game_ends_where_both_tiers_leave_the_same(sales, share):
    offer = sales[0].offer.folder
    terms, bid = read_sale(offer).terms, closed_bids(offer)[0]
    (claim, less), costs = (1 / noise.sigma for noise in terms.tiers.values()), list(bid.tier_costs.values())
    pool = (costs[0] - costs[1]) / (claim - less) * (share * claim + (1 - share) * less) * {0: 0.5, 1: 2}.get(share, 1)
    found = predicted_shares(terms, [Seller(bid, 100, 100 * bid.unit_cost + pool)])
    assert found == pytest.approx({"open": share, "guarded": 1 - share}, abs=1e-6)
