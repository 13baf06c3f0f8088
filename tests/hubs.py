"""A hub and its nodes as threads of this process, on loopback."""

import os
import socket
import threading
import time
from contextlib import contextmanager
from unittest import mock

from sales import loans

import fedpact
from fedpact.flower.connection import connect
from fedpact.home import Home
from fedpact.hub.office import HubSettings, Office
from fedpact.hub.server import run_hub
from fedpact.identity import Identity
from fedpact.identity.signatures import Signed
from fedpact.node.standing import run_node
from fedpact.offers.folders import OwnerFolder
from fedpact.offers.records import Acceptance
from fedpact.owner.files import split_address
from fedpact.standing.client import Post, fetch_card
from fedpact.standing.invitations import HubInvitation
from fedpact.standing.post import Withdrawal

PUBLISHER = "Harbour"
ASKING = {"name": PUBLISHER, "purpose": "Bad loans."}
AGREED = {"solver": "agreed", "members": {"rows": 200, "agreed_pay": 60}}
AUCTION = {
    "market": {"members": {"rows": 200, "unit_cost": 0.5}},
    "publisher.value": 50_000,
    "privacy.leak_price": 2,
}
POLICY = """publishers = ["{fingerprint}"]
purposes = "any"
columns = "any"
algorithms = "any"
max_epsilon = 10
max_epsilon_a_year = 100
otherwise = "decline"
answer_after_seconds = 0.1

[prices]
unit_cost = {unit_cost}
"""


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def _listens(address):
    with socket.socket() as probe:
        return probe.connect_ex(split_address(address)) == 0


def until(found, seconds=120):
    """What `found` gives, once that is anything."""
    deadline = time.monotonic() + seconds
    while not (result := found()):
        assert time.monotonic() < deadline, "It never came."
        time.sleep(0.05)
    return result


class Standing:
    """A publisher with a hub, in `folder`. Use it in a `with`. Public functions act for the publisher, unless they
    are called within `as_party`."""

    def __init__(self, folder):
        self.folder, self.address, self._running = folder, free_address(), {}
        loans(200, 0).assign(owner="publisher").to_csv(folder / "ours.csv", index=False)

    def __enter__(self):
        self._as_publisher = self.as_party(PUBLISHER)
        self._as_publisher.__enter__()
        self.start_hub()
        return self

    def __exit__(self, *_):
        for name in reversed(list(self._running)):
            self.stop(name)
        self._as_publisher.__exit__(None, None, None)

    def home(self, name=PUBLISHER):
        return Home(self.folder / "homes" / name)

    @contextmanager
    def as_party(self, name):
        with mock.patch.dict(os.environ, FEDPACT_HOME=str(self.home(name).path)):
            yield

    def start_hub(self):
        self._start(PUBLISHER, lambda stop: run_hub(self.home(), HubSettings(address=self.address), stop))
        until(lambda: _listens(self.address) and Office(self.home()).is_up())

    def start_node(self, name):
        self._start(name, lambda stop: run_node(self.home(name), stop))

    def stop(self, name=PUBLISHER):
        thread, stop = self._running.pop(name)
        stop.set()
        thread.join()

    def _start(self, name, work):
        stop = threading.Event()
        self._running[name] = threading.Thread(target=work, args=[stop], daemon=True), stop
        self._running[name][0].start()

    def data(self, name):
        if not (path := self.folder / f"{name}.csv").exists():
            loans(200, sum(name.encode())).to_csv(path, index=False)
        return path

    def policy_file(self, name, unit_cost=0.02):
        fingerprint = Identity.of(self.home()).fingerprint
        (path := self.folder / f"{name}.toml").write_text(POLICY.format(fingerprint=fingerprint, unit_cost=unit_cost))
        return path

    def scenario(self, changes=None):
        """Two rounds of a regression with all members, on agreed terms."""
        scenario = fedpact.Scenario(
            publisher=ASKING | {"baseline": "none"},
            accuracy={"curve": "power", "ceiling": 0.9, "scale": 3, "exponent": 0.4},
            market=AGREED,
            privacy={"tiers": [{"name": "usual", "epsilon": 3}]},
            training={"dataset": self.folder / "ours.csv", "model": "linear", "rounds": 2},
        )
        return fedpact.load(scenario, changes)

    def submit(self, changes=None, **options):
        return fedpact.submit(self.scenario(changes), **options).id

    def job(self, job, name=PUBLISHER):
        """None until that party has it."""
        with self.as_party(name):
            return next((one for one in fedpact.jobs().jobs if one.id == job), None)

    def when(self, job, *states, name=PUBLISHER):
        """The job, once it is in one of these `states`, or else once it is over."""

        def found():
            status = self.job(job, name)
            return status if status and (status.state in states or status.is_over) else None

        return until(found)

    def node(self, name, limit=50, *, by_policy=True):
        """A member whose node is up. It says yes to all that fits, or else waits for `approve`."""
        line = fedpact.invite(name).invitation
        with self.as_party(name):
            fedpact.node(line, data=self.data(name), limit=limit, wait=False)
            if by_policy:
                fedpact.policy(self.policy_file(name))
        self.start_node(name)

    def caller(self, name):
        """A member with no node."""
        caller = Caller(self, name, fedpact.invite(name).invitation)
        caller.post.join(caller.invitation.secret)
        return caller


class Caller:
    """An owner who takes each step itself, by the post and the functions for folders."""

    def __init__(self, standing, name, line):
        self.standing, self.name, self.invitation = standing, name, HubInvitation.read(line)
        self.card = fetch_card(self.invitation.address, self.invitation.fingerprint)[1]
        self.use_home(standing.home(name))

    def use_home(self, home):
        self.identity = Identity.of(home)
        self.http = connect(self.invitation.address, self.card.certificate.encode(), self.identity)
        self.post = Post(self.http, self.card, self.invitation.name, self.identity)

    def news(self, job):
        return until(lambda: next((one for one in self.post.news(hold=0).jobs if one.id == job), None))

    def collect(self, job):
        self.post.collect(self.news(job), folder := self.standing.folder / "received" / self.name / job)
        return folder

    def signed_bid(self, job, **said):
        folder = self.collect(job)
        with self.standing.as_party(self.name):
            made = fedpact.bid(folder, **{"data": self.standing.data(self.name)} | said)
        return Signed.model_validate_json(made.file.read_text())

    def bid(self, job, **said):
        self.post.send(job, self.signed_bid(job, **said))

    def accept(self, job):
        award = OwnerFolder.at(self.collect(job)).award()[0]
        self.post.send(job, self.identity.sign(Acceptance(award=award, time="2026-01-01T00:00:00Z")))

    def withdraw(self, job):
        offer = OwnerFolder.at(self.collect(job)).signed_terms.sha256
        self.post.send(job, self.identity.sign(Withdrawal(offer=offer, name=self.name)))
