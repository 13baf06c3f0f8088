"""Plan, train and pay a differentially private federation."""

from importlib.metadata import version

from fedpact.api import calibrate, demo, deploy, design, evolve, init, join, load_model, plan, run, serve, stress, sweep
from fedpact.calibration.records import Calibration
from fedpact.errors import ConvergenceError, FedpactError, InputError
from fedpact.planning.designing import Design
from fedpact.planning.evolving import Evolution
from fedpact.planning.results import Plan
from fedpact.running.results import Deployment, Membership, Run
from fedpact.scenario import Scenario, load
from fedpact.settlement.verification import Verification, verify
from fedpact.studies.results import Stress, Sweep

__version__ = version("fedpact")
__all__ = [
    "Calibration",
    "ConvergenceError",
    "Deployment",
    "Design",
    "Evolution",
    "FedpactError",
    "InputError",
    "Membership",
    "Plan",
    "Run",
    "Scenario",
    "Stress",
    "Sweep",
    "Verification",
    "calibrate",
    "demo",
    "deploy",
    "design",
    "evolve",
    "init",
    "join",
    "load",
    "load_model",
    "plan",
    "run",
    "serve",
    "stress",
    "sweep",
    "verify",
]
