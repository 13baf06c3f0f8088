"""What any way of buying data must answer, and the check of its answer."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from fedpact.arrays import Floats
from fedpact.errors import FedpactError, InputError
from fedpact.market.costs import Costs
from fedpact.market.equilibrium import Outcome
from fedpact.market.publisher import Publisher

MOST_OWNERS = 1000


@dataclass(frozen=True, eq=False)
class Deal:
    """What each owner brings, and the rule that pays them.

    `pay` gives every owner's payment for any samples that they might bring. Regrets are found by trying others.
    """

    samples: ArrayLike
    pay: Callable[[Floats], ArrayLike]

    @classmethod
    def sharing(cls, budget: float, samples: ArrayLike) -> "Deal":
        """P2's rule: a budget that is shared in proportion to samples."""
        return cls(samples, lambda brought: budget * brought / (brought.sum() or 1))

    @classmethod
    def none(cls, costs: Costs) -> "Deal":
        """No deal: nobody brings anything, and nobody is paid."""
        return cls.sharing(0, np.zeros(len(costs)))


class Mechanism(Protocol):
    """A way of buying data: any function of the publisher, the owners' costs and a generator that returns a `Deal`."""

    def __call__(self, publisher: Publisher, costs: Costs, rng: np.random.Generator, /) -> Deal:
        """Buy data from owners with these `costs`. Draw any random numbers from `rng`."""


@dataclass(frozen=True, eq=False)
class DealOutcome(Outcome):
    """A deal at the owners' true costs. Its budget is all that it pays."""

    pay: Callable[[Floats], ArrayLike]

    @cached_property
    def payments(self) -> Floats:
        """What the deal's own rule pays each owner."""
        return np.asarray(self.pay(self.samples.copy()), dtype=float)


def evaluate_deal(
    mechanism: Mechanism, name: str, publisher: Publisher, costs: Costs, rng: np.random.Generator
) -> Outcome:
    """Run a mechanism, and refuse a deal that cannot be carried out."""
    if len(costs) > MOST_OWNERS:
        raise InputError(
            f"The market has {len(costs):,} owners. Comparisons and your own mechanisms take at most "
            f"{MOST_OWNERS:,}, as each owner's regret is found by trial. Use a sample of the owners, or make a plan "
            "with a built-in solver."
        )
    try:
        # Its own copy keeps a mechanism from changing what the others see.
        deal = mechanism(publisher, costs.subset(np.arange(len(costs))), rng)
        samples = np.array(deal.samples, dtype=float)
        payments = np.asarray(deal.pay(samples.copy()), dtype=float)
    except FedpactError:
        raise
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
        mend = (
            f"Mend {frames[0].filename}, line {frames[0].lineno}" if frames else "Make it return a fedpact.market.Deal"
        )
        raise InputError(f"The mechanism {name} failed: {error!r}. {mend}.") from error
    demands: dict[str, Callable[[], object]] = {
        "give samples and a payment for each owner": lambda: samples.shape == payments.shape == (len(costs),),
        "give finite numbers of at least 0": lambda: (
            np.isfinite([samples, payments]).all() and np.min([samples, payments]) >= 0
        ),
        "keep within capacities": lambda: (samples <= costs.capacity * (1 + 1e-9)).all(),
        "pay those owners who bring data, and no others": lambda: ((payments > 0) == (samples > 0)).all(),
        "keep within max_budget": lambda: payments.sum() <= publisher.max_budget * (1 + 1e-9),
    }
    for demand, holds in demands.items():
        if not holds():
            raise InputError(f"The mechanism {name} must {demand}. Mend its code.")
    return DealOutcome(costs, float(payments.sum()), np.minimum(samples, costs.capacity), deal.pay)
