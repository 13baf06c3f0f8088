"""Real clients with their own keys, against a publisher and peers who do not keep to the protocol."""

import runpy
import shutil
from unittest import mock

import numpy as np
import pytest
from cohorts import client_of, deployed, home_of, named, serve
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from helpers import ROOT, digit_owners, unsynced
from hypothesis import given
from hypothesis import strategies as st
from messages import ask_sum, request_to, values
from scipy import stats

import fedpact
from fedpact.data.dataset import joined
from fedpact.data.named import load_named
from fedpact.federation.masks import WORDS, add_masks, from_words, grid_scale, to_words
from fedpact.federation.owners import Call, SumRequest
from fedpact.flower.client import Client
from fedpact.flower.messages import Request, note, pack_note, pack_reply
from fedpact.ledger.database import Ledger
from fedpact.ledger.payouts import settle
from fedpact.owner.acceptance import awarded_at
from fedpact.publisher.runner import Runner

pytestmark = pytest.mark.slow

KEYS = [X25519PrivateKey.from_private_bytes(bytes([place]) * 32) for place in range(1, 7)]


@pytest.fixture
def clients(tmp_path):
    return deployed(tmp_path, digit_owners(**{"privacy.spare_attempts": 60}))


def sum_of(replies, size=4, colluders=1):
    return from_words(
        np.sum([values(reply) for reply in replies], axis=0, dtype=np.uint32), grid_scale(size, colluders)
    )


def clean(client):
    """What the owner would send with no noise and no mask, from the gradient of a linear model at zero."""
    rows, noise = client.respondent.holdings.examples, client.engagement.rule.noise
    inputs = load_named("digits").encoder.inputs(rows.features).reshape(100, 64).astype(float)
    errors = np.eye(10)[rows.labels] - 0.1
    steps = np.hstack([(errors[:, :, None] * inputs[:, None]).reshape(100, 640), errors])
    steps /= np.maximum(noise.clip, np.linalg.norm(steps, axis=1, keepdims=True))
    return steps.sum(axis=0) / noise.sigma


def is_garbage(total):
    return stats.kstest(total / (2**31 / grid_scale(4, 1)), "uniform", (-1, 2)).pvalue > 1e-6


@given(st.integers(2, 6), st.sampled_from([1, 5, 20_000]), st.sampled_from([32, 64]), st.binary(max_size=32))
def test_masks_cancel_exactly(count, size, bits, context):
    numbers = np.random.default_rng(size).normal(0, 1000, (count, size))
    public, total = [key.public_key().public_bytes_raw() for key in KEYS[:count]], np.zeros(size, WORDS[bits])
    for place, key in enumerate(KEYS[:count]):
        own = to_words(numbers[place], 512, bits)
        plain = own.copy()
        add_masks(own, key, public[:place] + public[place + 1 :], context)
        assert (own != plain).mean() > 0.99
        total += own
    assert (from_words(total, 512) == np.rint(numbers * 512).sum(axis=0) / 512).all()


def test_the_simulation_has_the_real_protocols_distribution(tmp_path):
    scenario = digit_owners(**{"privacy.spare_attempts": 60, "market.owners.A.agreed_tier": "strict"})
    clients, training = deployed(tmp_path, scenario), Runner(named(scenario), tmp_path / "fed/run").training
    pool = joined([client.respondent.holdings.examples for client in clients.values()])
    update, quota = training.algorithm.statistics()["update"], training.contract.training.quota("update")
    call = Call(1, request_to(clients["A"]).query, update, quota)
    requests = [SumRequest(attempt, (0, 1, 2, 3), 1, np.inf) for attempt in range(20)]
    simulated = np.array(
        [answer.values for answer in training.federation.simulation(pool, [100] * 4).sums(call, requests)]
    )
    real = np.array(
        [sum_of([ask_sum(client, attempt=attempt) for client in clients.values()]) for attempt in range(20)]
    )
    truth = sum(map(clean, clients.values()))
    assert stats.ks_2samp((real - truth).ravel(), (simulated - truth).ravel()).pvalue > 1e-6
    for sums in (real, simulated):
        assert stats.kstest((sums - truth).ravel(), "norm", (0, np.sqrt(4 / 3))).pvalue > 1e-6
        assert np.corrcoef(sums.mean(axis=0), truth)[0, 1] > 0.5


def test_no_single_message_and_no_partial_sum_can_be_read(clients):
    replies = [ask_sum(client) for client in clients.values()]
    assert all(is_garbage(sum_of(replies[:count])) for count in (1, 2, 3))
    assert not is_garbage(sum_of(replies))


