"""Large markets through the array interface, and ASOSA on random markets of threshold workers."""

import numpy as np
from timing import best_time

from fedpact.market import Costs, LogCurve, Publisher, regrets, solve
from fedpact.market.asosa import asosa, printed_asosa
from fedpact.planning.workers import measure
from fedpact.scenario.workers import Workers


def large():
    rng, publisher = np.random.default_rng(0), Publisher(1e6, LogCurve(1, 0.01))
    unit, capacity = rng.uniform(1, 2, 10**6), rng.uniform(1, 50, 10**6)
    sorting, _ = best_time(lambda: np.sort(unit), 7)
    solving, _ = best_time(lambda: solve(publisher, Costs(unit)), 7)
    print(f"1,000,000 constant costs: {solving * 1e3:.1f} ms, {solving / sorting:.1f}x a sort")
    (small, _), (big, outcome) = (
        best_time(lambda n=n: solve(publisher, Costs(unit[:n], capacity[:n])), 1) for n in (10**5, 10**6)
    )
    print(f"with capacities: {small:.2f} s and {big:.2f} s, {big / small:.1f}x; regret {regrets(outcome).max():.0e}")


def settling(markets=200):
    settled = printed = 0
    for seed in range(markets):
        rng = np.random.default_rng(seed)
        crews = rng.integers(5, 21, rng.integers(4, 21))
        curves = {place: measure(int(size), Workers(), 0).curve for place, size in enumerate(crews)}
        costs = Costs(np.ones(len(crews)), curves=curves)
        publisher = Publisher(rng.uniform(30, 300), LogCurve(1, rng.uniform(0.005, 0.05)))
        starts = 10 ** rng.uniform(-4, 1, (2, len(crews)))
        one, other = (asosa(publisher, costs, prices) for prices in starts)
        same = np.allclose(one.outcome.samples, other.outcome.samples, rtol=1e-6)
        settled += one.converged and other.converged and same and one.outcome.budget > 0
        printed += printed_asosa(publisher, costs).converged
    print(f"ASOSA settled at one point from two starts in {settled} of {markets} markets; as printed, in {printed}")


if __name__ == "__main__":
    large()
    settling()
