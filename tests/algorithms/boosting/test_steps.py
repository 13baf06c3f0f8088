"""The arithmetic of one round of boosting."""

import numpy as np
import pytest
from scipy import stats

from fedpact.algorithms.boosting import posterior
from fedpact.algorithms.boosting.residuals import ResidualRule, response_of
from fedpact.models.trees.links import link_for
from fedpact.targets import Classes, Number, Tags


def test_a_step_is_the_posterior_mean_by_dense_algebra():
    rng = np.random.default_rng(0)
    curvatures, deviations = rng.uniform(0.5, 2, (2, 6))
    likeness, pulls = np.exp(-np.abs(np.subtract.outer(range(6), range(6))) / 2), 3 * rng.normal(size=6)
    information, means, evidence = np.diag((curvatures / deviations) ** 2), [], []
    for earlier in posterior._EARLIER:
        for size in 4 * posterior._SIZES:
            prior = np.linalg.inv(np.linalg.inv(size * likeness) + earlier * information)
            seen = curvatures[:, None] * prior * curvatures + np.diag(deviations**2)
            means.append(prior * curvatures @ np.linalg.solve(seen, pulls))
            evidence.append(stats.multivariate_normal(cov=seen).pdf(pulls))
    found, _ = posterior.cell_steps(
        pulls[None], curvatures[None], deviations[None], likeness, 4, posterior.flat_belief()
    )
    assert found[0] == pytest.approx(np.average(means, axis=0, weights=evidence), rel=1e-6)


def test_answers_of_noise_alone_come_to_move_nothing():
    rng, belief, ones = np.random.default_rng(0), posterior.flat_belief(), np.ones((1, 40))
    for _ in range(30):
        steps, belief = posterior.cell_steps(rng.normal(size=(1, 40)), ones, ones, np.eye(40), 4, belief)
    assert steps.std() < 0.1


@pytest.mark.parametrize("target", [Classes(("a", "b")), Classes(tuple("abcde")), Tags(("a", "b"))])
def test_a_pull_is_at_most_one_long_and_zero_on_average_at_the_true_chances(target):
    link, rng = link_for(target), np.random.default_rng(0)
    scores = 3 * rng.normal(size=(link.width, 200))
    chances, mean, longest = target.expected(link.outputs(scores)), 0, np.zeros(200)
    for label in range(target.width if target.one_per_row else 4):
        truths = link.truths(np.full(200, label))
        chance = chances[:, label] if target.one_per_row else np.where(truths.T, chances, 1 - chances).prod(axis=1)
        pulls = ResidualRule().of(link, scores, truths).pulls
        mean, longest = mean + chance * pulls, np.maximum(longest, np.linalg.norm(pulls, axis=0))
    assert np.abs(mean).max() < 1e-12
    assert longest == pytest.approx(1)


@pytest.mark.parametrize("logarithmic", [False, True])
def test_clipping_leaves_a_skewed_labels_mean_where_it_is(logarithmic):
    link, rng = link_for(Number(centre=1), logarithmic=logarithmic), np.random.default_rng(0)
    ours, theirs = link.truths(rng.lognormal(-0.5, 1, 40_000)), link.truths(rng.lognormal(-0.5, 1, 400_000))
    response = response_of(link, np.zeros_like(ours), ours, noised=True)

    def error(rule):
        return rule.of(link, np.zeros_like(theirs), theirs).pulls.mean() / response.curvatures.mean()

    assert abs(error(response.rule)) < 0.01
    assert error(response.rule._replace(offset=0)) < -0.04
