"""What `deploy` wrote."""

from pathlib import Path

from pydantic import Field

from fedpact.planning.results import Plan
from fedpact.records import Result


class Deployment(Result):
    """Where the files for a federation on several machines were written."""

    format: int = 1
    plan: Plan | None
    """None only while a menu is `waiting`."""
    folder: Path
    owners: dict[str, Path]
    """Each owner's file. Its whole folder is for that owner alone."""
    left_out: dict[str, Path] = Field(default_factory=dict)
    """After bids: the signed notice for each owner who has no contract."""
    waiting: dict[str, Path] = Field(default_factory=dict)
    """Under a menu: the price lists that owners must pick from before anything is awarded."""
