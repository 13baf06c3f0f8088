"""What `verify` answers."""

from fedpact.ledger.records import Flag
from fedpact.records import Tabular


class Verification(Tabular):
    """What `verify` found. It is true if there are no `problems`."""

    format: int = 1
    ok: bool
    problems: tuple[str, ...]
    paid: float | None = None
    withheld: float | None = None
    flags: tuple[Flag, ...] = ()
    currency: str | None = None
    owners: int | None = None
    """In a run's folder, those who are paid. In an owner's, that one."""
    rounds: int | None = None
    head: str | None = None
    """The last hash of the chain. It changes if anything before it does."""
    notes: tuple[str, ...] = ()
    """What could not be checked, or is odd but proves nothing."""

    def __bool__(self) -> bool:
        return self.ok

    @classmethod
    def failed(cls, *problems: str) -> "Verification":
        """For `problems` past which nothing more can be checked."""
        return cls(ok=False, problems=problems)
