"""The section that describes workers."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, create_model, model_validator

from fedpact.scenario.fields import Count, NonNegative, Number, Positive, Section, Whole


class Workers(Section):
    """How workers collect data, and how they learn to."""

    policy: Literal["appo", "impala", "threshold"] = "threshold"
    """How workers decide. The first two are learned, and then cached."""
    horizon: Annotated[Count, Field(le=1000)] = 30
    """Steps in which data is collected."""
    yield_mean: Positive = 1
    """μ: the samples that a worker collects in a step."""
    yield_spread: NonNegative = 0.2
    """The deviation of that, as a fraction of μ."""
    fatigue: Positive = 0.1
    """What a step of work costs an exhausted worker, in money. It is P2's ε, and has nothing to do with privacy."""
    fatigue_spread: Annotated[float, Field(ge=0, lt=1)] = 0.2
    """Each worker's cost lies evenly within this fraction of `fatigue`."""
    fatigue_steepness: Number = 10
    """γ: how fast fatigue rises with the load."""
    fatigue_midpoint: Number = 0.5
    """δ: the load, as a fraction of working at every step, around which fatigue sets in."""
    base_pay: NonNegative = 0.002
    """θ: the most that a step of work earns beside its share of the budget."""
    rest_reward: Number = 0
    """φ: what a step of rest is worth. Below 0, workers collect some data unpaid."""
    lowest_budget: Positive = 0.01
    """The least worker budget to train on, as a multiple of workers·horizon·fatigue."""
    highest_budget: Positive = 2
    """The greatest worker budget, in the same unit. It sets the owner's capacity."""
    supply_episodes: Annotated[Count, Field(ge=10)] = 300
    """Episodes at each budget when supply is measured."""
    updates: Count = 2000
    """Learning: the number of updates."""
    episodes: Annotated[Count, Field(ge=2)] = 96
    """Learning: episodes in each update."""
    learning_rate: Positive = 0.003
    """Learning: Adam's first step size."""
    lag: Annotated[Whole, Field(le=100)] = 2
    """Learning: how many updates behind the actors' weights are."""
    actors: Annotated[Whole, Field(le=100)] = 0
    """Learning: sampling processes. With 0 it samples in this process, which is repeatable."""
    policy_seed: Whole = 0
    """Learning: its seed, apart from the scenario's so that other seeds reuse the policy."""

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.lowest_budget >= self.highest_budget:
            raise ValueError("has a lowest_budget that is not below highest_budget. Lower it.")
        return self


_OPTIONAL: dict[str, Any] = {
    key: (Annotated[field.annotation, *field.metadata, Field()] | None, None)
    for key, field in Workers.model_fields.items()
}
WorkerOverrides = create_model("WorkerOverrides", __base__=Section, **_OPTIONAL)
