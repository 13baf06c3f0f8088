"""The public functions that only the two papers need."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fedpact.api.destinations import check_report, experiment_folder
from fedpact.api.observed import observed
from fedpact.events import Progress
from fedpact.files import Location
from fedpact.papers.design import Design, cheapest_pool, goal_of
from fedpact.papers.evolve import Evolution, follow_game
from fedpact.papers.figures.findings import Reproduction
from fedpact.papers.figures.reproduce import reproduce as run_reproduce
from fedpact.papers.figures.setting import Setting
from fedpact.papers.pages.design import design_document
from fedpact.papers.pages.evolution import evolution_document
from fedpact.papers.pages.reproduction import reproduction_document
from fedpact.publisher.run_folder import REPORT
from fedpact.report.html import save_page
from fedpact.scenario.loading import Source, load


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
    """Find where owners' tier choices end, how long that takes, and how sure it is.

    Args:
        scenario: A TOML file's path, or a `Scenario`.
        start: A starting share for each tier, in place of the scenario's.
        time: Until when the course and the simulated owners are followed. By default until they have settled.
        exploration: The rate at which an owner tries a random tier.
        draws: How many random starts the basins are measured from.
        report: An HTML file to write the answer to. Only an earlier report is replaced.
        progress: Called with the name of each long task, its steps done and all its steps.

    Example:
        evolution = fedpact.evolve("privacy.toml", start=[0.2, 0.3, 0.5], draws=500)
        print(evolution.to_frame())
    """
    check_report(report)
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
    """Find the cheapest `privacy.pool_scale` that brings owners to a target.

    Give one target: `tier`, `max_noise` or `max_loss`.

    Args:
        scenario: A TOML file's path, or a `Scenario`.
        tier: The name of the tier that owners should end in.
        share: The least share of owners in `tier`. By default 1.
        max_noise: The greatest mean σ.
        max_loss: The greatest loss.
        start: A starting share for each tier, in place of the scenario's.
        report: An HTML file to write the answer to. Only an earlier report is replaced.
        progress: Called with the name of each long task, its steps done and all its steps.

    Example:
        design = fedpact.design("privacy.toml", max_noise=0.6)
        print(design.to_frame())
    """
    check_report(report)
    result = cheapest_pool(load(scenario), goal_of(tier, share, max_noise, max_loss), start)
    save_page(design_document(result), report)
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
    """Make both papers' figures again, and judge each of their claims.

    Args:
        out: A folder for the figures, their data and the report.
        figures: The names of those to make, such as "p1-fig5". By default all.
        quick: Whether to use small markets and short training, which show only that the code runs.
        mnist_dir: A folder with MNIST's files.
        download: Whether to fetch data sets that are not on this machine.
        overrides: Changes to the scenario of P2's figures, by dotted key.
        progress: Called with the name of each long task, its steps done and all its steps.

    Example:
        for claim in fedpact.reproduce("papers", figures=["p1-fig5"]).claims:
            print(claim.claim, claim.verdict)
    """
    setting = Setting(quick, overrides or {}, Path(mnist_dir).absolute() if mnist_dir else None, download)
    result = run_reproduce([figures] if isinstance(figures, str) else figures, experiment_folder(out), setting)
    save_page(reproduction_document(result), Path(out) / REPORT)
    return result
