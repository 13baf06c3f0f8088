"""The link, its gate and its nodes, over TLS on loopback, with messages that mean nothing."""

import asyncio
import datetime
import gc
import hashlib
import select
import socket
import threading
import time
import weakref
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from email.utils import formatdate, parsedate_to_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pytest
from links import Authority, attending, in_a_thread, wait_for
from starlette.responses import PlainTextResponse
from starlette.routing import Route

import fedpact
from fedpact.errors import FedpactError, InputError
from fedpact.flower import gate, keys, supernode
from fedpact.flower.channels import Errand
from fedpact.flower.connection import connect, fetch_certificate, trusting
from fedpact.flower.link import open_link
from fedpact.flower.messages import model_file_in, note, pack_note, pack_result
from fedpact.flower.runtime import free_port
from fedpact.home import Home
from fedpact.identity import Identity

# isort: split
from flwr.proto import fleet_pb2 as fleet


async def whoever(request):
    return PlainTextResponse(f"{request.state.member} {len(await request.body())}")


class Place:
    """An address with a certificate, two members and a stranger."""

    def __init__(self, folder):
        self.address, self.tls = f"127.0.0.1:{free_port()}", keys.tls_for(folder / "tls", "127.0.0.1")
        self.a, self.b, self.stranger = (Identity.of(Home(folder / name)) for name in ("a", "b", "stranger"))

    def link(self, *routes):
        routes = [Route("/post", whoever, methods=["POST"]), *routes]
        return open_link(self.tls, self.address, [self.a.public.node, self.b.public.node], routes)

    def node(self, who, answer=lambda job, content: pack_note("text", f"{job} {note(content, 'text')}")):
        return attending(self.address, self.tls.trusted, who, answer)

    def client(self, who):
        return connect(self.address, self.tls.trusted, who)


@pytest.fixture
def place(tmp_path):
    return Place(tmp_path)


def send(link, job, who, content, **more):
    errand = Errand(keys.flower_form("", who.public.node), content, "train", time.monotonic() + 60, **more)
    link.channel(job).send(errand)
    return errand


def reply_to(errand):
    wait_for(lambda: errand.reply is not None)
    return errand.reply


def ask(link, job, who, text):
    return note(reply_to(send(link, job, who, pack_note("text", text))), "text")


def test_a_slow_job_holds_up_no_other_and_finished_messages_are_let_go(place):
    free = threading.Event()

    def answer(job, content):
        assert job != "slow" or free.wait(60)
        return pack_note("text", f"{job} {note(content, 'text')}")

    with place.link() as link, place.node(place.a, answer):
        slow = send(link, "slow", place.a, pack_note("text", "first"))
        assert [ask(link, "quick", place.a, str(n)) for n in range(5)] == [f"quick {n}" for n in range(5)]
        assert (slow.reached, slow.reply, link.online()) == (True, None, {place.a.public.node})
        free.set()
        assert note(reply_to(slow), "text") == "slow first"
        held = [weakref.ref(slow.content), weakref.ref(slow.reply)]
        del slow

        def are_let_go():
            gc.collect()
            return [one() for one in held] == [None, None]

        wait_for(are_let_go, 15)  # the gate may still be in the call that brought the reply


def test_a_node_waits_for_its_hub_and_outlives_it(place):
    with place.node(place.a):
        for text in ("before", "after"):
            with place.link() as link:
                assert ask(link, "job", place.a, text) == f"job {text}"


def test_a_late_answer_is_dropped_and_the_node_goes_on(place):
    heard, late = [], threading.Event()
    with fedpact.listening(heard.append), place.link() as link, place.node(place.a, lambda _, c: late.wait(60) and c):
        errand = send(link, "job", place.a, pack_note("text", "one"))
        wait_for(lambda: errand.reached)
        link.channel("job").end(errand)
        late.set()
        wait_for(lambda: heard)
        assert (ask(link, "job", place.a, "two"), errand.reply) == ("two", None)
    assert [event.text for event in heard] == [supernode.UNDELIVERED]


def test_a_nodes_connections_are_not_closed_under_a_call(place, monkeypatch):
    """Their numbers would go to the next files that are opened, such as the account, and TLS would write there."""
    clients, free = [], threading.Event()

    def held(node, name, *_, **__):
        clients.append(node._client)
        assert free.wait(60)
        raise httpx.ReadError("")

    monkeypatch.setattr(supernode._SuperNode, "_call", held)
    with place.node(place.a):
        wait_for(lambda: clients)
    assert not clients[0].is_closed
    free.set()
    wait_for(lambda: clients[0].is_closed)


