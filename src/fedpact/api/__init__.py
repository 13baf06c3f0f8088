"""The public functions. Each command of the command line is one call of one of them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from fedpact.api.observed import observed
from fedpact.errors import InputError, suggest
from fedpact.events import Progress
from fedpact.experiments.compare import compare as run_compare
from fedpact.experiments.documents import comparison_document, stress_document, sweep_document
from fedpact.experiments.results import Comparison, Stress, Sweep
from fedpact.experiments.stress import stress as run_stress
from fedpact.experiments.sweep import sweep as run_sweep
from fedpact.files import Location
from fedpact.forecast.calibration import save
from fedpact.forecast.records import FORMAT as CALIBRATION_FORMAT
from fedpact.forecast.records import Calibration
from fedpact.formats.reading import read_format
from fedpact.ledger.database import Ledger
from fedpact.market import Mechanism
from fedpact.mechanisms import DirectMechanism
from fedpact.papers.design import Design, cheapest_pool, goal_of
from fedpact.papers.evolve import Evolution, follow_game
from fedpact.papers.figures.findings import Reproduction
from fedpact.papers.figures.reproduce import reproduce as run_reproduce
from fedpact.papers.figures.reproduce import reproduction_document
from fedpact.papers.figures.setting import Setting
from fedpact.papers.pages.design import design_document
from fedpact.papers.pages.evolution import evolution_document
from fedpact.parallel import Compute
from fedpact.planning.planner import Planner
from fedpact.planning.results import Plan
from fedpact.publisher.results import Run
from fedpact.publisher.run_folder import MODEL, REPORT, make_folder
from fedpact.report.forecast import calibration_document
from fedpact.report.html import save_page
from fedpact.report.plan import plan_document
from fedpact.report.run import write_report
from fedpact.scenario.job import Job
from fedpact.scenario.loading import Source, load
from fedpact.tables import read_bytes
from fedpact.verify.folders import verify_folder
from fedpact.verify.run_folder import Verification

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


@observed
def plan(scenario: Source, *, report: Location | None = None, progress: Progress | None = None) -> Plan:
    """What to pay, who joins, how private they choose to be, and what model to expect."""
    _check_report(report)
    scenario = load(scenario)
    result = Planner(Job(scenario)).plan()
    save_page(plan_document(scenario, result), report)
    return result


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
        result = Planner(Job(load(scenario, {"calibration.file": None})), compute).calibration()
    if path:
        save(result, path)
    save_page(calibration_document(result), report)
    return result


@observed
def run(
    scenario: Source,
    out: Location,
    *,
    engine: Literal["simulation", "flower"] = "simulation",
    progress: Progress | None = None,
) -> Run:
    """Plan, train, pay and report, into the folder `out`. The same call resumes an unfinished run.

    The engine "flower" trains through a SuperLink and a SuperNode for each owner, all on this machine.
    """
    from fedpact.publisher.runner import Runner  # imports PyTorch

    if engine not in _ENGINES:
        raise InputError(f"There is no engine {engine!r}. {suggest(engine, _ENGINES)}")
    runner = Runner(load(scenario), Path(out))
    if engine == "flower":
        from fedpact.flower.engines import local

        return runner.carry_out(local(runner), write_report)
    return runner.carry_out(runner.simulation(), write_report, simulated=True)


@observed
def demo(out: Location = "fedpact-demo", *, progress: Progress | None = None) -> Run:
    """`run` on a built-in scenario and scikit-learn's handwritten digits, offline."""
    return run(DEMO, out)


