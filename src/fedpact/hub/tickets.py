"""What makes each call to the post a fresh one."""

import hmac
import secrets
import threading
import time

_LASTS = 120  # seconds


class Tickets:
    """Each is good once, briefly, and only until the hub stops. To give one out stores nothing."""

    def __init__(self) -> None:
        self._secret, self._lock, self._start = secrets.token_bytes(32), threading.Lock(), time.monotonic()
        self._used: dict[str, float] = {}

    def issue(self) -> str:
        """For anyone."""
        text = f"{self._now():.0f}-{secrets.token_hex(16)}"
        return f"{text}-{self._seal(text)}"

    def take(self, ticket: str) -> bool:
        """Whether it is one of these, and is neither old nor used."""
        text, _, seal = ticket.rpartition("-")
        if not (ticket.isascii() and hmac.compare_digest(seal, self._seal(text))):
            return False
        with self._lock:
            now, ends = self._now(), float(text.partition("-")[0]) + _LASTS
            while self._used and self._used[oldest := next(iter(self._used))] < now:
                del self._used[oldest]
            if ends < now or ticket in self._used:
                return False
            self._used[ticket] = ends
            return True

    def _now(self) -> float:
        return time.monotonic() - self._start

    def _seal(self, text: str) -> str:
        return hmac.digest(self._secret, text.encode(), "sha256").hex()