def test_only_admitted_keys_get_in_and_only_while_they_are(place, monkeypatch):
    monkeypatch.setattr(supernode, "_PATIENCE", 0)
    with place.link() as link:
        with pytest.raises(supernode.NotAdmittedError, match="does not take"), place.node(place.stranger) as node:
            node.exception(60)
        for _ in range(2):
            link.admit(place.stranger.public.node)
            with pytest.raises(supernode.NotAdmittedError), place.node(place.stranger) as node:
                assert ask(link, "job", place.stranger, "in") == "job in"
                link.revoke(place.stranger.public.node)
                assert not link.online()
                node.exception(60)
        with place.client(place.a) as member:
            for path in ("control/start-run", "runtime/acquire-task", "fleet/register-node", "fleet/get-fab"):
                assert member.post(f"/v1/{path}").status_code == 404


def test_nobody_else_can_answer_a_message(place):
    with place.link() as link, place.client(place.a) as own, place.client(place.b) as other:
        errand = send(link, "job", place.a, pack_note("text", ""))
        node_id = fleet.ActivateNodeResponse.FromString(own.post("/v1/fleet/activate-node").content).node_id
        pull = fleet.PullMessagesRequest(node={"node_id": node_id}).SerializeToString()
        assert other.post("/v1/fleet/pull-messages", content=pull).status_code == 409
        pulled = own.post("/v1/fleet/pull-messages", content=pull).content
        (message,) = fleet.PullMessagesResponse.FromString(pulled).messages_list
        message.metadata.reply_to_message_id = message.metadata.message_id
        push = fleet.PushMessagesRequest(node={"node_id": node_id}, messages_list=[message]).SerializeToString()
        for client, is_taken in ((other, False), (own, True)):
            client.post("/v1/fleet/push-messages", content=push).raise_for_status()
            assert (errand.reply is not None) == is_taken


def test_a_node_that_hangs_up_is_offline_at_once(place, monkeypatch):
    monkeypatch.setattr("fedpact.flower.link.HOLD", 3600)  # so no heartbeat is missed
    with place.link() as link, place.client(place.a) as client:
        hello = client.post("/v1/fleet/activate-node")
        pull = fleet.PullMessagesRequest(node={"node_id": fleet.ActivateNodeResponse.FromString(hello.content).node_id})
        held = in_a_thread(client.post, "/v1/fleet/pull-messages", content=pull.SerializeToString())
        wait_for(lambda: any(node.wakers for node in link._nodes.values()))
        assert link.online()
        socket.socket.shutdown(hello.extensions["network_stream"].get_extra_info("socket"), socket.SHUT_RDWR)
        assert isinstance(held.exception(60), httpx.TransportError)
        wait_for(lambda: not link.online())


def test_a_reply_may_be_as_large_as_was_asked_for(place):
    model = np.random.default_rng(0).bytes(gate.MEMBER.size + 1000)
    content = pack_result(place.a.sign(place.a.public), model)
    with place.link() as link, place.node(place.a, lambda _, content: content):
        assert model_file_in(reply_to(send(link, "job", place.a, content, reply_size=len(model)))) == model


def test_a_node_stops_reading_a_message_that_is_too_large(place, monkeypatch):
    monkeypatch.setattr(supernode, "_LARGEST", 1000)
    monkeypatch.setattr(supernode, "_LONGEST_PAUSE", supernode._FIRST_PAUSE)
    heard = []
    with fedpact.listening(heard.append), place.link() as link, place.node(place.a):
        errand = send(link, "job", place.a, pack_note("text", "x" * 1000))
        wait_for(lambda: heard)
        link.channel("job").end(errand)
        assert (ask(link, "job", place.a, "small"), errand.reply) == ("job small", None)
    assert "more than a message can hold" in heard[0].text


