"""An owner's node: the hubs that it has joined, and its data sets."""

import secrets
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import tomli_w

from fedpact.api.node import leave, node
from fedpact.console.forms import Answers, Control, Fieldset, Form, reading_fields
from fedpact.console.pages.waiting import news_sections, standing_words
from fedpact.console.visits import Notice, Page, Visit, Work
from fedpact.errors import InputError
from fedpact.home import SNAPSHOTS, Home
from fedpact.node.documents import setup_document
from fedpact.node.hubs import joined_hubs
from fedpact.node.settings import NodeSetup, setup_of
from fedpact.owner.data_sets import DataSet, data_sets, described
from fedpact.report.document import Document, ReportSection
from fedpact.report.formatting import listing

_SETTINGS = ("sheet", "encoding", "decimal", "date_order", "person_column")
_ROWS = "Publishers see this, so give a round number."
_INVITATION = Control("invitation", "lines", hint="The line that the publisher has sent you.", required=True)
_DATA: tuple[Control | Fieldset, ...] = (
    Control(
        "data",
        "file",
        hint="A CSV file, a workbook or Parquet. Your home keeps a copy, which never leaves this machine.",
    ),
    Fieldset(
        "Or use data where it lies",
        [Control("path", hint="Of a file, a folder of exports, or a description with a SQL query.", label="Path")],
        layout="folded",
    ),
    Fieldset("How the file is written", reading_fields({}), layout="folded"),
    Control("rows", "number", hint=_ROWS),
)


def node_page(visit: Visit) -> Page:
    """Before the first hub, it is the form to join one."""
    if not joined_hubs(visit.home):
        hint = "The most that all jobs together may ever reveal of one row. A job usually asks for 1 to 8."
        fields: list[Control | Fieldset] = [_INVITATION, *_DATA, Control("limit", "number", hint=hint, required=True)]
        spends = ["This spends no ε. Your machine calls the address in the invitation, and then waits for offers."]
        answer = ["Your node answers a publisher's offers from your data. It asks you before each step."]
        if kept := list(data_sets(visit.home)):
            answer.append(f"It has the data set {listing(kept)} already, so you need not choose a file again.")
        return Page(
            Document(
                "Join a publisher",
                answer,
                [ReportSection("", [visit.form(Form("/node/join", "Join", fields, spends))])],
            )
        )
    setup = setup_of(visit.home)
    state, stop = standing_words(visit, "node", setup.is_up)
    document = setup_document(setup, state[0])
    sections = [] if setup.is_up or stop else [ReportSection("", [visit.form(Form("/node/start", "Start the node"))])]
    sections += [
        *document.sections,
        *news_sections(visit, "node"),
        *(data_section(visit, one) for one in data_sets(visit.home).values()),
    ]
    adding = [
        "A file with the name of a data set replaces that.",
        visit.form(Form("/node/data", "Use this data", _DATA)),
    ]
    sections.append(ReportSection("Add or replace data", adding, folded=True))
    sections.append(
        ReportSection("Join another publisher", [visit.form(Form("/node/join", "Join", [_INVITATION]))], folded=True)
    )
    if hubs := {hub.publisher: hub.address for hub in setup.hubs if hub.is_member}:
        which = Control("hub", "choice", choices={"": "Choose one"} | hubs, required=True, label="Hub")
        spends = [
            "This stops all of its jobs, and a part of a job may be paid nothing. To rejoin takes a new invitation."
        ]
        sections.append(
            ReportSection(
                "Leave a hub",
                [visit.form(Form("/node/leave", "Leave it", [which], spends, is_main=False))],
                folded=True,
            )
        )
    if stop:
        costs = "Rounds that you miss are not paid, and to miss many may cost all of a job's pay."
        sections.append(ReportSection("Stop", [costs, visit.form(stop)]))
    return Page(Document("Node", [*state, *document.answer[1:]], sections), is_live=True)


def data_section(visit: Visit, data_set: DataSet) -> ReportSection:
    """The form for how it is read."""
    fields = [
        Control("rows", "number", data_set.rows, _ROWS),
        Control("person_column", value=data_set.person_column, hint="If a person can have several rows."),
        Control(
            "ignore_columns",
            "lines",
            data_set.ignore_columns,
            "Those that only look like a person's ID, one on each line.",
        ),
        *reading_fields(data_set.model_dump()),
    ]
    where = f"Its rows are in {data_set.path}" if data_set.path else "Its rows come from a SQL query."
    form = visit.form(Form(f"/node/data/{data_set.name}", "Save", fields))
    return ReportSection(f"How {data_set.name} is read", [where, form], folded=True)


def data_stamp(home: Home) -> list[object]:
    """It changes when a data set does, or its file."""
    return [(one, one.path and one.path.exists() and one.path.stat().st_mtime_ns) for one in data_sets(home).values()]


