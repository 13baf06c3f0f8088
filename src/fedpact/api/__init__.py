"""The public functions. Each command of the command line is one call of one of them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from fedpact.basics import Location, Progress, read_format, silent
from fedpact.errors import InputError, suggest
from fedpact.forecast.calibrating import save
from fedpact.forecast.records import FORMAT as CALIBRATION_FORMAT
from fedpact.forecast.records import Calibration
from fedpact.market import Mechanism
from fedpact.mechanisms import DirectMechanism
from fedpact.parallel import Compute
from fedpact.planning import designing, evolving
from fedpact.planning.designing import Design
from fedpact.planning.evolving import Evolution
from fedpact.planning.planner import Planner
from fedpact.planning.results import Plan
from fedpact.report.design import design_document
from fedpact.report.document import save_page
from fedpact.report.evolution import evolution_document
from fedpact.report.forecast import calibration_document
from fedpact.report.plan import plan_document
from fedpact.report.run import write_report
from fedpact.running.folder import MODEL, REPORT, make_folder
from fedpact.running.results import Run
from fedpact.scenario.job import Job
from fedpact.scenario.loading import Source, load
from fedpact.settlement.ledger import Ledger
from fedpact.studies.compare import compare as run_compare
from fedpact.studies.documents import comparison_document, stress_document, sweep_document
from fedpact.studies.papers.findings import Reproduction
from fedpact.studies.papers.reproduce import reproduce as run_reproduce
from fedpact.studies.papers.reproduce import reproduction_document
from fedpact.studies.papers.setting import Setting
from fedpact.studies.results import Comparison, Stress, Sweep
from fedpact.studies.stress import stress as run_stress
from fedpact.studies.sweep import sweep as run_sweep
from fedpact.tables import read_bytes

if TYPE_CHECKING:
    from fedpact.models.predictor import Predictor

STARTERS = Path(__file__).parent.parent / "starters"
DEMO = STARTERS / "demo.toml"
_ENGINES = ("simulation", "flower")


def init(folder: Location = ".") -> tuple[Path, ...]:
    """Write a commented scenario and its roster into `folder`. No file is overwritten."""
    paths = tuple(Path(folder) / name for name in ("scenario.toml", "owners.csv"))
    for path in paths:
        if path.exists():
            raise InputError(f"{path} exists already. Name another folder.")
    make_folder(Path(folder))
    for path in paths:
        path.write_bytes((STARTERS / path.name).read_bytes())
    return paths


def plan(scenario: Source, *, report: Location | None = None, progress: Progress = silent) -> Plan:
    """What to pay, who joins, how private they choose to be, and what model to expect."""
    _check_report(report)
    scenario = load(scenario)
    result = Planner(Job(scenario, progress)).plan()
    save_page(plan_document(scenario, result), report)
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
    _check_report(report)
    scenario = load(scenario)
    path = Path(out) if out else scenario.calibration.file
    if path and path.exists():
        try:
            read_format(path, Calibration, read_bytes(path), CALIBRATION_FORMAT)
        except InputError as error:
            raise InputError(f"Only a calibration is replaced, so name another file. {error}") from None
    with Compute(jobs, scheduler) as compute:
        result = Planner(Job(load(scenario, {"calibration.file": None}), progress), compute).calibration()
    if path:
        save(result, path)
    save_page(calibration_document(result), report)
    return result


def run(
    scenario: Source,
    out: Location,
    *,
    engine: Literal["simulation", "flower"] = "simulation",
    progress: Progress = silent,
) -> Run:
    """Plan, train, pay and report, into the folder `out`. The same call resumes an unfinished run.

    The engine "flower" trains through a SuperLink and a SuperNode for each owner, all on this machine.
    """
    from fedpact.running.runner import Runner  # imports PyTorch

    if engine not in _ENGINES:
        raise InputError(f"There is no engine {engine!r}. {suggest(engine, _ENGINES)}")
    runner = Runner(load(scenario), Path(out), progress)
    if engine == "flower":
        from fedpact.flower.engines import local

        return runner.carry_out(local(runner), write_report)
    return runner.carry_out(runner.simulation(), write_report, simulated=True)


def demo(out: Location = "fedpact-demo", *, progress: Progress = silent) -> Run:
    """`run` on a built-in scenario and scikit-learn's handwritten digits, offline."""
    return run(DEMO, out, progress=progress)


