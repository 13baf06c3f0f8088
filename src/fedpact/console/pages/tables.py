"""A publisher's first steps: its table, the label, and how each column is read."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote, unquote

from fedpact.console.drafts import Draft, draft_named, drafts, new_draft
from fedpact.console.forms import Answers, Control, Fieldset, Form, reading_fields
from fedpact.console.visits import Notice, NotReadyError, Page, Visit
from fedpact.console.widgets import Shortcut, widget
from fedpact.errors import FedpactError, InputError
from fedpact.planning.columns import column_readings
from fedpact.planning.results import ColumnReading
from fedpact.report.document import Block, Document, ReportSection, ReportTable
from fedpact.scenario import load
from fedpact.scenario.job import Job
from fedpact.tables import FileKeys, column_key
from fedpact.tables.headers import header_of

_STEPS = {"label": "Label", "columns": "Columns", "terms": "Owners and value", "plan": "Verdict"}
_TASKS = {
    "classification": "classification: a class, such as yes or no",
    "regression": "regression: a number",
    "multilabel": "multilabel: several classes",
}
_KINDS = ("number", "category", "date", "text")
_READINGS = {"": "as found"} | {kind: kind for kind in _KINDS} | {"left out": "left out", "person": "a person's ID"}
_READING_KEYS = ("sheet", "encoding", "decimal", "date_order")
_ANY_PRIVACY = {"privacy": {"clients": 2, "tiers": [{"name": "any", "epsilon": 3}]}}  # under which IDs are looked for


@dataclass(frozen=True)
class _Read:
    headers: list[str]
    columns: list[ColumnReading]
    summary: list[str]
    classes: int = 0


def steps_of(visit: Visit, draft: Draft) -> ReportSection:
    """Links to those of a scenario's steps that can be taken."""
    count = 4 if draft.get("market.owners") else 3 if draft.get("training.label_column") else 1
    steps = [Shortcut(f"/scenarios/{draft.name}/{step}", title) for step, title in _STEPS.items()]
    return ReportSection("", [widget("steps", steps, count, visit.path, visit.site.url)])


def scenarios_page(visit: Visit) -> Page:
    """Those that were begun, and a new one."""
    hint = "A CSV file, a workbook or Parquet, with a row for each case. Your home keeps a copy."
    form = Form(
        "/scenarios", "Use this table", [Control("table", "file", hint=hint, required=True, label="Your table")]
    )
    links = [
        Shortcut(
            f"/scenarios/{name}/{'plan' if draft.get('market.owners') else 'label'}",
            name,
            [draft.get("publisher.purpose", "")],
        )
        for name, draft in drafts(visit.home).items()
    ]
    sections = [ReportSection("Begin a scenario", [visit.form(form)])]
    sections += [ReportSection("Your scenarios", [visit.links(*links)])] if links else []
    answer = ["A scenario says what you want to predict, whom you would ask, and what a better model is worth to you."]
    return Page(Document("Scenarios", answer, sections))


def add_table(visit: Visit, answers: Answers) -> Notice:
    """All of its rows are the publisher's."""
    if (name := answers.file_name("table")) is None:
        raise InputError("Choose the file with your table.")
    draft = new_draft(visit.home, Path(name).stem.strip(" .") or "table")
    answers.save("table", draft.file.parent / "table" / name)
    draft.change({"training.dataset": f"table/{name}", "training.holdout": 1})
    return Notice(f"/scenarios/{draft.name}/label")


def label_page(visit: Visit) -> Page:
    """It also asks how the file is written."""
    draft = draft_named(visit.home, visit.named["scenario"])
    training = draft.keys()["training"]
    try:
        headers = visit.worked_out("Opening your table", partial(_headers, draft), _how_read(draft))[0]
        answer = ["Say which column the model should predict. That is the label."]
    except NotReadyError as error:
        if not (error.task.ending and error.task.ending.error):
            raise
        headers, answer = [], ["Your table cannot be read yet.", error.task.ending.error]
    choices = {"": "Choose one"} | {name: name for name in headers}
    label = [
        Control("training.label_column", "choice", training.get("label_column"), choices=choices),
        Control("training.task", "choice", training.get("task"), choices=_TASKS),
    ]
    hint = "If the list lacks it. This finds a header that stands below a title, or on another sheet."
    typed = Control("label", value=None if headers else training.get("label_column"), hint=hint, label="Label's header")
    fields = [typed, *reading_fields(training, "training.")]
    written = Fieldset(
        "If those are not your columns" if headers else "How the file is written",
        fields,
        layout="folded" if headers else "stack",
    )
    form = Form(visit.path, "Read the columns", [*label[not headers :], written])
    return Page(
        Document(f"{draft.name}: label", answer, [steps_of(visit, draft), ReportSection("", [visit.form(form)])])
    )


def _how_read(draft: Draft) -> tuple[object, ...]:
    return draft.table.stat().st_mtime_ns, *(draft.get(f"training.{key}") for key in (*_READING_KEYS, "label_column"))


