"""Child processes that end with their parent, even if that is killed."""

import os
import pkgutil
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import entry_points
from pathlib import Path


@contextmanager
def child_process(
    program: str, arguments: Sequence[object], log: Path, environment: Mapping[str, str] | None = None
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run an installed console script, or a function named as `module:name`. Its output goes to `log`."""
    command = [sys.executable, "-P", __file__, program, *map(str, arguments)]
    with log.open("ab") as output:
        # In a session of its own it does not see Ctrl-C, so its parent decides the order of stopping.
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env={**os.environ, **(environment or {})},
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(OSError, subprocess.TimeoutExpired):
            process.communicate(timeout=10)  # this closes the pipe
        process.kill()


def take_standard_input() -> int:
    """On Windows, a thread that waits on standard input can hang the import of NumPy. So the pipe is moved."""
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return pipe


def _end_with_the_pipe(pipe: int) -> None:
    while os.read(pipe, 1):
        pass
    if os.name == "posix":
        os.killpg(0, signal.SIGKILL)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_the_pipe, args=[take_standard_input()], daemon=True).start()
    del sys.argv[0]
    program = sys.argv[0]
    main = pkgutil.resolve_name(program) if ":" in program else entry_points(group="console_scripts")[program].load()
    status = 1
    try:
        main()
        status = 0
    except Exception:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(status)  # a SuperNode that has lost its SuperLink would wait for its own threads for ever
