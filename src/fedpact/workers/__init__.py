"""Workers who collect an owner's data for pay. Only `workers.learning` imports PyTorch."""

from fedpact.workers.crew import Crew, Episodes
from fedpact.workers.policies import Policy, random_policy, threshold_policy
from fedpact.workers.supply import BudgetSearch, Harvest, collect, obsa

__all__ = [
    "BudgetSearch",
    "Crew",
    "Episodes",
    "Harvest",
    "Policy",
    "collect",
    "obsa",
    "random_policy",
    "threshold_policy",
]
