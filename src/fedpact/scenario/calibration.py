"""The section that says how accuracy is measured."""

from typing import Annotated

from pydantic import Field

from fedpact.scenario.fields import Count, Location, Section


class Calibrating(Section):
    """Pilots, or the measurements that replace them."""

    pilots: Annotated[Count, Field(ge=15, le=10_000)] = 50
    """How many pilot trainings to run."""
    largest_pilot: Annotated[Count, Field(ge=20)] = 2000
    """The most samples in one. A third of the publisher's rows is always kept for scoring."""
    measurements: Location | None = None
    """In place of pilots: a table with the columns samples and accuracy, and optionally noise (σ) and owners."""
    file: Location | None = None
    """Where `calibrate` writes the result, and plans look for it. By default, in the cache."""
