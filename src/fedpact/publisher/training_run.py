"""A contract made ready to carry out."""

from collections.abc import Mapping

import numpy as np

from fedpact.algorithms import algorithm_named
from fedpact.contract import Contract
from fedpact.data.dataset import Examples
from fedpact.errors import SettingError, suggest
from fedpact.federation.algorithm import Baseline
from fedpact.federation.holdings import simulated_rows
from fedpact.federation.owners import Owners
from fedpact.federation.rounds import Federation
from fedpact.federation.task import TaskSpec
from fedpact.ledger.flags import MOST_INSPECTED
from fedpact.scenario.job import Job


class TrainingRun:
    """The contract's algorithm and its rounds. `contract` gains the audits' terms, unless it has them."""

    def __init__(self, spec: TaskSpec, contract: Contract) -> None:
        self.algorithm = algorithm_named(contract.training.algorithm)(spec, contract.training, contract.owners)
        self.federation = Federation(self.algorithm)
        audits = contract.audit_policy != "off" and len(contract.owners) <= MOST_INSPECTED
        audit = self.algorithm.watch(contract.valuation, audits=audits)
        self.contract = contract if contract.audit else contract.model_copy(update={"audit": audit})

    def owners_rows(self) -> list[Examples]:
        """What each simulated owner answers from."""
        examples, counts = simulated_rows(self.algorithm.spec, self.contract.owners, self.contract.training.seed)
        return [examples.take(rows) for rows in np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])]

    def simulated_owners(self, cheats: Mapping[str, str] | None = None, secret: bytes | None = None) -> Owners:
        """All owners in this process. `cheats` says who cheats, and how. Without a `secret`, noise is seeded."""
        contract, names = self.contract, self.contract.names
        honest = self.federation.simulation(
            *simulated_rows(self.algorithm.spec, contract.owners, contract.training.seed), secret
        )
        for name in cheats or ():
            if name not in names:
                raise SettingError(f"cheats names {name!r}, who does not take part. {suggest(name, names)}")
        if not cheats:
            return honest
        return self.algorithm.with_cheats(honest, {names.index(name): cheat for name, cheat in cheats.items()})

    def dry_run(self, cheats: Mapping[str, str] | None = None) -> float | None:
        """Play all rounds in memory. Returns the score on the test set, or else the private one, or None."""
        self.federation.finish(self.simulated_owners(cheats))
        score = self.algorithm.test_score()
        return self.federation.rounds[-1].accuracy if score is None else score


def baseline_of(job: Job) -> Baseline:
    """What the scenario's publisher could have with no federation."""
    scenario = job.scenario
    measured = job.own_rows if scenario.training.is_gradient_descent else None
    return Baseline(
        must_be_beaten=scenario.baseline != "none",
        stated_score=scenario.baseline if isinstance(scenario.baseline, float) else None,
        fit=measured.best_without_trees.settings if measured else None,
        is_regression=bool(measured and measured.best_without_trees == measured.regression),
        is_ensemble=bool(measured and measured.best == measured.blend),
        least_score=measured.alone.low if measured else None,
        tuned=scenario.tunes,
    )