def _headers(draft: Draft) -> list[str]:
    stated = {key: draft.get(f"training.{key}") for key in _READING_KEYS}
    label = draft.get("training.label_column")
    return header_of(draft.table, FileKeys("training", **stated), [label] if label else [])


def set_label(visit: Visit, answers: Answers) -> Notice:
    """With no label, the table is opened again as it is now said to be written."""
    draft = draft_named(visit.home, visit.named["scenario"])
    changes = {key: answers.text(key) for key in (f"training.{key}" for key in _READING_KEYS)}
    if label := answers.text("label") or answers.text("training.label_column"):
        changes |= {"training.label_column": label, "training.task": answers.text("training.task")}
        if any(draft.get(key) != changes[key] for key in ("training.label_column", "training.task")):
            changes["training.metric"] = None
    elif "training.label_column" not in answers.typed:
        changes["training.label_column"] = None  # it was not found, and has been emptied
    elif all(draft.get(key) == value for key, value in changes.items()):
        raise InputError("Choose the column that the model should predict.")
    draft.change(changes)
    return Notice(f"/scenarios/{draft.name}/{'columns' if label else 'label'}")


def columns_page(visit: Visit) -> Page:
    """Each column's reading, which the publisher may overrule."""
    draft = draft_named(visit.home, visit.named["scenario"])
    stamp = draft.keys()["training"], _how_read(draft)
    try:
        read, task = visit.worked_out("Reading your table", partial(_read, draft), stamp)
    except NotReadyError as error:
        raise NotReadyError(error.task, steps_of(visit, draft)) from None
    label, stated = column_key(draft.get("training.label_column", "")), _stated_readings(draft)
    fields = [
        Control(f"column {quote(name)}", "choice", stated.get(column_key(name)), choices=_READINGS, label=name)
        for name in read.headers
        if column_key(name) != label
    ]
    is_settled = bool(read.columns) and len(read.summary) == 1
    overrule = Fieldset(
        "Read a column otherwise",
        [Fieldset("Read as", fields, layout="row")],
        layout="folded" if is_settled else "stack",
    )
    form = Form(
        visit.path,
        "Go on",
        [overrule, Control("classes", "hidden", read.classes), Control("settled", "hidden", is_settled)],
    )
    rows = [[column.name, column.read_as, column.detail] for column in read.columns]
    table: list[Block] = [ReportTable(["Column", "Read as", "Details"], rows, 3)] * bool(rows)
    sections = [steps_of(visit, draft), ReportSection("How each column was read", [*table, visit.form(form)])]
    return Page(
        Document(f"{draft.name}: columns", read.summary, sections, list(dict.fromkeys(task.warnings)), leading=1)
    )


def _stated_readings(draft: Draft) -> dict[str, str]:
    stated = draft.get("training.read_as", {}) | dict.fromkeys(draft.get("training.ignore_columns", ()), "left out")
    stated |= {person: "person"} if (person := draft.get("training.person_column")) else {}
    return {column_key(name): reading for name, reading in stated.items()}


def _read(draft: Draft) -> _Read:
    headers = _headers(draft)
    try:
        job = Job(load(draft.file, {"publisher": None, "market": None} | _ANY_PRIVACY))
        data = job.dataset
    except FedpactError as error:
        return _Read(
            headers, [], ["Your table cannot be used yet.", *str(error).removeprefix(f"{draft.file}: ").splitlines()]
        )
    summary = [
        f"Your table has {len(data.publisher):,} rows to learn from, and {len(data.test):,} are kept for a test."
    ]
    summary += [f"{words.splitlines()[0].rstrip(':')}, below." for words in data.repeated_ids]
    return _Read(headers, column_readings(job), summary, len(data.encoder.target.names or ()))


def set_columns(visit: Visit, answers: Answers) -> Notice:
    """A change is shown before the next step."""
    draft = draft_named(visit.home, visit.named["scenario"])
    # Quoted, as a browser would change a line break or a quotation mark in a field's name.
    said = {
        unquote(name.removeprefix("column ")): answers.text(name)
        for name in answers.typed
        if name.startswith("column ")
    }
    if len(persons := [name for name, reading in said.items() if reading == "person"]) > 1:
        raise InputError("Only one column can be a person's ID. Leave the others out.")
    if {column_key(name): reading for name, reading in said.items() if reading} != _stated_readings(draft):
        changes = {
            "training.read_as": {name: reading for name, reading in said.items() if reading in _KINDS},
            "training.ignore_columns": [name for name, reading in said.items() if reading == "left out"],
            "training.person_column": "".join(persons),
        }
        draft.change({key: value or None for key, value in changes.items()})
        return Notice(f"/scenarios/{draft.name}/columns", ["The table was read again, with your changes."])
    if not answers.ticked("settled"):
        raise InputError("First mend what this page names, here or under “Label”.")
    if answers.whole("classes") == 2 and draft.get("training.task") == "classification":
        draft.change({"training.metric": draft.get("training.metric", "auc")})  # accuracy hides a rare class
    return Notice(f"/scenarios/{draft.name}/terms")
