"""Keep an owner in the federation until it has its statement."""

import pickle
import sys
from pathlib import Path

from filelock import FileLock, Timeout
from flwr.app import RecordDict

from fedpact.errors import FedpactError
from fedpact.events import Stage, advance
from fedpact.flower.client import Client, LocalData
from fedpact.flower.supernode import attend
from fedpact.full_disks import naming_a_full_disk
from fedpact.identity import Identity
from fedpact.offers.folders import CERTIFICATE
from fedpact.owner.budget import refuse_unless_it_fits
from fedpact.owner.engagement import Engagement
from fedpact.tables import read_bytes


class _Counting(Client):
    def answer(self, content: RecordDict) -> RecordDict:
        answer = super().answer(content)
        with naming_a_full_disk(self.engagement.home.path):
            rounds = self.rounds
        advance(Stage.ROUNDS_GIVEN, rounds, max(rounds, self.engagement.training.most_releases))
        return answer


def join(engagement: Engagement, handed: LocalData | None = None) -> None:
    """Answer the publisher until it sends the statement, and connect again whenever it is lost."""
    client, folder = _Counting(engagement, handed), engagement.folder
    refuse_unless_it_fits(engagement.account, engagement.use)
    try:
        with FileLock(folder / ".lock", timeout=0):
            attend(
                engagement.address,
                read_bytes(folder / CERTIFICATE),
                Identity.of(engagement.home),
                {engagement.federation: client}.get,
                lambda: client.statement is None,
            )
    except Timeout:
        raise FedpactError(f"{engagement.name} has joined already, in another process. Stop that first.") from None


def local_owner() -> None:
    """An owner's process in the engine flower. Its parent hands its rows over in a private, temporary folder."""
    join(*pickle.loads(Path(sys.argv[1]).read_bytes()))
