"""The section that says how a run's pay is shared and checked."""

from typing import Annotated, Literal

from pydantic import Field

from fedpact.contract import AuditPolicy
from fedpact.scenario.fields import Count, Fraction, Section

Cheat = Literal[
    "extra-noise", "zeros", "pure-noise", "replay", "flipped-labels", "inflated-samples", "drop-out", "false-appraisal"
]


class Payments(Section):
    """The payment rule, and what an audit's flag does."""

    rule: Literal["papers", "contribution", "blend"] = "papers"
    """How the data budget is shared: by samples, by measured contribution, or by both."""
    blend: Fraction = 0.5
    """Under "blend", the part of the data budget that goes by contribution."""
    valuation: Literal["shapley", "leave-one-out"] | None = None
    """How contribution is measured. By default "shapley" if the rule needs it, and else not at all."""
    permutations: Annotated[Count, Field(ge=4)] = 32
    """The orders of owners that are sampled for Shapley values, in a round of more than 12."""
    validation_rows: Annotated[Count, Field(ge=10)] = 2000
    """The most of the publisher's rows that a coalition's model is scored on."""
    audit: AuditPolicy = "withhold"
    """What a flag does: "withhold" the owner's pay, or only "report" it. "off" runs no audits."""

    @property
    def by_contribution(self) -> float:
        """The part of the data budget that goes by contribution."""
        return {"papers": 0.0, "contribution": 1.0, "blend": self.blend}[self.rule]

    @property
    def chosen_valuation(self) -> str | None:
        """`valuation`, or what the rule needs."""
        return self.valuation or ("shapley" if self.by_contribution else None)
