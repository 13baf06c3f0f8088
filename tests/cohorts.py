"""A signed federation of real clients in this process. Their messages go by function call, in place of Flower."""

import os
import shutil
import threading
from contextlib import nullcontext
from types import SimpleNamespace
from unittest import mock

import numpy as np
from helpers import digit_owners

import fedpact
from fedpact.data.named import load_named
from fedpact.flower.client import Client
from fedpact.flower.grid import Nodes, RoundLimits
from fedpact.home import Home
from fedpact.owner.acceptance import accept, awarded_at
from fedpact.publisher.runner import Runner
from fedpact.report.run import write_report


def home_of(path):
    """The home of the party whose folder is, or holds, `path`. It lies beside that folder."""
    folder = path if path.is_dir() else path.parent
    return Home(folder.with_name(f"{folder.name} home"))


def at_home(path):
    """In this block, public functions and new processes act as the party whose folder is at `path`."""
    return mock.patch.dict(os.environ, FEDPACT_HOME=str(home_of(path).path))


def client_of(path, **choices):
    """The client of the owner whose folder is at `path`. `choices` are arguments of `join`, for this client alone."""
    return Client(awarded_at(path, home_of(path), **choices))


def named(scenario):
    """The scenario with the two keys that an offer needs."""
    scenario = fedpact.load(scenario)
    if scenario.publisher and scenario.publisher.name:
        return scenario
    return fedpact.load(scenario, {"publisher.name": "Harbour", "publisher.purpose": "A test."})


def write_digits(place, path):
    rows = load_named("digits").owners.take(slice(100 * place, 100 * place + 100))
    np.savez(path.with_name("data.npz"), features=rows.features, labels=rows.labels)


def accepted(folder, scenario, write=write_digits, rows=None, address="fl.example.org:9092", confirms=None, **choices):
    """Offer, say yes, deploy into `folder / "fed"` and accept. Returns each owner's `offer.json`, by name.

    The publisher has the test's home, and each owner `home_of` its folder. `write(place, path)` saves an owner's data
    beside that file, as `data` with any suffix. `rows` is how many each declares, if the scenario does not say.
    `confirms(owner, peer)` says who confirms whom, and by default all do. `choices` are more arguments of `bid`.
    """
    scenario, fingerprints = named(scenario), {}
    with (  # the page is most of an offer's time
        mock.patch("fedpact.api.federation.offer_page", return_value=b""),
        mock.patch("fedpact.api.joining.offer_page", return_value=b""),
    ):
        offer = fedpact.offer(scenario, folder / "offer")
        for place, (name, sent) in enumerate(offer.owners.items()):
            write(place, sent / "offer.json")
            with at_home(sent):
                said = {"rows": rows, "anyway": True, "accept": True, "no_noise": True} | choices
                made = fedpact.bid(sent, data=next(sent.glob("data*")), **said)
            fingerprints[name] = made.fingerprint
            shutil.copy(made.file, offer.bids)
    for name, path in fedpact.deploy(scenario, folder / "fed", address=address, bids=offer.bids).owners.items():
        sent = shutil.copytree(path.parent, offer.owners[name], dirs_exist_ok=True)
        own = awarded_at(sent, home_of(sent))
        if heard := {p.name: fingerprints[p.name] for p in own.peers if not confirms or confirms(name, p.name)}:
            with at_home(sent):
                fedpact.peers(sent, confirm=heard)
        accept(own)
    return {name: sent / "offer.json" for name, sent in offer.owners.items()}


def deployed(folder, scenario=None, write=write_digits, **options):
    """Each owner's client, by name. `options` are those of `accepted`."""
    paths = accepted(folder, scenario or digit_owners(), write, **options)
    return {name: client_of(path) for name, path in paths.items()}


class DirectNodes(Nodes):
    """`tamper` gets an owner's name, the request and the honest reply, and gives what arrives."""

    def __init__(self, runner, clients, tamper=None):
        names = runner.contract.names
        self.online = set(names)
        channel = SimpleNamespace(online=lambda: self.online, news=threading.Event())
        keys = {name: name for name in names}
        super().__init__(channel, runner.contract, keys, RoundLimits(0.01, 0.5), lambda: None, runner.folder)
        self.clients, self.tamper = [clients[name] for name in names], tamper or (lambda name, request, reply: reply)

    def _exchange(self, contents, kind, timeout):
        replies = {owner: (self.clients[owner], content) for owner, content in contents.items()}
        return {
            owner: self.tamper(own.engagement.name, content, own.answer(content))
            for owner, (own, content) in replies.items()
        }


def on_queries(tamper):
    """`tamper`, but the calls for acceptances and the statements pass as they are."""
    return tamper and (lambda name, request, reply: tamper(name, request, reply) if "facts" in request else reply)


def serve(folder, scenario, clients, tamper=None):
    runner = Runner(named(scenario), folder / "fed/run")
    return runner.carry_out(nullcontext(DirectNodes(runner, clients, on_queries(tamper))), write_report)