@pytest.mark.parametrize("cohort", ["A", "AB", "ABC", "ABCD"])
def test_a_smaller_cohort_leaves_no_less_noise(clients, cohort):
    """The last owner of several colludes, so its message is known in full and is left with no noise."""
    honest, noises = cohort[:-1] or cohort, []
    for attempt in range(8):
        replies = [ask_sum(clients[name], cohort, attempt=attempt) for name in honest]
        with mock.patch("fedpact.owner.respondent.SystemRandomSource.normal", return_value=0.0):
            replies += [ask_sum(clients[name], cohort, attempt=attempt) for name in cohort[len(honest) :]]
        noises.append(sum_of(replies, len(cohort)) - sum(clean(clients[name]) for name in cohort))
    assert np.std(noises) == pytest.approx(1, rel=0.06)


@pytest.mark.parametrize(
    "other",
    [
        {"cohort": "ABD"},
        {"cohort": "DCBA"},
        {"attempt": 1},
        {"number": 2},
        {"colluders": 2},
        {"model": np.full(650, 1e-6, np.float32)},
    ],
)
def test_owners_who_are_told_different_things_give_garbage(clients, other):
    assert is_garbage(sum_of([*(ask_sum(clients[name]) for name in "ABC"), ask_sum(clients["D"], **other)]))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"cohort": "ABCDZ"}, "not among its peers"),
        ({"cohort": "ABBBB"}, "twice"),
        ({"cohort": "BCD"}, "leaves this one out"),
        ({"query": "means"}, "does not allow the statistic"),
        ({"arrays": {"parameters": np.zeros(650, np.float32), "centre": np.zeros(64)}}, "private_statistics"),
    ],
)
def test_an_invented_peer_and_other_tricks_are_refused_for_nothing(clients, changes, reason):
    assert reason in note(ask_sum(clients["A"], **changes), "refusal")
    assert clients["A"].rounds == 0


def test_an_owner_keeps_to_its_own_colluders_and_home(clients):
    folder, other = (clients[name].engagement.dealing.received.path for name in "AB")
    wary = client_of(folder, colluders=2)
    assert "colluders = 1" in note(ask_sum(wary), "refusal")
    assert note(ask_sum(wary, colluders=2), "refusal") is note(ask_sum(wary, "A"), "refusal") is None
    with pytest.raises(fedpact.InputError, match="FEDPACT_HOME"):
        awarded_at(folder, home_of(other))


def test_a_replayed_request_gets_the_same_bytes_or_a_refusal_in_any_run(clients, tmp_path):
    client = clients["A"]
    folder = client.engagement.dealing.received.path
    copy = shutil.copytree(folder, tmp_path / "another run")
    first = values(ask_sum(client))
    assert (values(ask_sum(client_of(folder))) == first).all()
    assert client.rounds == 1
    ask_sum(client, attempt=1)
    for asked_again in (client, Client(awarded_at(copy, home_of(folder)))):
        assert "answered that request before" in note(ask_sum(asked_again), "refusal")
    assert client.rounds == 2


