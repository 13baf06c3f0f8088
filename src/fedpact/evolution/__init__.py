"""The privacy game: which noise level owners choose, given a pool that rewards less noise."""

from fedpact.evolution.dynamics import course, end_state
from fedpact.evolution.equilibria import Equilibrium, Stability, equilibria
from fedpact.evolution.finite import Assignment, assign
from fedpact.evolution.game import Game, convergence_bound

__all__ = [
    "Assignment",
    "Equilibrium",
    "Game",
    "Stability",
    "assign",
    "convergence_bound",
    "course",
    "end_state",
    "equilibria",
]
