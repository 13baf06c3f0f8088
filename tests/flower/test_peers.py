"""The noise in a sum, when owners have confirmed only some of their peers, or a person is at several owners."""

from contextlib import nullcontext
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from cohorts import deployed, serve
from helpers import digit_owners
from hypothesis import given
from hypothesis import strategies as st
from messages import ask_sum, request_to, values

import fedpact
from fedpact.federation.masks import from_words, grid_scale
from fedpact.flower.messages import SumTerms
from fedpact.ledger.database import Ledger
from fedpact.privacy.sharing import noise_share_with

MANY = {"privacy.spare_attempts": 60}


@given(st.data(), st.integers(2, 7), st.integers(1, 4), st.integers(1, 3))
def test_an_owner_and_its_honest_confirmed_peers_add_enough(data, cohort, colluders, owners_per_person):
    """Its other peers may be the publisher, and those that it has confirmed may each have confirmed any number."""
    counts = data.draw(st.lists(st.integers(0, cohort - 1), min_size=cohort, max_size=cohort))
    own, *others = (noise_share_with(count, cohort, colluders, owners_per_person) for count in counts)
    least_of_the_honest = sorted(others)[: max(0, counts[0] - colluders)]
    assert own == 1 or own + sum(least_of_the_honest) >= owners_per_person - 1e-12


def total(clients, attempt, silent=""):
    replies = []
    for name, client in clients.items():
        quiet = mock.patch("fedpact.owner.respondent.SystemRandomSource.normal", return_value=0.0)
        with quiet if name in silent else nullcontext():
            replies.append(ask_sum(client, attempt=attempt))
    return from_words(np.sum([values(reply) for reply in replies], axis=0, dtype=np.uint32), grid_scale(4, 1))


@pytest.mark.slow
def test_each_owner_adds_the_noise_of_the_peers_that_it_has_not_confirmed(tmp_path):
    confirmed = {"A": "", "B": "AC", "C": "ABD", "D": "A"}
    clients = deployed(tmp_path, digit_owners(**MANY), confirms=lambda owner, peer: peer in confirmed[owner])
    clean, attempts = total(clients, 0, "ABCD"), iter(range(1, 99))
    for name, variance in {"A": 1, "B": 2 / 3, "C": 1 / 3, "D": 1}.items():
        noises = [total(clients, next(attempts), "ABCD".replace(name, "")) - clean for _ in range(6)]
        assert np.var(noises) == pytest.approx(variance, rel=0.12)


@pytest.mark.slow
def test_a_person_at_two_owners_doubles_the_variance_and_both_must_be_told_so(tmp_path):
    clients = deployed(tmp_path, digit_owners(**MANY, **{"privacy.owners_per_person": 2, "privacy.tiers.strict": None}))
    clean = total(clients, 0, "ABCD")
    noises = [total(clients, attempt, "D") - clean for attempt in range(1, 7)]
    assert np.var(noises) == pytest.approx(2, rel=0.12)
    request = request_to(clients["A"], shared=SumTerms(cohort=list("ABCD"), colluders=1, bits=32))
    other = replace(request, terms=request.terms | {"owners_per_person": 1})
    assert request.context("", []) != other.context("", [])


def test_a_person_at_owners_of_different_tiers_would_not_have_the_stricter_epsilon():
    with pytest.raises(fedpact.InputError, match="Keep one tier"):
        digit_owners(**{"privacy.owners_per_person": 2})


@pytest.mark.slow
def test_the_publisher_is_told_what_unconfirmed_peers_cost(tmp_path):
    clients = deployed(tmp_path, confirms=lambda owner, peer: owner != "A")
    run = serve(tmp_path, digit_owners(), clients)
    attempts = [attempt for round_ in Ledger(run.folder).read().rounds for attempt in round_.attempts]
    assert {(a.outcome, a.confirmed) for a in attempts if len(a.cohort) == 4} == {("summed", (0, 3, 3, 3))}
    # One whole variance and three thirds, against four thirds.
    assert any(f"{(2 / (4 / 3)) ** 0.5:.2f} times the noise" in note for note in run.notes)
    assert run.paid == 240 and fedpact.verify(run.folder).ok
