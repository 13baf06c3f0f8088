import inspect

import pytest
import typer
from helpers import cli

import fedpact
from fedpact import events
from fedpact.cli.commands import app
from fedpact.cli.wording import document_for_terminal, for_terminal
from fedpact.report.document import Document, Folded, ReportSection, ReportTable

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("Run `join()` again, with `data=`.", "Run `fedpact join` again, with --data."),
        ("Give `unit_cost=`, `tier_costs=` or `refuses=`.", "Give --unit-cost, --tier-cost or --refuse."),
        ("If it's right, add `anyway=True`. That's all.", "If it's right, add --anyway. That's all."),
        ("The owners' `rows=` and the publishers' too", "The owners' --rows and the publishers' too"),
        ("`load_model()`, `print()`, `progress=`, `listener=`, join() and data=", None),
        ("The column '`data=`' and \"it's `run()`\" of ['`rows=`']", None),
        ("'A' lacks 'B'. Give `data=`, not 'C'.", "'A' lacks 'B'. Give --data, not 'C'."),
    ],
)
def test_functions_become_commands_and_nothing_else_changes(written, shown):
    assert for_terminal(written) == (shown or written)


@pytest.mark.parametrize("name", sorted(set(COMMANDS) - {"schema"}))
def test_each_command_is_a_public_function_whose_keywords_are_its_options(name):
    options = {option for parameter in COMMANDS[name].params for option in parameter.opts}
    parameters = inspect.signature(getattr(fedpact, name)).parameters.values()
    keywords = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY and p.name not in ("progress", "stop", "ready")]
    assert [word for word in keywords if for_terminal(f"`{word}=`") not in options] == []


def test_a_document_is_reworded_but_for_its_tables():
    def document(words):
        blocks = [words, Folded(words, [words]), ReportTable(["Owner"], [["`data=`"]])]
        return Document("", [words], [ReportSection(words, blocks)], [words])

    assert document_for_terminal(document("Give `data=`.")) == document("Give --data.")


def test_warnings_and_errors_are_reworded(monkeypatch):
    def init(folder):
        events.warn("See `account()`.")
        raise fedpact.InputError("Give `rows=`.")

    monkeypatch.setattr(fedpact, "init", init)
    result = cli("init")
    assert (result.exit_code, result.stderr) == (2, "See `fedpact account`.\nGive --rows.\n")
