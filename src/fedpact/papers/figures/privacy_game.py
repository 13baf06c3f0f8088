"""P1's Figs. 4 to 8."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fedpact.arrays import Floats
from fedpact.evolution import Game, course, end_state, equilibria
from fedpact.evolution.settling import settling
from fedpact.papers.figures.findings import Check, Finding, Panel

_CLOSE = 0.005  # in every share: more than the paper's rounding
_TREND = 0.9  # of all steps
_ALWAYS_UNSTABLE = (
    "No parameters make this mix stable. Of Eq. 18's two roots it is the one with more owners at the lesser noise, and "
    "there each who joins them raises the pay for doing so."
)
_DYNAMICS = {"Δ, which only sets the clock": 1, "Eq. 8's factor 1/N": "dropped, as shares must sum to 1"}


def _game(sigma: ArrayLike, cost: ArrayLike, a: float) -> Game:
    return replace(Game.large_population(sigma, cost, a), base_reward=5)


def _shares(values: ArrayLike) -> str:
    return f"({', '.join(f'{value:.3f}' for value in np.asarray(values))})"


def _near(one: ArrayLike, other: ArrayLike) -> bool:
    return bool(np.abs(np.subtract(one, other)).max() < _CLOSE)


def _stable(game: Game) -> list[Floats]:
    return [found.shares for found in equilibria(game) if found.stable]


def _course_rows(game: Game, start: Sequence[float], until: float, **labels: str) -> list[dict[str, Any]]:
    times = np.linspace(0, until, 301)
    path = course(game, game.shares(start), times)
    return [
        {**labels, "time": time, "strategy": f"S{tier + 1}", "share": shares[tier], "utility": utilities[tier]}
        for time, shares, utilities in zip(times, path, game.utilities(path), strict=True)
        for tier in range(game.tiers)
    ]


def _ends_at(game: Game, start: Sequence[float], printed: Sequence[float]) -> Check:
    end = end_state(game, start)[0]
    result = f"From the printed start, the shares end at {_shares(end)}."
    return Check(f"The shares settle at the stable point {_shares(printed)}.", result, _near(end, printed))


def _settles(game: Game, start: Sequence[float]) -> Check:
    end = end_state(game, start)[0]
    stable = any(_near(end, point) for point in _stable(game))
    result = f"Its end, {_shares(end)}, is {'' if stable else 'not '}evolutionarily stable."
    return Check("The system reaches an evolutionarily stable strategy.", result, stable)


def _stable_by_conditions(
    sigma: ArrayLike, cost: ArrayLike, a: float, equation: int, swapped: bool
) -> tuple[bool, str]:
    """Whether Eq. 23 or 24 holds, and its point of Eq. 18 is stable. With `swapped`, Eq. 18 gives S2's share."""
    (s1, s2), (b1, b2), sign = np.asarray(sigma), np.asarray(cost), {23: -1, 24: 1}[equation]
    spread, root = s1**2 - s2**2, s1**2 + s1 * s2 + s2**2  # the root is Eq. 19's β at a = 0
    gamma = root + s1 * s2 - spread
    first = b1 - sign * (2 * b1 - b2) * gamma / (2 * spread)
    both = (b1 - b2) * (gamma - sign * spread) * ((b1 - b2) * gamma - sign * 2 * b1 * spread) / (2 * spread**2)
    hold = first < 0 < both
    found = f"the inequalities {'hold' if hold else 'fail'}, with {first:.2g} and {both:.2g}"
    beta_squared = root**2 + 4 * a * spread / (b1 - b2)
    share = (spread - s1 * s2 + sign * np.sqrt(beta_squared)) / (2 * spread) if beta_squared >= 0 else np.nan
    if not 0 <= share <= 1:
        return False, f"{found}, and Eq. 18 gives no such point"
    point = np.array([1 - share, share] if swapped else [share, 1 - share])
    stable = any(_near(point, other) for other in _stable(_game(sigma, cost, a)))
    return bool(hold and stable), f"{found}, and the point {_shares(point)} is {'' if stable else 'not '}stable"