def test_sizes_are_limited_for_members_and_more_for_strangers(place, monkeypatch):
    monkeypatch.setattr(gate, "MEMBER", replace(gate.MEMBER, size=1000))
    monkeypatch.setattr(gate, "STRANGER", replace(gate.STRANGER, size=10))
    with place.link(), place.client(place.a) as member, place.client(place.stranger) as stranger:
        assert member.post("/post", content=bytes(1000)).text == f"{place.a.public.node} 1000"
        assert stranger.post("/post", content=bytes(10)).text == "None 10"
        for path in ("/post", "/v1/fleet/push-messages"):
            assert member.post(path, content=bytes(1001)).status_code == 413
            assert stranger.post(path, content=bytes(11)).status_code == 413


def test_a_stranger_at_a_members_address_and_with_its_public_key_uses_up_nothing_of_the_members(place, monkeypatch):
    monkeypatch.setattr(gate, "MEMBER", replace(gate.MEMBER, rate=0, burst=4))
    monkeypatch.setattr(gate, "STRANGER", replace(gate.STRANGER, rate=0, burst=2))
    with place.link(), place.client(place.a) as member, place.client(place.b) as other:
        claim = dict(member.post("/post").request.headers) | {
            "flwr-timestamp": datetime.datetime.now(datetime.UTC).isoformat()
        }
        with httpx.Client(verify=trusting(place.tls.trusted), trust_env=False, headers=claim) as forger:
            answers = [forger.post(f"https://{place.address}/post") for _ in range(6)]
        assert [answer.text or answer.status_code for answer in answers] == ["None 0"] * 2 + [429] * 4
        assert [member.post("/post").status_code for _ in range(4)] == [200, 200, 200, 429]
        assert other.post("/post").status_code == 200


def test_a_caller_holds_only_so_many_calls_open(place, monkeypatch):
    monkeypatch.setattr(gate, "STRANGER", replace(gate.STRANGER, at_once=1))
    begun, free = threading.Event(), threading.Event()

    async def held(request):
        begun.set()
        await asyncio.to_thread(free.wait, 60)
        return PlainTextResponse("")

    with place.link(Route("/held", held)), place.client(place.stranger) as stranger:
        first = in_a_thread(stranger.get, "/held")
        assert begun.wait(60)
        assert stranger.post("/post").status_code == 429
        free.set()
        assert (first.result(60).status_code, stranger.post("/post").status_code) == (200, 200)


def test_idle_connections_make_way_and_a_members_stays(place, monkeypatch):
    monkeypatch.setattr(gate, "MOST_UNKNOWN", 3)
    with place.link(), place.client(place.a) as member, ExitStack() as stack:
        first = member.post("/post").extensions["network_stream"]
        port = int(place.address.split(":")[1])
        idle = [stack.enter_context(socket.create_connection(("127.0.0.1", port), 20)) for _ in range(8)]
        assert [one.recv(1) for one in idle[:5]] == [b""] * 5
        assert member.post("/post").extensions["network_stream"] is first


@pytest.mark.parametrize(("ahead", "said"), [(8, "seconds ahead of"), (-400, "seconds behind"), (0, "does not take")])
def test_a_wrong_clock_is_not_blamed_on_the_key(place, monkeypatch, ahead, said):
    def refuse(*_):
        response = httpx.Response(401, headers={"date": formatdate(time.time() - ahead, usegmt=True)})
        raise httpx.HTTPStatusError("", request=None, response=response)

    monkeypatch.setattr(supernode._SuperNode, "_call", refuse)
    monkeypatch.setattr(supernode, "_PATIENCE", 0)
    with pytest.raises(FedpactError, match=said):
        supernode.attend(place.address, place.tls.trusted, place.a, None, lambda: True)


