"""What an owner's data is like, as far as one private query tells."""

from typing import Annotated

from pydantic import Field

from fedpact.records import Record, omitted_if


class Appraisal(Record):
    """It follows from noised counts alone, or from what the publisher states."""

    agreement: float = Field(ge=-1, le=1)
    """1 if its labels fit the publisher's model as the publisher's own do, 0 if they are random, and less if wrong."""
    mix: tuple[float, ...] = ()
    """The share of each class, or of each third of a regression's labels. Empty if it is like the publisher's."""
    shift: float = Field(default=0, ge=0, le=1)
    """The share of its inputs that lie outside the range of the publisher's, or have a category that it lacks."""
    drift: Annotated[float, Field(ge=0)] | None = omitted_if(None)
    """On a table: how far its labels lie from the publisher's for like rows, squared and over a residual's variance."""
    apart: Annotated[float, Field(ge=0)] | None = omitted_if(None)
    """On a table: the mean square of the relative gap between its share of a column's cell and the publisher's."""
    least_agreement: float = Field(default=1, ge=-1, le=1)
    """The low end of what its answer says. Doubt goes in the owner's favour in `agreement`, so it is held to this."""
    error: float = 0
    """The standard error of the agreement that was found."""
    epsilon: float | None = None
    """What the query spent. None if the publisher stated the quality."""
