"""The price lists: truthfulness, gain, appraisal and speed.

python benchmarks/auction.py truthful|myerson|rivals|appraisal|speed
"""

import itertools
import os
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import tasks
from dry_runs import contract_for, train
from scipy.optimize import brentq

import fedpact
from fedpact import market
from fedpact.experiments.false_bids import best_false_bid
from fedpact.mechanisms import Allocation, Award
from fedpact.mechanisms.analysis import Analysis, ListAnalysis
from fedpact.mechanisms.lists.pricing import awards_of, price_lists
from fedpact.mechanisms.price_lists import ListOffer
from fedpact.planning.contract import contract_of
from fedpact.planning.planner import Planner
from fedpact.scenario.job import Job

TIERS = [{"name": f"ε {epsilon}", "epsilon": epsilon} for epsilon in (8, 3, 1)]
MEASURED = "samples,noise,accuracy\n" + "".join(
    f"{n},{noise},{0.95 - 4 * n**-0.6 - 3 * noise / n**0.8:.4f}\n"
    for n in (200, 400, 800, 1600, 3200)
    for noise in (0, 1, 4)
)


def drawn(tender, rng, one_factor=False):
    """The tender with true costs drawn around its guesses."""
    bids = []
    for guess in tender.guesses:
        unit, fixed, privacy = rng.uniform(0.5, 1.5, 1 if one_factor else 3) * np.ones(3)
        tiers = {name: privacy * cost for name, cost in guess.tier_costs.items()}
        bids.append(
            replace(guess, unit_cost=unit * guess.unit_cost, fixed_cost=fixed * guess.fixed_cost, tier_costs=tiers)
        )
    return replace(tender, bids=tuple(bids))


def random_market(rng, owners, solver, folder, **publisher):
    path = Path(folder, "measured.csv")
    path.write_text(MEASURED)
    roster = [
        {
            "name": str(place),
            "unit_cost": rng.uniform(0.1, 0.6),
            "fixed_cost": rng.choice([0, 30]),
            "capacity": rng.choice([200, 500, 900]),
            "leak_price": rng.uniform(1, 20),
        }
        for place in range(owners)
    ]
    privacy = {"tiers": TIERS, "aggregation": rng.choice(["local", "secure"]), "sample_rate": 1}
    return fedpact.Scenario(
        publisher={"value": rng.uniform(3000, 30_000), **publisher},
        market={"owners": roster, "solver": solver},
        privacy=privacy,
        training={"rounds": 10, "local_steps": 1},
        calibration={"measurements": path},
    )


def awards_alone(offer, tender):
    """An allocation without its explanations, which take most of the time."""
    lists = offer.sale.lists(offer.rule, offer.sale.table(offer.costs(tender.bids)))
    listed = ListAnalysis(price_lists(offer.terms, lists), {}, None, None)
    return Allocation(awards_of(offer.terms, lists), analysis=Analysis(lists=listed))


