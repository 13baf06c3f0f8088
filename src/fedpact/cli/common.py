"""What all commands share: their common options, progress bars, output and exit codes."""

import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TaskID, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bars

from fedpact.cli.overrides import parse_overrides
from fedpact.cli.wording import document_for_terminal, for_terminal
from fedpact.errors import FedpactError, InputError
from fedpact.events import Event, Progressed, Waiting, Warned, listening
from fedpact.names import visible
from fedpact.records import Record
from fedpact.report.document import Document
from fedpact.report.terminal import plain, show
from fedpact.scenario import Scenario, load

ScenarioFile = Annotated[Path, typer.Argument(metavar="SCENARIO", help="A scenario's TOML file.")]
ModelCode = Annotated[
    str | None, typer.Option(metavar="MODULE:FUNCTION", help="What builds your own model, if the run trained one.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a scenario key. Repeatable.")
]
Report = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write an HTML report.")]
Jobs = Annotated[int, typer.Option(metavar="N", help="Use this many local worker processes.")]
Anyway = Annotated[bool, typer.Option("--anyway", help="Go on although the check has doubts about your file.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use your Dask cluster.")]
_MOST_NAMED = 5


def scenario_from(path: Path, settings: list[str] | None) -> Scenario:
    """Load the scenario at `path`, with the `--set` options applied."""
    return load(path, parse_overrides(settings or []))


@contextmanager
def working() -> Iterator[None]:
    """Show progress on stderr, and turn expected errors into a message and an exit code."""
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    bars = Bars(*columns, console=console, redirect_stdout=False)
    tasks: dict[str, TaskID] = {}
    waited: set[int] = set()

    def show_event(event: Event) -> None:
        if isinstance(event, Warned):
            console.print(plain(for_terminal(event.text)), soft_wrap=True)
        elif isinstance(event, Waiting):
            if event.owners and (event.offline or event.number not in waited):  # replies that trickle in are no news
                waited.add(event.number)
                console.print(plain(_waiting_in_words(event)), soft_wrap=True)
        elif isinstance(event, Progressed):
            if event.task not in tasks:
                bars.start()
                tasks[event.task] = bars.add_task(visible(event.task))
            bars.update(tasks[event.task], completed=event.done, total=event.total)

    try:
        try:
            with redirect_stdout(sys.stderr), listening(show_event):  # a user's model may print
                yield
        finally:
            if tasks:
                bars.stop()
    except FedpactError as error:
        _fail(console, str(error), 2 if isinstance(error, InputError) else 1)
    except OSError as error:
        _fail(console, f"{error}. Mend that, then run the same command again.", 1)
    except KeyboardInterrupt:
        _fail(console, "Interrupted. Finished work is kept, and the same command goes on from there.", 130)


def _waiting_in_words(wait: Waiting) -> str:
    named = [f"{name} (not connected)" if name in wait.offline else name for name in wait.owners[:_MOST_NAMED]]
    more = f" and {len(wait.owners) - len(named):,} more" if len(wait.owners) > len(named) else ""
    return f"Round {wait.number} waits up to {wait.seconds:,.0f} more seconds for {', '.join(named)}{more}."


def _fail(console: Console, message: str, code: int) -> NoReturn:
    console.print(plain(for_terminal(message), "red"), soft_wrap=True)
    raise typer.Exit(code)


def tell(document: Document) -> None:
    """Print `document` to stderr, for a user who must read it before the command goes on."""
    show(document_for_terminal(document), Console(stderr=True))


def answer(result: Record, document: Document, as_json: bool, wrote: Path | None = None) -> None:
    """Print a command's result to stdout: as JSON, or as `document` followed by the path that it `wrote`."""
    if as_json:
        typer.echo(visible(result.model_dump_json(indent=2), lambda character: json.dumps(character)[1:-1]).encode())
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every console can show ε
    console = Console()
    show(document_for_terminal(document), console)
    if wrote:
        console.print(plain(f"\nWrote {wrote}"), soft_wrap=True)
