"""What `deploy` wrote."""

from pathlib import Path

from pydantic import Field

from fedpact.mechanisms.lists.records import PriceLine
from fedpact.planning.results import Plan
from fedpact.records import Result


class Deployment(Result):
    """Where the files for a federation on several machines were written."""

    format: int = 1
    plan: Plan | None
    """None only while a menu is `waiting`."""
    folder: Path
    owners: dict[str, Path]
    """The signed award of each owner with a contract. Its whole folder is for that owner alone."""
    terms: dict[str, PriceLine] = Field(default_factory=dict)
    """The samples, the tier and all the pay in each contract."""
    left_out: dict[str, Path] = Field(default_factory=dict)
    """The signed notice for each owner who has no contract."""
    waiting: dict[str, Path] = Field(default_factory=dict)
    """Under a menu: the price lists that owners must pick from before anything is awarded."""
