"""A secure federation of real clients in this process. Their messages go by function call, in place of Flower."""

from contextlib import nullcontext

import numpy as np
import torch
from helpers import digit_owners

import fedpact
from fedpact.data.named import load_named
from fedpact.flower.client import Client
from fedpact.flower.grid import Nodes, RoundLimits
from fedpact.flower.messages import Request, terms_of
from fedpact.flower.sums import SumTerms
from fedpact.publisher.runner import Runner
from fedpact.report.run import write_report


def deployed(folder, scenario=None, write=None):
    """Each owner's client, by name. `write` saves an owner's data beside its file, by default 100 digits."""
    scenario = scenario or digit_owners()
    names = [owner.name for owner in scenario.market.owners]
    public = [fedpact.keys(name, folder / f"keys {place}").public for place, name in enumerate(names)]
    paths = fedpact.deploy(scenario, folder / "fed", address="fl.example.org:9092", keys=public).owners
    for place, path in enumerate(paths.values()):
        (write or write_digits)(place, path)
    return {name: Client(paths[name], keys=file.parent) for name, file in zip(names, public, strict=True)}


def write_digits(place, path):
    own = load_named("digits").owners.take(slice(100 * place, 100 * place + 100))
    np.savez(path.with_name("data.npz"), features=own.features, labels=own.labels)


def ask(client, cohort="ABCD", number=1, model=None, **changes):
    terms = SumTerms(**{"attempt": 0, "query": "update", "cohort": list(cohort), "colluders": 1, "bits": 32} | changes)
    own = terms_of(client.file.name, client.file.samples, client.file.rule)
    return client.answer(terms.pack(Request(number, own, torch.zeros(650) if model is None else model, None, 0), ""))


def words(reply):
    return reply["arrays"]["masked"].numpy()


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
    runner = Runner(scenario, folder / "fed/run")
    return runner.carry_out(nullcontext(DirectNodes(runner, clients, tamper)), write_report)
