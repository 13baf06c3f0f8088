"""The privacy game: which noise level owners choose, given a pool that rewards less noise."""

from fedpact.evolution.basins import Basins, basins
from fedpact.evolution.branches import Threshold, thresholds
from fedpact.evolution.dynamics import course, end_state
from fedpact.evolution.equilibria import Equilibrium, Stability, equilibria
from fedpact.evolution.finite import Assignment, assign
from fedpact.evolution.game import Game, convergence_bound
from fedpact.evolution.imitation import imitate

__all__ = [
    "Assignment",
    "Basins",
    "Equilibrium",
    "Game",
    "Stability",
    "Threshold",
    "assign",
    "basins",
    "convergence_bound",
    "course",
    "end_state",
    "equilibria",
    "imitate",
    "thresholds",
]
