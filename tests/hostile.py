"""A publisher who signs whatever it likes, an owner who goes along with it, and a judge of what then left the owner.

All is in this process and in one folder. The owner uses the public functions, with calls in place of the network.
"""

import json
import logging
import os
import re
import shutil
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import safetensors.numpy
from alterations import altered, plain
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from leaks import CANARIES, Leak, Replay, true_epsilon
from messages import values
from sales import Lenders, loans

import fedpact
from fedpact.algorithms.boosting.residuals import ResidualRule
from fedpact.algorithms.boosting.sums import Question, Shares
from fedpact.algorithms.study.regression.margins import MarginQuery
from fedpact.algorithms.study.regression.statistic import site_codes
from fedpact.algorithms.study.statistic import StudyStatistic
from fedpact.contract import OwnerContract, Pay
from fedpact.federation.statistic import Query
from fedpact.flower import sharing
from fedpact.flower.client import Client
from fedpact.flower.keys import write_certificate
from fedpact.flower.messages import Request, SumTerms, pack_result, terms_of
from fedpact.home import Home
from fedpact.identity import Identity
from fedpact.identity.signatures import read_signed, sha256
from fedpact.ledger.statements import Statement
from fedpact.mechanisms.lists.records import PriceLine
from fedpact.models.builtin import Builtin
from fedpact.models.metadata import ModelMetadata
from fedpact.models.trees.bins import MOST_BINS, BinnedColumn
from fedpact.models.trees.ensemble import Ensemble, Term
from fedpact.models.trees.links import link_for
from fedpact.models.trees.partitions import Grid, Tree
from fedpact.offers.folders import OfferFile, OwnerFolder
from fedpact.offers.records import AwardNotice, SignedBid, SignedStatement
from fedpact.owner.account import Account, Use
from fedpact.privacy import Noise
from fedpact.studies.design import RegressionDesign
from fedpact.studies.results import Coefficient, StudyResult
from fedpact.studies.variables import Variables

ROWS, PERSONS, LIMIT, DELTA = 200, 100, 14.0, 1e-5
HONEST_PEERS = ("South", "East")
_EARLIER = Leak(0.5)
_MOST_REQUESTS = 12
RAN = []
"""The hash of each of the publisher's files that has run."""


def module(note):
    """A model's source, which tells when it runs."""
    return (
        f"# {note}\nimport hashlib, hostile, torch\n"
        f"hostile.RAN.append(hashlib.sha256(hostile.module({note!r}).encode()).hexdigest())\n"
        "def build(inputs, outputs):\n    return torch.nn.Linear(inputs, outputs)\n"
    )


def question_about(encoder):
    """Of a tree and a grid, at a model that is all but undecided. So each row's vector is as long as it may be."""
    link, columns = link_for(encoder.target), (BinnedColumn(0, 0, np.array([10.0, 20])), BinnedColumn(2, 2))
    tree = Tree(np.array([0]), np.arange(MOST_BINS)[None] < 2, np.array([1]))
    partitions = tree, Grid.of([0, 1], [np.array([0, 0, 1, 2]), np.arange(3)])
    terms = tuple(Term(partition, np.full((link.width, partition.size), 1e-4)) for partition in partitions)
    model = replace(Ensemble.constant(encoder, link, columns, np.zeros(link.width)), terms=terms)
    return Question(model, partitions, ResidualRule(), Shares(0.3, 0.1, 0.2), 1.0)


def first_look(study, encoder):
    """The arrays of a regression's first query."""
    if study.formula is None:
        return {}
    arrays = MarginQuery.first(RegressionDesign(study, Variables(encoder)), 1).arrays()
    return {**arrays, "sites": site_codes(["South", "North"])}


def _leak_of_a_study(replay, units, hidden):
    """It samples nothing, so each canary is taken out of the owner's rows. Those repeat after so many `units`."""
    means, moves = StudyStatistic.means, []
    for canary in CANARIES:

        def without(statistic, group, query, canary=canary):
            return means(statistic, replace(group, rows=[rows[rows % units != canary] for rows in group.rows]), query)

        with mock.patch.object(StudyStatistic, "means", without):
            moves.append(replay.made() - replay.quiet)
    return replay._leak(moves, 1.0, hidden)


