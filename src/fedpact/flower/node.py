"""Keep an owner in the federation until it has its statement."""

import pickle
import ssl
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import httpx
from filelock import FileLock, Timeout
from flwr.app import Message

from fedpact.errors import FedpactError
from fedpact.events import Stage, advance, warn
from fedpact.flower import keys, runtime
from fedpact.flower.client import Client, LocalData
from fedpact.identity.party import NODE_KEY, Identity
from fedpact.owner.budget import refuse_unless_it_fits
from fedpact.owner.engagement import Engagement
from fedpact.processes import child_process

_LAST_WORDS = 2  # seconds for the SuperNode to acknowledge the statement
_REFUSALS = 70  # a second each: longer than a SuperLink takes a dead node to be online


def join(engagement: Engagement, handed: LocalData | None = None) -> None:
    """Answer the publisher until it sends the statement, and connect again whenever it is lost."""
    client, owner, folder = Client(engagement, handed), Identity.of(engagement.home), engagement.folder
    refuse_unless_it_fits(engagement.account, engagement.use)

    def reply(message: Message) -> Message:
        answer = client.reply(message)
        advance(Stage.ROUNDS_GIVEN, rounds := client.rounds, max(rounds, engagement.training.most_releases))
        return answer

    try:
        with FileLock(folder / ".lock", timeout=0):
            while client.statement is None:
                attend(folder, engagement.address, reply, lambda: client.statement is None, owner)
    except Timeout:
        raise FedpactError(f"{engagement.name} has joined already, in another process. Stop that first.") from None


def attend(
    folder: Path,
    address: str,
    reply: Callable[[Message], Message],
    wanted: Callable[[], bool],
    owner: Identity,
) -> None:
    """Run the `owner`'s SuperNode and answer for it, until it is not `wanted` or has lost the publisher.

    `folder` is in its home, and has the publisher's certificate.
    """
    runtime.keep_loopback_from_proxies()
    _wait_for_publisher(folder, address, owner)
    port, record = runtime.free_port(), folder / "supernode.log"
    arguments = ["--superlink", address, "--root-certificates", folder / keys.CERTIFICATE, "--max-retries", 2]
    arguments += ["--auth-supernode-private-key", owner.folder / NODE_KEY, "--isolation", "process"]
    arguments += ["--host", runtime.LOOPBACK, "--port", port]
    with child_process("flower-supernode", arguments, record, {"FLWR_HOME": str(folder / ".flwr")}) as process:
        runtime.answer_tasks(port, reply, lambda: wanted() and process.poll() is None)
        time.sleep(_LAST_WORDS)


def _wait_for_publisher(folder: Path, address: str, owner: Identity) -> None:
    key, kept, refusals, waiting = owner.node_key, folder / ".node-id", 0, False
    while True:
        last_id = 0
        with suppress(OSError, ValueError):
            last_id = int(kept.read_text())
        try:
            kept.write_text(str(runtime.check_admission(address, folder / keys.CERTIFICATE, key, last_id)))
            return
        except httpx.HTTPStatusError as error:
            refusals += error.response.status_code < 500
            if error.response.status_code < 500 and (fault := runtime.clock_fault(error.response)):
                raise FedpactError(fault) from None
            if refusals > _REFUSALS:
                raise FedpactError(
                    f"{address} does not take {owner.folder / NODE_KEY}. Ask the publisher to list your key."
                ) from None
        except httpx.ProxyError as error:
            if not waiting:
                warn(f"Your proxy does not pass calls to {address} ({error}). If it need not, list it in NO_PROXY.")
        except httpx.TransportError as error:
            if isinstance(error.__cause__ and error.__cause__.__context__, ssl.SSLCertVerificationError):
                raise FedpactError(
                    f"{address} does not match {folder / keys.CERTIFICATE}. Check both with the publisher."
                ) from None
        if not waiting:
            warn(f"Waiting for the publisher at {address}.")
        waiting = True
        time.sleep(1)


def local_owner() -> None:
    """An owner's process in the engine flower. Its parent hands its rows over in a private, temporary folder."""
    join(*pickle.loads(Path(sys.argv[1]).read_bytes()))
