"""What came of a job: its files, and their verification."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from fedpact.api.runs import verify
from fedpact.console.visits import Download, Page, Visit
from fedpact.console.widgets import Shortcut, finished
from fedpact.errors import InputError
from fedpact.home import Home
from fedpact.hub.listing import publishers_jobs
from fedpact.node.inbox import job_named
from fedpact.node.listing import owners_jobs
from fedpact.offers.folders import RUN
from fedpact.publisher.run_folder import MODEL_CARD, PAYOUTS, REPORT
from fedpact.report.document import Document, ReportSection
from fedpact.report.verification import verification_document
from fedpact.standing.jobs import JobStatus


def visited_job(visit: Visit) -> JobStatus:
    """The one that the page's path names. No row is read for it."""
    name = visit.named["job"]
    if not (found := publishers_jobs(visit.home, name) or owners_jobs(visit.home, name)):
        raise InputError(f"There is no job {name!r}. See `jobs()`.")
    return found[0]


def results_section(visit: Visit, job: JobStatus) -> ReportSection:
    """Links to all that a finished job has left."""
    links = [
        Shortcut(f"/jobs/{job.id}/files/{name}", title, about)
        for name, (_, title, about) in _files(visit.home, job).items()
    ]
    check = Shortcut(f"/jobs/{job.id}/verify", "Verify", ["Work out every price, payout and ε again."])
    has_record = bool(job.round) if job.side == "publisher" else job.round is not None  # a ledger, or a statement
    return ReportSection("Results", [visit.links(*links, *[check] * has_record), f"Its folder: {job.folder}"])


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
        if statements := sorted(job_named(home, job.id).kept.path.glob("statement-*.json")):  # each was checked
            found["statement"] = (statements[-1], "Your statement", ["The publisher has signed it."])
    found |= {"result": (job.result, f"The {job.kind}", [job.result.name])} if job.result else {}
    return {name: file for name, file in found.items() if file[0].is_file()}


def job_file(visit: Visit) -> Download:
    """One of a job's results."""
    job = visited_job(visit)
    if not job.is_over or (found := _files(visit.home, job).get(visit.named["file"])) is None:
        raise InputError("This job has no such file. Its page lists those that it has.")
    return Download(found[0])


def verify_page(visit: Visit) -> Page:
    """It is worked out afresh, unless it has just been."""
    job = visited_job(visit)
    document = visit.worked_out("Verifying", partial(_verified, job.folder), job.state, keeps=10)[0]
    back = ReportSection("", [visit.links(Shortcut(f"/jobs/{job.id}", "Back to the job"))])
    return Page(replace(document, title=f"Verification of job {job.id}", sections=[*document.sections, back]))


def _verified(folder: Path) -> Document:
    return finished(verification_document(verify(folder)))
