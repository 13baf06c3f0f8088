"""Plan, train and pay a differentially private federation."""

from importlib.metadata import version

from fedpact.api import (
    calibrate,
    compare,
    demo,
    design,
    evolve,
    init,
    load_model,
    plan,
    reproduce,
    run,
    stress,
    sweep,
)
from fedpact.api.federation import account, bid, check, deploy, join, keys, offer, peers, serve
from fedpact.api.verifying import verify
from fedpact.errors import ConvergenceError, FedpactError, InputError
from fedpact.forecast.records import Calibration
from fedpact.offers.bidding import BidResult
from fedpact.offers.checking import FileCheck
from fedpact.offers.offering import OfferResult
from fedpact.owner.budget import PrivacyAccount
from fedpact.owner.keyring import OwnerKeys, Peers
from fedpact.planning.designing import Design
from fedpact.planning.evolving import Evolution
from fedpact.planning.results import Plan
from fedpact.running.results import Deployment, Membership, Run
from fedpact.scenario import Scenario, load
from fedpact.settlement.verification import Verification
from fedpact.studies.papers.findings import Reproduction
from fedpact.studies.results import Comparison, Stress, Sweep

__version__ = version("fedpact")
__all__ = [
    "BidResult",
    "Calibration",
    "Comparison",
    "ConvergenceError",
    "Deployment",
    "Design",
    "Evolution",
    "FedpactError",
    "FileCheck",
    "InputError",
    "Membership",
    "OfferResult",
    "OwnerKeys",
    "Peers",
    "Plan",
    "PrivacyAccount",
    "Reproduction",
    "Run",
    "Scenario",
    "Stress",
    "Sweep",
    "Verification",
    "account",
    "bid",
    "calibrate",
    "check",
    "compare",
    "demo",
    "deploy",
    "design",
    "evolve",
    "init",
    "join",
    "keys",
    "load",
    "load_model",
    "offer",
    "peers",
    "plan",
    "reproduce",
    "run",
    "serve",
    "stress",
    "sweep",
    "verify",
]
