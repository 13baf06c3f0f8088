"""A SuperLink inside this process: Flower's link state and node authentication, behind the gate.

It serves the calls of the Fleet API that carry messages, and no control or runtime API. A pull is held until there is
a message, and counts as a heartbeat. A message travels whole in one call, so a node that dies leaves no half of one.
This file, `supernode.py` and `connection.py` use Flower's inner modules, which ties fedpact to one minor version.
"""

import asyncio
import secrets
import threading
import time
from base64 import b64decode
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.utils import formatdate
from types import SimpleNamespace
from typing import Any

from flwr.app import Message, Metadata
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID, SUPERLINK_NODE_ID, TIMESTAMP_HEADER
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2 as fleet
from flwr.server.superlink.linkstate import InMemoryLinkState
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, NOOP_FEDERATION_ID, NodeStatus, TaskType
from flwr.supercore.object_store.in_memory_object_store import InMemoryObjectStore
from flwr.supercore.primitives.asymmetric import bytes_to_public_key, verify_signature
from flwr.supercore.protobuf.constants import PROTOBUF_MEDIA_TYPE
from flwr.superlink.federation import NoOpFederationManager
from flwr.superlink.routers.fleet.node_auth import authenticate_node
from google.protobuf.message import DecodeError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from fedpact.flower.channels import MALFORMED, NODE_ERROR, Channel, Errand
from fedpact.flower.connection import CERTIFICATE_PATH, GATE_HEADER, for_gate
from fedpact.flower.gate import Member, gate
from fedpact.flower.keys import Tls, flower_form

HOLD = 20  # seconds. Flower takes a node to be online for twice as long after each pull.
_ONLINE = (NodeStatus.ONLINE,)
_PUSH = "/v1/fleet/push-messages"
_SPARE = 60  # seconds by which a message outlives its errand, which alone decides when it is too late


@dataclass(eq=False)
class _Node:
    key: str
    id: int
    session: int = 0
    """It counts up whenever the node's held pulls are to end."""
    wakers: set[Callable[[], object]] = field(default_factory=set)
    errands: dict[str, tuple[Errand, Message, Channel]] = field(default_factory=dict)
    """The open ones, by their message's ID."""

    def wake(self) -> None:
        for waker in self.wakers:
            waker()


