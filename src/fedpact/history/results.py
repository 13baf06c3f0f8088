"""A home's past sales. Money is in the currency's ordinary units, and what a side cannot know is None."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime

from fedpact.records import Record, Tabular


class PastTier(Record):
    """One tier of a job."""

    name: str
    epsilon: float | None
    share: float | None
    """Of the contracts that this side knows. None if it knows none."""
    predicted: float | None
    """The share that the privacy game ends with. None without contracts, or without stated costs."""


class PastContract(Record):
    """What one owner sold."""

    name: str
    samples: int
    tier: str | None
    epsilon: float | None
    """That of its tier."""
    price: float
    """For all of its rounds."""
    paid: float | None
    """None until the run has ended."""


class PastJob(Record):
    """One job whose bids were answered."""

    side: Literal["publisher", "owner"]
    time: AwareDatetime
    """Of the last bid that this side knows."""
    publisher: str
    purpose: str
    currency: str
    folder: Path
    samples: int
    pay: float
    """What was paid, or until the end what the contracts promise."""
    sample_price: float | None
    """The contracts' prices over their samples."""
    gain: float | None
    """A publisher's is the forecast worth of the purchase, less its price. An owner's is `pay` less what it bid."""
    contracts: tuple[PastContract, ...]
    """An owner has only its own."""
    tiers: tuple[PastTier, ...]


class SalesHistory(Tabular):
    """A home's jobs, the oldest first."""

    format: int = 1
    jobs: tuple[PastJob, ...]

    def _rows(self) -> Sequence[Record]:
        return self.jobs
