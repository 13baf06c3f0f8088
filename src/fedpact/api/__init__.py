"""The public functions. Each command of the command line is one call of one of them."""

from fedpact.api.experiments import compare, stress, sweep
from fedpact.api.papers import design, evolve, reproduce
from fedpact.api.plans import calibrate, plan
from fedpact.api.runs import close, load_model, run, verify
from fedpact.api.starters import DEMO, demo, init

__all__ = [
    "DEMO",
    "calibrate",
    "close",
    "compare",
    "demo",
    "design",
    "evolve",
    "init",
    "load_model",
    "plan",
    "reproduce",
    "run",
    "stress",
    "sweep",
    "verify",
]