class SuperLink:
    """Any thread may call it. A node goes by the public key in its bid, which is a line in OpenSSH's format."""

    def __init__(self, tls: Tls) -> None:
        self._tls = tls
        self._state = InMemoryLinkState(NoOpFederationManager(), InMemoryObjectStore())
        self._run = self._state.create_run("", "", "", {}, NOOP_FEDERATION_ID, None, None, TaskType.SERVER_APP)
        self._nodes: dict[bytes, _Node] = {}
        self._admitted: dict[bytes, _Node] = {}
        self._lock = threading.RLock()
        self.is_closed = False

    def admit(self, key: str) -> None:
        """Let the node with this `key` connect."""
        public = flower_form("a node", key)
        with self._lock:
            if public not in self._nodes:  # Flower never takes a key twice, so a revoked node stays in its state
                node_id = self._state.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, public, HOLD)
                self._nodes[public] = _Node(key, node_id)
                self._state.activate_node(node_id, HOLD)  # it takes no message for a node that never was online
                self._state.deactivate_node(node_id)
            self._admitted[public] = self._nodes[public]

    def revoke(self, key: str) -> None:
        """Send this node nothing more, and take nothing from it."""
        with self._lock:
            if node := self._admitted.pop(flower_form("a node", key), None):
                self._sign_off(node)

    def online(self) -> set[str]:
        """The keys of the nodes that are connected."""
        return {self._nodes[public].key for public in self._online()}

    def channel(self, job: str) -> Channel:
        """For the messages of one `job`, each of which names it."""
        return _JobChannel(self, job)

    def _online(self) -> set[bytes]:
        with self._lock:
            return {node.public_key for node in self._state.get_node_info(statuses=_ONLINE)}

    def _send(self, errand: Errand, job: str, channel: Channel) -> None:
        with self._lock:
            node, name = self._nodes[errand.key], secrets.token_hex(32)
            life = max(0, errand.deadline - time.monotonic()) + _SPARE
            facts = Metadata(self._run, name, SUPERLINK_NODE_ID, node.id, "", job, time.time(), life, errand.kind)
            message = Message(content=errand.content, metadata=facts)  # type: ignore[call-overload]
            self._state.store_message_ins(message)
            node.errands[name] = errand, message, channel
            node.wake()

    def _end(self, errand: Errand) -> None:
        with self._lock:
            node = self._nodes[errand.key]
            ended = {name for name, (other, *_) in node.errands.items() if other is errand}
            node.errands = {name: entry for name, entry in node.errands.items() if name not in ended}
            self._state.delete_messages(ended)

    def _sign_off(self, node: _Node) -> None:
        self._state.deactivate_node(node.id)
        node.session += 1
        node.wake()

    def _close(self) -> None:
        with self._lock:
            self.is_closed = True
            for node in self._nodes.values():
                self._sign_off(node)

    def _identify(self, request: Request) -> Member | None:
        """From the headers alone, so that a stranger's upload is not read."""
        try:
            public = b64decode(request.headers.get(FLEET_HTTP_PUBLIC_KEY_HEADER, ""))
            if (node := self._admitted.get(public)) is None:
                return None
            claim = SimpleNamespace(protobuf_request=fleet.ActivateNodeRequest(public_key=public))
            authenticate_node(SimpleNamespace(headers=request.headers, state=claim))  # type: ignore[arg-type]
            meant = for_gate(request.headers[TIMESTAMP_HEADER], self._tls.host, self._tls.trusted)
            if not verify_signature(
                bytes_to_public_key(public), meant, b64decode(request.headers.get(GATE_HEADER, ""))
            ):
                return None
        except (ValueError, HTTPException):
            return None
        request.state.public_key = public
        with self._lock:
            due = [errand.reply_size for errand, *_ in node.errands.values() if request.scope["path"] == _PUSH]
        return Member(node.key, max(due, default=0))

    def _routes(self) -> list[Route]:
        def route(path: str, kind: Any, handle: Callable[[_Node, Any, Request], Any]) -> Route:
            async def endpoint(request: Request) -> Response:
                body = await request.body()
                if self.is_closed:
                    return Response(status_code=503, headers={"connection": "close"})
                if not request.state.member or not (node := self._admitted.get(request.state.public_key)):
                    # By the date, a node tells a wrong clock from a wrong key.
                    return Response(status_code=401, headers={"connection": "close", "date": formatdate(usegmt=True)})
                try:
                    answer = await handle(node, kind.FromString(body), request)
                except DecodeError:
                    return Response(status_code=400)
                return Response(answer.SerializeToString(), media_type=PROTOBUF_MEDIA_TYPE)

            return Route(path, endpoint, methods=["POST"])

        return [
            route("/v1/fleet/activate-node", fleet.ActivateNodeRequest, self._activate),
            route("/v1/fleet/deactivate-node", fleet.DeactivateNodeRequest, self._deactivate),
            route("/v1/fleet/pull-messages", fleet.PullMessagesRequest, self._pull),
            route(_PUSH, fleet.PushMessagesRequest, self._push),
        ]

    async def _activate(self, node: _Node, *_: object) -> fleet.ActivateNodeResponse:
        """Whoever holds the key takes the place of an earlier process at once, and gets what that left unanswered."""
        with self._lock:
            self._sign_off(node)
            for _errand, message, _channel in node.errands.values():
                message.metadata.delivered_at = ""
            if node in self._admitted.values() and not self.is_closed:  # either may have changed since the call came
                self._state.activate_node(node.id, HOLD)
        return fleet.ActivateNodeResponse(node_id=node.id)

    async def _deactivate(self, node: _Node, *_: object) -> fleet.DeactivateNodeResponse:
        with self._lock:
            self._sign_off(node)
        return fleet.DeactivateNodeResponse()

    async def _pull(
        self, node: _Node, asked: fleet.PullMessagesRequest, request: Request
    ) -> fleet.PullMessagesResponse:
        loop, news = asyncio.get_running_loop(), asyncio.Event()

        def waker() -> None:
            loop.call_soon_threadsafe(news.set)

        with self._lock:
            if asked.node.node_id != node.id or not self._state.get_node_info(node_ids=[node.id], statuses=_ONLINE):
                raise HTTPException(409)  # as after a restart, so it activates again
            self._state.acknowledge_node_heartbeat(node.id, HOLD)
            session = node.session
            node.wakers.add(waker)
        hung_up = asyncio.ensure_future(request.receive())
        hung_up.add_done_callback(lambda _: news.set())
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(HOLD):
                    while (found := self._next(node, session, hung_up.done())) == []:
                        await news.wait()
                        news.clear()
                    return fleet.PullMessagesResponse(messages_list=map(message_to_proto, found or ()))
            return fleet.PullMessagesResponse()
        finally:
            hung_up.cancel()
            with self._lock:
                node.wakers.discard(waker)

    def _next(self, node: _Node, session: int, hung_up: bool) -> list[Message] | None:
        """None ends the pull."""
        with self._lock:
            if node.session == session and hung_up:
                self._sign_off(node)
            if node.session != session:
                return None
            found = self._state.get_message_ins(node.id, limit=1) if node.errands else []
            for message in found:
                node.errands[message.metadata.message_id][0].reached = True
            return found

    async def _push(self, node: _Node, pushed: fleet.PushMessagesRequest, _: Request) -> fleet.PushMessagesResponse:
        """Only the node that was sent a message can answer it. `results` names the replies that were taken."""
        taken = {}
        with self._lock:
            for sent in pushed.messages_list:
                errand, _message, channel = node.errands.get(sent.metadata.reply_to_message_id, (None, None, None))
                if errand and channel and errand.reached:
                    try:
                        reply = message_from_proto(sent)
                        errand.reply = NODE_ERROR if reply.has_error() else reply.content
                    except Exception:
                        errand.reply = MALFORMED
                    self._end(errand)
                    channel.news.set()
                    taken[sent.metadata.message_id] = 0
        return fleet.PushMessagesResponse(results=taken)


class _JobChannel(Channel):
    def __init__(self, link: SuperLink, job: str) -> None:
        super().__init__()
        self._link, self._job = link, job

    def online(self) -> Collection[bytes]:
        return self._link._online()

    def send(self, errand: Errand) -> None:
        self._link._send(errand, self._job, self)

    def end(self, errand: Errand) -> None:
        self._link._end(errand)


@contextmanager
def open_link(
    tls: Tls, listen: str, members: Iterable[str] = (), routes: Sequence[BaseRoute] = ()
) -> Iterator[SuperLink]:
    """A link whose gate listens during the block. `members` are admitted before that, and `routes` served beside it."""
    link = SuperLink(tls)
    for key in members:
        link.admit(key)

    async def certificate(_: Request) -> Response:
        return Response(tls.trusted)

    with gate(listen, tls.context, [*link._routes(), Route(CERTIFICATE_PATH, certificate), *routes], link._identify):
        try:
            yield link
        finally:
            link._close()
