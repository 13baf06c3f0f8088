"""The command of a home's past sales."""

import typer

import fedpact
from fedpact.cli.common import Json, Report, answer, working
from fedpact.report.history import history_document

app = typer.Typer()


@app.command()
def history(report: Report = None, as_json: Json = False) -> None:
    """Show the prices, tiers and gains of your jobs over time."""
    with working():
        result = fedpact.history(report=report)
    answer(result, history_document(result), as_json, report)
