"""A real federation on Flower. `Paid` adds payouts to a Flower app of your own."""

import importlib.util
import os
from typing import TYPE_CHECKING

from fedpact.errors import missing_extra

if importlib.util.find_spec("flwr") is None:
    raise missing_extra("A real federation", "flwr")

# Flower reads these as it is imported. Without them it reports usage, looks for updates and installs packages.
os.environ.update(
    FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1", FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION="1"
)

if TYPE_CHECKING:
    from fedpact.flower.paid import Paid

__all__ = ["Paid"]


def __getattr__(name: str) -> object:
    """`Paid` brings the planner with it, which an owner's process has no use for."""
    if name != "Paid":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from fedpact.flower.paid import Paid

    return Paid