def _no_pure_state_is_stable(game: Game) -> Check:
    pure = [_shares(point) for point in _stable(game) if point.max() > 1 - 1e-9]
    result = f"These are stable: {' and '.join(pure)}." if pure else "Neither is stable."
    return Check("Eq. 25: a state in which all choose one strategy is never stable.", result, not pure)


def fig4() -> Finding:
    """Each strategy's utility at equal shares as σ₂ grows, with two strategies and with four."""
    rows = []
    checks = []
    noises = np.arange(0.1, 2.501, 0.02)
    for name, others in (("two strategies", []), ("four strategies", [0.2, 0.3])):
        count = 2 + len(others)
        games = (_game([0.1, sigma, *others], [0.02] * count, 10) for sigma in noises)
        utilities = np.array([game.utilities(game.shares(None)) for game in games])
        rows += [
            {"case": name, "σ₂": sigma, "strategy": f"S{tier + 1}", "utility": values[tier]}
            for sigma, values in zip(noises, utilities, strict=True)
            for tier in range(count)
        ]
        falling = (np.diff(utilities, axis=0) < 0).mean(axis=0).min()
        peak = noises[utilities.argmax(axis=0).max()]
        steps = "every step" if falling == 1 else f"at least {int(100 * falling)}% of the steps"
        result = f"Each falls in {steps}, and none is greatest beyond σ₂ = {peak:.2f}."
        checks.append(Check(f"With {name}, utilities fall as σ₂ grows.", result, bool(falling >= _TREND)))
        if not others:
            drops = 1 - utilities[-1] / utilities[0]
            (first, last) = utilities[[0, -1]]
            result = f"They start at {first[0]:.1f} and {first[1]:.1f}, and end at {last[0]:.2f} and {last[1]:.2f}."
            holds = _near(*utilities[0]) and drops[1] > drops[0]
            checks.append(Check("The two utilities start equal, and U₂ falls more.", result, bool(holds)))
    panels = [Panel("σ₂", "utility", "strategy", only=("case", name)) for name in ("two strategies", "four strategies")]
    return Finding("Utilities against noise", rows, panels, checks, {"b₃ and b₄": "0.02, like b₁ and b₂"})


def fig5() -> Finding:
    """The first course with two strategies, at the printed parameters and at corrected ones."""
    sigma = np.array([0.1, 1.1])
    start = [0.4, 0.6]
    printed = [0.7181, 0.2813]
    game = _game(sigma, [0.008, 0.004], 0.02)
    own_cost = (0.0002 * np.array([100, 695]) / sigma) ** 2 / 2
    mended = _game(sigma, own_cost, 0.004)
    correction = (
        "The paper's own E and η give b = (0.02, 0.008) by Eq. 6, which it prints as a and b₁. So its three "
        "values seem to have slipped by one place, and a is the one left, 0.004. The two shares change places."
    )
    conditions = {
        "as printed": _stable_by_conditions(sigma, [0.008, 0.004], 0.02, 23, swapped=False),
        "corrected": _stable_by_conditions(sigma, own_cost, 0.004, 23, swapped=True),
    }
    first = _ends_at(game, start, printed)
    end = end_state(mended, start)[0]
    points = " and ".join(map(_shares, _stable(mended)))
    checks = [
        Check(
            first.claim,
            f"{first.result} After the correction, at {_shares(end)}.",
            first.as_printed,
            _near(end[::-1], printed),
            correction,
        ),
        Check(
            "That point is reached from every start.",
            f"After the correction, the stable points are {points}.",
            first.as_printed and len(_stable(game)) == 1,
            len(_stable(mended)) == 1,
            correction,
        ),
        _settles(game, start),
        Check.of_cases("Eq. 23 holds here, and makes its point stable.", conditions, correction),
        _no_pure_state_is_stable(game),
    ]
    rows = _course_rows(game, start, 60, case="as printed") + _course_rows(mended, start, 2000, case="corrected")
    panels = [
        Panel("time", y, "strategy", only=("case", case), claimed_ends=claimed if y == "share" else ())
        for case, claimed in (("as printed", printed), ("corrected", printed[::-1]))
        for y in ("share", "utility")
    ]
    return Finding("Two strategies, the first case", rows, panels, checks, _DYNAMICS)


