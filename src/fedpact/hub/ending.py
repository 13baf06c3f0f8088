"""The end of a job: pay, sign the statements, and only then say that it is over."""

import threading

from filelock import Timeout

from fedpact.errors import FedpactError
from fedpact.home import Home
from fedpact.hub.folders import JobFolder, OwnersPart
from fedpact.hub.members import Members
from fedpact.hub.turns import gone
from fedpact.ledger import journal
from fedpact.ledger.database import History, Ledger
from fedpact.offers.statements import due_statements, write_results
from fedpact.publisher.results import Run
from fedpact.publisher.runner import Runner
from fedpact.report.run import write_report
from fedpact.scenario import Scenario

CANCELLED = "The publisher has cancelled it."
_GONE = "it had withdrawn"
_DRAWING = threading.Lock()  # Matplotlib's settings are those of the whole process


def report_in_turn(scenario: Scenario, run: Run) -> None:
    """`write_report`, for one of several threads."""
    with _DRAWING:
        write_report(scenario, run)


def finish_job(folder: JobFolder, run: Run) -> None:
    """For a run that has played all of its rounds, and has its statements."""
    _note_pay(folder, run)
    folder.change(stage="done", ending=None, trouble=None, asked=())


def end_job(folder: JobFolder, home: Home, reason: str) -> None:
    """End it at any stage, and pay as `close` does. The caller has the job in hand."""
    with folder.intake():
        state = folder.state()
        folder.change(ending=state.ending or reason, picking=(), bidders=state.bidders or ())
    history = Ledger(folder.run).read() if state.stage == "training" else History()
    if played := len(history.rounds):
        _close(folder, home, history)
    elif state.parts:
        folder.change(parts={name: OwnersPart(epsilon=None, amount=0, rounds=0) for name in state.parts})
    over = {"until": None, "trouble": None, "asked": ()}
    if played == folder.submission.rounds:
        folder.change(stage="done", ending=None, **over)
    else:
        folder.change(stage="cancelled" if folder.state().ending == CANCELLED else "ended", **over)


def cancel_job(folder: JobFolder, home: Home) -> None:
    """A hub that is up ends the job, and lets go of it. Otherwise this does the same."""
    if folder.state().is_over:
        return
    folder.ask_to_cancel()
    while not folder.state().is_over:
        try:
            with folder.in_hand().acquire(timeout=0.5):
                if not folder.state().is_over:
                    end_job(folder, home, CANCELLED)
        except Timeout:
            if (state := folder.state()).trouble and state.ending:
                raise FedpactError(f"Job {folder.id} cannot be ended yet. {state.trouble}") from None


def _close(folder: JobFolder, home: Home, history: History) -> None:
    assert history.terms
    if not history.close:
        # Those who have gone miss the rounds that are left. Or else to withdraw, and so end a job, would earn all.
        number, out = len(history.rounds) + 1, gone(folder, Members(home).read())
        absent = {place: _GONE for place, name in enumerate(history.terms.contract.names) if name in out}
        journal.note_absences(folder.run, number, journal.unfinished_round(folder.run, number).dropped | absent)
    runs: list[Run] = []
    runner = Runner(folder.scenario(), folder.run, to_close=True)
    runner.close(lambda _, run: runs.append(run))
    write_results(folder.deployment, folder.run, home)
    for run in runs:
        report_in_turn(runner.job.scenario, run)
    _note_pay(folder, runs[0] if runs else None)


def _note_pay(folder: JobFolder, run: Run | None) -> None:
    history = Ledger(folder.run).read()
    told = [due.statement for due in due_statements(history)]
    parts = {one.name: OwnersPart(epsilon=one.epsilon, amount=float(one.amount), rounds=one.rounds) for one in told}
    scores = {"score": run.accuracy, "alone": run.alone} if run else {}
    folder.change(parts=parts, round=len(history.rounds), **scores)
