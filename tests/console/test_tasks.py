import time
from functools import partial

import pytest
from hubs import until

from fedpact.console.tasks import CANCELLED, Tasks
from fedpact.identity import passphrases

pytestmark = pytest.mark.slow

_CLEANS_UP = """
import pathlib, time
from fedpact.events import Stage, advance, warn
try:
    print("a private row"), warn("Mind."), advance(Stage.TRAINING, 1, 3), time.sleep(600)
finally:
    pathlib.Path({path!r}).touch()
"""


@pytest.fixture
def tasks():
    yield (tasks := Tasks())
    tasks.close()


def test_a_task_tells_its_steps_prints_nothing_and_cleans_up_when_cancelled(tasks, tmp_path, capfd):
    call = partial(exec, _CLEANS_UP.format(path=str(tmp_path / "cleaned")), {})
    task = tasks.start("x", "Work", call, stamp=1)
    assert (until(lambda: task.progress).done, list(task.warnings)) == (1, ["Mind."])
    assert tasks.start("x", "Work", call, stamp=1) is task
    newer = tasks.start("x", "Work", partial(time.sleep, 0), stamp=2)
    assert (until(lambda: task.ending).error, (tmp_path / "cleaned").exists()) == (CANCELLED, True)
    assert until(lambda: newer.ending).error is None
    assert tasks.start("x", "Work", call, stamp=2, keeps=600) is newer
    after_an_action = tasks.start("x", "Work", call, stamp=2, keeps=600, since=time.monotonic())
    assert after_an_action is not newer
    after_an_action.cancel()
    until(lambda: after_an_action.ending)
    assert tasks.start("x", "Work", call, stamp=2, keeps=600, since=time.monotonic()) is after_an_action
    assert capfd.readouterr() == ("", "")


def test_a_fault_or_a_death_is_told_to_the_page_alone(tasks, capfd):
    faulty, dead = (
        tasks.start("a", "", partial(int, "a cell")),
        tasks.start("b", "", partial(exec, "import os; os._exit(9)")),
    )
    assert "'a cell'" in until(lambda: faulty.ending).error
    assert "no answer" in until(lambda: dead.ending).error
    assert capfd.readouterr() == ("", "")


def test_a_task_opens_keys_with_the_passphrase_that_the_console_was_given(tasks, tmp_path):
    passphrases.remember(path := tmp_path / "keys.json", "five or six random words")
    task = tasks.start("x", "", partial(passphrases.passphrase_for, path))
    assert until(lambda: task.ending).result == "five or six random words"
    passphrases.remember(path, None)