def truthful(count=1000):
    """Each of 100 rosters has ten draws of true costs. Every tenth is also searched under `exact`."""
    rng, rows = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        for number in range(count // 10):
            solver, owners = (
                ("auction", "vcg", "menu")[number % 3],
                int(rng.choice([1, 2, 3, 4, 5, 7], p=[0.1, 0.2, 0.3, 0.25, 0.1, 0.05])),
            )
            cap = {"max_spend": rng.uniform(200, 900)} if solver == "menu" and number % 2 else {}
            scenario = random_market(rng, owners, solver, folder, **cap)
            planner = Planner(Job(scenario))
            offer = ListOffer(planner.sale, solver)
            for _ in range(10):
                tender = drawn(planner.sale, rng)
                rows.append(
                    {
                        "solver": solver,
                        "gain": best_false_bid(tender, partial(awards_alone, offer)),
                    }
                )
            papers = Planner(
                Job(fedpact.load(scenario, {"market.solver": "exact"})), calibration=planner.model.calibration
            )
            rows.append({"solver": "exact", "gain": best_false_bid(tender.data_market(), papers.allocate)})
    table = pd.DataFrame(rows).assign(found=lambda t: t.gain > 0)
    print(
        table.groupby("solver").agg(markets=("gain", "size"), found=("found", "sum"), most=("gain", "max")).to_string()
    )


def three_owners(solver="auction", **market_keys):
    """Each has one line, guessed at 300. One, two and three of them are worth 1,000, 1,500 and 1,700."""
    exponent = brentq(lambda e: (2**-e - 3**-e) / (1 - 2**-e) - 0.4, 0.1, 3)
    scale = 0.05 / (1 - 2**-exponent)
    return fedpact.Scenario(
        publisher={"value": 10_000},
        accuracy={"curve": "power", "ceiling": 0.1 + scale, "scale": scale, "exponent": exponent},
        market={
            "solver": solver,
            "owners": [{"name": name, "unit_cost": 300, "capacity": 1} for name in "ABC"],
            **market_keys,
        },
    )


def myerson(draws=4000):
    """The bound is E[max of worth less virtual costs], found here by brute force over the same lines."""
    scenarios = {"three owners with one line": three_owners(), "examples/market.toml": "examples/market.toml"}
    for name, scenario in scenarios.items():
        tender, rng = Planner(Job(fedpact.load(scenario))).sale, np.random.default_rng(0)
        offer, gains, bounds = ListOffer(tender, "auction"), [], []
        sizes = np.array(list(itertools.product(*[(0, *owner.samples) for owner in offer.terms.owners])), dtype=float)
        with np.errstate(divide="ignore"):
            worth = np.where(sizes.any(axis=1), tender.objective.value * tender.model.accuracy(sizes), 0)
        guessed = np.array([guess.unit_cost for guess in tender.guesses])
        for _ in range(draws):
            true = drawn(tender, rng, one_factor=True)
            gains.append(tender.gain(offer.allocation(true.bids).awards))
            bounds.append((worth - sizes @ (2 * np.array([bid.unit_cost for bid in true.bids]) - guessed / 2)).max())
        error = np.std(np.subtract(gains, bounds)) / np.sqrt(draws) / np.mean(bounds)
        gain, bound = np.mean(gains), np.mean(bounds)
        print(f"{name}: {gain:.1f} of {bound:.1f}, {gain / bound:.1%} ± {error:.1%}")


def exact_on_guesses(planner):
    """The papers' offer. Owners respond to their true costs, and one who would lose stays away."""
    plan, names = planner.plan(), [guess.name for guess in planner.sale.guesses]
    if plan.market.no_deal:
        return lambda _: 0.0
    tiers = {owner.name: owner for owner in plan.privacy.owners}

    def gain(true):
        costs = market.Costs(
            *([getattr(bid, key) for bid in true.bids] for key in ("unit_cost", "capacity", "fixed_cost"))
        )
        invited = np.isin(names, list(tiers))
        while invited.sum() >= 2:
            outcome = market.equilibrium(costs, plan.market.budget, invited)
            awards, nets = {}, np.zeros(len(names))
            for place in np.flatnonzero(outcome.samples):
                own, samples = tiers[names[place]], outcome.samples[place]
                awards[own.name] = Award(samples, outcome.payments[place] + own.pool_pay + own.base_pay, own.tier)
                nets[place] = awards[own.name].pay - true.bids[place].cost(
                    min(samples, costs.capacity[place]), own.tier
                )
            if nets.min() >= -1e-6:
                return true.gain(awards)
            invited[nets.argmin()] = False
        return 0.0

    return gain


def best_posted_price(tender, tuning_draws):
    """One fee and one price a sample, for all of an owner's rows in one tier, from the first so many who accept."""

    def gain(true, tier, fee, price, most):
        takers = [bid for bid in true.bids if fee + price * bid.capacity >= bid.cost(bid.capacity, tier)][:most]
        return true.gain({bid.name: Award(bid.capacity, fee + price * bid.capacity, tier) for bid in takers})

    unit = np.mean([guess.unit_cost for guess in tender.guesses])
    offers = [
        (
            tier.name,
            side * np.mean([guess.fixed_cost + guess.tier_costs[tier.name] for guess in tender.guesses]),
            rate * unit,
            most,
        )
        for tier in tender.tiers
        for side, rate in itertools.product((0.6, 1, 1.4, 2), np.linspace(0.6, 1.6, 6))
        for most in range(1, len(tender.guesses) + 1)
    ]
    best = max(offers, key=lambda offer: np.mean([gain(true, *offer) for true in tuning_draws]))
    return lambda true: gain(true, *best)


def rivals():
    """Gains over going alone are by the forecast for each task, as a mean over 200 draws of the true costs."""
    names = [*tasks.REPORTED, "Adult", "MNIST", "wages"]
    for number, name in enumerate(names):
        rng, training = np.random.default_rng(number), tasks.training_keys(name, 100, 0)
        size = min(1000, len(training["dataset"].owners) // 6)
        owners = [
            {
                "name": str(i),
                "unit_cost": rng.uniform(150, 300) / size,
                "fixed_cost": 30,
                "capacity": size,
                "leak_price": rng.uniform(5, 40),
            }
            for i in range(6)
        ]
        # The papers' mechanism has one price for privacy, and is told the highest.
        privacy = {"tiers": TIERS, "aggregation": "secure", "leak_price": max(owner["leak_price"] for owner in owners)}
        scenario = fedpact.Scenario(
            publisher={"value": 200_000}, market={"owners": owners}, privacy=privacy, training=training
        )
        tender = Planner(Job(scenario)).sale
        offer = ListOffer(tender, "auction")
        gains = {
            "auction": lambda true, offer=offer: true.gain(offer.allocation(true.bids).awards),
            "exact": exact_on_guesses(Planner(Job(fedpact.load(scenario, {"market.solver": "exact"})))),
            "posted": best_posted_price(tender, [drawn(tender, rng) for _ in range(30)]),
        }
        truths = [drawn(tender, rng) for _ in range(200)]
        means = {key: np.mean([gain(true) for true in truths]) for key, gain in gains.items()}
        ratios = ", ".join(
            f"{means['auction'] / means[key]:.2f}× {key}" for key in ("exact", "posted") if means[key] > 0
        )
        print(f"{name}: " + ", ".join(f"{key} {mean:,.0f}" for key, mean in means.items()) + f"; {ratios}", flush=True)


def unlike_owners(name, seed):
    """Six owners of 500 rows. The cheapest two have few classes, the next random labels, and the next some."""
    training = tasks.training_keys(name, 200, seed)
    data, rng = training["dataset"], np.random.default_rng(seed)
    labels, free, rows = data.owners.labels.copy(), np.ones(len(data.owners), dtype=bool), {}
    for place in range(6):
        kept = rng.choice(data.encoder.outputs, max(1, data.encoder.outputs // 5), replace=False)
        allowed = free & (np.isin(labels, kept) if place < 2 else True)
        rows[str(place)] = own = rng.permutation(np.flatnonzero(allowed))[:500]
        free[own] = False
        spoiled = own[rng.random(len(own)) < {2: 1.0, 3: 0.4}.get(place, 0)]
        labels[spoiled] = rng.choice(labels, len(spoiled))
    return training | {"dataset": replace(data, owners=replace(data.owners, labels=labels), owner_rows=rows)}


def appraisal():
    """The best set is found by training every one, and is paid what the auction would pay at the most."""
    rows, value = [], 100_000
    for name, seed in itertools.product(("Fashion-MNIST", "doctor visits", "pension plans"), range(2)):
        training = unlike_owners(name, seed)
        owners = [{"name": str(i), "unit_cost": 0.1 + 0.04 * i} for i in range(6)]
        privacy = {"tiers": TIERS[:1], "aggregation": "secure", "leak_price": 3}
        scenario = fedpact.Scenario(
            seed=seed,
            publisher={"value": value},
            market={"owners": owners, "appraisal": 0.5},
            privacy=privacy,
            training=training,
        )
        row = {"task": name}
        for label, epsilon in (("blind", 0), ("appraised", 0.5)):
            job = Job(fedpact.load(scenario, {"market.appraisal": epsilon}))
            plan = Planner(job).plan()
            reached, alone = (0, 0) if plan.market.no_deal else train(job, contract_of(job, plan))
            row[label] = value * (reached - alone) - plan.total_pay
        row |= {
            "bought": "".join(o.name for o in plan.market.members),
            "lift error": np.nan if plan.market.no_deal else plan.lift.accuracy - (reached - alone),
        }
        row["score error"] = (plan.forecast.accuracy or np.nan) - reached
        gains = {"": 0}
        for members in (some for size in range(1, 7) for some in itertools.combinations(range(6), size)):
            sizes = [job.rows_held[str(i)] for i in members]
            contract = contract_for(job, sizes, [0] * len(members))
            named = [own.model_copy(update={"name": str(i)}) for own, i in zip(contract.owners, members, strict=True)]
            reached, alone = train(job, contract.model_copy(update={"owners": tuple(named)}))
            pay = sum(1.5 * (owners[i]["unit_cost"] * size + 24) for i, size in zip(members, sizes, strict=True))
            gains["".join(map(str, members))] = value * (reached - alone) - pay
        rows.append(row | {"best set": max(gains, key=gains.get), "best": max(gains.values())})
    table = pd.DataFrame(rows)
    print(table.round(3).to_string())
    print((table[["appraised", "blind"]].sum() / table.best.sum()).round(3).to_dict())
    print(table[["lift error", "score error"]].abs().mean().round(4).to_dict())


def speed():
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        for owners in (100, 1000):
            scenario = random_market(np.random.default_rng(0), owners, "auction", folder)
            tiers = [{"name": f"ε {epsilon}", "epsilon": epsilon} for epsilon in (8, 5, 3, 2, 1)]
            scenario = fedpact.load(scenario, {"privacy.tiers": tiers, "publisher.value": 1e4 * owners})
            planner = Planner(Job(scenario))
            tender, start = drawn(planner.sale, np.random.default_rng(1)), time.process_time()
            offer = ListOffer(tender, "auction")
            lists = offer.sale.lists(offer._tuner._rules("auction")[0], offer.sale.table(offer.costs(tender.bids)))
            seconds[owners], start = time.process_time() - start, time.process_time()
            planner.plan()
            print(
                f"{owners:,} owners of {lists.prices.shape[1] - 1} lines, {np.count_nonzero(lists.chosen)} sell: "
                f"lists in {seconds[owners]:.2f} s, and the whole plan in {time.process_time() - start:.1f} s"
            )
    print(f"{seconds[1000] / seconds[100]:.1f}×")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["FEDPACT_CACHE"]:
        studies = {"truthful": truthful, "myerson": myerson, "rivals": rivals, "appraisal": appraisal, "speed": speed}
        studies[sys.argv[1]]()
