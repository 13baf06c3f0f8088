"""The jobs of either side: the inbox, a job as it goes, and what came of it."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from fedpact.api.jobs import cancel, jobs
from fedpact.api.runs import verify
from fedpact.console.forms import Answers, Control, Form
from fedpact.console.pages.offers import owners_document, phase_of
from fedpact.console.visits import Download, Notice, NotReadyError, Page, Visit, Work
from fedpact.console.widgets import Shortcut, finished, widget
from fedpact.errors import InputError
from fedpact.home import Home
from fedpact.hub.listing import publishers_jobs
from fedpact.node.inbox import job_named
from fedpact.node.listing import node_is_up, owners_jobs
from fedpact.offers.folders import RUN
from fedpact.publisher.run_folder import MODEL_CARD, PAYOUTS, REPORT
from fedpact.report.document import Document, ReportSection
from fedpact.report.formatting import epsilon, money
from fedpact.report.jobs import job_document, jobs_document, waiting_words
from fedpact.report.verification import verification_document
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


def _status(home: Home, name: str) -> JobStatus:
    """No row is read for it."""
    if not (found := publishers_jobs(home, name) or owners_jobs(home, name)):
        raise InputError(f"There is no job {name!r}. See `jobs()`.")
    return found[0]


def job_page(visit: Visit) -> Page:
    """An owner's has the offer or the contract."""
    job = _status(visit.home, visit.named["job"])
    document = job_document(job)
    sections = [section for section in document.sections if section.title != "Files"]
    if job.side == "publisher" and job.state == "training" and job.rounds:
        sections.insert(0, ReportSection("", [widget("meter", "Rounds", job.round or 0, job.rounds)]))
    if job.side == "publisher" and job.is_over and job.amount:
        sections = [replace(section, title="The amounts to pay") for section in sections]
    document = Document(f"Job {job.id}", document.answer, sections)
    if job.side == "owner":
        try:
            document = owners_document(visit, job, document)
        except NotReadyError as error:
            if error.task.ending is None:
                raise
            # A job that cannot be read can still be declined, and its results fetched.
            again = visit.form(Form(f"/tasks/{error.task.id}/again", "Try again"))
            failure = ReportSection("It could not be read", [*(error.task.ending.error or "").splitlines(), again])
            document = replace(document, sections=[failure, *document.sections], leading=1)
        if not (job_named(visit.home, job.id).answer.is_settled or node_is_up(visit.home)):
            down = "Your node is not up, so nothing comes or goes for this job. Start it with `node()`."
            document = replace(document, answer=[*document.answer, down])
    if job.is_over:
        links = [
            Shortcut(f"/jobs/{job.id}/files/{name}", title, about)
            for name, (_, title, about) in _files(visit.home, job).items()
        ]
        check = Shortcut(f"/jobs/{job.id}/verify", "Verify", ["Work out every price, payout and ε again."])
        has_record = bool(job.round) if job.side == "publisher" else job.round is not None  # a ledger, or a statement
        more = ReportSection("Results", [visit.links(*links, *[check] * has_record), f"Its folder: {job.folder}"])
    else:
        more = _cancelling(visit, job)
    at = document.leading if job.side == "owner" else len(document.sections)
    document = replace(document, sections=[*document.sections[:at], more, *document.sections[at:]])
    if job.side == "owner":  # its statement may come after the end
        return Page(document, is_live=True, stamp=phase_of(visit.home, job))
    return Page(document, is_live=not job.is_over, stamp=job.state)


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
    job = _status(visit.home, visit.named["job"])
    if not answers.ticked("sure"):
        raise InputError("Tick that you know that this is final.")
    if answers.text("stage") != _stage(visit.home, job):
        raise InputError("The job has moved on since you read it, so it was not ended. Read what that costs now.")
    return Work("Ending the job", partial(cancel, job.id), lambda _: Notice(f"/jobs/{job.id}"))


def _files(home: Home, job: JobStatus) -> dict[str, tuple[Path, str, list[str]]]:
    """By the name in their links. No other file is served."""
    run = job.folder / RUN if job.side == "publisher" else job.folder
    found = {
        "payouts": (run / PAYOUTS, "The payouts, as CSV", ["fedpact moves no money, so you make these payments."]),
        "report": (run / REPORT, "The report", ["What came of it, beside going alone."]),
        "card": (run / MODEL_CARD, "The model card", ["Its purpose, its data, its scores and its limits."]),
    }
    if job.side == "owner":
        about = ["Your pay and your ε, and the result beside your own rows. It has not left your machine."]
        found = {"report": (run / REPORT, "The report", about)}
        for file in sorted(job_named(home, job.id).kept.path.glob("statement-*.json"))[
            -1:
        ]:  # its signature was checked
            found["statement"] = (file, "Your statement", ["The publisher has signed it."])
    found |= {"result": (job.result, f"The {job.kind}", [job.result.name])} if job.result else {}
    return {name: file for name, file in found.items() if file[0].is_file()}


def job_file(visit: Visit) -> Download:
    """One of a job's results."""
    job = _status(visit.home, visit.named["job"])
    if not job.is_over or (found := _files(visit.home, job).get(visit.named["file"])) is None:
        raise InputError("This job has no such file. Its page lists those that it has.")
    return Download(found[0])


def verify_page(visit: Visit) -> Page:
    """It is worked out afresh, unless it has just been."""
    job = _status(visit.home, visit.named["job"])
    document = visit.worked_out("Verifying", partial(_verified, job.folder), job.state, keeps=10)[0]
    back = ReportSection("", [visit.links(Shortcut(f"/jobs/{job.id}", "Back to the job"))])
    return Page(replace(document, title=f"Verification of job {job.id}", sections=[*document.sections, back]))


def _verified(folder: Path) -> Document:
    return finished(verification_document(verify(folder)))
