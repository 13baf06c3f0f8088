"""Follow a page of the manual whose examples need a shell. As a script: `python following.py PAGE`."""

import glob
import os
import re
import shlex
import subprocess
import sys
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from unittest import mock

from helpers import blocks, cli

from fedpact.flower import runtime


@contextmanager
def starter(folder):
    """Gives a function that starts a command in `folder`. None outlives the block."""
    started = []

    def start(*words):
        started.append(subprocess.Popen([sys.executable, "-m", "fedpact", *map(str, words)], cwd=folder))
        return started[-1]

    try:
        yield start
    finally:
        for process in started:
            process.kill()
            process.wait()


def follow(page, start):
    """Run a page's examples. A command runs in this process, unless it is sent to the background."""
    port, background = str(runtime.free_port()), []
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for mark, name, language, code in blocks(page):
        if mark == "file":
            Path(name).write_text(code)
        elif language == "python":
            exec(code, {})
        else:
            for line in re.findall(r"^for .*?^done$|^[^\n]+", code.replace("9092", port), re.MULTILINE | re.DOTALL):
                words = [path for word in shlex.split(line, comments=True) for path in glob.glob(word) or [word]]  # noqa: PTH207
                home = dict([words.pop(0).split("=")]) if words[0].startswith("FEDPACT_HOME=") else {}
                if words == ["wait"]:
                    assert [process.wait(120) for process in background] == [0] * len(background)
                elif words[-1] == "&":  # pytest takes the output, in place of the reader's file
                    with mock.patch.dict(os.environ, home):
                        background.append(start(*takewhile(lambda word: word not in (">", "&"), words[1:])))
                elif words[0] == "fedpact":
                    with mock.patch.dict(os.environ, home):
                        result = cli(*words[1:])
                    assert result.exit_code == (2 if "# not fit" in line else 0), f"{line}: {result.output}"
                else:
                    subprocess.run(["bash", "-ec", line], env=environment, check=True)
    assert [process.wait(120) for process in background] == [0] * len(background)


if __name__ == "__main__":
    with starter(Path.cwd()) as start, mock.patch("matplotlib.figure.Figure.savefig"):  # as in all tests
        follow(Path(sys.argv[1]), start)
