"""Take tasks from a SuperLink or a SuperNode of this machine, in place of Flower's own executor.

That executor starts a new process for each task, and runs whatever code came with it. All that uses Flower's
inner modules is in this file, which ties fedpact to one minor version of Flower.
"""

import hashlib
import os
import socket
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Message
from flwr.cli.build import build_fab_from_disk
from flwr.common.constant import HEARTBEAT_MIN_INTERVAL, SYSTEM_TIME_TOLERANCE, TIMESTAMP_TOLERANCE, SubStatus
from flwr.common.serde import run_from_proto
from flwr.proto.control_pb2 import RegisterNodeRequest, StartRunRequest
from flwr.proto.fab_pb2 import Fab
from flwr.proto.fleet_pb2 import ActivateNodeRequest, DeactivateNodeRequest
from flwr.proto.runtime_pb2 import AcquireTaskRequest, PullTaskInputRequest
from flwr.serverapp import Grid
from flwr.supercore.constant import TaskType
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.heartbeat import HeartbeatSender, make_task_heartbeat_fn_http
from flwr.supercore.inflatable.inflatable_utils import ObjectPushError
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.grid import HttpGrid
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor
from flwr.supernode.runtime.run_clientapp import pull_task_input, push_message, push_task_output

from fedpact.events import warn

LOOPBACK = "127.0.0.1"
POLL = 0.1  # seconds
UNDELIVERED = "An answer was not delivered, most likely as it came too late. Waiting for the next request."


def keep_loopback_from_proxies() -> None:
    """Flower's clients send every call to a proxy that the system names, even those within this machine."""
    proxies = urllib.request.getproxies()
    exempt = [host for host in proxies.pop("no", "").split(",") if host]
    if proxies and "*" not in exempt:
        for scheme, url in proxies.items():  # once any of these is set, the system's own settings are passed over
            os.environ.setdefault(f"{scheme}_proxy", url)
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(dict.fromkeys([*exempt, LOOPBACK, "localhost"]))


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


def free_port() -> int:
    """A loopback port that is unused now. It is not reserved, so another process may still take it."""
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]


def listens(port: int) -> bool:
    """Whether a server accepts connections at this port on loopback."""
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextmanager
def _beating(client: RuntimeHttpClient) -> Iterator[None]:
    send = make_task_heartbeat_fn_http(client)

    def beat() -> bool:
        try:
            return send()
        except httpx.HTTPStatusError:  # the task was given up, which its next call reports
            return False

    sender = HeartbeatSender(beat)
    sender.start()
    try:
        yield
    finally:
        if sender.is_running:
            sender.stop()


def _token(client: RuntimeHttpClient, kind: TaskType) -> str:
    return client.AcquireTask(AcquireTaskRequest(supported_task_types=[kind])).token


@contextmanager
def started_run(port: int, certificate: bytes, app: Path, keys: Mapping[str, bytes]) -> Iterator[Grid]:
    """Register the named keys with the SuperLink, start a run of `app`, and be its ServerApp."""
    address = f"{LOOPBACK}:{port}"
    bundle = build_fab_from_disk(app)
    with ControlHttpClient.from_server_address(address, False, certificate, []) as control:
        for name, key in keys.items():
            control.RegisterNode(RegisterNodeRequest(public_key=key, name=name))
        control.StartRun(StartRunRequest(fab=Fab(hash_str=hashlib.sha256(bundle).hexdigest(), content=bundle)))
    with RuntimeHttpClient.from_server_address(address, False, certificate, []) as client:
        token = _token(client, TaskType.SERVER_APP)
    with closing(HttpGrid(address, root_certificates=certificate, token=token)) as grid:
        grid._retry_invoker.max_tries = 1  # it would wait for a dead SuperLink for ever
        with _beating(grid._runtime_client):
            task = grid._runtime_client.PullTaskInput(PullTaskInputRequest())
            TaskIdentity.task_id = task.task_id
            TaskIdentity.run_id = task.run.run_id
            TaskIdentity.node_id = task.context.node_id
            grid.set_run(run_from_proto(task.run))
            yield grid


def answer_tasks(port: int, reply: Callable[[Message], Message], going: Callable[[], bool]) -> None:
    """Answer a SuperNode's messages with `reply`. The app that comes with them is never unpacked or run."""

    def connect(*interceptors: Any) -> RuntimeHttpClient:
        return RuntimeHttpClient.from_server_address(f"{LOOPBACK}:{port}", True, None, interceptors)

    with connect() as node:
        while going():
            with suppress(httpx.TransportError):  # the SuperNode is starting or ending
                if token := _token(node, TaskType.CLIENT_APP):
                    with connect(RuntimeTokenHttpInterceptor(token)) as client, _beating(client):
                        _answer_task(client, reply)
            time.sleep(POLL)


def _answer_task(client: RuntimeHttpClient, reply: Callable[[Message], Message]) -> None:
    try:
        message, context, *_ = pull_task_input(client)
        push_message(client, reply(message), context)
    except ObjectPushError:  # the SuperNode has discarded the reply, and waits for the task to end
        warn(UNDELIVERED)
    except httpx.HTTPStatusError:  # it has ended the task itself
        warn(UNDELIVERED)
        return
    push_task_output(client, context, SubStatus.COMPLETED, "")


def check_admission(address: str, certificate: Path, key: ec.EllipticCurvePrivateKey, last_id: int) -> int:
    """Check that the SuperLink takes this key, and return the node's ID there.

    A SuperLink refuses a killed node for a minute, since it still looks online. So its `last_id` is signed off.
    """
    signer = NodeAuthHttpInterceptor(key, key.public_key())
    with FleetHttpClient.from_server_address(address, False, certificate.read_bytes(), [signer]) as fleet:
        with suppress(httpx.HTTPStatusError):
            if last_id:
                fleet.DeactivateNode(DeactivateNodeRequest(node_id=last_id))
        public = public_key_to_bytes(key.public_key())
        found = fleet.ActivateNode(ActivateNodeRequest(public_key=public, heartbeat_interval=HEARTBEAT_MIN_INTERVAL))
        fleet.DeactivateNode(DeactivateNodeRequest(node_id=found.node_id))
    return found.node_id
