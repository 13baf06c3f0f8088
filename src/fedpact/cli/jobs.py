"""The commands for jobs, on either side."""

from typing import Annotated

import typer

import fedpact
from fedpact.cli.common import Json, answer, working
from fedpact.report.jobs import job_document, jobs_document

app = typer.Typer()


@app.command()
def jobs(
    job: Annotated[str | None, typer.Argument(metavar="[JOB]", help="The ID of one job, to show all of it.")] = None,
    as_json: Json = False,
) -> None:
    """List the jobs of your hub or your node, with their state, ε and money."""
    with working():
        result = fedpact.jobs(job)
    answer(result, job_document(result.jobs[0]) if job else jobs_document(result), as_json)


@app.command()
def cancel(job: Annotated[str, typer.Argument(metavar="JOB", help="The job's ID.")], as_json: Json = False) -> None:
    """End a job of yours and pay. For an owner: decline it, or give no more rounds."""
    with working():
        result = fedpact.cancel(job)
    answer(result, job_document(result), as_json)
