"""A signed federation of real clients in this process. Their messages go by function call, in place of Flower."""

import shutil
from contextlib import nullcontext
from unittest import mock

import numpy as np
from helpers import digit_owners

import fedpact
from fedpact.data.named import load_named
from fedpact.flower.client import Client
from fedpact.flower.grid import Nodes, RoundLimits
from fedpact.offers.folders import OwnerFolder
from fedpact.owner.acceptance import accept
from fedpact.publisher.runner import Runner
from fedpact.report.run import write_report


def named(scenario):
    """The scenario with the two keys that an offer needs."""
    scenario = fedpact.load(scenario)
    if scenario.publisher and scenario.publisher.name:
        return scenario
    return fedpact.load(scenario, {"publisher.name": "Harbour", "publisher.purpose": "A test."})


def write_digits(place, path):
    rows = load_named("digits").owners.take(slice(100 * place, 100 * place + 100))
    np.savez(path.with_name("data.npz"), features=rows.features, labels=rows.labels)


def accepted(folder, scenario, write=write_digits, rows=None, address="fl.example.org:9092"):
    """Offer, say yes, deploy into `folder / "fed"` and accept. Returns each owner's `owner.toml`, by name.

    `write(place, path)` saves an owner's data beside that file, as `data` with any suffix. `rows` is how many each
    declares, if the scenario does not say.
    """
    scenario = named(scenario)
    with mock.patch("fedpact.api.federation.offer_page", return_value=b""):  # most of an offer's time
        offer = fedpact.offer(scenario, folder / "offer")
    for place, sent in enumerate(offer.owners.values()):
        write(place, sent / "owner.toml")
        shutil.copy(fedpact.bid(sent, data=next(sent.glob("data*")), rows=rows, anyway=True).file, offer.bids)
    for name, path in fedpact.deploy(scenario, folder / "fed", address=address, bids=offer.bids).owners.items():
        owner = OwnerFolder.at(shutil.copytree(path.parent, offer.owners[name], dirs_exist_ok=True))
        accept(owner, owner.award()[0], owner.path / "keys")
    return {name: sent / "owner.toml" for name, sent in offer.owners.items()}


def deployed(folder, scenario=None, write=write_digits):
    """Each owner's client, by name."""
    return {name: Client(path) for name, path in accepted(folder, scenario or digit_owners(), write).items()}


class DirectNodes(Nodes):
    """`tamper` gets an owner's name, the request and the honest reply, and gives what arrives."""

    def __init__(self, runner, clients, tamper=None):
        names = runner.contract.names
        super().__init__(
            None, runner.contract, {name: name for name in names}, RoundLimits(1, 0.5), None, runner.folder
        )
        self._online = dict.fromkeys(range(len(names)))
        self.clients, self.tamper = [clients[name] for name in names], tamper or (lambda name, request, reply: reply)

    def _exchange(self, contents, kind, timeout):
        replies = {owner: (self.clients[owner], content) for owner, content in contents.items()}
        return {
            owner: self.tamper(own.file.name, content, own.answer(content)) for owner, (own, content) in replies.items()
        }


def serve(folder, scenario, clients, tamper=None):
    runner = Runner(named(scenario), folder / "fed/run")
    return runner.carry_out(nullcontext(DirectNodes(runner, clients, tamper)), write_report)
