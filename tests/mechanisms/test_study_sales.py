"""Price lists that buy rows and ε for a study, on a table of widths that a formula gives."""

import math
from dataclasses import replace

import numpy as np
import pytest

from fedpact.contract import PrivacyTier, SecureTerms, TrainingSettings
from fedpact.errors import InputError
from fedpact.forecast.accuracy_model import AccuracyModel
from fedpact.forecast.design import FederationDesign
from fedpact.forecast.versioned.widths import TermWidths, WidthTable
from fedpact.mechanisms.lists.pricing import Sale, price_lists
from fedpact.mechanisms.lists.records import SaleRecord
from fedpact.mechanisms.price_lists import ListOffer
from fedpact.mechanisms.tender import Bid, Objective, Tender

KINDS = ["auction", "vcg", "menu"]


def true_width(rows, noise):
    return 20 * np.sqrt(1 / rows + 3 * (noise / rows) ** 2)


def model_of(*, secure, sigmas=(6.0, 18.0), own=0, fewest_owners=1):
    rows, noises = np.geomspace(100, 1e5, 30), np.geomspace(5, 100, 16) if max(sigmas) else np.zeros(0)
    noised = (true_width(rows[:, None], noises) * np.sqrt(rows)[:, None]).tolist() if max(sigmas) else ()
    table = WidthTable(
        terms=[TermWidths(term="x", plain=20, noised=noised, fewest_rows=15)],
        rows=rows.tolist(),
        noises=noises.tolist(),
        sigmas=sigmas,
        own_rows=own,
        fewest_owners=fewest_owners,
        useless=4,
    )
    training = TrainingSettings(
        **{"rounds": 20, "participation": 1, "learning_rate": 1, "local_steps": 1, "batch_size": 1, "proximal": 0},
        algorithm="study",
        weighting="size",
        secure=SecureTerms(colluders=1, spare_attempts=3) if secure else None,
    )
    tiers = tuple(PrivacyTier(name=f"σ{s:g}", sigma=s, local_steps=1, cost=0, epsilon=None) for s in sigmas)
    return AccuracyModel(FederationDesign(training, None, tiers, 5, "width"), forecaster=2, study=table)


def tender_of(model, owners, seed, target=None, uncertainty=0.3, **objective):
    rng, tiers = np.random.default_rng(seed), model.design.tiers
    guesses = tuple(
        Bid(
            str(place),
            rng.uniform(0.5, 2),
            rng.choice([0, 60]),
            int(rng.uniform(6000, 14_000) / owners),
            {tier.name: rng.uniform(200, 900) / (1 + tier.sigma) for tier in tiers},
        )
        for place in range(owners)
    )
    goal = Objective(**{"value": 0.0, "target_accuracy": target and math.log2(4 / target)} | objective)
    return Tender(guesses, tiers, goal, model, guesses=guesses, uncertainty=uncertainty)


def width_bought(tender, awards):
    return float(tender.model.width(*tender.arrays(awards.values())))


def test_shared_noise_follows_the_strictest_tier_and_local_noise_adds_up():
    samples, secure, local = [500, 700, 300, 0], model_of(secure=True, own=100), model_of(secure=False, own=100)
    # Three owners, of whom one may collude, each add half of the variance. The fourth brings nothing.
    for tiers, strictest, summed in (([0, 0, 0, 1], 6, 3 * 36), ([0, 1, 0, 0], 18, 2 * 36 + 324)):
        assert secure.width(samples, tiers) == pytest.approx(true_width(1600, strictest * 1.5**0.5), rel=0.01)
        assert local.width(samples, tiers) == pytest.approx(true_width(1600, summed**0.5), rel=0.01)
    assert secure.width([], []) == pytest.approx(2)
    assert secure.baseline == pytest.approx(1)
    assert secure.width([100], [1]) == math.inf


def test_a_version_with_no_formula_for_studies_refuses_one():
    with pytest.raises(InputError, match="cannot read"):
        replace(model_of(secure=True), forecaster=1).accuracy([100], [0])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("secure", "goal"), [(True, {"value": 5000}), (False, {"target": 0.4})])
