"""Reach a run's owners through Flower: on their own machines, or as processes of this one."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

import cloudpickle
from flwr.serverapp import Grid

from fedpact.errors import FedpactError, InputError
from fedpact.flower import deployment, keys, runtime
from fedpact.flower.client import LocalData
from fedpact.flower.gate import gate
from fedpact.flower.grid import Nodes, RoundLimits
from fedpact.identity import Identity
from fedpact.ledger.database import Ledger
from fedpact.offers.folders import KEYS, OWNERS, PUBLISHER, RUN, UNSIGNED, folder_name
from fedpact.offers.statements import write_results
from fedpact.owner import files
from fedpact.processes import child_process
from fedpact.publisher.results import Run
from fedpact.publisher.runner import Runner
from fedpact.scenario import Scenario

MOST_LOCAL_OWNERS = 32
_LOCAL = RoundLimits(timeout=3600, quorum=0.5)  # a process that dies is noticed at once
Check = Callable[[], None]


def deployed_runner(scenario: Scenario, folder: Path) -> Runner:
    """The run of the deployment in `folder`. Its contracts must be signed ones."""
    files.read_file(folder / PUBLISHER / files.PUBLISHER, files.PublisherFile)
    if (terms := Ledger(folder / RUN).read().terms) is None:
        raise InputError(f"{folder / RUN} holds no contracts. Restore it from a copy, or deploy the bids again.")
    if terms.proof is None:
        raise InputError(
            f"{folder} {UNSIGNED}. Pay for the rounds that were given with `close()` on {folder / RUN}. To train on, "
            "begin again with `offer()`."
        )
    return Runner(scenario, folder / RUN)


def roster_keys(runner: Runner, folder: Path) -> tuple[str, dict[str, bytes]]:
    """A deployment's address, and the key of each owner who takes part."""
    path = folder / PUBLISHER / files.PUBLISHER
    stated = files.read_file(path, files.PublisherFile)
    return stated.address, {
        name: keys.flower_form(f"{name} in {path}", stated.keys.get(name, "")) for name in runner.contract.names
    }


def _alive(process: "subprocess.Popen[bytes]", name: str, log: Path) -> None:
    if process.poll():
        last = "\n".join(log.read_text(encoding="utf-8", errors="replace").splitlines()[-8:])
        raise FedpactError(f"{name} has stopped. The same command resumes. Its last words were:\n{last}")


@contextmanager
def superlink(folder: Path, public: Mapping[str, bytes], listen: str) -> Iterator[tuple[Grid, Check]]:
    """A SuperLink with TLS that admits the `public` keys alone, with a run on it."""
    runtime.keep_loopback_from_proxies()
    kept, port = folder / PUBLISHER, runtime.free_port()
    arguments = ["--host", runtime.LOOPBACK, "--port", port, "--isolation", "process", "--enable-supernode-auth"]
    arguments += ["--ssl-certfile", kept / keys.CERTIFICATE, "--ssl-ca-certfile", kept / keys.CERTIFICATE]
    arguments += ["--ssl-keyfile", kept / keys.TLS_KEY]
    environment = {"FLWR_HOME": str(kept / ".flwr"), "FLWR_LOG_LEVEL": "WARNING"}
    with child_process("flower-superlink", arguments, kept / "superlink.log", environment) as process:

        def check() -> None:
            _alive(process, "The SuperLink", kept / "superlink.log")

        while not runtime.listens(port):
            check()
            time.sleep(runtime.POLL)
        certificate = (kept / keys.CERTIFICATE).read_bytes()
        with runtime.started_run(port, certificate, folder / deployment.APP, public) as grid, gate(listen, kept, port):
            yield grid, check


@contextmanager
def on_grid(nodes: Nodes, out: Path) -> Iterator[Nodes]:
    """Wait for the owners, and send them their statements at the end."""
    nodes.gather()
    yield nodes
    with suppress(FedpactError):  # the run is whole, and its folder has the statements too
        nodes.send_statements(out)


def serve(
    scenario: Scenario, folder: Path, listen: str | None, limits: RoundLimits, report: Callable[[Scenario, Run], None]
) -> Run:
    """Run a deployment's federation behind a SuperLink that is started for it. `report` writes the run's page."""
    runner, out = deployed_runner(scenario, folder), folder / RUN
    address, public = roster_keys(runner, folder)

    @contextmanager
    def reach() -> Iterator[Nodes]:
        with (
            superlink(folder, public, listen or address) as (grid, check),
            on_grid(Nodes(grid, runner.contract, public, limits, check, out), out) as nodes,
        ):
            yield nodes

    result = runner.carry_out(reach(), report)
    write_results(folder, out)  # also for a run that was finished already
    return result


def local(runner: Runner) -> AbstractContextManager[Nodes]:
    """The engine that has a SuperLink and a process for each owner, all on this machine.

    It is a simulation: it plays every party, so nothing is signed, and its owners' keys last only while it runs.
    """
    if runner.proof:
        raise InputError(f"{runner.folder} holds contracts with real owners. Train it with `serve()`.")
    if len(runner.contract.names) > MOST_LOCAL_OWNERS or runner.job.scenario.cheats:
        raise runner.job.scenario.problem(
            f"the engine flower takes at most {MOST_LOCAL_OWNERS} owners, and no [cheats]. Use the simulation."
        )
    out, model = runner.folder, runner.job.model
    handovers = [
        LocalData(runner.contract.training, rows, model, runner.job.task.loss) for rows in runner.owners_rows()
    ]

    @contextmanager
    def reach() -> Iterator[Nodes]:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
            address = f"{runtime.LOOPBACK}:{runtime.free_port()}"
            seats = _simulated_seats(runner.contract.names, folder, out.absolute() / "accounts")
            paths = list(deployment.write_deployment(runner, folder, address, seats).values())
            public = roster_keys(runner, folder)[1]
            owners = [stack.enter_context(_owner_process(*pair)) for pair in zip(paths, handovers, strict=True)]
            grid, check_link = stack.enter_context(superlink(folder, public, address))

            def check() -> None:
                check_link()
                for process, name, path in zip(owners, runner.contract.names, paths, strict=True):
                    _alive(process, name, path.with_name("owner.log"))

            yield stack.enter_context(on_grid(Nodes(grid, runner.contract, public, _LOCAL, check, out), out))

    return reach()


def _simulated_seats(names: list[str], folder: Path, accounts: Path) -> dict[str, deployment.Seat]:
    seats = {}
    for place, name in enumerate(names):
        path = folder / OWNERS / folder_name(place, name)
        public = Identity.create(path / KEYS, name).public
        seats[name] = deployment.Seat(path, public, account=accounts / f"{path.name}.sqlite")
    return seats


@contextmanager
def _owner_process(path: Path, data: LocalData) -> Iterator["subprocess.Popen[bytes]"]:
    handover = path.with_name("handover")
    handover.write_bytes(cloudpickle.dumps(data))
    environment = {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with child_process(
        "fedpact.flower.node:local_owner", [path, handover], path.with_name("owner.log"), environment
    ) as process:
        yield process
