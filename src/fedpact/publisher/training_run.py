"""A contract made ready to train."""

from collections.abc import Mapping

from fedpact.algorithms.sgd.audits.auditor import MOST_INSPECTED, Auditor
from fedpact.algorithms.sgd.cheats import WithCheats
from fedpact.algorithms.sgd.task import LearningTask
from fedpact.contract import Contract
from fedpact.errors import SettingError, suggest
from fedpact.federation.aggregators.base import Owners
from fedpact.federation.rounds import Federation
from fedpact.federation.task import TaskSpec


class TrainingRun:
    """The model, the publisher's state and the auditor. `contract` gains the audits' terms, unless it has them."""

    def __init__(self, spec: TaskSpec, contract: Contract) -> None:
        self.task = LearningTask(spec)
        self.federation = Federation(self.task, contract.training, contract.owners)
        audits = contract.audit_policy != "off" and len(contract.owners) <= MOST_INSPECTED
        self.auditor = Auditor(self.federation, contract.valuation, audits=audits)
        if self.auditor.meter and not contract.audit:
            contract = contract.model_copy(update={"audit": self.auditor.meter.terms()})
        self.contract = contract

    def simulated_owners(self, cheats: Mapping[str, str] | None = None) -> Owners:
        """All owners in this process. `cheats` names those who cheat, and how."""
        contract, names = self.contract, self.contract.names
        honest = self.federation.simulation(*self.task.owned(contract.owners, contract.training.seed))
        for name in cheats or ():
            if name not in names:
                raise SettingError(f"cheats names {name!r}, who does not take part. {suggest(name, names)}")
        if not cheats:
            return honest
        return WithCheats(
            honest, {names.index(name): cheat for name, cheat in cheats.items()}, contract.training.rounds
        )

    def dry_run(self, cheats: Mapping[str, str] | None = None) -> float:
        """Train in memory, with no folder. Returns the score on the test set, or else the private one."""
        model = self.federation.finish(self.simulated_owners(cheats), self.auditor)
        return (
            self.task.score(model, self.task.test)
            if len(self.task.data.test)
            else self.federation.rounds[-1].accuracy or 0.0
        )
