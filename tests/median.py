"""A private median of a number label, by counting rows on a grid that narrows in each round."""

import numpy as np

from fedpact.contract import Quota
from fedpact.federation.algorithm import Algorithm, AlgorithmResult
from fedpact.federation.statistic import Query, Statistic


class Bins(Statistic):
    """A 1 in the bin that a row's label falls into."""

    def size(self, query):
        return len(query.array("edges", None)) + 1

    def vectors(self, rows, query):
        bins = (rows.labels[:, None] > query.arrays["edges"]).sum(axis=1)
        return bins[:, None] == np.arange(self.size(query))


class Median(Algorithm):
    """A cheap first look says where to search, and each round then keeps the half around the median."""

    STATISTICS = {"first look": Bins, "bins": Bins}  # noqa: RUF012

    @classmethod
    def quotas(cls, settings):
        return [Quota(statistic="first look", when="once", share=0.25), Quota(statistic="bins")]

    def play(self, round_):
        if round_.number == 1:
            labels = self.spec.dataset.publisher.labels
            self.middle, self.reach = np.median(labels), 4 * np.ptp(labels)
            self.narrow(round_, "first look")
        self.narrow(round_, "bins")

    def narrow(self, round_, statistic):
        edges = self.middle + self.reach * np.linspace(-1, 1, 9)
        shares = round_.ask(Query(statistic, {"edges": edges})).mean
        if shares is not None:
            below = np.maximum.accumulate(shares.cumsum()[:-1] / shares.sum())
            self.middle, self.reach = np.interp(0.5, below, edges), self.reach / 2

    def state(self):
        return {"search": np.array([self.middle, self.reach])}

    def restore(self, state):
        self.middle, self.reach = state["search"]

    def result(self, rounds, baseline):
        return AlgorithmResult(estimates={"median": float(self.middle)})
