"""The jobs of either side: the inbox, and a job as it goes."""

from dataclasses import replace
from functools import partial

from fedpact.api.jobs import cancel, jobs
from fedpact.console.forms import Answers, Control, Form
from fedpact.console.pages.offers import owners_document, phase_of
from fedpact.console.pages.results import results_section, visited_job
from fedpact.console.visits import Notice, NotReadyError, Page, Visit, Work
from fedpact.console.widgets import Shortcut, widget
from fedpact.errors import InputError
from fedpact.home import Home
from fedpact.node.inbox import job_named
from fedpact.node.listing import node_is_up
from fedpact.report.document import Document, ReportSection
from fedpact.report.formatting import epsilon, money
from fedpact.report.jobs import job_document, jobs_document, waiting_words
from fedpact.standing.jobs import JobStatus


def jobs_page(visit: Visit) -> Page:
    """The newest first, and before all others those that wait for this owner."""
    found, groups = jobs(), dict[str, list[Shortcut]]({"Waiting for you": [], "Open": [], "Over": []})
    for job in reversed(found.jobs):
        is_turn = job.side == "owner" and job.waits_for not in ((), (job.publisher,))
        figures = [f"{money(job.amount, job.currency)}"] if job.amount is not None else []
        figures += [f"ε = {epsilon(job.epsilon)}"] if job.epsilon else []
        title = job.purpose if job.side == "publisher" else f"{job.publisher}: {job.purpose}"
        title = title if len(title) <= 120 else f"{title[:119]}…"
        link = Shortcut(f"/jobs/{job.id}", title, [waiting_words(job), " · ".join([f"Job {job.id}", *figures])])
        groups["Over" if job.is_over else "Waiting for you" if is_turn else "Open"].append(link)
    sections = [ReportSection(title, [visit.links(*links)]) for title, links in groups.items() if links]
    answer = [*jobs_document(found).answer, *["There are no jobs yet."] * (not sections)]
    return Page(Document("Jobs", answer, sections), is_live=True)


def job_page(visit: Visit) -> Page:
    """An owner's has the offer or the contract."""
    job = visited_job(visit)
    state = job_document(job)
    sections = [section for section in state.sections if section.title != "Files"]
    page_of = _owners_page if job.side == "owner" else _publishers_page
    return page_of(visit, job, Document(f"Job {job.id}", state.answer, sections))


def _publishers_page(visit: Visit, job: JobStatus, state: Document) -> Page:
    sections = list(state.sections)
    if job.state == "training" and job.rounds:
        sections.insert(0, ReportSection("", [widget("meter", "Rounds", job.round or 0, job.rounds)]))
    if job.is_over and job.amount:
        sections = [replace(section, title="The amounts to pay") for section in sections]
    return Page(replace(state, sections=[*sections, _ending(visit, job)]), is_live=not job.is_over, stamp=job.state)


def _owners_page(visit: Visit, job: JobStatus, state: Document) -> Page:
    try:
        document = owners_document(visit, job, state)
    except NotReadyError as error:
        if error.task.ending is None:
            raise
        # A job that cannot be read can still be declined, and its results fetched.
        again = visit.form(Form(f"/tasks/{error.task.id}/again", "Try again"))
        failure = ReportSection("It could not be read", [*(error.task.ending.error or "").splitlines(), again])
        document = replace(state, sections=[failure, *state.sections], leading=1)
    answer, sections = list(document.answer), list(document.sections)
    if not (job_named(visit.home, job.id).answer.is_settled or node_is_up(visit.home)):
        answer.append("Your node is not up, so nothing comes or goes for this job. Start it with `node()`.")
    sections.insert(document.leading, _ending(visit, job))
    document = replace(document, answer=answer, sections=sections)
    return Page(document, is_live=True, stamp=phase_of(visit.home, job))  # its statement may come after the end


def _ending(visit: Visit, job: JobStatus) -> ReportSection:
    return results_section(visit, job) if job.is_over else _cancelling(visit, job)


def _cancelling(visit: Visit, job: JobStatus) -> ReportSection:
    if job.side == "publisher":
        most = "" if job.amount is None else f", at most {money(job.amount, job.currency)}"
        title, spends = "Cancel the job", f"Once a round has finished, you owe those who gave it their whole pay{most}."
    elif job_named(visit.home, job.id).is_accepted:
        title, spends = "Stop", "You give no more rounds. Your contract says what a part is paid, which may be nothing."
    else:
        title, spends = "Decline", "The publisher is told only that you decline. You spend no more ε on this job."
    sure = Control("sure", "tick", required=True, label="I know that this is final")
    stage = Control("stage", "hidden", _stage(visit.home, job))
    form = Form(f"/jobs/{job.id}/cancel", title, [sure, stage], [spends], is_main=False)
    return ReportSection(title, [visit.form(form)], folded=True)


def _stage(home: Home, job: JobStatus) -> str:
    """It changes when to end the job comes to cost more."""
    return f"{job.amount} {bool(job.round)}" if job.side == "publisher" else str(job_named(home, job.id).is_accepted)


def cancel_job(visit: Visit, answers: Answers) -> Work:
    """A publisher's is closed and paid, which takes a while."""
    job = visited_job(visit)
    if not answers.ticked("sure"):
        raise InputError("Tick that you know that this is final.")
    if answers.text("stage") != _stage(visit.home, job):
        raise InputError("The job has moved on since you read it, so it was not ended. Read what that costs now.")
    return Work("Ending the job", partial(cancel, job.id), lambda _: Notice(f"/jobs/{job.id}"))