def fig6() -> Finding:
    """The second course with two strategies, whose printed end is an unstable mix with its shares swapped."""
    parameters = [0.4, 1.1], [0.2, 0.01], 0.1
    game = _game(*parameters)
    correction = "Eq. 18 gives the share of S2, so the two shares change places."
    start = [0.4, 0.6]
    printed = [0.2180, 0.7820]
    found = equilibria(game)
    rest = Check(
        f"{_shares(printed)} is an equilibrium.",
        f"The equilibria are {', '.join(f'{_shares(point.shares)} ({point.stability})' for point in found)}.",
        any(_near(point.shares, printed) for point in found),
        any(_near(point.shares[::-1], printed) for point in found),
        correction,
    )
    conditions = {
        "as printed": _stable_by_conditions(*parameters, 24, swapped=False),
        "corrected": _stable_by_conditions(*parameters, 24, swapped=True),
    }
    panels = [Panel("time", "share", "strategy", claimed_ends=printed), Panel("time", "utility", "strategy")]
    checks = [
        rest,
        _ends_at(game, start, printed),
        _settles(game, start),
        Check.of_cases("Eq. 24 holds here, and makes its point stable.", conditions, correction, _ALWAYS_UNSTABLE),
        _no_pure_state_is_stable(game),
    ]
    return Finding("Two strategies, the second case", _course_rows(game, start, 80), panels, checks, _DYNAMICS)


def fig7() -> Finding:
    """The course with four strategies, followed past the slow transient near the printed end."""
    game = _game(0.21 + 0.01 * np.arange(4), [0.03551, 0.0256, 0.0164, 0.025], 0.01)
    start = [0.4, 0.1, 0.15, 0.35]
    printed = [0.604, 0.246, 0.148, 0.002]
    times = np.arange(1000.0)
    path = course(game, start, times)
    end = _ends_at(game, start, printed)
    at = np.abs(path[:, [0, 2, 1, 3]] - printed).max(axis=1).argmin()
    passing = f"{end.result} At time {times[at]:.0f} they slowly pass {_shares(path[at])}."
    checks = [replace(end, result=passing), _settles(game, start)]
    spans = {"at first": 1000, "to the end": 1.2 * settling(game, np.array(start)).time}
    rows = [row for case, until in spans.items() for row in _course_rows(game, start, until, case=case)]
    panels = [Panel("time", "share", "strategy", only=("case", case), claimed_ends=printed) for case in spans]
    return Finding("Four strategies", rows, panels, checks, _DYNAMICS)


def fig8() -> Finding:
    """The course with eight strategies, from the printed start scaled to sum to 1."""
    game = _game(0.05 + 0.001 * np.arange(8), [7e-8, 1e-5, 1e-5, 1e-5, 0.002, 0.0011, 0.003, 0.0031], 0.0009)
    start = [0.18, 0.08, 0.11, 0.16, 0.105, 0.1, 0.19, 0.0705]
    printed = [0.6817, 0.3105, *[9.75e-4] * 6]
    checks = [_ends_at(game, start, printed), _settles(game, start)]
    choices = _DYNAMICS | {"the starting shares": f"scaled to sum to 1, from {sum(start):g}"}
    return Finding(
        "Eight strategies",
        _course_rows(game, start, 900),
        [Panel("time", "share", "strategy", claimed_ends=printed)],
        checks,
        choices,
    )


FIGURES: dict[str, Callable[[], Finding]] = {f"p1-{make.__name__}": make for make in (fig4, fig5, fig6, fig7, fig8)}
