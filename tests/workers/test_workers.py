from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pettingzoo.test import parallel_api_test, parallel_seed_test

from fedpact.errors import InputError
from fedpact.events import listening
from fedpact.workers import Crew, Episodes, collect, obsa, random_policy, threshold_policy
from fedpact.workers.actors import MarkovGame
from fedpact.workers.deviation import deviation_gain
from fedpact.workers.environment import WorkersEnv
from fedpact.workers.learning import forward, train, vtrace
from fedpact.workers.policies import NetworkPolicy
from fedpact.workers.store import Learning, cached_policy

SMALL = Crew(3, horizon=8, lowest_budget=0.1)


def test_two_steps_by_hand():
    episode = Episodes(Crew(2, horizon=3, fatigue_spread=0, rest_reward=-0.01, base_pay=0.03), [3.0])
    fresh = 0.1 / (1 + np.exp(5.5))
    rewards = episode.step(np.array([[True], [True]]), np.array([[2.5], [-2.5]]))
    assert rewards.ravel() == pytest.approx([0.75 - fresh, 0.25 - fresh])
    rewards = episode.step(np.array([[True], [False]]), np.zeros((2, 1)))
    assert rewards.ravel() == pytest.approx([1 + 0.01 - 0.1 / (1 + np.exp(0.5)), -0.01])


@given(st.integers(0, 10**6), st.integers(1, 8), st.sampled_from([0, 0.3, 1]), st.sampled_from([0.002, 5]))
def test_money_is_conserved_and_never_overspent(seed, workers, diligence, base_pay):
    rng = np.random.default_rng(seed)
    state = Episodes(Crew(workers, horizon=6, base_pay=base_pay, yield_spread=1.5), [0, 1e-9, 0.3, 50])
    for _ in range(6):
        rewards = state.step(rng.random((workers, 4)) < diligence, rng.standard_normal((workers, 4)))
        assert np.isfinite(rewards).all()
        assert np.isfinite(state.observe()).all()
        assert state.earned.sum(axis=0) + state.left == pytest.approx(state.budget, rel=1e-12)
        assert min(state.left.min(), state.earned.min()) >= 0
    assert diligence or (state.left == state.budget).all()


def test_ten_threshold_workers_collect_about_165():
    assert collect(Crew(10), threshold_policy, [3], 300, 0).samples[0] == pytest.approx(165, rel=0.015)


def test_pettingzoo_accepts_the_environment():
    parallel_api_test(WorkersEnv(SMALL), num_cycles=50)
    parallel_seed_test(lambda: WorkersEnv(SMALL))


@pytest.mark.parametrize("decay", [1.0, 0.7])
def test_vtrace_is_the_sum_that_defines_it(decay):
    log_ratios, rewards, values = np.random.default_rng(0).normal(size=(3, 7))
    rho, value = np.minimum(1, np.exp(log_ratios)), np.append(values, 0)
    deltas = rho * (rewards + value[1:] - values)
    expected = [value[s] + sum(np.prod(decay * rho[s:t]) * deltas[t] for t in range(s, 7)) for s in range(8)]
    following = decay * np.array(expected[1:]) + (1 - decay) * value[1:]
    targets, advantages = vtrace(*(torch.tensor(x)[None] for x in (log_ratios, rewards, values)), decay)
    np.testing.assert_allclose(targets[0], expected[:-1])
    np.testing.assert_allclose(advantages[0], rho * (rewards + following - values))


def test_actors_and_the_learner_compute_the_same_network():
    policy = NetworkPolicy.untrained(SMALL, 3, np.random.default_rng(0))
    rollout = MarkovGame(SMALL).rollout(policy, np.array([0.5, 2.0]), np.random.default_rng(0))
    logits, _ = forward(
        {name: torch.tensor(w) for name, w in policy.weights.items()}, torch.tensor(rollout.observations)
    )
    np.testing.assert_allclose(logits, rollout.logits, atol=1e-6)


@pytest.mark.slow
def test_one_actor_process_gives_the_single_process_result_and_the_lag_is_real():
    settings = Learning(updates=6, episodes=8)
    here, there, unlagged = (
        train(MarkovGame(SMALL), replace(settings, **change)).rewards for change in ({}, {"actors": 1}, {"lag": 0})
    )
    assert here == pytest.approx(there)
    assert here[0] == unlagged[0]
    assert here[1:] != unlagged[1:]


@pytest.mark.slow
def test_deviation_finds_a_large_gain_against_random_workers_and_little_against_learned_ones():
    def gain(policy):
        return deviation_gain(SMALL, policy, Learning(updates=150), episodes=400).gains.max()

    assert gain(random_policy) > 0.5
    for algorithm in ("appo", "impala"):
        assert gain(train(MarkovGame(SMALL), Learning(algorithm, updates=600)).policy) < 0.08


def test_policies_are_cached_by_their_settings(tmp_path):
    steps = []
    for updates in (3, 3, 4):
        with listening(steps.append):
            cached_policy(SMALL, Learning(updates=updates), tmp_path)
    assert len(steps) == 7
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="Delete it"):
        cached_policy(SMALL, Learning(updates=3), tmp_path)


def test_obsa():
    crew = Crew(10)
    found = obsa(crew, threshold_policy, 150)
    assert found.status == "reached"
    assert collect(crew, threshold_policy, [found.budget], 500, 9).samples[0] == pytest.approx(150, rel=0.005)
    beyond = obsa(crew, threshold_policy, 400)
    assert (beyond.status, round(beyond.samples / 10)) == ("beyond capacity", 30)
    assert obsa(crew, threshold_policy, 150, most_steps=2).status == "step limit"
    assert obsa(Crew(10, rest_reward=-0.05), threshold_policy, 50).status == "free"
