"""Plan, train and pay, from wherever the folder's ledger stopped."""

import hashlib
from collections import Counter
from importlib.metadata import version
from pathlib import Path

import numpy as np
import safetensors.torch

from fedpact.basics import Progress, write_whole
from fedpact.errors import FedpactError
from fedpact.planning.planner import make_plan
from fedpact.planning.results import Plan
from fedpact.running import folder as files
from fedpact.running.contract import contract_of
from fedpact.running.federation import Workshop, load_dataset, rule_of
from fedpact.running.results import OwnerResult, Run
from fedpact.scenario import Scenario
from fedpact.settlement.ledger import History, Ledger
from fedpact.settlement.money import to_major
from fedpact.settlement.payouts import AMOUNTS, payouts_csv, settle, settle_workers
from fedpact.settlement.records import Contract, Payout, Round, Terms
from fedpact.training.local import Rule


def carry_out(scenario: Scenario, folder: Path, progress: Progress) -> Run:
    # Everything that can be wrong with the input is found before the folder is touched.
    terms = files.history_for(scenario, folder).terms
    plan = Plan.model_validate(terms.plan) if terms else make_plan(scenario, progress)
    contract = terms.contract if terms else contract_of(scenario, plan)
    workshop = Workshop.of(scenario, load_dataset(scenario))
    by_tier = {tier.name: rule_of(scenario, tier) for tier in plan.privacy.tiers} if plan.privacy else {}
    rules = [by_tier[party.tier] if party.tier else rule_of(scenario, None) for party in contract.parties]
    sizes = [party.samples for party in contract.parties]
    simulation = workshop.simulation(workshop.data.owners, sizes, rules, scenario.seed)
    server, test = workshop.server(sizes, rules), workshop.store(workshop.data.test)
    fingerprints = {part: getattr(workshop.data, part).fingerprint() for part in ("owners", "publisher", "test")}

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
            raise scenario.problem(f"the data has changed since the run in {folder} began. Use another folder.")
        write_whole(folder / files.PLAN, plan.model_dump_json(indent=2).encode())
        if history.checkpoint:
            server.restore(history.checkpoint)

        rounds, last = list(history.rounds), scenario.training.rounds
        for number in range(len(rounds) + 1, last + 1):
            asked, dropped = np.arange(len(sizes)), dict[int, str]()
            for owners, updates in simulation.updates(number, asked, server):
                dropped |= server.receive(owners, updates)
            if len(dropped) == len(asked):
                raise FedpactError(f"Training diverged in round {number}. Lower training.learning_rate.")
            server.finish_round()
            state = server.save()
            rounds.append(
                Round(
                    number=number,
                    asked=asked.tolist(),
                    dropped=dropped,
                    accuracy=workshop.score(server.parameters, test),
                    model_sha256=hashlib.sha256(state).hexdigest(),
                )
            )
            ledger.add_round(rounds[-1], state)
            progress("Training", number, last)

        payouts = settle(contract, rounds)
        if not history.close:
            ledger.close(payouts, settle_workers(contract))
        weights = {name: value.clone() for name, value in workshop.learner.named(server.parameters).items()}
        saved = safetensors.torch.save(weights, {"fedpact": workshop.encoder.model_dump_json()})
        write_whole(folder / files.MODEL, saved)
        write_whole(folder / files.PAYOUTS, payouts_csv(contract, payouts))
        return _result(plan, contract, rules, payouts, ledger.read(), folder)


def _result(
    plan: Plan, contract: Contract, rules: list[Rule], payouts: list[Payout], history: History, folder: Path
) -> Run:
    asked = Counter(owner for round_ in history.rounds for owner in round_.asked)
    spent = {(rule.noise, asked[owner]) for owner, rule in enumerate(rules)}
    epsilons = {(noise, rounds): noise.epsilon(rounds) for noise, rounds in spent if noise}
    place = {party.name: owner for owner, party in enumerate(contract.parties)}
    wages, owners = Counter[str](), []
    for wage in settle_workers(contract):
        wages[wage.owner] += wage.amount
    for payout in payouts:
        owner = place.get(payout.name)
        noise = None if owner is None else rules[owner].noise
        owners.append(
            OwnerResult(
                name=payout.name,
                samples=0 if owner is None else contract.parties[owner].samples,
                tier=None if owner is None else contract.parties[owner].tier,
                epsilon=epsilons[noise, asked[owner]] if noise and owner is not None else None,
                rounds=payout.rounds,
                worker_pay=float(to_major(wages[payout.name], contract.decimals)),
                **{key: float(to_major(getattr(payout, key), contract.decimals)) for key in AMOUNTS},
            )
        )
    return Run(
        plan=plan,
        accuracy=history.rounds[-1].accuracy,
        paid=float(to_major(sum(payout.amount for payout in payouts), contract.decimals)),
        owners=tuple(owners),
        accuracy_by_round=tuple(round_.accuracy for round_ in history.rounds),
        head=history.head,
        folder=folder,
    )
