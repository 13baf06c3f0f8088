"""How often audits catch each cheat within five rounds, and how often they flag an honest owner in a whole run.

python benchmarks/audits.py [RUNS [FIRST_SEED]]
"""

import sys

import fedpact
from fedpact.ledger.flags import flags_of
from fedpact.planning.contract import contract_of
from fedpact.publisher.training_run import TrainingRun
from fedpact.scenario.job import Job

CHEATS = ("extra-noise", "zeros", "pure-noise", "replay")
SKEWED = {"training.partition": "dirichlet", "training.concentration": 0.1}
MLP = {"training.model": "mlp", "training.hidden": 12}
FASHION = MLP | {"training.dataset": "fashion-mnist", "training.samples_per_owner": 1500, "privacy.sample_rate": 0.05}
SETTINGS = {
    "digits, linear": {},
    "digits, MLP, skewed": MLP | SKEWED,
    "digits, MLP, skewed, SCAFFOLD": MLP | SKEWED | {"training.algorithm": "scaffold"},
    "digits, linear, unit client": {"privacy.unit": "client", "training.learning_rate": 0.1, "training.local_steps": 2},
    "Fashion-MNIST, MLP": FASHION,
    "Fashion-MNIST, MLP, skewed": FASHION | SKEWED,
}
BASE = fedpact.Scenario(
    privacy={
        "clients": 5,
        "sample_rate": 0.25,
        "tiers": [{"name": "only", "epsilon": 5}],
        **dict.fromkeys(("pool_scale", "loss_floor", "noise_weight"), 1),
    },
    training={
        "dataset": "digits",
        "model": "linear",
        "samples_per_owner": 200,
        "rounds": 20,
        "local_steps": 5,
        "learning_rate": 1.0,
    },
)


def flagged(scenario, plan, rounds):
    job = Job(scenario)
    training_run = TrainingRun(job.task, contract_of(job, plan))
    owners = training_run.simulated_owners(scenario.cheats)
    for _ in range(rounds):
        training_run.federation.play(owners)
    return {flag.name for flag in flags_of(training_run.contract, training_run.federation.rounds)}


if __name__ == "__main__":
    runs, first = (list(map(int, sys.argv[1:])) + [200, 0][len(sys.argv) - 1 :])[:2]
    for name, overrides in SETTINGS.items():
        plan = fedpact.plan(scenario := fedpact.load(BASE, overrides))
        seeded = [fedpact.load(scenario, {"seed": seed}) for seed in range(first, first + runs)]
        honest, caught = sum(bool(flagged(run, plan, 20)) for run in seeded), {}
        for cheat in CHEATS:
            found = [flagged(fedpact.load(run, {"cheats.owner 1": cheat}), plan, 5) for run in seeded]
            caught[cheat] = sum("owner 1" in names for names in found)
            honest += sum(bool(names - {"owner 1"}) for names in found)
        print(f"{name}: caught {caught} of {runs}; an honest owner flagged in {honest} of {5 * runs}", flush=True)