@observed
def compare(
    scenario: Source,
    *,
    mechanisms: Sequence[Mechanism | DirectMechanism | type[DirectMechanism] | str] = (),
    seeds: int = 5,
    train: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    report: Location | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """The built-in mechanisms and your own `mechanisms`, on the same market. With `train`, each plan is trained."""
    _check_report(report)
    own = [mechanisms] if isinstance(mechanisms, str | DirectMechanism) or callable(mechanisms) else mechanisms
    with Compute(jobs, scheduler) as compute:
        result = run_compare(load(scenario), own, seeds, train, compute)
    save_page(comparison_document(result), report)
    return result


@observed
def stress(
    scenario: Source,
    *,
    owner: str | None = None,
    seeds: int = 3,
    jobs: int = 1,
    scheduler: str | None = None,
    report: Location | None = None,
    progress: Progress | None = None,
) -> Stress:
    """Let one `owner`, by default the largest, try each cheat: what it gains, and what the model loses."""
    _check_report(report)
    with Compute(jobs, scheduler) as compute:
        result = run_stress(load(scenario), owner, seeds, compute)
    save_page(stress_document(result), report)
    return result


@observed
def sweep(
    scenario: Source,
    grid: Mapping[str, Sequence[Any]],
    *,
    out: Location | None = None,
    seeds: int = 1,
    train: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Sweep:
    """Plan, and with `train` also train, for every combination of the values that `grid` gives for dotted keys.

    The folder `out` gets the table and the report. It keeps each finished cell, so the same call resumes.
    """
    with Compute(jobs, scheduler) as compute:
        result = run_sweep(load(scenario), grid, seeds, train, _study_folder(out) if out else None, compute)
    save_page(sweep_document(result), Path(out) / REPORT if out else None)
    return result


@observed
def reproduce(
    out: Location = "fedpact-papers",
    *,
    figures: Sequence[str] = (),
    quick: bool = False,
    mnist_dir: Location | None = None,
    download: bool = False,
    overrides: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> Reproduction:
    """Make both papers' figures, or just `figures`, in the folder `out`, and judge each of their claims.

    `overrides` change the scenario of P2's figures. Without `download`, no data set is fetched.
    """
    setting = Setting(quick, overrides or {}, Path(mnist_dir).absolute() if mnist_dir else None, download)
    result = run_reproduce([figures] if isinstance(figures, str) else figures, _study_folder(out), setting)
    save_page(reproduction_document(result), Path(out) / REPORT)
    return result


@observed
def verify(folder: Location, *, statement: Location | None = None) -> Verification:
    """Recompute every price list, payout and ε from the ledger, and compare `payouts.csv` and the statements.

    With an owner's `statement` or award, also check that the ledger is the one that it came from. In an owner's own
    folder, check what the publisher signed against the offer and the bid.
    """
    return verify_folder(folder, statement=statement)


def load_model(run: Location, model: Any = None) -> "Predictor":
    """The model in a run's folder, with its preprocessing. For your own model, pass it or what builds it."""
    from fedpact.models.predictor import read_model  # imports PyTorch

    return read_model(Path(run) / MODEL if Path(run).is_dir() else Path(run), model)


@observed
def evolve(
    scenario: Source,
    *,
    start: Sequence[float] | None = None,
    time: float | None = None,
    exploration: float = 0.0,
    draws: int = 2000,
    report: Location | None = None,
    progress: Progress | None = None,
) -> Evolution:
    """Where owners' tier choices end, how long that takes, and how sure it is.

    `start` replaces the tiers' starting shares. The course and the simulated owners are followed until `time`.
    `exploration` is the rate at which an owner tries a random tier. Basins come from `draws` random starts.
    """
    _check_report(report)
    result = follow_game(load(scenario), start, time, exploration, draws)
    save_page(evolution_document(result), report)
    return result


@observed
def design(
    scenario: Source,
    *,
    tier: str | None = None,
    share: float | None = None,
    max_noise: float | None = None,
    max_loss: float | None = None,
    start: Sequence[float] | None = None,
    report: Location | None = None,
    progress: Progress | None = None,
) -> Design:
    """The cheapest pool_scale for one target: `tier`'s least `share` (1 by default), a mean σ, or a loss."""
    _check_report(report)
    result = cheapest_pool(load(scenario), goal_of(tier, share, max_noise, max_loss), start)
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
