"""The public functions. Each command of the command line is one call of one of them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedpact.basics import Progress, read_format, silent
from fedpact.calibration.calibrating import save
from fedpact.calibration.records import FORMAT as CALIBRATION_FORMAT
from fedpact.calibration.records import Calibration
from fedpact.errors import InputError
from fedpact.parallel import Compute
from fedpact.planning import designing, evolving
from fedpact.planning.designing import Design
from fedpact.planning.evolving import Evolution
from fedpact.planning.planner import Planner, make_plan
from fedpact.planning.results import Plan
from fedpact.report.design import design_document
from fedpact.report.document import Document
from fedpact.report.evolution import evolution_document
from fedpact.report.forecast import calibration_document
from fedpact.report.plan import plan_document
from fedpact.report.run import run_document
from fedpact.running.folder import MODEL, REPORT
from fedpact.running.results import Run
from fedpact.scenario.loading import Source, load
from fedpact.studies.documents import stress_document
from fedpact.studies.results import Stress
from fedpact.studies.stress import stress as run_stress

if TYPE_CHECKING:
    from fedpact.training.predictor import Predictor

Location = str | os.PathLike[str]
STARTERS = Path(__file__).parent / "starters"
DEMO = STARTERS / "demo.toml"


def init(folder: Location = ".") -> tuple[Path, ...]:
    """Write a commented scenario and its roster into `folder`. No file is overwritten."""
    paths = tuple(Path(folder) / name for name in ("scenario.toml", "owners.csv"))
    for path in paths:
        if path.exists():
            raise InputError(f"{path} exists already. Name another folder.")
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path in paths:
        path.write_bytes((STARTERS / path.name).read_bytes())
    return paths


def plan(scenario: Source, *, report: Location | None = None, progress: Progress = silent) -> Plan:
    """What to pay, who joins, how private they choose to be, and what model to expect."""
    scenario = load(scenario)
    result = make_plan(scenario, progress)
    _write(plan_document(scenario, result), report)
    return result


def calibrate(
    scenario: Source,
    *,
    out: Location | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    report: Location | None = None,
    progress: Progress = silent,
) -> Calibration:
    """Measure accuracy against data and noise by pilot trainings. Plans reuse the result while its settings match.

    It is kept in the cache, and written to `out`, or else to the scenario's `calibration.file`.
    """
    scenario = load(scenario)
    path = Path(out) if out else scenario.calibration.file
    if path and path.exists():
        read_format(path, Calibration, path.read_bytes(), CALIBRATION_FORMAT)  # no other file is overwritten
    result = Planner(
        load(scenario, {"calibration.file": None}), progress, Compute(jobs, scheduler), calibrate=True
    ).calibration()
    if path:
        save(result, path)
    _write(calibration_document(result), report)
    return result


def run(scenario: Source, out: Location, *, progress: Progress = silent) -> Run:
    """Plan, train, pay and report, into the folder `out`. The same call resumes an unfinished run."""
    from fedpact.running.runner import carry_out, simulation, venture_for  # imports PyTorch

    scenario = load(scenario)
    venture = venture_for(scenario, Path(out), progress)
    return carry_out(
        venture,
        Path(out),
        simulation,
        progress,
        lambda run: _write(run_document(venture.scenario, run), Path(out) / REPORT),
    )


def demo(out: Location = "fedpact-demo", *, progress: Progress = silent) -> Run:
    """`run` on a built-in scenario and scikit-learn's handwritten digits, offline."""
    return run(DEMO, out, progress=progress)


def stress(
    scenario: Source,
    *,
    owner: str | None = None,
    seeds: int = 3,
    jobs: int = 1,
    scheduler: str | None = None,
    report: Location | None = None,
    progress: Progress = silent,
) -> Stress:
    """Let one `owner`, by default the largest, try each cheat: what it gains, and what the model loses."""
    result = run_stress(load(scenario), owner, seeds, Compute(jobs, scheduler), progress)
    _write(stress_document(result), report)
    return result


def load_model(run: Location, model: Any = None) -> "Predictor":
    """The model in a run's folder, with its preprocessing. For your own model, pass it or what builds it."""
    from fedpact.training.predictor import read_model  # imports PyTorch

    return read_model(Path(run) / MODEL if Path(run).is_dir() else Path(run), model)


def evolve(
    scenario: Source,
    *,
    start: Sequence[float] | None = None,
    time: float | None = None,
    exploration: float = 0.0,
    samples: int = 2000,
    report: Location | None = None,
    progress: Progress = silent,
) -> Evolution:
    """Where owners' tier choices end, how long that takes, and how sure it is.

    `start` replaces the tiers' starting shares. The course and the simulated owners are followed until `time`.
    `exploration` is the rate at which an owner tries a random tier. Basins come from `samples` random starts.
    """
    result = evolving.evolve(load(scenario), start, time, exploration, samples, progress)
    _write(evolution_document(result), report)
    return result


def design(
    scenario: Source,
    *,
    tier: str | None = None,
    share: float | None = None,
    max_noise: float | None = None,
    max_loss: float | None = None,
    start: Sequence[float] | None = None,
    report: Location | None = None,
    progress: Progress = silent,
) -> Design:
    """The cheapest pool_scale for one target: `tier`'s least `share` (1 by default), a mean σ, or a loss."""
    result = designing.design(load(scenario), designing.goal_of(tier, share, max_noise, max_loss), start, progress)
    _write(design_document(result), report)
    return result


def _write(document: Document, path: Location | None) -> None:
    if path is not None:
        from fedpact.report import html  # imports Matplotlib

        html.write(document, Path(path))
