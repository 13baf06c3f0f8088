"""Plans and trainings against going alone, on the real tasks of tasks.py.

python benchmarks/alone.py gap|verdicts|shuffled|grid|demo [--development]
"""

import itertools
import os
import sys
import tempfile
import time
import warnings

import numpy as np
import pandas as pd
import tasks
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeCV

import fedpact
from fedpact import market
from fedpact.api import DEMO
from fedpact.contract import Contract, OwnerContract
from fedpact.papers.mechanism.pools import PoolGrid
from fedpact.planning.contract import contract_of
from fedpact.planning.planner import Planner
from fedpact.publisher.training_run import TrainingRun, baseline_of
from fedpact.scenario.job import Job

SIZES = (100, 300, 1000, 2000)
VALUE = 100_000
PRICES = {"cheap": (0.01, 2), "dear": (0.2, 30)}  # of a sample, and of a unit of ε


def cases(names, sizes, seeds):
    for name, rows, seed in itertools.product(names, sizes, range(seeds)):
        if name != "digits" or rows < 1000:
            yield name, rows, seed


def market_job(training, price, seed):
    """Five owners, who hold the pool in equal parts."""
    unit_cost, leak_price = PRICES[price]
    capacity = len(training["dataset"].owners) // 5
    owners = [{"name": f"site {i}", "unit_cost": unit_cost * (1 + i / 20), "capacity": capacity} for i in range(5)]
    privacy = {"leak_price": leak_price, "tiers": [{"name": f"ε {e}", "epsilon": e} for e in (8, 3, 1)]}
    sections = {
        "publisher": {"value": VALUE},
        "market": {"solver": "exact", "owners": owners},
        "privacy": privacy,
        "training": training,
    }
    return Job(fedpact.Scenario(seed=seed, **sections))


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