def test_a_node_calls_through_its_proxy_and_says_when_that_refuses(place, tmp_path, monkeypatch):
    address, heard, asked = place.address.replace("127.0.0.1", "127.0.0.2"), [], set()  # only the proxy finds it
    tls = keys.tls_for(tmp_path, "127.0.0.2")

    class Proxy(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            asked.add(self.path)
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n" if heard else b"HTTP/1.1 403 Forbidden\r\n\r\n")
            with socket.create_connection(place.address.split(":")) as far, suppress(OSError):
                other = {far: self.connection, self.connection: far}
                while part := (end := select.select(list(other), [], [])[0][0]).recv(2**16):
                    other[end].sendall(part)

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy, fedpact.listening(heard.append):
        in_a_thread(proxy.serve_forever, 0.01)
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("no_proxy", "intranet")
        monkeypatch.setattr(supernode, "_LONGEST_PAUSE", supernode._FIRST_PAUSE)
        with (
            open_link(tls, place.address, [place.a.public.node]) as link,
            attending(address, tls.trusted, place.a, lambda _, content: content),
        ):
            assert ask(link, "job", place.a, "through") == "through"
        proxy.shutdown()
    assert asked == {address}
    assert heard[0].text.startswith(f"Your proxy does not pass calls to {address} (403 Forbidden)")


def test_a_refusal_tells_the_time(place):
    with place.link(), place.client(place.stranger) as stranger:
        before = int(time.time())
        refusal = stranger.post("/v1/fleet/activate-node")
        assert refusal.status_code == 401
        assert before <= parsedate_to_datetime(refusal.headers["date"]).timestamp() <= time.time()


def test_what_a_node_has_shown_one_hub_opens_no_other(place, tmp_path):
    def shown(address, certificate):
        with connect(address, certificate, place.a) as client:
            return next(client.auth.auth_flow(client.build_request("POST", "/"))).headers

    other = keys.tls_for(tmp_path / "other", "127.0.0.1").trusted
    meant = [(place.address, place.tls.trusted), (place.address, other), ("localhost:1", place.tls.trusted)]
    with place.link(), httpx.Client(verify=trusting(place.tls.trusted), trust_env=False) as http:
        said = [http.post(f"https://{place.address}/post", headers=shown(*one)).text for one in meant]
    assert said == [f"{place.a.public.node} 0", "None 0", "None 0"]


def test_a_job_that_fails_ends_no_other_and_logs_no_cell(place, caplog):
    def reply_for_job(job):
        if job == "broken":
            raise ValueError("Ada Lovelace"[::-1])

    ended = threading.Event()
    with place.link() as link:
        node = in_a_thread(
            supernode.attend, place.address, place.tls.trusted, place.a, reply_for_job, lambda: not ended.is_set()
        )
        broken, unknown = (reply_to(send(link, job, place.a, pack_note("text", ""))) for job in ("broken", "unknown"))
        ended.set()
        node.result(60)
    assert (note(broken, "failure"), note(unknown, "refusal")) == ("", supernode.NO_PART)
    assert "ValueError" in caplog.text
    assert "ecalevoL" not in caplog.text


@pytest.mark.slow
def test_an_owners_check_survives_a_renewal_and_passes_nothing_else(place, tmp_path):
    authority, address = Authority(tmp_path), place.address.replace("127.0.0.1", "localhost")

    @contextmanager
    def serving(issuer, host="localhost"):
        with open_link(keys.tls_for(tmp_path, host, *issuer.issue(host)), place.address, [place.a.public.node]) as link:
            yield link

    with serving(authority):
        trusted = fetch_certificate(address, hashlib.sha256(authority.own).hexdigest())
        with pytest.raises(FedpactError, match="does not have the certificate"):
            fetch_certificate(address, "0" * 64)
    with attending(address, trusted, place.a, lambda _, content: content):
        for text in ("first", "renewed"):
            with serving(authority) as link:
                assert ask(link, "job", place.a, text) == text
    for wrong in ((Authority(tmp_path),), (authority, "mail.example.org")):
        with serving(*wrong), pytest.raises(FedpactError, match=r"does not match.*proxy opens TLS"):
            supernode.attend(address, trusted, place.a, None, lambda: True)


def test_a_certificate_that_owners_would_refuse_is_refused_at_the_start(tmp_path):
    authority = Authority(tmp_path)
    (chain, key), alone = authority.issue(), tmp_path / "alone.pem"
    alone.write_bytes(chain.read_bytes().replace(authority.own, b""))
    refused = {
        "has expired": authority.issue(days=-1),
        "not valid for 'localhost'": authority.issue("mail.example.org"),
        "cannot be read as the key": (chain, authority.issue()[1]),
        "does not end with the certificate of its authority": (alone, key),
        "holds no certificate": (key, key),
        "Give both": (chain,),
        "authority that they were told of": (chain, key, Authority(tmp_path, "Other").own),
    }
    for words, given in refused.items():
        with pytest.raises(InputError, match=words):
            keys.tls_for(tmp_path, "localhost", *given)
    own = keys.tls_for(tmp_path, "fl.example.org").trusted
    assert keys.tls_for(tmp_path, "fl.example.org").trusted == own