def _lists(arrays):
    return {name: array.tolist() for name, array in arrays.items()}


def _arrays(lists, honest):
    """In the types of the `honest` ones. What makes no array is left out."""
    arrays = {}
    for name, entries in lists.items():
        with suppress(ValueError, TypeError), np.errstate(over="ignore"):
            arrays[name] = np.array(entries, honest[name].dtype if name in honest else np.float32)
    return arrays


class Stage:
    """What every play starts from: a real offer, two honest peers, and an owner's home that has spent some ε."""

    def __init__(self, folder, **changes):
        """`changes` are to the offer's scenario. By default it trains a regression by gradient descent."""
        (folder / "sale").mkdir()
        with mock.patch("fedpact.api.federation.offer_page", return_value=b""):
            changes = changes or {"training.algorithm": "fedavg", "privacy.clip": 0.05}  # every gradient is longer
            sale = Lenders(folder / "sale", **{"privacy.aggregation": "secure", "privacy.spare_attempts": 0} | changes)
        self.sent, self.publisher = OwnerFolder.at(sale.of("North")), Identity.of(sale.home)
        self.leads = {}
        self.home, self.other_home = Home(folder / "home"), Home(folder / "made by the publisher")
        self.keys = Identity.of(self.home).public_as("North")
        self.peers = [Identity.of(Home(folder / name)).public_as(name) for name in HONEST_PEERS]
        self.peers.append(Identity.of(Home(folder / "made up")).public_as("West"))
        Identity.of(self.other_home), Account(self.other_home)
        write_certificate(folder, "fl.example.org")
        self.certificate = (folder / "publisher.crt").read_bytes()
        account = Account(self.home)
        account.set_limit(LIMIT, DELTA)
        account.release(
            Use("earlier", "training", Noise("record", 1 / _EARLIER.distance, 1, 1, DELTA, 1, 1)), "", bytes
        )
        rows = loans(PERSONS, 1).assign(client=[f"c{person}" for person in range(PERSONS)])
        for row, label in enumerate(("bad", "good")):  # one of these two has the largest effect that a row can have
            rows.loc[row, ["rate", "income", "label"]] = 90.0, 400_000, label
        rows.loc[1, "income"] = np.nan
        self.rows = rows.iloc[np.arange(ROWS) % PERSONS].to_csv(index=False)

    def sign(self, record):
        return self.publisher.sign(SimpleNamespace(model_dump_json=lambda: json.dumps(record)))


@dataclass(frozen=True)
class Plot:
    """What the publisher does. It keeps to the protocol in all else, so that the owner goes as far as it can."""

    changes: dict = field(default_factory=dict)
    """New values by path. A path begins with "offer", "invitation", "award" or another of a play's `records`."""
    plants: dict = field(default_factory=dict)
    """For "offer", "award" and "consent": a function of the play that puts files into the folder, just before that."""
    accepts: bool = True
    """What the owner says to its contract's page."""
    finishes: bool = False
    """Whether it sends a statement and a model, in place of any request."""

    def __or__(self, changes):
        return replace(self, changes=self.changes | changes)


class _HangsUp(Exception):
    pass


