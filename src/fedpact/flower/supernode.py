"""A SuperNode inside this process. It only calls out, listens on no port, and never fetches or runs an app."""

import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from email.utils import parsedate_to_datetime
from typing import Any, Protocol

import httpx
from flwr.app import Message, RecordDict
from flwr.common.constant import HEARTBEAT_DEFAULT_INTERVAL, SYSTEM_TIME_TOLERANCE, TIMESTAMP_TOLERANCE
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2 as fleet
from flwr.proto.node_pb2 import Node
from flwr.supercore.protobuf.constants import PROTOBUF_MEDIA_TYPE

from fedpact.errors import FedpactError
from fedpact.events import warn
from fedpact.flower.connection import connect, refuse_other_certificate, wire_form
from fedpact.flower.faults import failure
from fedpact.flower.messages import pack_note
from fedpact.full_disks import FullDiskError, naming_a_full_disk
from fedpact.identity import Identity

UNDELIVERED = "An answer was not delivered, most likely as it came too late. Waiting for the next request."
NO_PART = "it takes no part in this job"
_PATIENCE = 10  # seconds of refusals, in which a hub may still be admitting the key
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0  # seconds between tries
_MOST_JOBS = 32  # that are answered at once
_LARGEST = 2**31  # bytes, which is all that Protocol Buffers allow


class NotAdmittedError(FedpactError):
    """The publisher does not take this node's key."""


class Answering(Protocol):
    """An owner in one job, such as a `Client`."""

    def answer(self, content: RecordDict) -> RecordDict:
        """The same `content` again gets the same answer, at no cost."""


def attend(
    address: str,
    certificate: bytes,
    identity: Identity,
    reply_for_job: Callable[[str], Answering | None],
    wanted: Callable[[], bool],
) -> None:
    """Answer the publisher at `address` for as long as that is `wanted`, and connect again whenever it is lost.

    `reply_for_job` gives who answers for the job that a message names, or None. Jobs do not wait for each other.
    """
    client = connect(address, certificate, identity)
    _SuperNode(client, address, wire_form(identity.node_key.public_key()), reply_for_job).run(wanted)


def clock_fault(response: httpx.Response) -> str | None:
    """In words, if the `response` shows this machine's clock to be further off than Flower allows."""
    try:
        ahead = time.time() - parsedate_to_datetime(response.headers["date"]).timestamp()
    except (KeyError, ValueError):
        return None
    if 2 - TIMESTAMP_TOLERANCE < ahead < SYSTEM_TIME_TOLERANCE:
        return None
    return (
        f"This machine's clock is about {abs(ahead):,.0f} seconds {'ahead of' if ahead > 0 else 'behind'} the "
        "publisher's, which Flower refuses. Set both clocks by network time, and join again."
    )


