"""A real federation on Flower. `Paid` adds payouts to a Flower app of your own."""

import importlib.util
import os

from fedpact.errors import missing_extra

if importlib.util.find_spec("flwr") is None:
    raise missing_extra("A real federation", "flwr")

# Flower reads these as it is imported. Without them it reports usage, looks for updates and installs packages.
os.environ.update(
    FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1", FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION="1"
)

from fedpact.flower.paid import Paid

__all__ = ["Paid"]
