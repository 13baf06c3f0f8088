"""A plan made ready to train: its contract, its federation and its simulated owners."""

from fedpact.basics import Progress, silent
from fedpact.errors import suggest
from fedpact.federation.cheats import WithCheats
from fedpact.federation.inspection import MOST_INSPECTED, Inspector
from fedpact.federation.rounds import Federation, Member, Owners
from fedpact.federation.workshop import Workshop
from fedpact.planning.results import Plan
from fedpact.running.contract import contract_of
from fedpact.scenario import Scenario
from fedpact.settlement.records import Contract


class Venture:
    """Without a `contract`, it is drawn up from the plan."""

    def __init__(
        self, scenario: Scenario, plan: Plan, contract: Contract | None = None, progress: Progress = silent
    ) -> None:
        contract, policy = contract or contract_of(scenario, plan), scenario.payments.audit
        self.scenario, self.plan, self.workshop = scenario, plan, Workshop(scenario, progress)
        self.names = [party.name for party in contract.parties]
        self.federation = Federation(self.workshop, _members(self.workshop, plan, contract), scenario.seed)
        audits = policy != "off" and len(self.names) <= MOST_INSPECTED
        self.inspector = Inspector(self.workshop, self.federation.rules, audits=audits)
        if not contract.audit and self.inspector.probes and policy != "off":
            contract = contract.model_copy(update={"audit": self.inspector.probes.audit(policy, self.federation.sizes)})
        self.contract = contract

    def simulated_owners(self) -> Owners:
        scenario, sizes = self.scenario, self.federation.sizes
        examples = self.workshop.owned(self.names, sizes)
        honest = self.workshop.simulation(examples, sizes, self.federation.rules, scenario.seed)
        for name in scenario.cheats:
            if name not in self.names:
                raise scenario.problem(f"cheats names {name!r}, who does not take part. {suggest(name, self.names)}")
        cheats = {self.names.index(name): cheat for name, cheat in scenario.cheats.items()}
        return WithCheats(honest, cheats, scenario.training.rounds) if cheats else honest

    def rehearse(self) -> float:
        """Train in memory, with no folder. Returns the score on the test set."""
        owners, federation = self.simulated_owners(), self.federation
        while len(federation.rounds) < self.scenario.training.rounds:
            federation.train(owners, self.inspector)
        return self.workshop.score(federation.server.parameters, self.workshop.test)


def _members(workshop: Workshop, plan: Plan, contract: Contract) -> list[Member]:
    scenario = workshop.scenario
    tiers = plan.privacy.tiers if plan.privacy else ()
    rules = {tier.name: workshop.rule(scenario.noise(tier.sigma, tier.local_steps)) for tier in tiers}
    limits = scenario.max_epsilons
    members = []
    for party in contract.parties:
        rule, limit = rules[party.tier] if party.tier else workshop.rule(None), limits.get(party.name)
        if limit and not rule.noise:
            raise scenario.problem(f"{party.name} has a max_epsilon, but no noise is added. Add a [privacy] section.")
        most = rule.noise.rounds_within(limit, scenario.training.planned_rounds) if limit and rule.noise else None
        members.append(Member(party.samples, rule, most))
    return members
