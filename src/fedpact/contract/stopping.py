"""What an owner is paid for a part of its rounds.

ε grows with the root of the rounds, so pay in proportion to them would reward taking a tier with little noise and
stopping. But a part is like a whole line with more noise, and is paid no more than such a line of the owner's own list.
So stopping gains nothing that a true bid would not.
"""

import math
from collections.abc import Iterable

from pydantic import Field

from fedpact.privacy import Noise
from fedpact.records import Record

_MISHAPS = 0.1  # of the rounds


class Ceiling(Record):
    """An owner who gives at least this `share` of its rounds may be paid up to `pay`, in minor units."""

    share: float = Field(ge=0, le=1)
    pay: int = Field(ge=0)


def ceilings(samples: int, noise: Noise, lines: Iterable[tuple[int, Noise, int]]) -> tuple[Ceiling, ...]:
    """For a contract from a price list, whose `lines` each have their samples, noise and price. They rise."""
    covered = [(share_like(other, noise), price) for size, other, price in lines if size <= samples]
    found: list[Ceiling] = []
    for share, price in sorted(covered, key=lambda line: (line[0], -line[1])):
        if share < 1 and price > (found[-1].pay if found else 0):
            found.append(Ceiling(share=share, pay=price))
    return tuple(found)


def share_like(line: Noise, own: Noise) -> float:
    """The share of the rounds under its `own` noise that lets out as much as all of them under that of a `line`."""
    theirs, ours = (noise.mechanism.releases(1) for noise in (line, own))
    ratio = ours.sigma / theirs.sigma
    return round(theirs.steps / ours.steps * ratio * ratio, 6)


def most_for(limits: tuple[Ceiling, ...] | None, gave: int, asked: int, *, stopped: bool) -> float:
    """The most that is paid for those rounds. A few that were missed are mishaps, unless it `stopped` at its limit."""
    if limits is None or asked - gave <= (0 if stopped else math.ceil(round(_MISHAPS * asked, 9))):
        return math.inf
    return max((limit.pay for limit in limits if gave >= limit.share * asked), default=0)


def earns_model(gave: int, asked: int) -> bool:
    """Three quarters of the rounds do."""
    return gave > 0 and 4 * gave >= 3 * asked
