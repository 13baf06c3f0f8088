"""`design`'s answer as a document."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fedpact.evolution.branches import branches
from fedpact.papers.design import ConstantPool, Design, Goal, bound_of
from fedpact.papers.mechanism.game import played_game
from fedpact.report import charts
from fedpact.report.document import Chart, Document, ReportSection, ReportTable
from fedpact.report.formatting import mix, number, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def design_document(result: Design) -> Document:
    """The offers that reach the target, and the bifurcation diagram with its tipping points."""
    names = [tier.name for tier in result.privacy.tiers]
    offers = {"your start": result.from_start, "every start": result.from_every_start, "nearest": result.nearest}
    rows = [
        [label, mix(names, o.outcome), number(o.pool_scale, 6), *map(number, (o.pool, o.base_reward, o.settling_time))]
        for label, o in offers.items()
        if o
    ]
    tipping = [[mix(names, t.shares), t.change, number(t.pool_scale, 6)] for t in result.tipping_points]
    caption = (
        "Solid lines attract and dashed ones repel. Where one pool_scale has two solid lines, the end depends on the "
        "start, so a pool that is raised and lowered again does not bring owners back."
    )
    chart = Chart(caption, lambda axes: _draw(result, axes), 3.5)
    sections = [
        ReportSection(
            "Offers, each checked by running it forward",
            [ReportTable(["From", "Ends as", "pool_scale", "Pool", "Base reward", "Settles by"], rows, 2)],
        ),
        ReportSection(
            "Equilibria as pool_scale grows", [chart, ReportTable(["State", "Change", "pool_scale"], tipping, 2)]
        ),
    ]
    return Document("The pool that reaches a target", list(_answer(result)), sections)


def _value(goal: Goal, value: float) -> str:
    if goal.tier:
        return f"{percent(value)} in “{goal.tier}”"
    return f"a {'mean σ' if goal.measure == 'noise' else 'loss'} of {number(value)}"


def _scale(offer: ConstantPool) -> str:
    return f"pool_scale = {offer.pool_scale:.6g}" + (f" (a = {offer.a:.6g})" if offer.a is not None else "")


def _answer(result: Design) -> Iterator[str]:
    wanted = f"{_value(result.goal, result.goal.bound)} or {'more' if result.goal.tier else 'less'}"
    if result.goal.tier and result.goal.bound == 1:
        wanted = f"every owner in “{result.goal.tier}”"
    if offer := result.from_start:
        yield (
            f"To end with {wanted}, set {_scale(offer)}. With a base reward of {number(offer.base_reward)}, nobody "
            "loses in the end."
        )
        if (whole := result.for_whole_owners) != offer.pool_scale:
            yield (
                f"That holds for a large population. Among your {result.privacy.clients:,} owners it gives "
                f"{_value(result.goal, offer.whole_owners_value)}, and "
                + (f"you need pool_scale = {whole:.6g}." if whole else "no larger pool was found to reach the target.")
            )
    elif nearest := result.nearest:
        yield f"No constant pool ends with {wanted}. {result.unreachable}"
        yield f"The nearest is {_value(result.goal, nearest.value)}, at {_scale(nearest)}."
    if result.from_every_start:
        yield f"In a large population, {_scale(result.from_every_start)} is enough from any start with all tiers."
    elif result.from_start:
        yield "No pool reaches it from every start."
    if steps := result.schedule:
        yield (
            f"{'Cheaper in the long run' if result.from_start else 'A schedule does reach it'}: set "
            f"{steps.push_pool_scale:.6g} until time {number(steps.push_time, 3)}, then {steps.hold_pool_scale:.6g}. "
            f"The pool then settles at {number(steps.pool)}."
        )


def _draw(result: Design, axes: "Axes") -> None:
    game = played_game(result.privacy)
    goal = result.goal
    weights = bound_of(goal, game, [tier.name for tier in result.privacy.tiers]).weights
    scales = [point.pool_scale for point in result.tipping_points] or [game.pool_scale or 1.0]
    entries = {}
    for branch in branches(game, max(scales) * 1.2):
        style = {"color": charts.BLUE} if branch.stable else {"color": charts.ORANGE, "linestyle": "--"}
        label = "stable" if branch.stable else "unstable"
        (entries[label],) = axes.plot(branch.pool_scales, branch.shares @ weights, **style)  # type: ignore[arg-type]
    for point in result.tipping_points:
        (entries["tipping point"],) = axes.plot(point.pool_scale, weights @ point.shares, "o", color="black", ms=4)
    entries["target"] = axes.axhline(goal.bound, color=charts.GREEN, linestyle=":")
    for label, offer, mark in (("every start", result.from_every_start, "D"), ("your start", result.from_start, "*")):
        if offer:
            size = 13 if mark == "*" else 7
            (entries[label],) = axes.plot(offer.pool_scale, offer.value, mark, color=charts.RED, ms=size, mec="white")
    if max(scales) > 30 * min(scales):
        axes.set(xscale="log", xlim=(min(scales) / 3, max(scales) * 1.2))
    name = f"Share in {charts.short(goal.tier)}" if goal.tier else "Mean σ" if goal.measure == "noise" else "Loss"
    charts.label_axes(axes, "pool_scale", name, percent="y" if goal.tier else "")
    charts.legend(axes, entries)
