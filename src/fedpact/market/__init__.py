"""The data market: a publisher announces a budget, and owners compete for shares of it."""

from fedpact.market.costs import Costs
from fedpact.market.curves import Curve, LogCurve, PowerCurve
from fedpact.market.equilibrium import Outcome, equilibrium, samples_at
from fedpact.market.mechanism import Deal, Mechanism
from fedpact.market.publisher import Publisher
from fedpact.market.regret import regrets
from fedpact.market.selection import solve

__all__ = [
    "Costs",
    "Curve",
    "Deal",
    "LogCurve",
    "Mechanism",
    "Outcome",
    "PowerCurve",
    "Publisher",
    "equilibrium",
    "regrets",
    "samples_at",
    "solve",
]