def test_no_bid_moves_its_own_list_and_a_stored_sale_gives_the_same_lists(kind, secure, goal):
    tender, rng = tender_of(model_of(secure=secure), 3, 0, uncertainty=0, **goal), np.random.default_rng(0)
    offer = ListOffer(tender, kind)
    honest = offer.allocation(tender.bids)
    assert honest.awards
    for place, bid in enumerate(tender.bids):
        false = replace(bid, unit_cost=bid.unit_cost * rng.uniform(0.3, 2), tier_costs={"σ18": rng.uniform(0, 99)})
        told = offer.allocation((*tender.bids[:place], false, *tender.bids[place + 1 :]))
        assert told.analysis.lists.price_lists[bid.name] == honest.analysis.lists.price_lists[bid.name]
    record = SaleRecord.model_validate_json(stored := honest.analysis.lists.record.model_dump_json())
    sale = Sale(record.terms)
    assert (
        price_lists(sale.terms, sale.lists(record.rule, sale.table(record.bids))) == honest.analysis.lists.price_lists
    )
    assert "accuracy" not in stored


@pytest.mark.slow
@pytest.mark.parametrize(("owners", "kind", "secure"), [(12, "auction", True), (7, "menu", False)])
def test_a_target_within_reach_is_reached_with_few_rows_to_spare(owners, kind, secure):
    tender = tender_of(model_of(secure=secure), owners, owners, target=0.35)
    assert 0.28 < width_bought(tender, ListOffer(tender, kind).allocation(tender.bids).awards) <= 0.35


def test_nothing_is_bought_for_a_target_out_of_reach():
    tender = tender_of(model_of(secure=True), 3, 0, target=0.1, uncertainty=0)
    found = ListOffer(tender, "auction").allocation(tender.bids)
    assert (found.awards, found.no_deal) == ({}, "No purchase reaches the target.")


def test_a_value_buys_rows_until_one_more_costs_what_it_adds():
    """A halving takes four times the rows, so the n-th row is worth value / (n ln 4)."""
    model = model_of(secure=False, sigmas=(0.0,))
    guesses = (Bid("one", 2.0, 0, 1e6, {"σ0": 0.0}),)
    tender = Tender(guesses, model.design.tiers, Objective(9000), model, guesses=guesses)
    (award,) = ListOffer(tender, "auction").allocation(guesses).awards.values()
    assert award.samples == pytest.approx(9000 / math.log(4) / 2, rel=0.06)


def test_a_cap_with_no_value_is_spent_and_kept():
    tender = tender_of(model_of(secure=True), 3, 1, uncertainty=0, max_spend=3000)
    awards = ListOffer(tender, "menu").allocation(tender.bids).awards
    assert 2400 < sum(award.pay for award in awards.values()) <= 3000


def test_exact_sums_are_bought_from_enough_owners():
    tender = tender_of(model_of(secure=True, sigmas=(0.0,), fewest_owners=3), 4, 0, target=1.0, uncertainty=0)
    awards = ListOffer(tender, "auction").allocation(tender.bids).awards
    assert len(awards) == 3
    assert width_bought(tender, awards) == pytest.approx(20 / sum(a.samples for a in awards.values()) ** 0.5)


@pytest.mark.parametrize(("owners", "kind"), [(3, "auction"), (3, "vcg"), (14, "auction")])
def test_equal_owners_do_not_each_leave_the_large_lines_to_the_others(owners, kind):
    tender = tender_of(model_of(secure=True, sigmas=(6.0,)), owners, 0, target=0.45, uncertainty=0)
    guesses = tuple(Bid(str(place), 1.0, 0, 3600 // owners, {"σ6": 10.0}) for place in range(owners))
    tender = replace(tender, bids=guesses, guesses=guesses)
    assert 0.42 < width_bought(tender, ListOffer(tender, kind).allocation(guesses).awards) <= 0.45
