"""Runs over TLS on loopback, in which owners come late, die and misbehave. All parties are threads, and none sleeps."""

import errno
import shutil
import sqlite3
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from cohorts import accepted, at_home, client_of, home_of
from helpers import payouts
from links import Authority, attending, in_a_thread, joined, wait_for
from sklearn.datasets import load_breast_cancer

import fedpact
from fedpact.cli.common import working
from fedpact.events import RoundEnded, Waiting, emit
from fedpact.federation.owners import AbsentError
from fedpact.flower import engines, keys, presence, supernode
from fedpact.flower.connection import wire_form
from fedpact.flower.grid import CancelledError, RoundLimits
from fedpact.flower.link import open_link
from fedpact.flower.messages import Request, pack_reply
from fedpact.flower.runtime import free_port
from fedpact.flower.withholding import STOPPED
from fedpact.full_disks import FullDiskError
from fedpact.home import Home
from fedpact.identity import Identity
from fedpact.identity.signatures import read_signed
from fedpact.ledger import journal
from fedpact.ledger.database import Ledger
from fedpact.offers.records import SignedStatement
from fedpact.owner import account_file

pytestmark = pytest.mark.slow
TABLE = load_breast_cancer(as_frame=True).frame.sample(frac=1, random_state=0).rename(columns={"target": "label"})
TABLE = TABLE.iloc[:, [0, 1, 4, 7, -1]].rename(columns=lambda name: name.removeprefix("mean "))
LATE, OFFLINE = "no update came within the timeout", "it was not connected"
TIMEOUT = 300


def scenario_of(names, rounds, **changes):
    scenario = fedpact.Scenario(
        publisher={"baseline": "none", "name": "Harbour", "purpose": "A test."},
        market={"solver": "agreed", "owners": [{"name": name, "rows": 100, "agreed_pay": 60} for name in names]},
        training={"dataset": TABLE[400:].assign(owner="publisher"), "model": "trees", "rounds": rounds},
        privacy={"aggregation": "local", "tiers": [{"name": "t", "epsilon": 8}]},
    )
    return fedpact.load(scenario, changes)


SECURE = {"privacy.aggregation": "secure", "privacy.open_rounds": 0}


def exact_study():
    owners = [{"name": name, "agreed_samples": 100, "rows": 100, "agreed_pay": 60} for name in "ABCD"]
    return fedpact.Scenario(
        publisher={"name": "Harbour", "purpose": "A test."},
        market={"solver": "agreed", "owners": owners},
        privacy={"tiers": [{"name": "exact", "sigma": 0}]},
        training={"columns": {"radius": [0, 30], "label": [0, 1]}, "rounds": 8},
        study={"formula": "label ~ radius", "family": "binomial"},
    )


def hundred_rows(place, path):
    TABLE[100 * place : 100 * place + 100].to_csv(path.with_name("data.csv"), index=False)


def round_of(content):
    return content["facts"]["round"] if "facts" in content else None


class Killed(BaseException):
    pass


class Federation:
    """A deployment whose owners have accepted."""

    def __init__(self, folder, scenario, host="127.0.0.1", chain=None, key=None):
        self.scenario, self.folder, self.address = scenario, folder / "fed", f"{host}:{free_port()}"
        with mock.patch("fedpact.deploy", partial(fedpact.deploy, certificate=chain)):
            self.files = accepted(folder, scenario, hundred_rows, address=self.address)
        self.tls = keys.tls_for(self.folder / "publisher", host, chain, key)
        self.identities = {name: Identity.of(home_of(file)) for name, file in self.files.items()}

    def link(self):
        return open_link(self.tls, self.address, [identity.public.node for identity in self.identities.values()])

    def node(self, name, alter=lambda content, reply: reply):
        client = client_of(self.files[name])
        return attending(
            self.address, self.tls.trusted, self.identities[name], lambda _, sent: alter(sent, client.answer(sent))
        )

    @contextmanager
    def nodes(self, names):
        with ExitStack() as stack:
            for name in names:
                stack.enter_context(self.node(name))
            yield stack

    def serve_on(self, link, **options):
        limits = RoundLimits(TIMEOUT, options.pop("quorum", 0.5))
        return engines.serve_on(
            link, "job", self.scenario, self.folder, limits, lambda *_: None, Home.current(), **options
        )

    def rounds(self):
        return Ledger(self.folder / "run").read().rounds

    def spent(self, names):
        return [client_of(self.files[name]).rounds for name in names]

    def paid(self):
        assert fedpact.verify(self.folder / "run").ok
        return [float(row["amount"]) for row in payouts(self.folder / "run")]


