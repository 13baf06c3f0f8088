"""Plan, train and pay a differentially private federation."""

from importlib.metadata import version

from fedpact.api import calibrate, demo, design, evolve, init, load_model, plan, run, stress
from fedpact.calibration.records import Calibration
from fedpact.errors import ConvergenceError, FedpactError, InputError
from fedpact.planning.designing import Design
from fedpact.planning.evolving import Evolution
from fedpact.planning.results import Plan
from fedpact.running.results import Run
from fedpact.scenario import Scenario, load
from fedpact.settlement.verification import Verification, verify
from fedpact.studies.results import Stress

__version__ = version("fedpact")
__all__ = [
    "Calibration",
    "ConvergenceError",
    "Design",
    "Evolution",
    "FedpactError",
    "InputError",
    "Plan",
    "Run",
    "Scenario",
    "Stress",
    "Verification",
    "calibrate",
    "demo",
    "design",
    "evolve",
    "init",
    "load",
    "load_model",
    "plan",
    "run",
    "stress",
    "verify",
]
