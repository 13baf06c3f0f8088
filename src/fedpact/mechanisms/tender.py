"""What a mechanism is given. Money is in the currency's ordinary units."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from fedpact.arrays import Floats, Ints
from fedpact.contract import PrivacyTier
from fedpact.forecast.accuracy_model import AccuracyModel
from fedpact.market.costs import CostCurve
from fedpact.scores import Z90

_MOST_RISK = 0.4


@dataclass(frozen=True)
class Award:
    """One owner's terms: it brings `samples` in the tier named `tier`, for `pay`."""

    samples: float
    pay: float
    tier: str | None = None
    """None where no tiers are on offer."""


@dataclass(frozen=True)
class Bid:
    """What an owner says that taking part costs it."""

    name: str
    unit_cost: float
    """For one sample. It is NaN for an owner who states no costs, which only agreed terms allow."""
    fixed_cost: float = 0.0
    capacity: float = math.inf
    tier_costs: Mapping[str, float] = field(default_factory=dict)
    """What each tier that it accepts costs it, by name. It refuses all others."""
    cost_curve: CostCurve | None = None
    """With workers, the rising cost that replaces `unit_cost`."""
    agreed: Award | None = None

    def data_cost(self, samples: float) -> float:
        """The cost of `samples`, with the fixed cost."""
        variable = self.cost_curve.total(samples) if self.cost_curve else self.unit_cost * samples
        return float(variable) + self.fixed_cost

    def cost(self, samples: float, tier: str | None = None) -> float:
        """All that `samples` in `tier` cost it. That is infinite if it has too few, or refuses the tier."""
        if samples > self.capacity:
            return math.inf
        return self.data_cost(samples) + (0.0 if tier is None else self.tier_costs.get(tier, math.inf))


@dataclass(frozen=True)
class Objective:
    """What the publisher is after. The fields are the keys of `[publisher]`."""

    value: float
    max_budget: float = math.inf
    max_spend: float = math.inf
    target_accuracy: float | None = None

    @property
    def has_goal(self) -> bool:
        """Whether it asks for something other than the greatest gain."""
        return self.max_spend < math.inf or self.target_accuracy is not None


@dataclass(frozen=True)
class PoolSettings:
    """The keys of `[privacy]` that set up P1's game. What is None is measured or chosen."""

    start: tuple[float, ...]
    pool_scale: float | None
    base_reward: float | None
    loss_floor: float | None
    noise_weight: float | None
    a: float | None = None
    speed: float = 1.0

    @property
    def unmeasured(self) -> list[str]:
        """The constants that need a calibration."""
        return [key for key in ("loss_floor", "noise_weight") if getattr(self, key) is None]

    @property
    def has_scale(self) -> bool:
        """Whether the pool's size is stated."""
        return self.pool_scale is not None or self.a is not None


@dataclass(frozen=True)
class Tender:
    """A publisher's call for data, with the owners' answers."""

    bids: tuple[Bid, ...]
    tiers: tuple[PrivacyTier, ...]
    """Empty without privacy."""
    objective: Objective
    model: AccuracyModel
    currency: str = "USD"
    most_samples: float = math.inf
    """The most that all owners together can bring, where a simulation deals them out of one data set."""
    pool: PoolSettings | None = None
    guesses: tuple[Bid, ...] = ()
    """The publisher's guess of each owner's bid, even if that never came. It is all that is known before the bids."""
    uncertainty: float = 0.0
    """Each guessed cost may be this share higher or lower."""
    learned: Mapping[str, float] = field(default_factory=dict)
    """By owner's name: what the other owners' earlier bids say that the guesses should be multiplied by."""

    @cached_property
    def tier_places(self) -> dict[str | None, int]:
        """Each tier's place in `tiers`, by name."""
        return {tier.name: place for place, tier in enumerate(self.tiers)}

    def arrays(self, awards: Iterable[Award]) -> tuple[Floats, Ints | None]:
        """The samples and tiers of `awards`, as `model` takes them."""
        awards = list(awards)
        samples = np.array([award.samples for award in awards], dtype=float)
        if not self.tiers:
            return samples, None
        return samples, np.array([self.tier_places[award.tier] for award in awards], dtype=np.int64)

    def gain(self, awards: Iterable[Award] | Mapping[str, Award]) -> float:
        """What `awards` add to the model's worth, less their pay. Given by owner's name, their appraisals count."""
        model = self.model.of(awards if isinstance(awards, Mapping) else ())
        awards = list(awards.values() if isinstance(awards, Mapping) else awards)
        if not awards:
            return 0.0
        added = float(model.accuracy(*self.arrays(awards))) - self.model.baseline
        return self.objective.value * added - math.fsum(award.pay for award in awards)

    def chance_of_loss(self, awards: Mapping[str, Award], side_pay: float = 0.0) -> float:
        """That `awards` are worth less than their pay, as far as the forecast's doubt was measured."""
        gain, model = self.gain(awards) - side_pay, self.model.of(awards)
        lift = model.lift(*self.arrays(awards.values())) if awards and model.counts_from_alone else None
        doubt = self.objective.value * (lift.accuracy - lift.low) / Z90 if lift else 0
        return float(ndtr(-gain / doubt)) if doubt > 0 else float(gain < 0)

    def is_too_doubtful(self, gain: float, pay: float, chance_of_loss: float) -> bool:
        """Whether a thin gain may be the forecast's error alone. The best of many purchases looks better than it is."""
        return self.model.calibration is not None and gain < pay and chance_of_loss > _MOST_RISK

    def after(self, awards: Mapping[str, Award]) -> "Tender":
        """What is left to buy once `awards` are made. They count in the model, and use up money and samples."""
        if not awards:
            return self
        samples, tiers = self.arrays(awards.values())
        paid, objective = math.fsum(award.pay for award in awards.values()), self.objective
        left = {key: max(0.0, round(getattr(objective, key) - paid, 9)) for key in ("max_budget", "max_spend")}
        return replace(
            self,
            bids=tuple(bid for bid in self.bids if bid.name not in awards),
            guesses=tuple(guess for guess in self.guesses if guess.name not in awards),
            objective=replace(objective, **left),
            model=self.model.of(awards).with_settled(samples, tiers),
            most_samples=self.most_samples - samples.sum(),
        )

    def data_market(self) -> "Tender":
        """The market for data alone: no tiers, no noise, and no goal but the greatest gain."""
        objective = Objective(self.objective.value, self.objective.max_budget)
        model = self.model.without_noise()
        return replace(self, tiers=(), objective=objective, model=model, most_samples=math.inf, pool=None)