def start_node(visit: Visit, _: Answers) -> Notice:
    """It goes on where it was."""
    visit.site.tasks.start("node", "The node", node)
    return Notice("/node")


def join_hub(visit: Visit, answers: Answers) -> Work:
    """The node is then started."""
    invitation, limit = "".join((answers.text("invitation") or "").split()), answers.number("limit")

    def joined(setup: NodeSetup) -> Notice:
        if not setup.is_up:
            start_node(visit, answers)
        return Notice("/node", ["You have joined. Compare both fingerprints with the publisher by telephone."])

    has_new = answers.file_name("data") or answers.text("path")
    keys = _given_data(visit.home, answers) if has_new or not data_sets(visit.home) else None
    return _setting_up(visit.home, "Joining the hub", keys, joined, invitation=invitation, limit=limit)


def add_data(visit: Visit, answers: Answers) -> Work:
    """A new file of an old name keeps that one's settings."""
    done = Notice("/node", ["Your node answers new jobs with that data."])
    return _setting_up(visit.home, "Opening your data", _given_data(visit.home, answers), lambda _: done)


def describe_data(visit: Visit, answers: Answers) -> Work:
    """Only the settings that the form has."""
    if (data_set := data_sets(visit.home).get(visit.named["data_set"])) is None:
        raise InputError("You have no such data set. See `node()`.")
    said: dict[str, Any] = {name: answers.text(name) for name in _SETTINGS}
    said |= {"rows": answers.whole("rows"), "ignore_columns": answers.lines("ignore_columns")}
    keys = _description(data_set) | {name: value for name, value in said.items() if name in answers.typed}
    done = Notice(answers.text("back") or "/node", [f"That is how {data_set.name} is read from now on."])
    return _setting_up(visit.home, "Opening your data", keys, lambda _: done)


def _given_data(home: Home, answers: Answers) -> dict[str, Any]:
    name, path, rows = answers.file_name("data"), answers.text("path"), answers.whole("rows")
    if bool(name) == bool(path):
        raise InputError("Choose your data file, or else give a path.")
    if name:
        answers.save("data", file := _copies(home) / secrets.token_hex(4) / name)
    new = described(file if name else Path(path or ""))
    old = data_sets(home).get(new.name)
    kept = _description(old) if old and old.path and new.path else {}
    said = {"rows": rows} | {key: answers.text(key) for key in _SETTINGS}
    return kept | _description(new) | {key: value for key, value in said.items() if value}


def _description(data_set: DataSet) -> dict[str, Any]:
    keys = data_set.model_dump(mode="json", exclude_defaults=True, exclude={"format"})
    return keys.pop("sql", {}) | keys


def _copies(home: Home) -> Path:
    return home.folder("console") / SNAPSHOTS


def _setting_up(
    home: Home, title: str, keys: dict[str, Any] | None, then: Callable[[NodeSetup], Notice], **more: Any
) -> Work:
    def tidy() -> None:
        used = {one.path.parent for one in data_sets(home).values() if one.path}
        for folder in {*before, *([Path(keys["path"]).parent] if keys and "path" in keys else [])} - used:
            if folder.parent == _copies(home):
                shutil.rmtree(folder, ignore_errors=True)

    before = [one.path.parent for one in data_sets(home).values() if one.path]
    return Work(title, partial(_set_up, home, keys, **more), then, tidy)


def _set_up(home: Home, keys: dict[str, Any] | None, **more: Any) -> NodeSetup:
    from fedpact.standing.client import UnreachableError  # it takes an extra, which only a node needs

    try:
        return node(wait=False, **more) if keys is None else _set_up_with(home, keys, **more)
    except UnreachableError as error:
        raise InputError(f"{error} Ask the publisher whether it is up, or your IT whether you may call it.") from None


def _set_up_with(home: Home, keys: dict[str, Any], **more: Any) -> NodeSetup:
    with tempfile.TemporaryDirectory(dir=home.folder("unfinished")) as folder:
        stated = {key: value for key, value in keys.items() if value not in (None, [])}
        (file := Path(folder) / "description.toml").write_bytes(tomli_w.dumps(stated).encode())
        try:
            return node(data=file, wait=False, **more)
        except InputError as error:
            raise InputError(str(error).removeprefix(f"{file}: ")) from None


def leave_hub(_: Visit, answers: Answers) -> Work:
    """It calls the hub, which may be slow to answer."""
    done = Notice("/node", ["You have left. Keep your node up until the statements of its jobs have come."])
    if (hub := answers.text("hub")) is None:
        raise InputError("Choose the hub to leave.")
    return Work("Leaving the hub", partial(leave, hub), lambda _: done)
