"""A market that repeats: learned guesses, the price of ε, false bids over several sales, and a refresh.

python benchmarks/repeated_sales.py guesses|epsilon|lies|refresh

All are on the census table. But for `refresh`, which trains, a purchase is worth what its forecast says.
"""

import itertools
import math
import sys
import tempfile
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

import fedpact
from fedpact.contract import Contract, OwnerContract
from fedpact.contract.stopping import ceilings, most_for, share_like
from fedpact.forecast.bought import Bought, after
from fedpact.mechanisms import Bid
from fedpact.mechanisms.lists.pricing import awards_of, price_lists
from fedpact.mechanisms.price_lists import ListOffer
from fedpact.owner.privacy_price import JOBS_AHEAD, privacy_cost
from fedpact.planning.planner import Planner
from fedpact.planning.tender import learned_from
from fedpact.privacy.accounting import Releases, gaussian_sigma
from fedpact.privacy.filter import filter_epsilon
from fedpact.scenario.job import Job
from fedpact.scenario.market import OwnerBid

NAMES, ROWS, LIMIT, DELTA, VALUE = "ABCD", 1500, 8, 1e-5, 1e6
GUESS = {"unit_cost": 0.15, "fixed_cost": 50, "leak_price": 30}
TIERS = {f"ε {epsilon}": epsilon for epsilon in (7.9, 4, 2.5, 1.5)}
FINE = 10**6


@cache
def planner(rows=ROWS):
    scenario = fedpact.Scenario(
        seed=0,
        publisher={"value": VALUE},
        market={"owners": [GUESS | {"name": name, "capacity": rows} for name in NAMES]},
        privacy={"aggregation": "secure", "tiers": [{"name": name, "epsilon": e} for name, e in TIERS.items()]},
        training={"dataset": "census", "metric": "auc"},
    )
    return Planner(Job(scenario))


def noise(tier):
    job = planner().job
    return job.noise(next(one.sigma for one in job.tiers if one.name == tier))


@cache
def offer_after(sold=None):
    """A first sale, or a refresh of one in which each of `sold` is (name, samples, tier, share of the rounds given).

    For the refresh, every owner's file has doubled.
    """
    if sold is None:
        return ListOffer(planner().sale, "auction"), planner().sale
    tender = planner(2 * ROWS).sale
    if sold:
        owners = [OwnerContract(name=name, samples=size, noise=noise(tier)) for name, size, tier, _ in sold]
        contract = Contract(currency="USD", decimals=2, training=planner().job.training, owners=owners)
        sizes = dict.fromkeys(NAMES, ROWS), dict.fromkeys(NAMES, 2 * ROWS)
        bought, measured = Bought(contract, {one[0]: one[3] for one in sold}, None, *sizes), tender.model.calibration
        calibration = measured.model_copy(update={"surface": after(measured.surface, bought)})
        tender = replace(tender, model=replace(tender.model, calibration=calibration))
    return ListOffer(tender, "auction"), tender


@cache
def spent(epsilons):
    return filter_epsilon([Releases(sigma_of(epsilon), 1.0, 1) for epsilon in epsilons], DELTA)


@cache
def sigma_of(epsilon):
    return gaussian_sigma(epsilon, DELTA)


def true_costs(rng, error=1.0):
    return {name: {key: error * rng.uniform(0.5, 1.5) * cost for key, cost in GUESS.items()} for name in NAMES}


@dataclass(frozen=True)
class Move:
    """What an owner does in one sale. One who `stops` at a tier bids for a looser one alone, at that tier's cost."""

    factor: float = 1.0
    privacy_factor: float = 1.0
    share_of_rows: float = 1.0
    abstains: bool = False
    stops: str | None = None

    def __str__(self):
        return ", ".join(f"{key} {value}" for key, value in vars(self).items() if value != getattr(TRUE, key)) or "true"


TRUE = Move()
MOVES = [
    TRUE,
    *(Move(factor=factor) for factor in (0.2, 0.7, 1.3, 4)),
    *(Move(privacy_factor=factor) for factor in (0.3, 2)),
    Move(share_of_rows=0.5),
    Move(abstains=True),
    *(Move(stops=tier) for tier in list(TIERS)[1:3]),
]