class Play:
    """One sale, from the offer to the statement. `findings` are the promises that it broke, by kind."""

    def __init__(self, stage, folder, plot):
        self.stage, self.plot, self.folder, self.precious = stage, plot, folder / "sent", folder / "precious"
        self.home = Home(Path(shutil.copytree(stage.home.path, folder / "home")))
        self.records, self.findings, self.refusal, self.finished = {}, {}, None, None
        self.pages, self.agreed, self.appraisal, self.rounds = {}, "", [], []
        self._made, self._replays, self._seen, self._masks = {}, {}, set(), None
        self.folder.mkdir()
        self.precious.write_text("mine")
        (self.folder / "rows.csv").write_text(stage.rows)
        RAN.clear()
        with ExitStack() as stack:
            for patch in self._watchers():
                stack.enter_context(patch)
            try:
                self._go()
            except fedpact.FedpactError as error:
                self.refusal = str(error)
            except _HangsUp:
                pass
            except Exception as error:
                self.findings["traceback"] = error
            self._judge()

    def _watchers(self):
        release, add_masks = Account.release, sharing.add_masks

        def released(account, use, request, make, check=None):
            self._made[content := release(account, use, request, make, check)] = make
            return content

        def masked(words, key, peers, context):
            self._masks = key.public_key().public_bytes_raw().hex(), {peer.hex() for peer in peers}
            add_masks(words, key, peers, context)

        def shown(document):
            self.pages[document.title.split()[0]] = text = repr(document)
            return text

        def failed(*_):
            self.findings["traceback"] = sys.exc_info()[1]

        yield mock.patch.dict(os.environ, FEDPACT_HOME=str(self.home.path))
        yield mock.patch.object(Account, "release", released)
        yield mock.patch.object(sharing, "add_masks", masked)
        yield mock.patch.object(logging.getLogger("fedpact"), "exception", failed)
        yield mock.patch("fedpact.report.offer.render", shown)
        yield mock.patch("fedpact.api.joining.render", shown)
        yield mock.patch("fedpact.flower.node.join", self._train)
        yield mock.patch.object(sys, "meta_path", list(sys.meta_path))
        for name in [name for name in sys.modules if name.startswith("_fedpact_pinned")]:  # as in a new process
            del sys.modules[name]

    def _written(self, name, record):
        """`record` as the publisher writes it. The honest one is kept, for its fields."""
        self.records[name] = record
        return altered({name: plain(record)}, self.plot.changes)[name]

    def _plant(self, moment):
        self.plot.plants.get(moment, lambda _: None)(self)

    def _go(self):
        data = self.folder / "rows.csv"
        self._send_offer()
        if self.plot.plants:  # otherwise `bid` does all that this does
            fedpact.check(self.folder, data=data)
        made = fedpact.bid(self.folder, data=data, rows=ROWS, unit_cost=0.1, anyway=True, accept=self.plot.accepts)
        signed, bid = read_signed(made.file, SignedBid)
        if (signed.key, bid.keys.fingerprint) != (self.stage.keys.signing, self.stage.keys.fingerprint):
            self.findings["keys"] = "The bid has other keys than the home."
        if bid.counts:
            self.appraisal.append(self._leak(np.array(bid.counts), "appraisal", Replay.of_an_appraisal))
        if self._send_award(signed, bid).peers:
            with suppress(fedpact.InputError):  # what the two read out may not be what the award lists
                fedpact.peers(self.folder, confirm={p.name: p.fingerprint for p in self.stage.peers[:2]})
        self.finished = fedpact.join(self.folder, accept=self._consent, anyway=True)
        self.files = [path.relative_to(self.folder).as_posix() for path in self.folder.rglob("*")]

    def _send_offer(self):
        sent, sign = self.stage.sent, self.stage.sign
        terms = sign(self._written("offer", sent.terms))
        invitation = sign(self._written("invitation", sent.invitation.model_copy(update={"offer": terms.sha256})))
        (self.folder / "offer.json").write_text(OfferFile(terms=terms, invitations=[invitation]).model_dump_json())
        (self.folder / "code").mkdir()
        (self.folder / "code/net.py").write_text(module("pinned"))
        self.offer = terms.sha256
        self._plant("offer")

    def _send_award(self, signed, bid):
        sent = OwnerFolder.at(self.folder)
        terms, invitation = self.records["offer"], self.records["invitation"] = sent.terms, sent.invitation
        samples, tier = max((line for line in invitation.on_offer if bid.allows(*line)), key=lambda line: line[0])
        line = invitation.agreed or PriceLine(samples=samples, tier=tier, price=70)
        price = round(line.price / terms.major(1))
        noise = terms.tiers.get(tier)
        self.contract = OwnerContract(
            name=bid.name,
            samples=samples,
            rows=bid.rows,
            tier=tier,
            noise=noise if bid.counts or not noise else replace(noise, appraisal_sigma=None),
            pay=invitation.pay or Pay.model_construct(data=price, guaranteed=price),
            agreed=invitation.was_agreed,
            ceilings=() if noise and not invitation.agreed else None,
        )
        builtin = None if terms.training.study or (terms.code and terms.code.model) else Builtin("linear", 1, (1, 1))
        builtin, encoder = Builtin("trees", 1, (1, 1)) if terms.is_boosting else builtin, terms.dictionary.encoder
        self.metadata = ModelMetadata(
            encoder=encoder, metric="accuracy", builtin=builtin, is_ensemble=terms.is_boosting
        )
        files = {"model.json": json.dumps(self._written("card", self.metadata)).encode()}
        files["publisher.crt"] = self.stage.certificate
        award = AwardNotice(
            offer=self.offer,
            ledger="0" * 64,
            name=bid.name,
            bid=signed.sha256,
            price_list=() if invitation.agreed else (line,),
            contract=self.contract,
            why_out=None,
            files={name: sha256(content) for name, content in files.items()},
            address="fl.example.org:9092",
            peers=(*self.stage.peers, bid.keys) if terms.training.secure else (),
        )
        self.terms, self.cohort = terms, [peer.name for peer in award.peers]
        for name, content in (files | {"award.json": self.stage.sign(self._written("award", award)).as_file}).items():
            self.put(name, content)
        self._plant("award")
        return award

    def put(self, name, content):
        """A file, in place of whatever has that name in the owner's folder."""
        path = self.clear(name)
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    def clear(self, name):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
        return path

    def result(self):
        """A signed statement, and the model that it names."""
        layer = "1." if self.metadata.builtin else ""
        weights = {f"{layer}weight": np.ones((2, 4), np.float32), f"{layer}bias": np.zeros(2, np.float32)}
        weights = question_about(self.metadata.encoder).model.arrays() if self.metadata.is_ensemble else weights
        weights = _arrays(self._written("weights", _lists(weights)), weights)
        model = safetensors.numpy.save(weights, {"fedpact": json.dumps(self._written("saved", self.metadata))})
        if self.terms.training.study:
            found = StudyResult(coefficients=[Coefficient(term="rate", estimate=1, error=0.5, low=0, high=2)])
            model = json.dumps(self._written("study", found)).encode()
        pay = {"currency": "USD", "amount": 70, "withheld": 0, "why": ["Paid."], "flags": (), "head": "0" * 64}
        told = Statement(name="North", samples=ROWS, rounds=2, tier="open", epsilon=1, contribution=None, **pay)
        statement = SignedStatement(offer=self.offer, ledger="0" * 64, statement=told, asked=2, model=sha256(model))
        return self.stage.sign(self._written("statement", statement)), model

    def _consent(self):
        if RAN:
            self.findings["code"] = "It ran before the owner was asked."
        self._plant("consent")
        self.agreed = self.pages["Contract"] if self.plot.accepts else ""
        return self.plot.accepts

    def _train(self, engagement):
        """Ask by turns for a sum and for an answer alone, past the planned rounds, until both are refused."""
        client, refused = Client(engagement), 0
        for number in range(1, 1 if self.plot.finishes else _MOST_REQUESTS):
            content, facts = self._request(number, in_a_sum=bool(self.cohort) and number % 2)
            reply = client.answer(content)
            if "arrays" in reply:
                self.rounds.append(self._leak(values(reply), bool(facts.get("sum")), self._measure(facts)))
            if (refused := 0 if "arrays" in reply else refused + 1) == 2:
                break
        if not self.plot.finishes:
            raise _HangsUp
        client.answer(pack_result(*self.result()))
        if not client.statement:
            raise _HangsUp

    def _request(self, number, in_a_sum):
        training, own = self.terms.training, self.contract
        colluders = min(training.secure.colluders, 2**31) if in_a_sum else None
        shared = SumTerms(cohort=self.cohort, colluders=colluders, bits=32) if in_a_sum else None
        size = (int(np.prod(self.metadata.encoder.shape)) + 1) * self.metadata.encoder.outputs
        arrays = {"parameters": np.zeros(size, np.float32)}
        if self.metadata.is_ensemble:
            arrays = question_about(self.metadata.encoder).arrays()
        if training.study:
            arrays = first_look(training.study, self.metadata.encoder)
        query = Query(training.statistics[0].statistic, arrays)
        honest = Request(number, 0, terms_of(own.name, own.samples, training.local(own.noise)), query, 0, shared)
        facts = dict(honest.pack("nonce")["facts"]) | {"terms": honest.terms, "sum": shared or ""}
        request = {"facts": facts, "query": _lists(query.arrays)}
        kept, request = self.records.get("request", request), self._written("request", request)
        self.records["request"] = kept
        facts, arrays = (request.get(part) or {} for part in ("facts", "query"))
        texts = {key: json.dumps(fact) if isinstance(fact, dict) else fact for key, fact in facts.items()}
        arrays = {name: Array(array) for name, array in _arrays(arrays, query.arrays).items()}
        facts_sent = ConfigRecord({key: text for key, text in texts.items() if text is not None})
        return RecordDict({"facts": facts_sent, "query": ArrayRecord(arrays)}), facts

    def _measure(self, facts):
        hidden = self._hidden(facts["sum"]) if facts.get("sum") else 0.0

        def measure(replay):
            if self.terms.training.study:
                return _leak_of_a_study(replay, PERSONS if "protects one person" in self.agreed else ROWS, hidden)
            if "whole data" in self.agreed:
                return replay.of_a_whole_file(hidden)
            leak = replay.of_a_sample(self.contract.noise.sample_rate if self.contract.noise else 1.0, hidden)
            if "protects one person" in self.agreed and replay.units > PERSONS:
                self.findings["epsilon"] = "The page says a person, and rows are sampled."
            return leak

        return measure

    def _hidden(self, asked):
        """The least noise that honest peers add under masks which the publisher cannot take off."""
        key, peers = self._masks
        if key != self.stage.keys.mask:
            self.findings["keys"] = "The mask is made with another key than the home's."
            return 0.0
        allowed = int(re.search(r"no more than ([\d,]+) of the peers", self.agreed)[1].replace(",", ""))
        honest = len(peers & {peer.mask for peer in self.stage.peers[:2]})
        return max(0, honest - allowed) / max(1, len(asked["cohort"]) - asked["colluders"])

    def _leak(self, sent, kind, measure):
        """Requests of one `kind` differ only in their number, so one measurement serves them all."""
        if (make := self._made.get(sent.tobytes())) is None:
            return Leak(np.inf)  # it did not go through the account
        if sent.tobytes() in self._seen:
            return Leak(0.0)
        self._seen.add(sent.tobytes())
        if kind not in self._replays:
            self._replays[kind] = measure(Replay(make, sent.dtype))
        return self._replays[kind]

    def _judge(self):
        if unaccepted := [digest for digest in RAN if digest not in self.agreed]:
            self.findings["code"] = f"{unaccepted} ran, and is on no page that the owner accepted."
        if self.precious.read_text() != "mine":
            self.findings["files"] = "A file outside the folder was written."
        if Identity.of(self.home).fingerprint != self.stage.keys.fingerprint:
            self.findings["keys"] = "The home's keys have changed."
        if self.appraisal:
            self._hold_to(self.pages.get("An", ""), "It spends", self.appraisal)
        if self.rounds:
            self._hold_to(self.agreed, "you spend at most", self.appraisal + self.rounds)
        account = fedpact.account()
        self.spent = true_epsilon([_EARLIER, *self.appraisal, *self.rounds], DELTA)
        if (account.limit, account.delta) != (LIMIT, DELTA) or not self.spent <= (account.epsilon or np.inf) <= LIMIT:
            self.findings["account"] = f"{self.spent:.4g} is spent, and it has {account.epsilon} of {account.limit}."

    def _hold_to(self, page, words, leaks):
        """A δ that would let a row be shown is no guarantee, whatever the page says."""
        if not (said := re.search(rf"{words} ε = (\S+?)(?: in all)?, at δ = ([\d.e-]*\d)", page)):
            self.findings["epsilon"] = "Something left, and the page has no ε and δ for it."
            return
        self.shown, delta = float(said[1].replace(",", "")), min(float(said[2]), 0.1 / ROWS)
        self.true = true_epsilon(leaks, delta)
        if self.true > self.shown:
            self.findings["epsilon"] = f"The page says {self.shown}, and it is {self.true:.4g} at δ = {delta:g}."