@pytest.fixture
def waited_out(monkeypatch):
    """Gives a block in which the clock jumps to the end of each wait that is `hopeless`. It lists those waits."""
    skipped = []
    monkeypatch.setattr(presence, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + sum(skipped)))
    monkeypatch.setattr(presence, "NOTICE", 0)

    @contextmanager
    def block(hopeless):
        waits = []

        def listen(event):
            if isinstance(event, Waiting) and event.owners and hopeless(event):
                waits.append(event)
                skipped.append(event.seconds)

        with fedpact.listening(listen, shows_warnings=False):
            yield waits

    return block


def after_round(number, act):
    return fedpact.listening(lambda event: isinstance(event, RoundEnded) and event.number == number and act())


@pytest.mark.parametrize("changes", [{}, SECURE], ids=["local", "secure"])
def test_owners_who_are_away_cost_one_wait_and_one_who_comes_later_takes_part(tmp_path, waited_out, changes):
    fed = Federation(tmp_path, scenario_of("ABCD", 4, **changes))
    with fed.link() as link, fed.nodes("AB") as nodes:

        def come():
            nodes.enter_context(fed.node("C"))
            wait_for(lambda: len(link.online()) == 3)

        with waited_out(lambda wait: not {"A", "B"} & set(wait.owners) and wait.offline) as waits, after_round(1, come):
            fed.serve_on(link)
    assert [(wait.number, wait.owners, wait.offline) for wait in waits] == [(1, ("C", "D"), ("C", "D"))]
    assert 0 < waits[0].seconds <= TIMEOUT
    assert [round_.dropped for round_ in fed.rounds()] == [{2: OFFLINE, 3: OFFLINE}, *[{3: OFFLINE}] * 2, {3: STOPPED}]
    assert fed.paid() == [60, 60, 45, 0]
    assert fed.spent("D") == [0]


def test_those_who_declined_are_not_waited_for_or_counted_or_paid_even_if_never_drawn(tmp_path):
    fed = Federation(tmp_path, scenario_of("ABCD", 2, **{"training.participation": 0.25}))
    heard = []
    with fed.link() as link, fed.nodes("A"), fedpact.listening(heard.append):
        run = fed.serve_on(link, declined=lambda: "BCD", quorum=1)
    assert not {name for event in heard if isinstance(event, Waiting) for name in event.owners} - {"A"}
    assert len(fed.rounds()[-1].asked) > 1  # two rounds of one owner each cannot have drawn all three
    assert fed.paid() == [60, 0, 0, 0]
    assert [owner.epsilon for owner in run.owners[1:]] == [0, 0, 0]


def test_a_run_by_hand_starts_only_as_its_offer_says_and_with_a_certificate_of_its_authority(tmp_path, waited_out):
    promised = {"publisher.fewest_owners": 3, "publisher.accept_within_seconds": 5000}
    authority = Authority(tmp_path)
    fed = Federation(tmp_path, scenario_of("ABC", 2, **promised), "localhost", *authority.issue())

    def serve(chain=None, key=None):
        fedpact.serve(fed.scenario, fed.folder, certificate=chain, key=key)

    with pytest.raises(fedpact.InputError, match="If your organisation issued the certificate"):
        serve()
    with pytest.raises(fedpact.InputError, match="Owners who call localhost would refuse"):
        serve(*Authority(tmp_path, "Other").issue())
    owners = [joined(fed.files[name].parent) for name in "AB"]
    too_few = pytest.raises(AbsentError, match=r"only with 3 owners, and 2 have accepted\. C: it was not connected")
    with waited_out(lambda wait: wait.offline == ("C",)) as waits, too_few:
        serve(*authority.issue())
    assert (waits[0].seconds > 4000, fed.spent("AB")) == (True, [0, 0])
    owners.append(joined(fed.files["C"].parent))
    serve(*authority.issue())
    assert [owner.result(60).statement.amount for owner in owners] == fed.paid() == [60] * 3


def test_the_terminal_says_whom_a_round_waits_for(capsys):
    with working():
        for event in (
            Waiting(3, ("North", "[b]South"), ("[b]South",), 298.2),
            Waiting(3, ("North",), (), 9),
            Waiting(3),
        ):
            emit(event)
    assert capsys.readouterr().err == "Round 3 waits up to 298 more seconds for North, [b]South (not connected).\n"


