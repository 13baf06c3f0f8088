"""A task's process. It reads one call from the console, and writes back its events and how it ended."""

import os
import pickle
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

from fedpact.errors import FedpactError
from fedpact.events import listening
from fedpact.extras import naming_the_extra
from fedpact.identity.passphrases import remember
from fedpact.processes import take_standard_input

GRACE = 15  # seconds in which stopped work may clean up


@dataclass(frozen=True)
class Ending:
    """A result, or else why there is none."""

    result: Any = None
    error: str | None = None


def error_words(error: Exception) -> str:
    """For the user's page alone, since they may quote a row."""
    if isinstance(error, FedpactError | OSError):
        return str(error)
    return "fedpact has a fault. Before you report it, take any private data out of this:\n" + "".join(
        traceback.format_exception(error)
    )


def main() -> None:
    """It is interrupted when its input closes, and so also when the console is killed."""
    calls, events, sending = os.fdopen(take_standard_input(), "rb"), os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(sys.stderr.fileno(), 1)  # which leads nowhere

    def send(message: object) -> None:
        with sending, suppress(OSError):
            events.write(pickle.dumps(message))
            events.flush()

    passphrases, call = pickle.load(calls)
    for path, passphrase in passphrases.items():
        remember(path, passphrase)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=_interrupt_at_the_end_of, args=[calls], daemon=True).start()
    try:
        with listening(send), naming_the_extra():
            send(Ending(call()))
    except Exception as error:
        send(Ending(error=error_words(error)))
    finally:
        os._exit(0)


def _interrupt_at_the_end_of(calls: BinaryIO) -> None:
    calls.read()
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(GRACE)
    os._exit(1)
