"""A plan made ready to train: its contract, its federation and its simulated owners."""

from fedpact.audit.auditor import MOST_INSPECTED, Auditor
from fedpact.basics import Progress, silent
from fedpact.errors import suggest
from fedpact.planning.contracting import contract_of
from fedpact.planning.results import Plan
from fedpact.scenario import Scenario
from fedpact.settlement.records import Contract
from fedpact.training.cheats import WithCheats
from fedpact.training.federation import Federation, Member, Owners
from fedpact.training.task import LearningTask


class TrainingRun:
    """Without a `contract`, it is drawn up from the plan."""

    def __init__(
        self, scenario: Scenario, plan: Plan, contract: Contract | None = None, progress: Progress = silent
    ) -> None:
        contract, policy = contract or contract_of(scenario, plan), scenario.payments.audit
        self.scenario, self.plan, self.task = scenario, plan, LearningTask(scenario, progress)
        self.names = [party.name for party in contract.parties]
        self.federation = Federation(self.task, _members(self.task, plan, contract), scenario.seed)
        audits = policy != "off" and len(self.names) <= MOST_INSPECTED
        self.auditor = Auditor(self.task, self.federation.rules, audits=audits)
        if not contract.audit and self.auditor.probes and policy != "off":
            contract = contract.model_copy(update={"audit": self.auditor.probes.audit(policy, self.federation.sizes)})
        self.contract = contract

    def simulated_owners(self) -> Owners:
        scenario, sizes = self.scenario, self.federation.sizes
        examples = self.task.owned(self.names, sizes)
        honest = self.task.simulation(examples, sizes, self.federation.rules, scenario.seed)
        for name in scenario.cheats:
            if name not in self.names:
                raise scenario.problem(f"cheats names {name!r}, who does not take part. {suggest(name, self.names)}")
        cheats = {self.names.index(name): cheat for name, cheat in scenario.cheats.items()}
        return WithCheats(honest, cheats, scenario.training.rounds) if cheats else honest

    def rehearse(self) -> float:
        """Train in memory, with no folder. Returns the score on the test set."""
        owners, federation = self.simulated_owners(), self.federation
        while len(federation.rounds) < self.scenario.training.rounds:
            federation.train(owners, self.auditor)
        return self.task.score(federation.server.parameters, self.task.test)


def _members(task: LearningTask, plan: Plan, contract: Contract) -> list[Member]:
    scenario = task.scenario
    tiers = plan.privacy.tiers if plan.privacy else ()
    rules = {tier.name: task.rule(scenario.noise(tier.sigma, tier.local_steps)) for tier in tiers}
    limits = scenario.max_epsilons
    members = []
    for party in contract.parties:
        rule, limit = rules[party.tier] if party.tier else task.rule(None), limits.get(party.name)
        if limit and not rule.noise:
            raise scenario.problem(f"{party.name} has a max_epsilon, but no noise is added. Add a [privacy] section.")
        most = rule.noise.rounds_within(limit, scenario.training.planned_rounds) if limit and rule.noise else None
        members.append(Member(party.samples, rule, most))
    return members
