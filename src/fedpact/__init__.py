"""Plan, train and pay a differentially private federation."""

from importlib.metadata import version

from fedpact.api import (
    calibrate,
    close,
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
    verify,
)
from fedpact.api.account import account
from fedpact.api.backups import backup, restore
from fedpact.api.explaining import explain
from fedpact.api.federation import bid, check, deploy, join, offer, peers, serve
from fedpact.api.history import history
from fedpact.api.hub import hub, invite, submit
from fedpact.api.jobs import cancel, jobs
from fedpact.api.keys import keys
from fedpact.api.models import export, predict
from fedpact.api.node import approve, leave, node, policy
from fedpact.console import console
from fedpact.errors import ConvergenceError, FedpactError, InputError
from fedpact.events import listening
from fedpact.experiments.results import Comparison, Stress, Sweep
from fedpact.explaining.results import Explanation
from fedpact.exports.results import Export, Predictions
from fedpact.forecast.records import Calibration
from fedpact.history.results import SalesHistory
from fedpact.hub.members import Invite
from fedpact.hub.submitting import Submitted
from fedpact.identity.keys import OwnerKeys, Peers
from fedpact.node.peers import HubMembers
from fedpact.node.policy import KeptPolicy
from fedpact.node.settings import NodeSetup
from fedpact.owner.backups import Backup, Restoration
from fedpact.owner.bids import BidResult
from fedpact.owner.budget import PrivacyAccount
from fedpact.owner.findings import FileCheck
from fedpact.owner.membership import Membership
from fedpact.papers.design import Design
from fedpact.papers.evolve import Evolution
from fedpact.papers.figures.findings import Reproduction
from fedpact.planning.results import Plan
from fedpact.publisher.deployment import Deployment
from fedpact.publisher.offer import OfferResult
from fedpact.publisher.results import Run
from fedpact.scenario import Scenario, load
from fedpact.standing.jobs import Jobs, JobStatus
from fedpact.verify.result import Verification

__version__ = version("fedpact")
__all__ = [
    "Backup",
    "BidResult",
    "Calibration",
    "Comparison",
    "ConvergenceError",
    "Deployment",
    "Design",
    "Evolution",
    "Explanation",
    "Export",
    "FedpactError",
    "FileCheck",
    "HubMembers",
    "InputError",
    "Invite",
    "JobStatus",
    "Jobs",
    "KeptPolicy",
    "Membership",
    "NodeSetup",
    "OfferResult",
    "OwnerKeys",
    "Peers",
    "Plan",
    "Predictions",
    "PrivacyAccount",
    "Reproduction",
    "Restoration",
    "Run",
    "SalesHistory",
    "Scenario",
    "Stress",
    "Submitted",
    "Sweep",
    "Verification",
    "account",
    "approve",
    "backup",
    "bid",
    "calibrate",
    "cancel",
    "check",
    "close",
    "compare",
    "console",
    "demo",
    "deploy",
    "design",
    "evolve",
    "explain",
    "export",
    "history",
    "hub",
    "init",
    "invite",
    "jobs",
    "join",
    "keys",
    "leave",
    "listening",
    "load",
    "load_model",
    "node",
    "offer",
    "peers",
    "plan",
    "policy",
    "predict",
    "reproduce",
    "restore",
    "run",
    "serve",
    "stress",
    "submit",
    "sweep",
    "verify",
]
