"""How one job's messages reach nodes: the interface, and its form for a Flower installation of the user's own."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass

import httpx
from flwr.app import Message, RecordDict
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid

from fedpact.errors import FedpactError

Reply = RecordDict | str
"""A node's reply, or why there is none."""
MALFORMED, NODE_ERROR = "its reply was malformed", "its node reported an error"
_LOST = (ErrorCode.MESSAGE_UNAVAILABLE, ErrorCode.REPLY_MESSAGE_UNAVAILABLE, ErrorCode.NODE_UNAVAILABLE)
_POLL = 0.1  # seconds


@dataclass(eq=False)
class Errand:
    """A message for the node with this `key`, and what has come of it."""

    key: bytes
    content: RecordDict
    kind: str
    deadline: float
    """By `time.monotonic`."""
    reply_size: int = 0
    """The bytes of the arrays in an honest reply."""
    reached: bool = False
    """Whether it may have left for the node."""
    reply: Reply | None = None


class Channel(ABC):
    """A node goes by its public key. One that connects anew is sent its open errands again."""

    def __init__(self) -> None:
        self.news = threading.Event()
        """Set when a reply has come."""

    @abstractmethod
    def online(self) -> Collection[bytes]:
        """The nodes that are connected."""

    @abstractmethod
    def send(self, errand: Errand) -> None:
        """Begin an errand, and return at once."""

    @abstractmethod
    def end(self, errand: Errand) -> None:
        """From now on nothing of it leaves, and no reply is taken."""


class GridChannel(Channel):
    """Flower's `Grid` tells of nothing by itself, so this one asks again and again."""

    def __init__(self, grid: Grid) -> None:
        super().__init__()
        self._grid, self._lock = grid, threading.Lock()
        self._nodes: dict[bytes, tuple[int, str]] = {}
        self._open: set[Errand] = set()

    def online(self) -> Collection[bytes]:
        try:
            self._nodes = {node.public_key: (node.node_id, node.last_activated_at) for node in self._grid.get_nodes()}
        except httpx.HTTPError as error:
            raise FedpactError(f"The SuperLink does not answer ({error}). The same command resumes.") from error
        return self._nodes

    def send(self, errand: Errand) -> None:
        """Each has a thread, as a stalled upload blocks whoever reads it."""
        self._open.add(errand)
        threading.Thread(target=self._run, args=(errand,), daemon=True).start()

    def end(self, errand: Errand) -> None:
        with self._lock:
            self._open.discard(errand)

    def _run(self, errand: Errand) -> None:
        asked, sent = None, list[str]()
        while errand in self._open and (left := errand.deadline - time.monotonic()) > 0:
            try:
                if (node := self._nodes.get(errand.key)) and node != asked:
                    with self._lock:
                        if errand not in self._open:
                            return None
                        errand.reached = True
                    message = Message(errand.content, node[0], errand.kind, ttl=left)
                    asked, sent = node, [*sent, *filter(None, self._grid.push_messages([message]))]
                for reply in self._grid.pull_messages(sent) if sent else ():
                    if not reply.has_error():
                        return self._take(errand, reply.content)
                    if reply.error.code not in _LOST:
                        return self._take(errand, NODE_ERROR)
                    sent = [other for other in sent if other != reply.metadata.reply_to_message_id]
            except httpx.HTTPError:
                pass  # `online` tells whether the SuperLink is gone
            except Exception:
                return self._take(errand, MALFORMED)
            time.sleep(_POLL * max(2, len(self._nodes) / 10))
        return None

    def _take(self, errand: Errand, reply: Reply) -> None:
        with self._lock:
            if errand in self._open:
                errand.reply = reply
        self.news.set()
