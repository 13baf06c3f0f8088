"""Who of a run's owners is there, and for whom it is still worth waiting."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence

from fedpact.events import Waiting, emit
from fedpact.flower.channels import Channel

_GLANCE = 0.1  # seconds between looks for who has come or gone. A reply wakes the run at once.
NOTICE = 2.0  # seconds after which a wait is worth a word


class Presence:
    """An owner goes by its place among `names` and `keys`.

    One who is not connected is waited for until `patience` seconds after it was first missed, however many rounds
    those span. `declined` names those who are never waited for, and `check` raises if the run must stop.
    """

    def __init__(
        self,
        channel: Channel,
        names: Sequence[str],
        keys: Sequence[bytes],
        patience: float,
        check: Callable[[], None],
        declined: Callable[[], Collection[str]],
    ) -> None:
        self._channel, self._names, self._keys = channel, names, keys
        self._patience, self._check, self._declined = patience, check, declined
        self.declined: set[int] = set()
        self.missed_since: dict[int, float] = {}

    def look(self) -> None:
        """Bring `declined` and `missed_since` up to date."""
        self._check()
        online, declined, now = self._channel.online(), set(self._declined()), time.monotonic()
        self.declined = {owner for owner, name in enumerate(self._names) if name in declined}
        self.missed_since = {
            owner: self.missed_since.get(owner, now) for owner, key in enumerate(self._keys) if key not in online
        }

    def is_there(self, owner: int) -> bool:
        """Whether it can be sent a message."""
        return owner not in self.missed_since and owner not in self.declined

    def wait(self, number: int, pending: Callable[[], Iterable[int]], seconds: float, *, all_of: bool = False) -> None:
        """Wait in round `number` for the owners that are `pending`, for at most so many `seconds`.

        With `all_of`, it waits that long even for those who have used up their patience.
        """
        self.look()  # so whoever is away now has used up its patience when this wait ends
        begun, told = time.monotonic(), Waiting(number)
        try:
            while True:
                self._channel.news.clear()
                self.look()
                now = time.monotonic()
                left = {
                    owner: min(begun + seconds, self.missed_since.get(owner, now) + self._patience) - now
                    for owner in pending()
                    if owner not in self.declined
                }
                if all_of:
                    left = dict.fromkeys(left, begun + seconds - now)
                if not (awaited := [owner for owner, rest in left.items() if rest > 0]):
                    return
                names = tuple(self._names[owner] for owner in awaited)
                offline = tuple(self._names[owner] for owner in awaited if owner in self.missed_since)
                if now - begun >= NOTICE and (names, offline) != (told.owners, told.offline):
                    emit(told := Waiting(number, names, offline, max(left.values())))
                self._channel.news.wait(min(_GLANCE, max(left.values())))
        finally:
            if told.owners:
                emit(Waiting(number))
