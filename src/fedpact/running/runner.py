"""Plan, train and pay, from wherever the folder's ledger stopped."""

from importlib.metadata import version
from pathlib import Path

from fedpact.basics import Progress, write_whole
from fedpact.federation.materials import with_data
from fedpact.federation.rounds import Federation, Member
from fedpact.federation.workshop import Workshop
from fedpact.planning.planner import make_plan
from fedpact.planning.results import Plan
from fedpact.running import folder as files
from fedpact.running.contract import contract_of
from fedpact.running.results import Run
from fedpact.running.summary import summarise
from fedpact.scenario import Scenario
from fedpact.settlement.ledger import Ledger
from fedpact.settlement.payouts import payouts_csv, settle, settle_workers
from fedpact.settlement.records import Contract, Terms
from fedpact.training.predictor import model_file


def members_of(workshop: Workshop, plan: Plan, contract: Contract) -> list[Member]:
    scenario = workshop.scenario
    tiers = plan.privacy.tiers if plan.privacy else ()
    rules = {tier.name: workshop.rule(scenario.noise(tier.sigma, tier.local_steps)) for tier in tiers}
    limits = {owner.name: owner.max_epsilon for owner in scenario.market.owners} if scenario.market else {}
    members = []
    for party in contract.parties:
        rule, limit = rules[party.tier] if party.tier else workshop.rule(None), limits.get(party.name)
        if limit and not rule.noise:
            raise scenario.problem(f"{party.name} has a max_epsilon, but no noise is added. Add a [privacy] section.")
        most = rule.noise.rounds_within(limit, scenario.training.planned_rounds) if limit and rule.noise else None
        members.append(Member(party.samples, rule, most))
    return members


def carry_out(scenario: Scenario, folder: Path, progress: Progress) -> Run:
    # Everything that can be wrong with the input is found before the folder is touched.
    scenario = with_data(scenario)
    terms = files.history_for(scenario, folder).terms
    plan = Plan.model_validate(terms.plan) if terms else make_plan(scenario, progress)
    contract = terms.contract if terms else contract_of(scenario, plan)
    workshop = Workshop(scenario, progress)
    federation = Federation(workshop, members_of(workshop, plan, contract), scenario.seed)
    examples = workshop.owned([party.name for party in contract.parties], federation.sizes)
    owners = workshop.simulation(examples, federation.sizes, federation.rules, scenario.seed)
    fingerprints = workshop.fingerprints()

    with files.claimed(folder):
        ledger, history = Ledger(folder), files.history_for(scenario, folder)
        if history.terms is None:
            ledger.open(
                Terms(
                    contract=contract,
                    scenario=scenario.model_dump(mode="json"),
                    plan=plan.model_dump(mode="json"),
                    fingerprints=fingerprints,
                    versions={name: version(name) for name in ("fedpact", "torch", "numpy", "dp-accounting")},
                )
            )
        elif history.terms.fingerprints != fingerprints:
            changed = "model" if history.terms.fingerprints["model"] != fingerprints["model"] else "data"
            raise scenario.problem(f"the {changed} has changed since the run in {folder} began. Use another folder.")
        write_whole(folder / files.PLAN, plan.model_dump_json(indent=2).encode())
        federation.resume(history.rounds, history.checkpoint)
        while len(federation.rounds) < scenario.training.rounds:
            ledger.add_round(*federation.play(owners))
            progress("Training", len(federation.rounds), scenario.training.rounds)

        payouts = settle(contract, federation.rounds)
        if not history.close:
            ledger.close(payouts, settle_workers(contract))
        state = workshop.learner.state_dict(federation.server.parameters)
        write_whole(folder / files.MODEL, model_file(workshop.card, state))
        write_whole(folder / files.PAYOUTS, payouts_csv(contract, payouts))
        return summarise(plan, contract, federation, payouts, ledger.read().head, folder)
