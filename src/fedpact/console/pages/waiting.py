"""A task as it goes, and when it has failed."""

import time

from fedpact.console.forms import Answers, Form
from fedpact.console.tasks import Task
from fedpact.console.visits import Notice, Page, Visit
from fedpact.console.widgets import finished, widget
from fedpact.report.document import Block, Document, ReportSection

_STOPS_WITHIN = 5  # seconds
_MOST_NEWS = 5


def waiting_page(visit: Visit, task: Task, *first: ReportSection) -> Page:
    """It stands in for the page that needs the task's result."""
    if task.ending and task.ending.error:
        again = visit.form(Form(f"/tasks/{task.id}/again", "Try again"))
        sections = [*first, ReportSection("", [again])]
        return Page(
            finished(Document(task.title, ["That was not finished.", *task.ending.error.splitlines()], sections))
        )
    blocks: list[Block] = [f"It has taken {time.monotonic() - task.began_at:,.0f} s so far."]
    if step := task.progress:
        blocks.append(widget("meter", f"{step.task}: {step.done:,} of {step.total:,}", step.done, step.total))
    cancel = visit.form(Form(f"/tasks/{task.id}/cancel", "Cancel", is_main=False))
    sections = [*first, ReportSection("", blocks), ReportSection("", [cancel])]
    answer = ["This is under way.", "It goes on if you close this tab, and this page then has the result."]
    return Page(Document(task.title, answer, sections), is_live=True, stamp="waiting")


def task_page(visit: Visit) -> Page | Notice:
    """That of an action, which leads on once it has ended."""
    task = visit.site.tasks.named(name := visit.named["task"])
    if name in visit.site.notices or task is None:
        return visit.site.notices.get(name, Notice("/"))
    return waiting_page(visit, task)


def cancel_task(visit: Visit, answers: Answers) -> Notice:
    """This also stops a hub or a node."""
    if task := visit.site.tasks.named(visit.named["task"]):
        task.cancel()
        task.wait(_STOPS_WITHIN)
    return Notice(answers.text("back") or "/")


def try_again(visit: Visit, answers: Answers) -> Notice:
    """The page that needs it starts it anew."""
    if task := visit.site.tasks.named(visit.named["task"]):
        visit.site.tasks.forget(task)
    return Notice(answers.text("back") or "/")


def standing_words(visit: Visit, what: str, is_up: bool | None) -> tuple[list[str], Form | None]:
    """The state of the "hub" or the "node", and the form that stops it if this console runs it."""
    task = visit.site.tasks.latest(what)
    if task and task.ending is None:
        state = "stopping" if task.is_cancelled else "up" if is_up else "starting"
        stop = Form(f"/tasks/{task.id}/cancel", f"Stop the {what}", is_main=False)
        return [f"Your {what} is {state}.", "It runs for as long as the console does, even with no tab open."], stop
    if is_up:
        return [f"Your {what} is up.", "It runs apart from this console."], None
    error = task.ending.error if task and task.ending and not task.is_cancelled else None
    return [f"Your {what} is not up.", *(error or "").splitlines()], None


def news_sections(visit: Visit, what: str) -> list[ReportSection]:
    """What the "hub" or the "node" would write to a terminal, the latest first."""
    news = list(task.warnings)[::-1] if (task := visit.site.tasks.latest(what)) else []
    return [ReportSection("Latest news", news[:_MOST_NEWS])] if news else []
