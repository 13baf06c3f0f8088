"""The ways in, and the history that both sides have."""

from dataclasses import replace

from fedpact.api.history import history
from fedpact.api.jobs import jobs
from fedpact.console.drafts import drafts
from fedpact.console.visits import Page, Visit
from fedpact.console.widgets import Shortcut, finished
from fedpact.home import Home
from fedpact.hub.office import Office
from fedpact.node.hubs import joined_hubs
from fedpact.report.document import Document, ReportSection
from fedpact.report.history import history_document


def menu(home: Home) -> list[Shortcut]:
    """Only the pages of the sides that this home is on."""
    publishes, owns = Office(home).path.exists() or bool(drafts(home)), bool(joined_hubs(home))
    names = [*["Scenarios", "Hub"] * publishes, *["Jobs"] * (publishes or owns)]
    names += [*["Account", "Peers", "Policy", "Node"] * owns, *["History"] * (publishes or owns)]
    return [Shortcut("/", "fedpact"), *(Shortcut(f"/{name.lower()}", name) for name in names)]


def start_page(visit: Visit) -> Page:
    """For a newcomer on either side."""
    publisher = visit.links(
        Shortcut("/scenarios", "Ask whether a federation is worth it", ["Pick your table, and get a verdict."]),
        Shortcut("/hub", "Invite owners", ["Start the hub that they join."]),
    )
    owner = visit.links(
        Shortcut("/node", "Join a publisher", ["You need its invitation, and your data file."]),
        Shortcut("/jobs", "Read and answer offers", ["Nothing is spent until you say yes."]),
    )
    answer = [
        "A publisher pays owners to help train a model. The owners' rows stay on their own machines.",
        "Noise hides each row in what they send. Its measure is ε (epsilon): the smaller, the more private.",
    ]
    sections = [
        ReportSection("If you want a better model, you are a publisher", [publisher]),
        ReportSection("If you hold data, you are an owner", [owner]),
        ReportSection("Your home", [f"Your keys, account and jobs are kept in {visit.home.path}"]),
    ]
    return Page(Document("Console", answer, sections))


def history_page(visit: Visit) -> Page:
    """What was earned or paid, job by job."""
    stamp = [(job.id, job.state, job.amount) for job in jobs().jobs]
    return Page(visit.worked_out("Adding up your jobs", _history, stamp, keeps=60)[0])


def _history() -> Document:
    found = history()
    return finished(replace(history_document(found), notes=found.warnings))
