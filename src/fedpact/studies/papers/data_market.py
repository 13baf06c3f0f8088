"""P2's Figs. 2, 3, 5, 6 and 7."""

from collections import defaultdict
from typing import Any

import numpy as np

from fedpact import market
from fedpact.basics import Floats
from fedpact.market import Costs
from fedpact.market.asosa import Course, asosa, printed_asosa
from fedpact.market.baselines import BASELINES
from fedpact.market.mechanism import evaluate_deal
from fedpact.market.publisher import best_budget
from fedpact.mechanisms.papers.stages import Stages
from fedpact.planning.planner import Planner
from fedpact.scenario.job import Job
from fedpact.studies.estimates import estimate
from fedpact.studies.papers.findings import Check, Finding, Panel
from fedpact.studies.papers.setting import FATIGUE, Setting

_BRACKETED = f"Each step keeps a bracket on the price, and owners may come back. {FATIGUE}"
_SETTLED, _SIGNIFICANT = 0.01, 0.1


def _falls(values: Floats) -> bool:
    return bool((np.diff(values) < 0).all())


def fig2(setting: Setting) -> Finding:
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


def _searches(setting: Setting) -> tuple[Stages, dict[str, Course]]:
    stages = Planner(Job(setting.scenario(), setting.progress)).stages
    return stages, {
        "as printed": printed_asosa(stages.publisher, stages.costs),
        "corrected": asosa(stages.publisher, stages.costs),
    }


def _settling(courses: dict[str, Course], claim: str, watched: str) -> Check:
    """A search has settled from the step after which it stays within 1% of its end."""
    steps, words = {}, []
    for name, course in courses.items():
        if course.converged:
            values = np.array([np.atleast_1d(getattr(step.outcome, watched)) for step in course.steps])
            steps[name] = 1 + int(
                np.flatnonzero([True, *(np.abs(values - values[-1]) > _SETTLED * values[-1].max()).any(axis=1)])[-1]
            )
        words.append(f"{name.capitalize()}, {f'it settles at step {steps[name]}' if name in steps else course.reason}.")
    return Check(claim, " ".join(words), False, min(steps.values(), default=99) <= 10, _BRACKETED)


def _worker_choices(setting: Setting) -> dict[str, object]:
    chosen, learning = (
        setting.choices("publisher", "accuracy", "workers"),
        ("updates", "episodes", "learning_rate", "lag"),
    )
    unused = {f"workers.{key}" for key in learning if chosen["workers.policy"] == "threshold"}
    return {key: value for key, value in chosen.items() if key not in unused}


def fig5(setting: Setting) -> Finding:
    courses = _searches(setting)[1]
    rows = [
        {
            "case": name,
            "iteration": number,
            "owner": f"LMO-{owner + 1}",
            "samples": samples,
            "unit cost": price,
            "utility": utility,
        }
        for name, course in courses.items()
        for number, step in enumerate(course.steps[:30], 1)
        for owner, (samples, price, utility) in enumerate(
            zip(step.outcome.samples, step.prices, step.outcome.utilities, strict=True)
        )
    ]
    panels = [
        Panel("iteration", y, "owner", log=y == "unit cost", only=("case", name))
        for y in ("samples", "unit cost", "utility")
        for name in courses
    ]
    check = _settling(courses, "Under ASOSA, every owner's samples settle within ten iterations.", "samples")
    choices = _worker_choices(setting) | {"the owners": "four, who start at their average cost for half their capacity"}
    return Finding("Owners under ASOSA", rows, panels, [check], choices)


def fig6(setting: Setting) -> Finding:
    stages, courses = _searches(setting)
    rows = [
        {
            "case": name,
            "iteration": number,
            "budget": step.outcome.budget,
            "publisher's utility": stages.publisher.gain(step.outcome),
        }
        for name, course in courses.items()
        for number, step in enumerate(course.steps[:30], 1)
    ]
    check = _settling(courses, "The publisher's strategy settles as quickly.", "budget")
    panels = [Panel("iteration", y, "case") for y in ("budget", "publisher's utility")]
    return Finding("The publisher under ASOSA", rows, panels, [check], _worker_choices(setting))


def fig7(setting: Setting) -> Finding:
    counts, seeds = ((4, 8), range(2)) if setting.quick else (range(4, 21, 2), range(5))
    names, measures = (
        ("asosa", "fixed-price-printed", "random-price-printed", "fixed-price", "random-price"),
        ("budget", "publisher's utility", "samples"),
    )
    found = defaultdict(list)
    for done, (count, seed) in enumerate(((count, seed) for count in counts for seed in seeds), 1):
        stages = Planner(Job(setting.scenario(count, seed))).stages
        for name in names:
            outcome = evaluate_deal(
                BASELINES[name], name, stages.publisher, stages.costs, np.random.default_rng([seed, count])
            )
            found[name, count].append((outcome.budget, stages.publisher.gain(outcome), outcome.total))
        setting.progress("Comparing prices", done, len(counts) * len(seeds))
    rows: list[dict[str, Any]] = []
    for (name, count), values in found.items():
        rows.append({"mechanism": name, "owners": count})
        for measure, mean in zip(measures, map(estimate, zip(*values, strict=True)), strict=True):
            rows[-1] |= {measure: mean.mean, f"{measure} ±": (mean.high or mean.mean) - mean.mean}
    means = {name: np.array([np.mean(found[name, count], axis=0) for count in counts]) for name in names}

    leads = {rival: means["asosa"][:, 1] - means[rival][:, 1] for rival in names[1:]}
    words = [f"{lead.min():+.1f} to {lead.max():+.1f} against {rival}" for rival, lead in leads.items()]
    budget, utility, samples = means["asosa"][-1] / means["asosa"][0] - 1
    checks = [
        Check(
            "ASOSA gives the publisher more than the fixed and the random price.",
            f"It leads by {' and '.join(words[:2])}. Where those prices are paid to the same workers, which goes "
            f"beyond the paper, it leads by {' and '.join(words[2:])}.",
            False,
            all(leads[rival].min() > 0 for rival in names[1:3]),
            _BRACKETED,
        ),
        Check(
            "With more owners, utility and data grow, while the budget hardly does.",
            f"{counts[0]} to {counts[-1]} owners: budget {budget:+.1%}, utility {utility:+.1%}, data {samples:+.1%}.",
            False,
            bool(budget < _SIGNIFICANT and utility > 0 and samples > _SIGNIFICANT),
            f"An owner that cannot cover its fixed cost leaves. {_BRACKETED}",
        ),
    ]
    panels = [Panel("owners", measure, "mechanism", f"{measure} ±") for measure in measures]
    choices = _worker_choices(setting) | {"the markets": f"{counts[0]} to {counts[-1]} owners, {len(seeds)} seeds each"}
    return Finding("ASOSA against fixed and random prices", rows, panels, checks, choices)
