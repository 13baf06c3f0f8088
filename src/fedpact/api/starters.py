"""A first scenario: one to edit, and one that runs as it is."""

from pathlib import Path

from fedpact.api.observed import observed
from fedpact.api.runs import run
from fedpact.errors import InputError
from fedpact.events import Progress
from fedpact.files import Location
from fedpact.publisher.results import Run
from fedpact.publisher.run_folder import make_folder

STARTERS = Path(__file__).parent.parent / "starters"
DEMO = STARTERS / "demo.toml"


def init(folder: Location = ".") -> tuple[Path, ...]:
    """Write a commented scenario and its roster, to edit.

    Args:
        folder: Where to write them. It is made if it is missing, and no file in it is overwritten.

    Returns:
        The paths of the scenario and of the roster.

    Example:
        scenario, roster = fedpact.init("study")
        print(fedpact.plan(scenario).verdict)
    """
    paths = tuple(Path(folder) / name for name in ("scenario.toml", "owners.csv"))
    for path in paths:
        if path.exists():
            raise InputError(f"{path} exists already. Name another folder.")
    make_folder(Path(folder))
    for path in paths:
        path.write_bytes((STARTERS / path.name).read_bytes())
    return paths


@observed
def demo(out: Location = "fedpact-demo", *, progress: Progress | None = None) -> Run:
    """Run a built-in scenario on census records, offline: 500 rows and tuned trees, against a federation.

    Args:
        out: The run's folder.
        progress: Called with the name of each long task, its steps done and all its steps.

    Example:
        print(fedpact.demo("demo").accuracy)
    """
    return run(DEMO, out)
