"""Workers who collect an owner's data for pay. Only `workers.learning` imports PyTorch."""

from fedpact.workers.crew import Crew, Episodes
from fedpact.workers.policies import Policy, random_policy, threshold_policy
from fedpact.workers.supply import Harvest, Search, collect, obsa

__all__ = ["Crew", "Episodes", "Harvest", "Policy", "Search", "collect", "obsa", "random_policy", "threshold_policy"]
