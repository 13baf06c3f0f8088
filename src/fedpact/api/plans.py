"""The public functions that look ahead, before anything is trained or paid."""

from pathlib import Path

from fedpact.api.destinations import check_report
from fedpact.api.observed import observed
from fedpact.errors import InputError
from fedpact.events import Progress
from fedpact.files import Location
from fedpact.forecast.calibration import save
from fedpact.forecast.records import FORMAT as CALIBRATION_FORMAT
from fedpact.forecast.records import Calibration
from fedpact.formats.reading import read_format
from fedpact.parallel import Compute
from fedpact.planning.planner import Planner
from fedpact.planning.results import Plan
from fedpact.planning.what_if import WhatIf
from fedpact.report.document import Document
from fedpact.report.forecast import calibration_document
from fedpact.report.html import save_page
from fedpact.report.plan import plan_document
from fedpact.scenario import Scenario
from fedpact.scenario.job import Job
from fedpact.scenario.loading import Source, load
from fedpact.tables import read_bytes


@observed
def plan(scenario: Source, *, report: Location | None = None, progress: Progress | None = None) -> Plan:
    """Say what to pay, who joins, how private they choose to be, and what model to expect.

    Args:
        scenario: A TOML file's path, or a `Scenario`.
        report: An HTML file to write the answer to. Only an earlier report is replaced.
        progress: Called with the name of each long task, its steps done and all its steps.

    Example:
        plan = fedpact.plan("scenario.toml", report="plan.html")
        print(plan.verdict, plan.total_pay, plan.forecast.accuracy)
    """
    check_report(report)
    result, document = planned(load(scenario), with_what_ifs=bool(report))
    save_page(document, report)
    return result


def planned(scenario: Scenario, *, with_what_ifs: bool) -> tuple[Plan, Document]:
    """The plan, and its page."""
    planner = Planner(Job(scenario))
    result = planner.plan()
    return result, plan_document(scenario, result, WhatIf.of(planner, result) if with_what_ifs else None)


@observed
def calibrate(
    scenario: Source,
    *,
    out: Location | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    report: Location | None = None,
    progress: Progress | None = None,
) -> Calibration:
    """Measure accuracy against data and noise by pilot trainings.

    The result is kept in the cache, and plans reuse it while its settings match.

    Args:
        scenario: A TOML file's path, or a `Scenario`.
        out: A file to write the calibration to as well. By default the scenario's `calibration.file`, if it names one.
        jobs: How many local processes share the work. More than one needs the extra `dask`.
        scheduler: The address of your Dask scheduler, in place of `jobs`.
        report: An HTML file to write the answer to. Only an earlier report is replaced.
        progress: Called with the name of each long task, its steps done and all its steps.

    Example:
        fedpact.calibrate("scenario.toml", out="calibration.json", jobs=2)
    """
    check_report(report)
    scenario = load(scenario)
    path = Path(out) if out else scenario.calibration.file
    if path and path.exists():
        try:
            read_format(path, Calibration, read_bytes(path), CALIBRATION_FORMAT)
        except InputError as error:
            raise InputError(f"Only a calibration is replaced, so name another file. {error}") from None
    with Compute(jobs, scheduler) as compute:
        result = Planner(Job(load(scenario, {"calibration.file": None})), compute).calibration()
    if path:
        save(result, path)
    save_page(calibration_document(result), report)
    return result
