import json

import pytest
from helpers import EXAMPLES, cli, small

import fedpact
from fedpact import events
from fedpact.api import plans
from fedpact.events import Progressed, RoundEnded, Stage, Warned
from fedpact.parallel import Compute

GAME = EXAMPLES / "privacy.toml"


@pytest.fixture
def warning(monkeypatch):
    """What each plan warns of, twice."""
    plan = plans.Planner.plan

    def with_warnings(planner):
        for _ in range(2):
            events.warn("Give `report=`.")
        return plan(planner)

    monkeypatch.setattr(plans.Planner, "plan", with_warnings)
    return "Give `report=`."


def test_a_result_carries_each_warning_once_and_the_log_gets_what_nobody_shows(warning, caplog):
    assert fedpact.plan(GAME).warnings == (warning,)
    assert caplog.messages == [warning] * 2
    caplog.clear()
    heard = []
    with fedpact.listening(heard.append):
        assert fedpact.plan(GAME).warnings == (warning,)
    assert (heard, caplog.messages) == ([Warned(warning)] * 2, [])


def test_json_has_the_warnings_and_the_terminal_shows_them(warning):
    result = cli("plan", GAME, "--json")
    assert json.loads(result.stdout)["warnings"] == [warning]
    assert "Give --report." in result.stderr


def test_a_warning_does_not_reach_the_next_result():
    events.warn("From before.")
    assert fedpact.plan(GAME).warnings == ()


@pytest.mark.slow
def test_a_listener_gets_typed_events_and_progress_the_same_steps(tmp_path):
    heard, steps = [], []
    with fedpact.listening(heard.append):
        run = fedpact.run(small(), tmp_path, progress=lambda *step: steps.append(step))
    progressed = [event for event in heard if isinstance(event, Progressed)]
    assert steps == [(event.task, event.done, event.total) for event in progressed]
    assert ("Training", 4, 4) in steps
    assert Progressed(Stage.TRAINING, 4, 4) in progressed
    assert len([event for event in heard if isinstance(event, RoundEnded)]) == 4
    count = len(heard)
    assert fedpact.verify(run.folder) and len(heard) == count


@pytest.mark.parametrize("jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_tasks_warn_wherever_they_run_and_keep_their_steps_to_themselves(jobs):
    def work(_, name):
        events.advance(Stage.TRAINING, 1, 1)
        events.warn(name)
        return 1 / len(name[1:])

    heard = []
    with fedpact.listening(heard.append), Compute(jobs) as compute:
        results = dict(compute.attempt(work, None, {"ends": "ab", "fails": "c"}))
    assert results["ends"] == 1 and isinstance(results["fails"], ZeroDivisionError)
    assert sorted(heard, key=str) == [Warned("ab"), Warned("c")]
