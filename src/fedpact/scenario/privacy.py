"""The section that describes the privacy game."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fedpact.federation.aggregators import AGGREGATORS
from fedpact.scenario.fields import (
    LARGEST,
    MAX_ROUNDS,
    MAX_TIERS,
    Clients,
    Count,
    Fraction,
    Name,
    NonNegative,
    Positive,
    Section,
    Whole,
    refuse_repeats,
)


class Tier(Section):
    """One level of noise."""

    name: Name
    """A name that no other tier has."""
    sigma: NonNegative | None = None
    """The noise: DP-SGD's multiplier for unit "record", a deviation for "client". 0 gives a study exact sums."""
    epsilon: Annotated[float, Field(ge=1e-3, le=1e6)] | None = None
    """The guarantee over the whole run. Give this or `sigma`."""
    local_steps: Count | None = None
    """Steps in each round. By default, `training.local_steps`."""
    cost: NonNegative | None = None
    """What this tier's leakage costs an owner. By default, `leak_price` times the leakage."""
    share: NonNegative | None = None
    """The share of owners that start here. Tiers without one split what is left equally."""

    @model_validator(mode="after")
    def _has_one_noise(self) -> Self:
        self.exactly_one("sigma", "epsilon")
        if self.sigma and self.sigma < 1 / LARGEST:
            raise ValueError(f"has sigma = {self.sigma:g}, too small to compute with. Give at least {1 / LARGEST:g}.")
        return self


class Bound(Section):
    """The constants of P1's bound on convergence."""

    initial_gap: NonNegative
    """Θ: the first loss less the best."""
    constant: Positive
    """c."""
    learning_rate: Positive
    """η."""
    global_updates: Positive
    """T."""
    global_iterations: Positive
    """G."""
    lipschitz: NonNegative
    """l."""
    local_variance: NonNegative
    """σ_L²: the variance of an owner's gradients."""
    global_variance: NonNegative
    """σ_G²: how far an owner's gradient lies from the global one."""
    dimension: Positive
    """d."""


class Privacy(Section):
    """The tiers, what they protect, and the game for the pool."""

    tiers: tuple[Tier, ...] = Field(min_length=1, max_length=MAX_TIERS)
    """The noise levels that owners choose among."""
    unit: Literal["record", "client"] = "record"
    """What ε protects: one record, or an owner's whole data."""
    delta: Annotated[float, Field(ge=1e-12, lt=1)] = 1e-5
    """δ of the (ε, δ) guarantee. Keep it well below one over an owner's records."""
    clip: Positive = 1
    """The greatest norm of a gradient."""
    sample_rate: Fraction = 0.05
    """The chance that a record is in a step's batch, for unit "record". Outside gradient descent, 1 by default."""
    aggregation: Literal[tuple(AGGREGATORS)] = "local"  # type: ignore[valid-type]
    """Under "local", each owner adds all of its noise. Under "secure", owners share it and only their sum is seen."""
    colluders: Count = 1
    """Under "secure": ε holds against the publisher together with any so many owners."""
    confirmed_peers: bool = False
    """Under "secure": whether an owner must confirm every peer's fingerprint before it can accept its contract."""
    owners_per_person: Annotated[Count, Field(le=1000)] = 1
    """At how many owners one person may be. Each ε then holds for a person who is at so many. It needs one tier."""
    open_rounds: Annotated[float, Field(ge=0, le=1)] | None = None
    """Under "secure": the share of rounds with local noise. By default 0.05, or up to 0.25 for contributions."""
    spare_attempts: Annotated[Whole, Field(le=MAX_ROUNDS)] | None = None
    """Under "secure": how often an owner's ε lets it be asked again. By default a tenth of the rounds, or 3."""
    leak_price: NonNegative = 1
    """κ: what an owner asks for one unit of leakage (ε for "record", a round's ρ for "client")."""
    clients: Clients | None = None
    """I: the number of owners. With a market, it is the number who take part."""
    pool_scale: Annotated[float, Field(ge=0, le=1e30)] | None = None
    """r: the pool is this divided by the loss. By default it is chosen with the budget."""
    base_reward: NonNegative | None = None
    """A: paid to every owner. By default, the least at which nobody loses money."""
    loss_floor: NonNegative | None = None
    """B: the loss with no noise. By default it is measured."""
    noise_weight: NonNegative | None = None
    """C: the loss added by each unit of an owner's σ². By default it is measured."""
    bound: Bound | None = None
    """The constants of P1's Eq. 3, in place of `loss_floor` and `noise_weight`."""
    a: NonNegative | None = None
    """P1's large-population parameter, in place of `pool_scale` and `loss_floor`."""
    speed: Positive = 1
    """Δ: how fast owners move to better-paid tiers."""

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if self.is_exact and self.aggregation != "secure" and "aggregation" in self.model_fields_set:
            raise ValueError("has a tier with sigma = 0, whose sums must be masked. Leave aggregation out.")
        refuse_repeats(tier.name for tier in self.tiers)
        if self.is_exact and len(self.tiers) > 1:
            raise ValueError(
                "has a tier with sigma = 0 beside others. An owner who adds no noise takes from the noise that the "
                "others share. Keep that tier alone, or remove it."
            )
        if self.owners_per_person > 1 and len(self.tiers) > 1:
            raise ValueError(
                "has owners_per_person with several tiers. A person at two owners gets about the weaker tier's ε, "
                "whatever the stricter promises. Keep one tier."
            )
        replaces = {"a": ("pool_scale", "loss_floor", "bound"), "bound": ("loss_floor", "noise_weight")}
        for key, others in replaces.items():
            for other in others:
                if getattr(self, key) is not None and getattr(self, other) is not None:
                    raise ValueError(f"has both {key} and {other}, and {key} replaces it. Remove one.")
        if self.noise_weight == 0 and not self.loss_floor:
            raise ValueError("would have a loss of zero. Set loss_floor or noise_weight above 0.")
        given = [tier.share for tier in self.tiers if tier.share is not None]
        if len(given) < len(self.tiers) and sum(given) > 1 + 1e-9:
            raise ValueError("has shares above 1 in all. Lower them, or give every tier a share.")
        if not sum(self.start):
            raise ValueError("has a share of 0 for every tier. Raise one.")
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _with_what_exact_sums_imply(cls, data: Any, validate: Any) -> Any:
        section = validate(data)
        if section.is_exact and isinstance(data, dict):
            return validate({"aggregation": "secure", "confirmed_peers": True} | data)
        return section

    @property
    def is_exact(self) -> bool:
        """Whether its tier adds no noise."""
        return any(tier.sigma == 0 for tier in self.tiers)

    @property
    def pool_keys(self) -> list[str]:
        """The stated keys that only the papers' game for a pool reads."""
        constants = ("pool_scale", "base_reward", "loss_floor", "noise_weight", "bound", "a", "speed")
        stated = [key for key in constants if getattr(self, key) != Privacy.model_fields[key].default]
        return stated + [f"tiers.{tier.name}.share" for tier in self.tiers if tier.share is not None]

    @property
    def start(self) -> list[float]:
        """Each tier's share of owners as the game begins."""
        given = [tier.share for tier in self.tiers if tier.share is not None]
        left = max(0.0, round(1 - sum(given), 12)) / max(1, len(self.tiers) - len(given))
        return [left if tier.share is None else tier.share for tier in self.tiers]
