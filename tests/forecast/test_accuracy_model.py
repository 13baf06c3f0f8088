"""The route from a purchase to its score."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT

from fedpact.market import LogCurve
from fedpact.mechanisms.lists.records import SaleRecord

SAMPLES, TIERS = np.array([[90, 30, 0, 140], [10, 0, 75, 0]]), np.array([0, 1, 1, 0])


def stored_model(name):
    plan = json.loads((ROOT / f"tests/stored/format-2/priced/{name}/run/plan.json").read_bytes())
    return SaleRecord.model_validate(plan["market"]["sale"]).terms.model


@pytest.mark.parametrize("name", ["plain", "appraised", "secure", "pilots"])
def test_a_purchase_scores_alike_at_once_by_terms_and_with_some_owners_settled(name):
    model = stored_model(name)
    at_once = model.of("ABCD").accuracy(SAMPLES, TIERS)
    terms = [model.terms(*owner) for owner in zip("ABCD", SAMPLES.T, TIERS, strict=True)]
    assert model.accuracy_of_sums(sum(terms)) == pytest.approx(at_once, abs=1e-13)
    rest = model.of("AB").with_settled(SAMPLES[0, :2], TIERS[:2]).of("CD")
    assert rest.accuracy(SAMPLES[0, 2:], TIERS[2:]) == pytest.approx(at_once[0], abs=1e-13)
    assert rest.accuracy(SAMPLES[0, 2:]) == pytest.approx(model.of("ABCD").accuracy(SAMPLES[0]), abs=1e-13)
    assert rest.forecast(SAMPLES[0, 2:], TIERS[2:]).accuracy == pytest.approx(at_once[0], abs=1e-13)


def test_owners_who_are_not_named_count_as_like_the_publisher():
    model = stored_model("appraised")
    assert model.accuracy(SAMPLES, TIERS) == pytest.approx(replace(model, unlike=None).accuracy(SAMPLES, TIERS))
    assert (model.of("ABCD").accuracy(SAMPLES, TIERS) < model.accuracy(SAMPLES, TIERS)).all()


def test_a_stated_curve_loses_what_noise_was_measured_to_cost():
    measured = stored_model("pilots")
    lost = measured.accuracy(SAMPLES) - measured.accuracy(SAMPLES, TIERS)
    both = replace(measured, stated=LogCurve(0.1, 9))
    assert lost.min() > 1e-4
    assert both.accuracy(SAMPLES, TIERS) == pytest.approx(0.1 * np.log1p(9 * SAMPLES.sum(axis=1)) - lost)


def test_the_profile_is_its_definition():
    design, sizes, sigmas = stored_model("plain").design, np.array([90.0, 30, 140]), np.array([1.0, 2, 4])
    weights = sizes / sigmas**2 / (sizes / sigmas**2).sum()
    deviations = design.noise.learning_rate * sigmas * design.noise.clip / sizes
    expected = 1 / (weights**2 / sizes).sum(), 1 / (weights**2).sum(), np.linalg.norm(weights * deviations), 1
    assert design.profile(sizes, sigmas) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["plain", "secure"])
def test_owners_who_add_no_noise_have_a_profile(name):
    assert stored_model(name).design.profile([1e15, 1e15], 0.0) == pytest.approx((2e15, 2, 0, 1))
