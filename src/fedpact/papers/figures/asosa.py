"""P2's Figs. 5, 6 and 7: its search, ASOSA, as printed and as corrected."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fedpact.arrays import Floats
from fedpact.events import Stage, advance
from fedpact.experiments.estimates import estimate
from fedpact.market.asosa import Course, asosa, printed_asosa
from fedpact.market.baselines import BASELINES
from fedpact.market.equilibrium import Outcome
from fedpact.market.mechanism import evaluate_deal
from fedpact.papers.figures.findings import Check, Finding, Panel
from fedpact.papers.figures.setting import CASES, CORRECTED, FATIGUE, PRINTED, Setting
from fedpact.papers.mechanism.stages import Stages
from fedpact.planning.planner import Planner
from fedpact.report.formatting import listing
from fedpact.scenario.job import Job

_BRACKETED = f"Each step keeps a bracket on the price, and owners may come back. {FATIGUE}"
_SETTLED, _LEFT_TO_GO, _ROUNDING, _SIGNIFICANT = 0.01, 0.1, 1e-9, 0.1
_SETTLED_MEANS = f"within {_SETTLED:.0%} of its end from then on, and within {_LEFT_TO_GO:.0%} of its farthest from it"
_CLAIMED_STEPS = 10
_MOST_STEPS = 2000  # the printed search may swing for long before it rests
_RIVALS = ("fixed-price-printed", "random-price-printed", "fixed-price", "random-price")
_MEASURES = ("budget", "publisher's utility", "samples")


def _search(setting: Setting, case: str, owners: int = 4, seed: int = 0) -> tuple[Stages, Course]:
    stages = Planner(Job(setting.scenario(owners, seed, case))).stages
    if case == PRINTED:
        return stages, printed_asosa(stages.publisher, stages.costs, steps=_MOST_STEPS)
    return stages, asosa(stages.publisher, stages.costs)


def _settling(course: Course, *watched: Callable[[Outcome], ArrayLike]) -> tuple[bool, str]:
    """By `_SETTLED_MEANS`. Without its second half, a search that began near its end would pass as it swings."""
    if not course.converged:
        return False, str(course.reason)
    if not course.outcome.budget:
        return False, "it finds no deal"
    moving = np.zeros(len(course.steps), dtype=bool)
    for measure in watched:
        values = np.array([np.atleast_1d(measure(step.outcome)) for step in course.steps])
        distances, size = np.abs(values - values[-1]).max(axis=1), np.abs(values[-1]).max()
        moving |= distances > np.clip(_LEFT_TO_GO * distances.max(), _ROUNDING * size, _SETTLED * size)
    settled = 1 + int(np.flatnonzero([True, *moving])[-1])
    return settled <= _CLAIMED_STEPS, f"it settles at step {settled}"


def _drops_first_owner(course: Course) -> tuple[bool, str]:
    """Only a search that settles without the owner shows that it was right to drop it."""
    left = [f"LMO-{owner + 1}" for owner in course.steps[0].left] if course.steps else []
    found = f"the first step drops {listing(left) if left else 'nobody'}"
    if not (course.converged and course.outcome.budget):
        return False, f"{found}, and the search reaches no deal"
    last = course.outcome.samples[0]
    return "LMO-1" in left and not last, f"{found}, and LMO-1 ends with {last:,.0f} samples"


def _workers_remark(setting: Setting) -> str:
    scenario = setting.scenario()
    assert scenario.market
    policies = {
        getattr(owner, "policy", None) or scenario.workers.policy for owner in scenario.market.owners if owner.workers
    }
    if "threshold" in policies:
        return "These workers follow the threshold rule. They did not learn by APPO, as the paper's did."
    return "" if policies else "These owners have no workers, unlike the paper's."


def _worker_choices(setting: Setting) -> dict[str, object]:
    chosen = setting.choices("publisher", "accuracy", "workers")
    learning = ("updates", "episodes", "learning_rate", "lag")
    unused = {f"workers.{key}" for key in learning if chosen["workers.policy"] == "threshold"}
    return {key: value for key, value in chosen.items() if key not in unused}


def fig5(setting: Setting) -> Finding:
    """Each owner's samples, price and utility at each step of ASOSA."""
    courses = {case: _search(setting, case)[1] for case in CASES}
    rows = [
        {
            "case": case,
            "iteration": number,
            "owner": f"LMO-{owner + 1}",
            "samples": samples,
            "unit cost": price,
            "utility": utility,
        }
        for case, course in courses.items()
        for number, step in enumerate(course.steps[:30], 1)
        for owner, (samples, price, utility) in enumerate(
            zip(step.outcome.samples, step.prices, step.outcome.utilities, strict=True)
        )
    ]
    panels = [
        Panel("iteration", y, "owner", log=y == "unit cost", only=("case", case), claimed_step=_CLAIMED_STEPS)
        for y in ("samples", "unit cost", "utility")
        for case in CASES
    ]
    claims = {
        "Under ASOSA, every owner's samples settle within ten iterations.": {
            case: _settling(course, lambda outcome: outcome.samples) for case, course in courses.items()
        },
        "LMO-1's strategy is negative after the first step, so it is unsuitable and is dropped.": {
            case: _drops_first_owner(course) for case, course in courses.items()
        },
    }
    checks = [Check.of_cases(claim, cases, _BRACKETED, _workers_remark(setting)) for claim, cases in claims.items()]
    choices = _worker_choices(setting) | {"the owners": "four, who start at their average cost for half their capacity"}
    choices["settled"] = _SETTLED_MEANS
    return Finding("Owners under ASOSA", rows, panels, checks, choices)


