"""P1's Figs. 4 to 8."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fedpact.basics import Floats
from fedpact.evolution import Game, course, end_state, equilibria
from fedpact.evolution.settling import settling
from fedpact.studies.papers.findings import Check, Finding, Panel

_CLOSE = 0.005  # in every share: more than the paper's rounding
_TREND = 0.9  # of all steps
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
    mended = _game(sigma, (0.0002 * np.array([100, 695]) / sigma) ** 2 / 2, 0.004)
    correction = "b comes from the paper's own E and η by Eq. 6, a is 0.004, and the two shares change places."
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
    ]
    rows = _course_rows(game, start, 60, case="as printed") + _course_rows(mended, start, 2000, case="corrected")
    panels = [
        Panel("time", y, "strategy", only=("case", case))
        for case in ("as printed", "corrected")
        for y in ("share", "utility")
    ]
    return Finding("Two strategies, the first case", rows, panels, checks, _DYNAMICS)


def fig6() -> Finding:
    """The second course with two strategies, whose printed end is an unstable mix with its shares swapped."""
    game = _game([0.4, 1.1], [0.2, 0.01], 0.1)
    start = [0.4, 0.6]
    printed = [0.2180, 0.7820]
    found = equilibria(game)
    rest = Check(
        f"{_shares(printed)} is an equilibrium.",
        f"The equilibria are {', '.join(f'{_shares(point.shares)} ({point.stability})' for point in found)}.",
        any(_near(point.shares, printed) for point in found),
        any(_near(point.shares[::-1], printed) for point in found),
        "Eq. 18 gives the share of S2, so the two shares change places.",
    )
    panels = [Panel("time", y, "strategy") for y in ("share", "utility")]
    checks = [rest, _ends_at(game, start, printed), _settles(game, start)]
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
    panels = [Panel("time", "share", "strategy", only=("case", case)) for case in spans]
    return Finding("Four strategies", rows, panels, checks, _DYNAMICS)


def fig8() -> Finding:
    """The course with eight strategies, from the printed start scaled to sum to 1."""
    game = _game(0.05 + 0.001 * np.arange(8), [7e-8, 1e-5, 1e-5, 1e-5, 0.002, 0.0011, 0.003, 0.0031], 0.0009)
    start = [0.18, 0.08, 0.11, 0.16, 0.105, 0.1, 0.19, 0.0705]
    checks = [_ends_at(game, start, [0.6817, 0.3105, *[9.75e-4] * 6]), _settles(game, start)]
    choices = _DYNAMICS | {"the starting shares": f"scaled to sum to 1, from {sum(start):g}"}
    return Finding(
        "Eight strategies", _course_rows(game, start, 900), [Panel("time", "share", "strategy")], checks, choices
    )


FIGURES: dict[str, Callable[[], Finding]] = {f"p1-{make.__name__}": make for make in (fig4, fig5, fig6, fig7, fig8)}