def compare(
    scenario: Source,
    *,
    mechanisms: Sequence[Mechanism | DirectMechanism | type[DirectMechanism] | str] = (),
    seeds: int = 5,
    train: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    report: Location | None = None,
    progress: Progress = silent,
) -> Comparison:
    """The built-in mechanisms and your own `mechanisms`, on the same market. With `train`, each plan is trained."""
    _check_report(report)
    own = [mechanisms] if isinstance(mechanisms, str | DirectMechanism) or callable(mechanisms) else mechanisms
    with Compute(jobs, scheduler) as compute:
        result = run_compare(load(scenario), own, seeds, train, compute, progress)
    save_page(comparison_document(result), report)
    return result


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
    _check_report(report)
    with Compute(jobs, scheduler) as compute:
        result = run_stress(load(scenario), owner, seeds, compute, progress)
    save_page(stress_document(result), report)
    return result


def sweep(
    scenario: Source,
    grid: Mapping[str, Sequence[Any]],
    *,
    out: Location | None = None,
    seeds: int = 1,
    train: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Sweep:
    """Plan, and with `train` also train, for every combination of the values that `grid` gives for dotted keys.

    The folder `out` gets the table and the report. It keeps each finished cell, so the same call resumes.
    """
    with Compute(jobs, scheduler) as compute:
        result = run_sweep(load(scenario), grid, seeds, train, _study_folder(out) if out else None, compute, progress)
    save_page(sweep_document(result), Path(out) / REPORT if out else None)
    return result


def reproduce(
    out: Location = "fedpact-papers",
    *,
    figures: Sequence[str] = (),
    quick: bool = False,
    mnist_dir: Location | None = None,
    download: bool = False,
    overrides: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> Reproduction:
    """Make both papers' figures, or just `figures`, in the folder `out`, and judge each of their claims.

    `overrides` change the scenario of P2's figures. Without `download`, no data set is fetched.
    """
    setting = Setting(quick, overrides or {}, Path(mnist_dir).absolute() if mnist_dir else None, download, progress)
    result = run_reproduce([figures] if isinstance(figures, str) else figures, _study_folder(out), setting)
    save_page(reproduction_document(result), Path(out) / REPORT)
    return result


def load_model(run: Location, model: Any = None) -> "Predictor":
    """The model in a run's folder, with its preprocessing. For your own model, pass it or what builds it."""
    from fedpact.models.predictor import read_model  # imports PyTorch

    return read_model(Path(run) / MODEL if Path(run).is_dir() else Path(run), model)


def evolve(
    scenario: Source,
    *,
    start: Sequence[float] | None = None,
    time: float | None = None,
    exploration: float = 0.0,
    draws: int = 2000,
    report: Location | None = None,
    progress: Progress = silent,
) -> Evolution:
    """Where owners' tier choices end, how long that takes, and how sure it is.

    `start` replaces the tiers' starting shares. The course and the simulated owners are followed until `time`.
    `exploration` is the rate at which an owner tries a random tier. Basins come from `draws` random starts.
    """
    _check_report(report)
    result = evolving.evolve(load(scenario), start, time, exploration, draws, progress)
    save_page(evolution_document(result), report)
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
    _check_report(report)
    result = designing.design(load(scenario), designing.goal_of(tier, share, max_noise, max_loss), start, progress)
    save_page(design_document(result), report)
    return result


def _check_report(path: Location | None) -> None:
    """Before any work: a report replaces nothing but a page."""
    if path is not None:
        file = Path(path)
        if file.is_dir() or (file.exists() and not read_bytes(file).startswith(b"<!doctype html>")):
            raise InputError(f"{file} exists, and is not a report. Name another file, such as report.html.")
        make_folder(file.parent)


def _study_folder(path: Location) -> Path:
    folder = Path(path)
    if Ledger(folder).path.exists():
        raise InputError(f"{folder} holds a run. Choose another folder.")
    _check_report(folder / REPORT)
    return folder