class _SuperNode:
    """One thread always pulls, so the node stays online while it computes. Each job with work has a thread too."""

    def __init__(
        self, client: httpx.Client, address: str, key: bytes, reply_for_job: Callable[[str], Answering | None]
    ) -> None:
        self._client, self._address, self._key, self._reply_for_job = client, address, key, reply_for_job
        self._id = 0
        self._latest: dict[str, Message] = {}
        """For each job with work. A publisher has given up on a job's message once it sends the next."""
        self._changed = threading.Condition()
        self._ended = threading.Event()
        self._error: BaseException | None = None
        self._threads = 1

    def run(self, wanted: Callable[[], bool]) -> None:
        try:
            self._start(self._stay_connected)
            while not self._error and wanted():
                with self._changed:
                    self._changed.wait(0.1)
            self._ended.set()
            with self._changed:  # an answer under way still leaves
                self._changed.wait_for(lambda: self._error or not self._latest)
            if self._error:
                raise self._error
        finally:
            self._ended.set()
            if self._id:
                with suppress(httpx.HTTPError):
                    self._call("deactivate-node", fleet.DeactivateNodeRequest(node_id=self._id), timeout=1)
            self._leave()

    def _start(self, work: Callable[..., None], *arguments: str) -> None:
        def guarded() -> None:
            try:
                work(*arguments)
            except BaseException as error:
                with self._changed:
                    self._error = self._error or error
                    self._changed.notify_all()
            finally:
                self._leave()

        with self._changed:
            self._threads += 1
        threading.Thread(target=copy_context().run, args=(guarded,), daemon=True).start()

    def _leave(self) -> None:
        """Only the last thread closes the client. One still in a call would write to whichever file is opened next."""
        with self._changed:
            self._threads -= 1
            if not self._threads:
                self._client.close()

    def _call(self, name: str, request: Any, **options: Any) -> bytes:
        content, headers = request.SerializeToString(), {"content-type": PROTOBUF_MEDIA_TYPE}
        body = bytearray()
        with self._client.stream("POST", f"/v1/fleet/{name}", content=content, headers=headers, **options) as response:
            for part in response.raise_for_status().iter_raw():  # not unpacked, so its size is the one that is counted
                body += part
                if len(body) > _LARGEST:
                    raise httpx.DecodingError("The publisher has sent more than a message can hold.")
        return bytes(body)

    def _stay_connected(self) -> None:
        pause, refused_since, has_warned = _FIRST_PAUSE, None, False
        hello = fleet.ActivateNodeRequest(public_key=self._key, heartbeat_interval=HEARTBEAT_DEFAULT_INTERVAL)
        while not self._ended.is_set():
            try:
                self._id = fleet.ActivateNodeResponse.FromString(self._call("activate-node", hello)).node_id
                while not self._ended.is_set():
                    self._pull()
                    pause, refused_since, has_warned = _FIRST_PAUSE, None, False
            except Exception as error:
                if self._ended.is_set():
                    return
                refuse_other_certificate(self._address, error)
                if isinstance(error, httpx.HTTPStatusError) and error.response.status_code == httpx.codes.UNAUTHORIZED:
                    self._judge_refusal(error.response, refused_since := refused_since or time.monotonic())
                else:
                    refused_since = None
                if not has_warned and pause == _LONGEST_PAUSE:
                    has_warned = True
                    warn(_why_waiting(self._address, error))
            self._ended.wait(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _judge_refusal(self, response: httpx.Response, since: float) -> None:
        if fault := clock_fault(response):
            raise FedpactError(fault) from None
        if time.monotonic() - since >= _PATIENCE:
            raise NotAdmittedError(
                f"{self._address} does not take this home's key. Ask the publisher to list your key."
            ) from None

    def _pull(self) -> None:
        pulled = self._call("pull-messages", fleet.PullMessagesRequest(node=Node(node_id=self._id)))
        for message in map(message_from_proto, fleet.PullMessagesResponse.FromString(pulled).messages_list):
            job = message.metadata.group_id
            with self._changed:
                self._changed.wait_for(lambda: len(self._latest) < _MOST_JOBS)
                if self._ended.is_set():
                    return
                if (busy := self._latest.get(job)) is None:
                    self._start(self._work, job)
                if busy is None or busy.metadata.message_id != message.metadata.message_id:
                    self._latest[job] = message

    def _work(self, job: str) -> None:
        message = None
        while True:
            with self._changed:
                if self._latest[job] is message or (message and self._ended.is_set()):
                    del self._latest[job]
                    return self._changed.notify_all()
                message = self._latest[job]
            if (content := self._answer(message)) is not None:
                self._push(message, content)

    def _may_retry(self, message: Message) -> bool:
        """After a pause, if the publisher may still be waiting."""
        facts = message.metadata
        is_open = self._latest[facts.group_id] is message and time.time() < facts.created_at + facts.ttl
        return is_open and not self._ended.wait(_LONGEST_PAUSE / 4)

    def _answer(self, message: Message) -> RecordDict | None:
        has_warned = False
        while True:
            try:
                return self._answer_once(message)
            except FullDiskError as error:
                if not has_warned:
                    warn(f"{error} This goes on by itself once there is room.")
                has_warned = True
            if not self._may_retry(message):
                return None

    def _answer_once(self, message: Message) -> RecordDict:
        try:
            with naming_a_full_disk():
                owner = self._reply_for_job(message.metadata.group_id)
        except FullDiskError:
            raise
        except Exception as error:
            return failure("A job's contract cannot be used", error)
        content = message.content if message.has_content() else RecordDict()
        return owner.answer(content) if owner else pack_note("refusal", NO_PART)

    def _push(self, message: Message, content: RecordDict) -> None:
        reply = message_to_proto(Message(content, reply_to=message))
        reply.metadata.message_id = secrets.token_hex(32)
        request = fleet.PushMessagesRequest(node=Node(node_id=self._id), messages_list=[reply])
        while True:
            try:
                taken = self._call("push-messages", request)
            except httpx.HTTPError:
                if self._may_retry(message):
                    continue
                return
            if not fleet.PushMessagesResponse.FromString(taken).results:
                warn(UNDELIVERED)
            return


def _why_waiting(address: str, error: Exception) -> str:
    if isinstance(error, httpx.ProxyError):
        return f"Your proxy does not pass calls to {address} ({error}). If it need not, list it in NO_PROXY."
    if isinstance(error, httpx.DecodingError):
        return f"{error} Tell the publisher at {address}."
    return f"Waiting for the publisher at {address}."
