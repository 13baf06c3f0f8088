"""A publisher's hub, and its members."""

import socket
from functools import partial

from fedpact.api.hub import hub, invite
from fedpact.console.forms import Answers, Control, Form
from fedpact.console.pages.waiting import news_sections, standing_words
from fedpact.console.visits import Notice, Page, Visit
from fedpact.console.widgets import widget
from fedpact.hub.listing import members_of
from fedpact.hub.office import Office
from fedpact.identity import Identity
from fedpact.report.document import Document, ReportSection
from fedpact.report.formatting import moment
from fedpact.report.jobs import members_table


def hub_page(visit: Visit) -> Page:
    """Who has joined, and who is online."""
    office = Office(visit.home)
    settings, is_up, members = office.settings(), office.is_up(), members_of(visit.home)
    answer, stop = standing_words(visit, "hub", is_up)
    sections = []
    if not (is_up or stop):
        hint = "This machine's name and a port, as owners can reach them. Your IT may have to open that port."
        address, listen = (settings.address, settings.listen) if settings else (f"{socket.gethostname()}:9092", None)
        if (tried := visit.site.tasks.latest("hub")) and isinstance(tried.stamp, tuple):
            address, listen = tried.stamp
        fields = [
            Control("address", "text", address, hint, required=True),
            Control("listen", "text", listen, "Only if that is another, such as 0.0.0.0:9092 behind a router."),
        ]
        sections.append(ReportSection("Start it", [visit.form(Form("/hub/start", "Start the hub", fields))]))
    if settings:
        answer += [f"Owners call {settings.address}. Your fingerprint is {Identity.of(visit.home).fingerprint}."]
        name = Control(
            "name",
            hint="As offers and its peers will show it. Whoever uses one in a member's name takes that member's place.",
            required=True,
            label="Owner's name",
        )
        sections.append(
            ReportSection("Invite an owner", [visit.form(Form("/hub/invite", "Make the invitation", [name]))])
        )
    if members:
        words = "Compare each fingerprint with its owner by telephone, and tell it yours."
        sections.append(ReportSection("Members", [members_table(members), words]))
    sections += news_sections(visit, "hub")
    if names := {one.name: one.name for one in members if one.state in ("member", "invited")}:
        who = Control("name", "choice", choices={"": "Choose one"} | names, required=True, label="Owner")
        spends = ["It drops out of all jobs, and you owe it the pay for the rounds that it gave."]
        form = Form("/hub/revoke", "Shut it out", [who], spends, is_main=False)
        sections.append(ReportSection("Shut an owner out", [visit.form(form)], folded=True))
    sections += [ReportSection("Stop", ["Open jobs wait until you start it again.", visit.form(stop)])] if stop else []
    return Page(Document("Hub", answer, sections), is_live=True)


def start_hub(visit: Visit, answers: Answers) -> Notice:
    """A certificate of the last start stays."""
    office, address, listen = Office(visit.home), answers.text("address"), answers.text("listen")
    certificate, key = (last.certificate, last.key) if (last := office.settings()) else (None, None)
    office.chosen(address, listen, certificate, key)  # a slip is told at the form
    if not ((running := visit.site.tasks.latest("hub")) and running.ending is None):
        call = partial(hub, address, listen=listen, certificate=certificate, key=key)
        visit.site.tasks.start("hub", "The hub", call, (address, listen))
    return Notice("/hub")


def invite_owner(_: Visit, answers: Answers) -> Notice:
    """The line is shown this once."""
    made = invite(answers.text("name") or "")
    assert made.expires
    words = f"Send this line to {made.name}, privately. It works once, until {moment(made.expires)}."
    return Notice("/hub", [words, widget("line", f"Invitation for {made.name}", made.invitation)])


def revoke_owner(_: Visit, answers: Answers) -> Notice:
    """With its keys, and any invitation."""
    return Notice("/hub", [f"{invite(answers.text('name') or '', revoke=True).name} is shut out."])