@dataclass(frozen=True)
class World:
    """The state between two sales. Mappings go by owners' names."""

    costs: dict
    limit: float | None = None
    jobs_ahead: dict = field(default_factory=dict)
    learns: bool = True
    refreshes: bool = False
    earlier: dict = field(default_factory=dict)
    accounts: dict = field(default_factory=lambda: dict.fromkeys(NAMES, ()))
    profits: dict = field(default_factory=lambda: dict.fromkeys(NAMES, 0.0))
    gains: tuple = ()
    sold: tuple | None = None

    def bid(self, name, move):
        costs, account, tiers = self.costs[name], self.accounts[name], {}
        for tier, epsilon in TIERS.items():
            then = spent((*account, epsilon))
            if then <= (self.limit or math.inf):
                ahead = self.jobs_ahead.get(name, 0)
                cost = privacy_cost(costs["leak_price"], epsilon, spent(account), then, self.limit, DELTA, ahead)
                tiers[tier] = move.factor * move.privacy_factor * cost
        if move.stops in tiers:
            tiers = {next(iter(tiers)): tiers[move.stops]}
        rows = move.share_of_rows * ROWS * (1 if self.sold is None else 2)
        return Bid(name, move.factor * costs["unit_cost"], move.factor * costs["fixed_cost"], rows, tiers)

    def after_a_sale(self, **moves):
        offer, tender = offer_after(self.sold)
        if not offer.is_held:
            return replace(self, gains=(*self.gains, 0.0))
        bids = [self.bid(name, moves.get(name, TRUE)) for name in NAMES if not moves.get(name, TRUE).abstains]
        bids = tuple(bid for bid in bids if bid.tier_costs)
        job = planner().job
        market = job.scenario.market.model_copy(update={"earlier_bids": tuple(self.earlier.values())})
        rule = offer.rule.model_copy(update={"learned": learned_from(market, job.design) if self.learns else {}})
        lists = offer.sale.lists(rule, offer.sale.table(offer.costs(bids)))
        awards, accounts, profits, sold = awards_of(offer.terms, lists), dict(self.accounts), dict(self.profits), []
        for name, award in awards.items():
            tier, share, pay, costs = award.tier, 1.0, award.pay, self.costs[name]
            if (stop := moves.get(name, TRUE).stops) and TIERS[stop] < TIERS[tier]:
                lines = [(x.samples, noise(x.tier), int(x.price * FINE)) for x in price_lists(offer.terms, lists)[name]]
                share, limits = share_like(noise(stop), noise(tier)), ceilings(award.samples, noise(tier), lines)
                tier, pay = stop, min(share * pay, most_for(limits, math.ceil(share * FINE), FINE, stopped=True) / FINE)
            accounts[name] += (TIERS[tier],)
            profits[name] += pay - costs["unit_cost"] * award.samples - costs["fixed_cost"]
            profits[name] -= costs["leak_price"] * TIERS[tier]
            sold.append((name, award.samples, award.tier, share))
        return replace(
            self,
            earlier=self.earlier | {bid.name: self.remembered(bid) for bid in bids},
            accounts=accounts,
            profits=profits,
            gains=(*self.gains, tender.gain(awards)),
            sold=tuple(sold) if self.refreshes else None,
        )

    def remembered(self, bid):
        """As `going_on` does."""
        price = np.median([cost / TIERS[tier] for tier, cost in bid.tier_costs.items()])
        price = self.earlier[bid.name].leak_price if bid.name in self.earlier else float(price)
        costs = {"unit_cost": bid.unit_cost, "fixed_cost": bid.fixed_cost, "leak_price": price}
        return OwnerBid(name=bid.name, capacity=ROWS, **costs)

    def after_sales(self, count):
        return self.after_a_sale().after_sales(count - 1) if count else self


def with_error(values):
    return f"{np.mean(values):,.0f} ± {np.std(values, ddof=1) / len(values) ** 0.5:,.0f}"


def guesses(draws=60):
    print("true costs over the roster | the publisher's gain by the roster | what learning adds")
    for error in (0.4, 0.7, 1, 1.5, 2.2):
        worlds = (World(true_costs(np.random.default_rng(seed), error)) for seed in range(draws))
        first, second = np.array([world.after_sales(2).gains for world in worlds]).T
        print(f"{error} | {with_error(first)} | {with_error(second - first)}", flush=True)


