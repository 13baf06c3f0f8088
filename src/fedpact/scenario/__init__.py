"""TOML files and rosters, read into one frozen and validated `Scenario`."""

from fedpact.scenario.loading import load
from fedpact.scenario.schema import Scenario

__all__ = ["Scenario", "load"]
