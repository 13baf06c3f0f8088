"""Trainings with no ledger, for the benchmarks on the tasks of tasks.py."""

from fedpact.contract import Contract, OwnerContract
from fedpact.publisher.training_run import TrainingRun, baseline_of


def train(job, contract):
    """The saved model's test score, and that of going alone."""
    run = TrainingRun(job.task, contract)
    run.dry_run()
    outcome = run.algorithm.result(run.federation.rounds, baseline_of(job))
    return outcome.accuracy, outcome.alone


def contract_for(job, samples, tiers):
    sigmas = [job.tiers[tier].sigma for tier in tiers]
    sizes = [max(1, int(size)) for size in samples]
    owners = [
        OwnerContract(name=str(i), samples=n, noise=job.noise(s))
        for i, (n, s) in enumerate(zip(sizes, sigmas, strict=True))
    ]
    settings = job.design.settings_for(job.design.profile(sizes, sigmas))
    return Contract(currency="USD", decimals=2, training=settings, owners=owners)