def epsilon(draws=30):
    print("jobs | who bids a rising price | A's sales | A's mean ε | A's profit | over a flat price | the publisher's")
    for count in (1, 3, 8):
        flat = None
        for who in ("", "A", NAMES):
            ahead = dict.fromkeys(who, JOBS_AHEAD)
            starts = (World(true_costs(np.random.default_rng(seed)), LIMIT, ahead) for seed in range(draws))
            ends = [world.after_sales(count) for world in starts]
            profits, sales = np.array([end.profits["A"] for end in ends]), [end.accounts["A"] for end in ends]
            flat = profits if flat is None else flat
            print(
                f"{count} | {who or 'nobody'} | {np.mean(list(map(len, sales))):.1f} | {np.mean(sum(sales, ())):.1f} | "
                f"{profits.mean():,.0f} | {with_error(profits - flat)} | {np.mean([sum(e.gains) for e in ends]):,.0f}",
                flush=True,
            )


def profits_by_moves(world, count):
    """A's for each sequence of moves, while the others bid truly. In the last sale its flat costs are its best bid."""
    if count == 1:
        return {(): replace(world, jobs_ahead=world.jobs_ahead | {"A": 0}).after_a_sale().profits["A"]}
    later = {move: profits_by_moves(world.after_a_sale(A=move), count - 1) for move in MOVES}
    return {(move, *moves): profit for move, found in later.items() for moves, profit in found.items()}


def lies(draws=16):
    print("sales | A's true profit | with hindsight it adds: mean, most | one plan for all draws adds | that plan")
    for title, count, keys in (
        ("3 new models", 3, {}),
        ("3 new models, with limits", 3, {"limit": LIMIT, "jobs_ahead": dict.fromkeys(NAMES, JOBS_AHEAD)}),
        ("a model and its refresh", 2, {"refreshes": True}),
    ):
        found = [profits_by_moves(World(true_costs(np.random.default_rng(s)), **keys), count) for s in range(draws)]
        profits = np.array([list(one.values()) for one in found])
        gains = (profits - profits[:, :1]).round(6)
        best, hindsight = gains.mean(axis=0).argmax(), gains.max(axis=1)
        print(
            f"{title} | {profits[:, 0].mean():,.0f} | {hindsight.mean():,.2f}, {hindsight.max():,.2f} | "
            f"{with_error(gains[:, best])} | {'; '.join(map(str, list(found[0])[best]))}",
            flush=True,
        )


def trained(rows, epsilon, seed, folder, earlier=None):
    owners = [{"name": name, "agreed_pay": 1} for name in sorted(set(rows.owner) - {"test", "publisher"})]
    scenario = fedpact.Scenario(
        seed=seed,
        market={"solver": "agreed", "owners": owners},
        privacy={"aggregation": "secure", "tiers": [{"name": "one", "epsilon": epsilon}]},
        training={"dataset": rows, "metric": "auc", "start_from": earlier},
        payments={"audit": "off"},
    )
    return fedpact.run(scenario, folder), scenario


def refresh(seeds=3, each=800):
    table, found = pd.read_csv(files("fedpact.data") / "census.csv.gz"), []
    for epsilon, seed in itertools.product((8, 2), range(seeds)):
        rows = table.sample(frac=1, random_state=seed)
        parts = np.repeat([*"ABCDEF", "publisher", "test"], [*[each] * 6, 300, len(rows) - 6 * each - 300])
        rows = rows.assign(owner=parts)
        cases = {
            "the same rows": rows[~rows.owner.isin([*"DEF"])],
            "twice the rows": rows.assign(owner=rows.owner.replace(dict(zip("DEF", "ABC", strict=True)))),
            "new owners": rows[~rows.owner.isin([*"ABC"])],
        }
        with tempfile.TemporaryDirectory() as scratch:
            first = trained(cases["the same rows"], epsilon, seed, Path(scratch) / "first")[0]
            found.append((epsilon, "first run", *[first.plan.lift.accuracy] * 2, first.lead.accuracy))
            for case, data in cases.items():
                run, scenario = trained(data, epsilon, seed, Path(scratch) / case, first.folder)
                sale = Planner(Job(scenario))
                as_new = replace(sale.model, forecaster=2).lift(*sale.tender.arrays(sale.agreed.values()))
                found.append((epsilon, case, as_new.accuracy, run.plan.lift.accuracy, run.lead.accuracy))
    frame = pd.DataFrame(found, columns=["ε", "case", "if all were new", "forecast", "trained"])
    groups = frame.groupby(["ε", "case"], sort=False)
    print(groups.mean().assign(error=groups.trained.sem()).round(4))


if __name__ == "__main__":
    {"guesses": guesses, "epsilon": epsilon, "lies": lies, "refresh": refresh}[sys.argv[1]]()