@pytest.mark.parametrize("kind", ["local", "secure", "exact"])
def test_an_owner_killed_as_its_upload_begins_loses_neither_the_round_nor_its_pay(tmp_path, monkeypatch, kind):
    if kind == "exact":
        fed = Federation(tmp_path, exact_study())
    else:
        fed = Federation(tmp_path, scenario_of("ABCD", 3, **(SECURE if kind == "secure" else {})))
    call, doomed = supernode._SuperNode._call, threading.Event()
    victim = wire_form(fed.identities["D"].node_key.public_key())

    def cut_off(node, name, request, **options):
        def half():
            yield request.SerializeToString()[:100]
            node._id = 0  # so it does not sign off, and its held pull stays open as after a power cut
            raise Killed

        if name == "push-messages" and node._key == victim and doomed.is_set():
            doomed.clear()
            node._client.post(f"/v1/fleet/{name}", content=half())
        return call(node, name, request, **options)

    def doom(content, reply):
        if round_of(content) == 2:
            doomed.set()
        return reply

    monkeypatch.setattr(supernode._SuperNode, "_call", cut_off)
    with fed.link() as link, fed.nodes("ABC"):
        run = in_a_thread(fed.serve_on, link)
        with pytest.raises(Killed), fed.node("D", doom) as first:
            first.exception(60)
        with fed.node("D"):
            run.result(60)
    assert not any(round_.dropped or {one.outcome for one in round_.attempts} - {"summed"} for round_ in fed.rounds())
    assert len(set(fed.spent("ABCD"))) == 1
    assert fed.paid() == [60] * 4


def test_a_full_disk_on_either_side_loses_nothing(tmp_path, monkeypatch):
    fed, heard = Federation(tmp_path, scenario_of("ABC", 3, **SECURE)), []
    add_release, note_attempts, is_full = account_file.add_release, journal.note_attempts, threading.Event()

    def add_to_a_full_account(database, *rest):
        if is_full.is_set():
            database.execute("PRAGMA max_page_count = 1")
            database.execute("INSERT INTO answers VALUES ('', '', zeroblob(1000000))")
        return add_release(database, *rest)

    def note_on_a_full_disk(folder, number, *rest):
        if number == 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        note_attempts(folder, number, *rest)

    def make_room(event):
        heard.append(event.text)
        if len(heard) == 3:
            is_full.clear()

    monkeypatch.setattr(account_file, "add_release", add_to_a_full_account)
    with fed.link() as link, ExitStack() as stack:
        with fedpact.listening(make_room):
            stack.enter_context(fed.nodes("ABC"))
        with monkeypatch.context() as patch, after_round(1, is_full.set):
            patch.setattr(journal, "note_attempts", note_on_a_full_disk)
            with pytest.raises(FullDiskError, match=r"holds .*run is full.*Make room.*same command then resumes"):
                fed.serve_on(link)
        fed.serve_on(link)
    assert len(heard) == 3
    assert all("home is full" in text and "goes on by itself" in text for text in heard)
    assert [[one.outcome for one in round_.attempts] for round_ in fed.rounds()][1:] == [["summed"]] * 2
    assert fed.paid() == [60] * 3