@pytest.mark.parametrize(
    "step",
    [
        "fedpact.owner.account_file.add_release",
        "fedpact.owner.account.Account._keep",
        "fedpact.identity.Identity.claim_mask",
        "fedpact.flower.sharing.pack_reply",
    ],
)
def test_an_owner_that_is_killed_within_an_answer_gives_it_when_it_is_back(clients, step):
    with mock.patch(step, side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        ask_sum(clients["A"])
    again = client_of(clients["A"].engagement.dealing.received.path)
    assert note(ask_sum(again), "refusal") is None and again.rounds == 1


def test_a_late_message_completes_a_sum_that_was_counted_and_has_its_own_noise(clients):
    first = [ask_sum(client) for client in clients.values()]
    second = [ask_sum(clients[name], "ABC", attempt=1) for name in "ABC"]
    of_the_late_owner = sum_of(first) - sum_of(second, 3) - clean(clients["D"])
    assert np.var(of_the_late_owner) == pytest.approx(4 / 3 + 3 / 2, rel=0.3)
    assert [client.rounds for client in clients.values()] == [2, 2, 2, 1]


def test_very_large_weights_do_not_round_the_shared_noise_away(clients):
    model = np.full(650, 1e9, np.float32)
    sums = [
        sum_of([ask_sum(client, model=model, attempt=attempt) for client in clients.values()]) for attempt in range(2)
    ]
    assert np.var(sums[0] - sums[1]) == pytest.approx(2 * 4 / 3, rel=0.3)


def spent(folder, clients):
    """Each owner's messages, by the ledger and by its own account."""
    history = Ledger(folder / "fed/run").read()
    return [spent.total() for spent in settle(history.terms.contract, history.rounds).spent], [
        client.rounds for client in clients.values()
    ]


@pytest.mark.parametrize("also_alone", [True, False])
def test_a_sender_of_garbage_is_found_by_halving(tmp_path, also_alone):
    scenario = digit_owners("ABCDEFGH", **{"privacy.spare_attempts": 8, "training.rounds": 7})
    clients, rng = deployed(tmp_path, scenario), np.random.default_rng(0)

    def garbage(name, request, reply):
        request = Request.unpack(request)
        if name != "F" or request.number == 1 or (len(request.sum.cohort) == 1 and not also_alone):
            return reply
        return pack_reply(request, rng.integers(2**32, size=650, dtype=np.uint32))

    run = serve(tmp_path, scenario, clients, garbage)
    rounds = Ledger(run.folder).read().rounds
    failed = [attempt.cohort for attempt in rounds[1].attempts if attempt.outcome == "impossible"]
    assert failed == [tuple(range(8)), (4, 5, 6, 7), (4, 5), (5,)][: 3 + also_alone]
    assert all(attempt.cohort == (5,) for attempt in rounds[-1].attempts if 5 in attempt.cohort)
    assert [owner.rounds for owner in run.owners] == [7] * 5 + [1 if also_alone else 7, 7, 7]
    assert run.accuracy > 0.6
    by_ledger, by_account = spent(tmp_path, clients)
    assert by_ledger == by_account
    assert fedpact.verify(run.folder).ok


def test_attempts_before_the_publishers_crash_still_count(tmp_path):
    scenario, crashes = digit_owners(), [KeyboardInterrupt]
    clients = deployed(tmp_path, scenario)

    def crash_once(name, request, reply):
        if (name, request["facts"]["round"]) == ("D", 3) and crashes:
            raise crashes.pop()
        return reply

    with pytest.raises(KeyboardInterrupt):
        serve(tmp_path, scenario, clients, crash_once)
    run = serve(tmp_path, scenario, clients, crash_once)
    assert spent(tmp_path, clients) == ([7] * 4, [7] * 4)
    assert [owner.epsilon for owner in run.owners] == [client.epsilon for client in clients.values()]


def test_the_front_door_audit_holds_with_colluders_and_fails_when_the_share_is_cut(tmp_path):
    front_door = runpy.run_path(str(ROOT / "benchmarks/front_door.py"))
    for factor in (1, 200):
        (tmp_path / str(factor)).mkdir()
        with (
            front_door["with_the_share_cut"](factor),
            mock.patch("os.fsync"),
            mock.patch("fedpact.owner.account.durable_database", unsynced),
        ):
            stated, proven = front_door["audit_cohort"](tmp_path / str(factor), 3, 1, 160)
        assert (proven > stated) == (factor > 1)


def test_a_cohort_stays_halved_if_garbage_comes_only_in_the_whole(tmp_path):
    scenario, rng = digit_owners(**{"training.rounds": 8}), np.random.default_rng(0)

    def garbage(name, request, reply):
        request = Request.unpack(request)
        junk = pack_reply(request, rng.integers(2**32, size=650, dtype=np.uint32))
        return junk if name == "A" and len(request.sum.cohort) > 2 else reply

    rounds = Ledger(serve(tmp_path, scenario, deployed(tmp_path, scenario), garbage).folder).read().rounds
    assert [len(round_.attempts) for round_ in rounds] == [4, 3, 3, 2, 2, 2, 2, 2]


def test_a_run_closes_when_only_a_faulty_owner_has_attempts_left(tmp_path):
    scenario = digit_owners(**{"privacy.spare_attempts": 0, "payments.valuation": "shapley"})

    def refuse(name, request, reply):
        return pack_note("refusal", "no") if name == "D" and request["facts"]["round"] > 1 else reply

    run = serve(tmp_path, scenario, deployed(tmp_path, scenario), refuse)
    assert [owner.amount for owner in run.owners] == [60, 60, 60, 10]


def test_an_owner_who_is_asked_alone_gets_no_contribution_for_that(tmp_path):
    scenario = digit_owners(**{"payments.valuation": "shapley"})

    def only_alone(name, request, reply):
        return pack_note("refusal", "no") if name == "D" and len(Request.unpack(request).sum.cohort) > 1 else reply

    rounds = Ledger(serve(tmp_path, scenario, deployed(tmp_path, scenario), only_alone).folder).read().rounds
    assert [round_.number for round_ in rounds if round_.contributions] == [1, 4]
