"""The hub: one port for the post and the rounds, and a steward for each job that is not over."""

import queue
import threading
from datetime import UTC, datetime

from fedpact.errors import FedpactError
from fedpact.events import warn
from fedpact.flower.keys import tls_for
from fedpact.flower.link import SuperLink, open_link
from fedpact.home import Home
from fedpact.hub.counter import Counter
from fedpact.hub.folders import job_folders
from fedpact.hub.members import Members
from fedpact.hub.office import HUB, HubSettings, Office
from fedpact.hub.routes import routes_of
from fedpact.hub.steward import Steward, Surroundings
from fedpact.identity.signatures import sha256
from fedpact.owner.files import split_address
from fedpact.standing.post import HubCard

_LOOK = 0.2  # seconds


def run_hub(home: Home, settings: HubSettings, stopping: threading.Event) -> None:
    """Serve until `stopping` is set, or this thread is interrupted. A kill at any moment loses nothing."""
    with Office(home).occupied():
        _Hub(home, settings, stopping).serve()


class _Hub:
    def __init__(self, home: Home, settings: HubSettings, stopping: threading.Event) -> None:
        self._home, self._settings, self._stopping = home, settings, stopping
        self._members = Members(home)
        self._counter = Counter(home, self._members, self._follow_members)
        self._counter.publisher.unlock()
        self._link: SuperLink | None = None
        self._admitted, self._admitting = self._members.keys(), threading.Lock()
        self._stewards: dict[str, threading.Thread | None] = {}
        self._online: frozenset[str] = frozenset()
        self._said: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._trouble = ""

    def serve(self) -> None:
        home, settings, counter = self._home, self._settings, self._counter
        host = split_address(settings.address)[0]
        (own := home.folder(HUB) / f"tls-{sha256(host)[:16]}").mkdir(exist_ok=True)
        tls = tls_for(own, host, settings.certificate, settings.key)
        card = counter.publisher.sign(
            HubCard(
                keys=counter.publisher.public,
                successions=counter.publisher.successions,
                certificate=tls.trusted.decode(),
                issued=datetime.now(UTC),
            )
        )
        for folder in job_folders(home):  # before any node calls, so that no news lacks a job
            counter.add(folder)
        routes, keys = routes_of(counter, card, self._stopping), [one.node for one in self._admitted.values()]
        with open_link(tls, settings.listen or settings.address, members=keys, routes=routes) as link:
            self._link = link
            Office(home).keep(settings)
            warn(f"The hub is up at {settings.address}. Its fingerprint is {counter.publisher.fingerprint}.")
            around = Surroundings(
                home,
                settings.address,
                tls.trusted,
                link,
                self._members,
                counter.changed,
                self._tell,
                self._stopping,
            )
            try:
                while not self._stopping.is_set():
                    self._look(around)
                    self._stopping.wait(_LOOK)
            finally:
                self._stopping.set()
                for thread in filter(None, self._stewards.values()):
                    thread.join()

    def _look(self, around: Surroundings) -> None:
        """For what commands have left in the home."""
        troubles = []
        for step in (self._follow_members, self._note_online, lambda: self._take_jobs(around)):
            try:
                step()
            except (FedpactError, OSError) as error:
                troubles.append(str(error))
        if (trouble := " ".join(troubles)) and trouble != self._trouble:
            warn(trouble)
        self._trouble = trouble
        while not self._said.empty():
            warn(self._said.get())

    def _follow_members(self) -> None:
        with self._admitting:
            if self._link is None or (now := self._members.keys()) == self._admitted:
                return
            before, after = ({keys.node for keys in one.values()} for one in (self._admitted, now))
            for key in before - after:
                self._link.revoke(key)
            for key in after - before:
                self._link.admit(key)
            for name in sorted(now.keys() | self._admitted.keys()):
                if name not in now:
                    self._said.put(f"{name} is no member any more.")
                elif now[name] != self._admitted.get(name):
                    news = "has new keys" if name in self._admitted else "has joined"
                    self._said.put(f"{name} {news}, with the fingerprint {now[name].fingerprint}.")
            self._admitted = now
            self._counter.changed()

    def _note_online(self) -> None:
        if (online := self._counter.online()) != self._online:
            Office(self._home).note_online(online)
            self._online = online

    def _take_jobs(self, around: Surroundings) -> None:
        for folder in job_folders(self._home):
            if folder.id not in self._stewards:
                self._stewards[folder.id] = None
                self._counter.add(folder)
                if not folder.state().is_over:
                    self._stewards[folder.id] = thread = threading.Thread(
                        target=Steward(folder, around).work, daemon=True
                    )
                    thread.start()

    def _tell(self, job: str, text: str) -> None:
        self._said.put(f"Job {job}: {text}")