def scikit_learn(data, metric, pooled):
    """The test score of its cross-validated regression, on the publisher's rows or on all rows."""
    parts = [data.publisher, data.owners] if pooled else [data.publisher]
    inputs = np.concatenate([data.encoder.inputs(part.features).reshape(len(part), -1) for part in parts])
    labels = np.concatenate([data.encoder.target.encode(part.labels) for part in parts])
    test = data.encoder.inputs(data.test.features).reshape(len(data.test), -1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if metric == "r2":
            outputs = RidgeCV(np.logspace(-3, 4, 15)).fit(inputs, labels).predict(test)[:, None]
        elif pooled:  # the best of three on the test itself, which only widens the gap
            fits = (LogisticRegression(C=c, max_iter=300).fit(inputs, labels) for c in (0.01, 0.1, 1))
            return max(_score(data, metric, fit.predict_log_proba(test)) for fit in fits)
        else:
            scoring = "roc_auc" if metric == "auc" else "accuracy"
            outputs = LogisticRegressionCV(scoring=scoring, max_iter=300).fit(inputs, labels).predict_log_proba(test)
    return _score(data, metric, outputs)


def _score(data, metric, outputs):
    target = data.encoder.target
    return float(target.score(metric, np.maximum(outputs, -700), target.encode(data.test.labels)))


def gap(names):
    rows = []
    for name, size, seed in cases(names, SIZES, 2):
        training = tasks.training_keys(name, size, seed)
        data, metric = training["dataset"], training["metric"]
        owners = [{"name": str(i), "agreed_samples": len(data.owners) // 10} for i in range(10)]
        privacy = {"tiers": [{"name": "guarded", "epsilon": 3}]}
        job = Job(
            fedpact.Scenario(
                seed=seed, market={"solver": "agreed", "owners": owners}, privacy=privacy, training=training
            )
        )
        reached, alone = train(job, contract_of(job, Planner(job).plan()))
        rivals = {"sklearn": scikit_learn(data, metric, False), "pooled": scikit_learn(data, metric, True)}
        rows.append(
            {"task": name, "size": size, "owners": len(data.owners), "alone": alone, "reached": reached, **rivals}
        )
    table = pd.DataFrame(rows)
    print(table.groupby(["task", "size"]).mean().round(3).to_string())
    print(f"alone less scikit-learn: {100 * (table.alone - table.sklearn).mean():+.2f} points in the mean")
    large = table[table.owners >= 10_000]
    for label, part in [("all", large), *large.groupby("size"), *large.groupby("task")]:
        print(f"gap closed, {label}: {(part.reached - part.alone).sum() / (part.pooled - part.alone).sum():.0%}")


def verdicts(names):
    rows = []
    for name, size, seed in cases(names, SIZES, 3):
        training = tasks.training_keys(name, size, seed)
        for price in PRICES:
            job, start = market_job(training, price, seed), time.process_time()
            plan = Planner(job).plan()
            row = {
                "task": name,
                "size": size,
                "price": price,
                "verdict": plan.verdict,
                "seconds": time.process_time() - start,
            }
            if plan.market.no_deal:  # what was passed over is judged by the plan that counts from zero
                job = Job(fedpact.load(job.scenario, {"publisher.baseline": "none"}))
                plan = Planner(job).plan()
            reached, alone = train(job, contract_of(job, plan))
            row |= {"lead": reached - alone, "pay": plan.total_pay, **plan.lift.model_dump()}
            rows.append(row | {"score inside": plan.forecast.low <= reached <= plan.forecast.high})
    table = pd.DataFrame(rows)
    table = table.assign(error=(table.lead - table.accuracy).abs(), width=table.high - table.low)
    table = table.assign(inside=table.lead.between(table.low, table.high), gain=VALUE * table.lead - table.pay)
    print(pd.crosstab([table.task, table.price], table.verdict).to_string())
    print(table.groupby("task")[["accuracy", "lead", "error", "width", "inside"]].mean().round(3).to_string())
    print(table.groupby("size")[["error", "width", "inside", "score inside"]].mean().round(4).to_string())
    for verdict, part in table.groupby("verdict"):
        print(
            f"{verdict}: {len(part)} runs, {(part.lead > 0).mean():.0%} ahead, {(part.gain > 0).mean():.0%} after pay"
        )
    clear = table[(table.lead >= 0.03) & (VALUE * table.lead >= 3 * table.pay)]
    print(f"of {len(clear)} clear leads: {clear.verdict.value_counts().to_dict()}")
    print(f"slowest first plan: {table.groupby('task').seconds.max().round().to_dict()} s")


def shuffled(names):
    found = [
        Planner(market_job(tasks.training_keys(name, size, seed, shuffled=True), "cheap", seed)).plan()
        for name, size, seed in cases(names, SIZES, 3)
    ]
    print(pd.Series([plan.verdict for plan in found]).value_counts().to_string())
    print(f"mean pay {np.mean([plan.total_pay for plan in found]):,.0f}")


def offers(planner):
    """Samples, tiers and all pay: seven budgets, for two, three and five owners, with the pool for each single tier."""
    costs, pool = planner.stages.costs, planner.tender.pool
    for count in (2, 3, 5):
        pools = PoolGrid(planner.stages.game(pool, count), pool.start, stated=False)
        pools.sharpen()
        plays = {tuple(play.chosen): play for play in map(pools.choices, sorted(pools.scales, reverse=True))}
        full = count / (count - 1) * costs.unit_cost[count - 1] * costs.capacity[:count].sum()
        for budget in np.geomspace(full / 30, full, 7):
            outcome = market.equilibrium(costs, budget, np.arange(len(costs)) < count)
            for tiers, play in plays.items():
                if len(set(tiers)) == 1 and outcome.samples[:count].all():
                    shortfall = max(0, -(outcome.utilities[:count] + play.gains).min())
                    yield outcome.samples[:count], tiers, budget + play.pool + count * shortfall


def grid(names):
    def gain(job, contract, pay):
        reached, alone = train(job, contract)
        return VALUE * (reached - alone) - pay

    rows = []
    for (name, size, seed), price in itertools.product(cases(names, (100, 1000), 1), PRICES):
        job = market_job(tasks.training_keys(name, size, seed), price, seed)
        planner = Planner(job)
        plan, tried = planner.plan(), list(offers(planner))
        gains = [gain(job, contract_for(job, samples, tiers), pay) for samples, tiers, pay in tried]
        ours = 0.0 if plan.market.no_deal else gain(job, contract_of(job, plan), plan.total_pay)
        everything = gains[int(np.argmax([pay for *_, pay in tried]))]
        rows.append(
            {
                "task": name,
                "size": size,
                "price": price,
                "grid": len(gains),
                "best": max(0, *gains),
                "plan": ours,
                "everything": everything,
            }
        )
    table = pd.DataFrame(rows)
    print(table.round().to_string())
    for label, part in [("all", table), *table.groupby("price"), *table.groupby("size")]:
        shares = {key: f"{part[key].sum() / part.best.sum():.0%}" for key in ("plan", "everything")}
        print(f"of the grid's best, {label}: {shares}")


def demo(_):
    jobs = [Job(fedpact.load(DEMO, {"seed": seed})) for seed in range(10)]
    reached, alone = np.mean([train(job, contract_of(job, Planner(job).plan())) for job in jobs], axis=0)
    rival = scikit_learn(jobs[0].dataset, "accuracy", False)
    print(f"{reached:.1%} against {alone:.1%} alone, and {rival:.1%} by scikit-learn")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["FEDPACT_CACHE"]:
        study = {"gap": gap, "verdicts": verdicts, "shuffled": shuffled, "grid": grid, "demo": demo}[sys.argv[1]]
        study(list(tasks.DEVELOPMENT if "--development" in sys.argv else tasks.REPORTED))
