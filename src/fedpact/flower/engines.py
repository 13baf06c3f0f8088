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
import numpy as np
from flwr.serverapp import Grid

from fedpact.errors import FedpactError
from fedpact.flower import deployment, keys, runtime
from fedpact.flower.client import LocalData
from fedpact.flower.gate import gate
from fedpact.flower.grid import Nodes, RoundLimits
from fedpact.identity.keys import make_keys, read_public_keys
from fedpact.offers.folders import PUBLISHER
from fedpact.offers.statements import write_results
from fedpact.owner import files
from fedpact.processes import child_process
from fedpact.publisher.results import Run
from fedpact.publisher.runner import Runner
from fedpact.report.run import write_report
from fedpact.scenario import Scenario

MOST_LOCAL_OWNERS = 32
_LOCAL = RoundLimits(timeout=3600, quorum=0.5)  # a process that dies is noticed at once
Check = Callable[[], None]


def roster_keys(runner: Runner, folder: Path) -> tuple[str, dict[str, bytes]]:
    """A deployment's address, and the key of each owner who takes part."""
    if runner.job.scenario.cheats:
        raise runner.job.scenario.problem("has [cheats], which only a simulation can play. Remove them.")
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
    own, port = folder / PUBLISHER, runtime.free_port()
    arguments = ["--host", runtime.LOOPBACK, "--port", port, "--isolation", "process", "--enable-supernode-auth"]
    arguments += ["--ssl-certfile", own / keys.CERTIFICATE, "--ssl-ca-certfile", own / keys.CERTIFICATE]
    arguments += ["--ssl-keyfile", own / keys.TLS_KEY]
    environment = {"FLWR_HOME": str(own / ".flwr"), "FLWR_LOG_LEVEL": "WARNING"}
    with child_process("flower-superlink", arguments, own / "superlink.log", environment) as process:

        def check() -> None:
            _alive(process, "The SuperLink", own / "superlink.log")

        while not runtime.listens(port):
            check()
            time.sleep(runtime.POLL)
        certificate = (own / keys.CERTIFICATE).read_bytes()
        with runtime.started_run(port, certificate, folder / deployment.APP, public) as grid, gate(listen, own, port):
            yield grid, check


@contextmanager
def on_grid(nodes: Nodes, out: Path) -> Iterator[Nodes]:
    """Wait for the owners, and send them their statements at the end."""
    nodes.gather()
    yield nodes
    with suppress(FedpactError):  # the run is whole, and its folder has the statements too
        nodes.send_statements(out)


def serve(scenario: Scenario, folder: Path, listen: str | None, timeout: float, quorum: float) -> Run:
    """Run a deployment's federation behind a SuperLink of its own."""
    limits, out = RoundLimits(timeout, quorum), folder / deployment.RUN
    files.read_file(folder / PUBLISHER / files.PUBLISHER, files.PublisherFile)
    runner = Runner(scenario, out)
    address, public = roster_keys(runner, folder)

    @contextmanager
    def reach() -> Iterator[Nodes]:
        with (
            superlink(folder, public, listen or address) as (grid, check),
            on_grid(Nodes(grid, runner.contract, public, limits, check, out), out) as nodes,
        ):
            yield nodes

    result = runner.carry_out(reach(), write_report)
    if runner.proof:  # also for a run that was finished already
        write_results(folder, out)
    return result


def local(runner: Runner) -> AbstractContextManager[Nodes]:
    """The engine that has a SuperLink and a process for each owner, all on this machine."""
    if len(runner.contract.names) > MOST_LOCAL_OWNERS or runner.job.scenario.cheats:
        raise runner.job.scenario.problem(
            f"the engine flower takes at most {MOST_LOCAL_OWNERS} owners, and no [cheats]. Use the simulation."
        )
    out, model = runner.folder, runner.job.model
    with runner.job.naming_errors():
        examples, sizes = runner.training.task.owned(runner.contract.owners, runner.contract.training.seed)
    handovers = [
        LocalData(runner.contract.training, examples.take(rows), model, runner.job.task.loss)
        for rows in np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    ]

    @contextmanager
    def reach() -> Iterator[Nodes]:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
            address = f"{runtime.LOOPBACK}:{runtime.free_port()}"
            made = [make_keys(name, folder / "keys" / str(i)) for i, name in enumerate(runner.contract.names)]
            sent = read_public_keys([own.public for own in made])
            paths = deployment.write_deployment(runner, folder, address, sent, out.absolute() / "accounts")
            public = roster_keys(runner, folder)[1]
            owners = [
                stack.enter_context(_owner_process(path, data, own.public.parent))
                for path, data, own in zip(paths, handovers, made, strict=True)
            ]
            grid, check_link = stack.enter_context(superlink(folder, public, address))

            def check() -> None:
                check_link()
                for process, name, path in zip(owners, runner.contract.names, paths, strict=True):
                    _alive(process, name, path.with_name("owner.log"))

            yield stack.enter_context(on_grid(Nodes(grid, runner.contract, public, _LOCAL, check, out), out))

    return reach()


@contextmanager
def _owner_process(path: Path, data: LocalData, key_folder: Path) -> Iterator["subprocess.Popen[bytes]"]:
    handover = path.with_name("handover")
    handover.write_bytes(cloudpickle.dumps(data))
    environment = {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with child_process(
        "fedpact.flower.node:local_owner", [path, handover, key_folder], path.with_name("owner.log"), environment
    ) as process:
        yield process
