"""Jobs and members, for a publisher or an owner."""

from collections.abc import Sequence

from fedpact.report.document import Block, Command, Document, ReportSection, ReportTable
from fedpact.report.formatting import METRICS, amount, epsilon, listing, moment, money, scored
from fedpact.standing.jobs import Jobs, JobStatus, MemberStatus

_STATES = {
    "bidding": "It takes bids.",
    "picking": "Owners pick from their price lists.",
    "accepting": "The awards are out.",
    "training": "Its rounds are under way.",
    "done": "It is done.",
    "ended": "It has ended early.",
    "cancelled": "It is cancelled.",
    "declined": "You take no part.",
    "left out": "You have no contract.",
    "stopped": "You give no more rounds.",
}


def waiting_words(job: JobStatus) -> str:
    """Its state, whom it waits for, and why."""
    words = [_STATES[job.state]]
    if job.waits_for:
        words.append(f"It waits for {listing(job.waits_for)}" + (f", until {moment(job.until)}." if job.until else "."))
    return " ".join([*words, job.why or ""]).strip()


def jobs_document(result: Jobs) -> Document:
    """A line for each job, the reasons of those that have any, and a hub's members."""
    answer = [
        f"Your {what} is {'up' if is_up else f'not up. Start it with `{what}()`'}."
        for what, is_up in (("hub", result.hub_is_up), ("node", result.node_is_up))
        if is_up is not None
    ] or ["This home has no hub and no node. A publisher starts with `hub()`, and an owner with `node()`."]
    rows = [
        [job.id, _about(job), job.state, listing(job.waits_for, 3) or "–", _round(job), epsilon(job.epsilon), _pay(job)]
        for job in result.jobs
    ]
    table = ReportTable(["Job", "For", "State", "Waits for", "Round", "ε", "Pay"], rows, 4, is_result=True)
    reasons = [f"{job.id}: {job.why}" for job in result.jobs if job.why]
    is_set_up = (result.hub_is_up, result.node_is_up) != (None, None)
    sections = [ReportSection("Jobs", [table, *reasons] if rows else ["There are none yet."] * is_set_up)]
    if result.members:
        sections.append(ReportSection("Members", [members_table(result.members)]))
    return Document("", answer, sections)


def members_table(members: Sequence[MemberStatus]) -> ReportTable:
    """Those of a hub."""
    rows = [[one.name, one.state, _yes(one.online), one.fingerprint or "–"] for one in members]
    return ReportTable(["Name", "State", "Online", "Fingerprint"], rows, 4, is_result=True)


def job_document(job: JobStatus) -> Document:
    """All that is known of one."""
    answer = [f"Job {job.id} is a {job.kind} for {job.publisher}: “{job.purpose}”", waiting_words(job)]
    if job.round is not None and job.rounds:
        answer.append(f"It has had {job.round:,} of {job.rounds:,} rounds.")
    if job.metric and job.score is not None:
        basis = "" if job.is_over else "an expected "  # the plan's, until the test set has scored it at the end
        alone = "" if job.alone is None else f", against {basis}{scored(job.metric, job.alone)} alone"
        answer.append(f"The {METRICS[job.metric]} is {scored(job.metric, job.score)}{alone}.")
    if job.amount is not None:
        verbs = ("You owe", "The contracts promise") if job.side == "publisher" else ("You are owed", "You would get")
        answer.append(f"{verbs[not job.is_over]} {money(job.amount, job.currency)}.")
    if job.side == "owner" and job.epsilon:
        answer.append(f"You have spent ε = {epsilon(job.epsilon)} on it.")
    answer += job.notes
    paths = {"folder": job.folder, job.kind: job.result, "page, to read": job.page}
    files: list[Block] = [Command(f"Its {what}: {path}") for what, path in paths.items() if path]
    rows = [
        [
            one.name,
            one.state,
            _yes(one.online),
            _count(one.rounds),
            epsilon(one.epsilon),
            amount(one.amount, job.currency),
        ]
        for one in job.owners
    ]
    owners = ReportTable(["Owner", "State", "Online", "Rounds", "ε", job.currency], rows, 3)
    return Document("", answer, [*[ReportSection("Owners", [owners])] * bool(rows), ReportSection("Files", files)])


def _about(job: JobStatus) -> str:
    purpose = " ".join(job.purpose.split())
    purpose = purpose if len(purpose) <= 40 else f"{purpose[:39]}…"
    return purpose if job.side == "publisher" else f"{job.publisher}: {purpose}"


def _round(job: JobStatus) -> str:
    return "–" if job.round is None or job.rounds is None else f"{job.round:,}/{job.rounds:,}"


def _pay(job: JobStatus) -> str:
    return "–" if job.amount is None else money(job.amount, job.currency)


def _count(value: int | None) -> str:
    return "–" if value is None else f"{value:,}"


def _yes(value: bool) -> str:
    return "yes" if value else "no"
