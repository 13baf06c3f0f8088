"""P2's Figs. 2 and 3."""

import numpy as np

from fedpact import market
from fedpact.arrays import Floats
from fedpact.market import Costs
from fedpact.market.publisher import best_budget
from fedpact.papers.figures.findings import Check, Finding, Panel
from fedpact.papers.figures.setting import Setting
from fedpact.planning.planner import Planner
from fedpact.scenario.job import Job


def _falls(values: Floats) -> bool:
    return bool((np.diff(values) < 0).all())


def fig2(setting: Setting) -> Finding:
    """The publisher's utility against its budget, and against the total data."""
    publisher, costs = Planner(Job(setting.scenario())).stages.publisher, Costs([0.2] * 4, fixed_cost=4)
    best = best_budget(publisher, costs)
    budgets, totals = best.budget * np.linspace(0.05, 4, 396), best.total * np.linspace(0.05, 4, 396)
    by_budget = publisher.utility(budgets, market.samples_at(costs, budgets).sum(axis=1))
    by_total, at = publisher.utility(best.budget, totals), by_budget.argmax()
    single = _falls(-by_budget[: at + 1]) and _falls(by_budget[at:]) and abs(budgets[at] / best.budget - 1) < 0.01
    bends = np.diff(by_total, 2)
    checks = [
        Check(
            "The publisher's utility has one peak, at the budget of Theorem 3.",
            f"A search finds the peak at {budgets[at]:.2f}, and the closed form gives {best.budget:.2f}.",
            bool(single),
        ),
        Check(
            "At a fixed budget, that utility is convex in the total data.",
            f"It rises, and bends downwards at {(bends < 0).mean():.0%} of the points.",
            bool((bends > 0).all()),
            bool((bends < 0).all()),
            "“Convex” is read as concave.",
        ),
    ]
    rows = [
        {"varied": "budget", "budget": x, "publisher's utility": y} for x, y in zip(budgets, by_budget, strict=True)
    ]
    rows += [{"varied": "data", "samples": x, "publisher's utility": y} for x, y in zip(totals, by_total, strict=True)]
    panels = [Panel(x, "publisher's utility") for x in ("budget", "samples")]
    choices = setting.choices("publisher", "accuracy") | {"the owners": "four at a cost of 0.2, as in Fig. 3"}
    return Finding("The publisher's utility", rows, panels, checks, choices)


def fig3(setting: Setting) -> Finding:
    """What changes as one owner's cost rises."""
    publisher, prices = Planner(Job(setting.scenario())).stages.publisher, np.linspace(0.2, 0.29, 19)
    outcomes = [best_budget(publisher, Costs([price, 0.2, 0.2, 0.2], fixed_cost=4)) for price in prices]
    columns = {
        "its samples": np.array([outcome.samples[0] for outcome in outcomes]),
        "its utility": np.array([outcome.utilities[0] for outcome in outcomes]),
        "budget": np.array([outcome.budget for outcome in outcomes]),
        "publisher's utility": np.array([publisher.gain(outcome) for outcome in outcomes]),
    }

    def check(claim: str, *keys: str) -> Check:
        changes = "; ".join(f"{key} from {columns[key][0]:.4g} to {columns[key][-1]:.4g}" for key in keys)
        return Check(claim, f"From a cost of 0.2 to 0.29: {changes}.", all(_falls(columns[key]) for key in keys))

    checks = [
        check("A dearer owner brings less and earns less.", "its samples", "its utility"),
        check("The publisher's budget and utility fall too.", "budget", "publisher's utility"),
    ]
    rows = [
        {"one owner's cost": price} | {key: values[at] for key, values in columns.items()}
        for at, price in enumerate(prices)
    ]
    choices = setting.choices("publisher", "accuracy") | {"the varied cost": "0.2 to 0.29; at 0.3 it is priced out"}
    return Finding("One owner's cost", rows, [Panel("one owner's cost", key) for key in columns], checks, choices)
