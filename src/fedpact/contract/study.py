"""What a study asks. Its owners answer this, and nothing else."""

from typing import Annotated, Literal

from pydantic import Field

from fedpact.records import Record

Family = Literal["gaussian", "binomial", "poisson", "hazards"]
MOST_DESCRIBED = 100
LONGEST_FORMULA = 2000
_Name = Annotated[str, Field(min_length=1, max_length=200)]


class StudyTerms(Record):
    """They mean what the keys of a scenario's `[study]` do. Each side parses the formula for itself, as data."""

    describe: Annotated[tuple[_Name, ...], Field(max_length=MOST_DESCRIBED)] = ()
    by: _Name | None = None
    formula: Annotated[str, Field(max_length=LONGEST_FORMULA)] | None = None
    family: Family | None = None
    """None if there is no formula."""
    event: _Name | None = None
    time_column: _Name | None = None
    """For hazards, unless the formula names it in `Surv`."""
    gaps: Literal["drop", "category"] = "drop"
    site_term: bool = False