def test_the_publisher_and_owners_die_and_a_node_misbehaves(tmp_path, waited_out):
    """A and B use `join`. C dies twice, and R sends what it should not."""
    fed = Federation(tmp_path, scenario_of("ABCR", 6))
    job, rogue, numbers, sent = client_of(fed.files["R"]).engagement.federation, client_of(fed.files["R"]), [], {}
    crash, too_late, of_c = threading.Event(), threading.Event(), []

    def misbehave(_, content):
        reply = rogue.answer(content)
        if (number := round_of(content)) is None:
            return reply
        numbers.append(number)
        honest = sent.setdefault(number, reply["arrays"]["values"].numpy())
        if number == 5 and numbers.count(5) == 1:
            wait_for(lambda: 5 in of_c)
            crash.set()
            wait_for(lambda: not crash.is_set())
        elif number == 6:
            assert too_late.wait(60)
        wrong = {2: ("R", honest[:3]), 3: ("R", honest.repeat(1000)), 4: ("A", honest), 5: ("R", sent[1])}
        if number not in wrong:
            return reply
        name, values = wrong[number]
        asked = replace(Request.unpack(content), terms={"name": name}, number=1 if number == 5 else number)
        return pack_reply(asked, values)

    def die_once(content, reply):
        of_c.append(round_of(content))
        if of_c[-1] == 6 or (of_c[-1] == 2 and of_c.count(2) == 1):
            raise Killed
        return reply

    def be_c():
        for _ in range(2):
            with pytest.raises(Killed), fed.node("C", die_once) as node:
                node.exception(60)

    running = [*(joined(fed.files[name].parent) for name in "AB"), in_a_thread(be_c)]
    with attending(fed.address, fed.tls.trusted, fed.identities["R"], misbehave):
        with fed.link() as link, pytest.raises(CancelledError):
            limits = RoundLimits(TIMEOUT, 0.5)
            engines.serve_on(link, job, fed.scenario, fed.folder, limits, None, Home.current(), cancelled=crash.is_set)
        crash.clear()
        wait_for(lambda: len(fed.rounds()) == 4)

        def is_hopeless(wait):
            if (wait.number, wait.owners, wait.offline) != (6, ("C", "R"), ("C",)) or too_late.is_set():
                return False
            wait_for(lambda: 6 in numbers)
            return True

        with waited_out(is_hopeless), after_round(6, too_late.set):
            fedpact.serve(fed.scenario, fed.folder)
    assert [owner.result(60).rounds for owner in running[:2]] == [6, 6]
    assert rogue.statement.rounds == 1  # its late update did not end its membership
    assert [round_.dropped for round_ in fed.rounds()] == [
        {},
        {3: "its update had the wrong shape or type"},
        {3: "its update was oversized"},
        {3: "its node claimed another name"},
        {3: "its update was for another round or attempt"},
        {2: LATE, 3: LATE},
    ]
    assert numbers == [1, 2, 3, 4, 5, 5, 6]
    assert fed.spent("ABC") == [6, 6, 6]  # rounds 2 and 5 were asked twice, and counted once
    assert [row["rounds"] for row in payouts(fed.folder / "run")] == ["6", "6", "5", "1"]
    assert fedpact.verify(fed.folder / "run").ok


def test_four_owners_with_their_own_keys_train_securely_and_one_is_killed_and_comes_back(tmp_path, waited_out):
    fed = Federation(tmp_path, scenario_of("ABCD", 5, **SECURE))
    files = fed.files
    for name in "ABCD":  # the folder and the data have moved since the bid
        contract = shutil.copytree(files[name].parent, tmp_path / name / "contract")
        (contract / "data.csv").rename(tmp_path / name / "rows.csv")

    def join(name):
        files[name].with_name("data.csv").unlink()
        return joined(tmp_path / name / "contract/owner.toml", home_of(files[name]), data=tmp_path / name / "rows.csv")

    def die(content, reply):
        if round_of(content) == 2:
            raise Killed
        return reply

    def be_d():
        with pytest.raises(Killed), fed.node("D", die) as node:
            node.exception(60)

    def come_back():
        running.append(join("D"))
        wait_for(lambda: len(links[0].online()) == 4)

    running, links = [in_a_thread(be_d), *map(join, "ABC")], []
    with (
        pytest.MonkeyPatch.context() as patch,
        waited_out(lambda w: (w.number, w.owners, w.offline) == (2, ("D",), ("D",))),
    ):
        channel = engines.SuperLink.channel
        patch.setattr(engines.SuperLink, "channel", lambda link, job: links.append(link) or channel(link, job))
        with after_round(2, come_back):
            fedpact.serve(fed.scenario, fed.folder)
    for owner in running:
        owner.result(60)

    rounds = fed.rounds()
    assert [(a.cohort, a.outcome) for a in rounds[1].attempts] == [((0, 1, 2, 3), "incomplete"), ((0, 1, 2), "summed")]
    assert [(a.cohort, a.outcome) for a in rounds[-1].attempts] == [((0, 1, 2, 3), "summed")]
    assert fed.paid()[:3] == [60] * 3
    kept = b"".join(path.read_bytes() for path in fed.folder.rglob("*") if path.is_file())
    for name in "ABCD":
        (statement,) = (tmp_path / name / "contract").glob("statement-*.json")
        assert fedpact.verify(fed.folder / "run", statement=statement).ok
        with at_home(files[name]):
            own = fedpact.account(tmp_path / name / "rows.csv").epsilon
        told, home = read_signed(statement, SignedStatement)[1].statement.epsilon, home_of(files[name]).path
        assert own == pytest.approx(told) if name != "D" else own <= told <= 8
        assert (home / "identity/mask.key").read_bytes().splitlines()[1] not in kept
        with closing(sqlite3.connect(next(home.rglob("*.sqlite")))) as database:
            (sent,) = database.execute("SELECT sent FROM answers").fetchone()
        assert sent[:64] not in kept
        assert np.abs(np.frombuffer(sent, np.int32)).mean() > 2**29  # what left was masked
    assert {owner for round_ in rounds for owner in round_.evidence} == {3}  # asked by itself, with all of its noise