def fig6(setting: Setting) -> Finding:
    """The publisher's budget and utility at each step of ASOSA."""
    rows, cases = [], {}
    for case in CASES:
        stages, course = _search(setting, case)
        gain = stages.publisher.gain
        rows += [
            {
                "case": case,
                "iteration": number,
                "budget": step.outcome.budget,
                "publisher's utility": gain(step.outcome),
            }
            for number, step in enumerate(course.steps[:30], 1)
        ]
        cases[case] = _settling(course, lambda outcome: outcome.budget, gain)
    claim = "The publisher's budget and utility settle within ten iterations too."
    panels = [Panel("iteration", y, "case", claimed_step=_CLAIMED_STEPS) for y in ("budget", "publisher's utility")]
    checks = [Check.of_cases(claim, cases, _BRACKETED, _workers_remark(setting))]
    return Finding(
        "The publisher under ASOSA", rows, panels, checks, _worker_choices(setting) | {"settled": _SETTLED_MEANS}
    )


def _leads(means: dict[str, Floats]) -> tuple[bool, str]:
    """`means` has a row of `_MEASURES` for each number of owners."""
    leads = {rival: means["asosa"][:, 1] - means[rival][:, 1] for rival in _RIVALS}
    words = [f"{lead.min():+.1f} to {lead.max():+.1f} against {rival}" for rival, lead in leads.items()]
    return all(leads[rival].min() > 0 for rival in _RIVALS[:2]), (
        f"it leads by {' and '.join(words[:2])}; where those prices are paid to the same workers, which goes beyond "
        f"the paper, by {' and '.join(words[2:])}"
    )


def _growth(means: Floats, counts: Sequence[int]) -> tuple[bool, str]:
    if not means[0].all():
        return False, f"{counts[0]} owners make no deal"
    budget, utility, samples = means[-1] / means[0] - 1
    return bool(budget < _SIGNIFICANT and utility > 0 and samples > _SIGNIFICANT), (
        f"from {counts[0]} to {counts[-1]} owners the budget moves by {budget:+.1%}, utility by {utility:+.1%} and "
        f"data by {samples:+.1%}"
    )


def fig7(setting: Setting) -> Finding:
    """ASOSA against fixed and random prices, as the number of owners grows."""
    counts, seeds = ((4, 8), range(2)) if setting.quick else (range(4, 21, 2), range(5))
    markets, names = list(product(CASES, counts, seeds)), ("asosa", *_RIVALS)
    found, unsettled = defaultdict(list), dict.fromkeys(CASES, 0)
    for done, (case, count, seed) in enumerate(markets, 1):
        stages, course = _search(setting, case, count, seed)
        unsettled[case] += not course.converged
        outcomes = {"asosa": course.outcome}
        for name in _RIVALS:
            rng = np.random.default_rng([seed, count])
            outcomes[name] = evaluate_deal(BASELINES[name], name, stages.publisher, stages.costs, rng)
        for name, outcome in outcomes.items():
            found[case, name, count].append((outcome.budget, stages.publisher.gain(outcome), outcome.total))
        advance(Stage.FIGURE_PRICES, done, len(markets))

    rows: list[dict[str, Any]] = []
    for (case, name, count), values in found.items():
        if name == "asosa" and unsettled[case]:
            continue
        rows.append({"case": case, "mechanism": name, "owners": count})
        for measure, mean in zip(_MEASURES, map(estimate, zip(*values, strict=True)), strict=True):
            rows[-1] |= {measure: mean.mean, f"{measure} ±": None if mean.high is None else mean.high - mean.mean}
    rows.sort(key=lambda row: row["case"] != CORRECTED)

    leads, growth = {}, {}
    for case in CASES:
        means = {name: np.array([np.mean(found[case, name, count], axis=0) for count in counts]) for name in names}
        failure = False, f"it does not settle in {unsettled[case]} of {len(counts) * len(seeds)} markets"
        leads[case] = failure if unsettled[case] else _leads(means)
        growth[case] = failure if unsettled[case] else _growth(means["asosa"], counts)
    remark = _workers_remark(setting)
    checks = [
        Check.of_cases(
            "ASOSA gives the publisher more than the fixed and the random price.", leads, _BRACKETED, remark
        ),
        Check.of_cases(
            "With more owners, utility and data grow, while the budget hardly does.",
            growth,
            f"An owner that cannot cover its fixed cost leaves. {_BRACKETED}",
            remark,
        ),
    ]
    panels = [Panel("owners", y, "mechanism", f"{y} ±", only=("case", CORRECTED)) for y in _MEASURES]
    choices = _worker_choices(setting) | {"the markets": f"{counts[0]} to {counts[-1]} owners, {len(seeds)} seeds each"}
    return Finding("ASOSA against fixed and random prices", rows, panels, checks, choices)
