"""Reach a run's owners through Flower: on their own machines, or as processes of this one."""

import os
import secrets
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
from fedpact.home import Home
from fedpact.identity import Identity
from fedpact.ledger.database import Ledger
from fedpact.offers.folders import OLD_KEYS, OWNERS, PUBLISHER, RUN, UNSIGNED, folder_name
from fedpact.offers.records import OfferTerms
from fedpact.offers.statements import publisher_in, write_results
from fedpact.owner import files
from fedpact.owner.account import Account
from fedpact.owner.engagement import Engagement
from fedpact.owner.peers import ConfirmedPeers
from fedpact.processes import child_process
from fedpact.publisher.results import Run
from fedpact.publisher.runner import Runner
from fedpact.scenario import Scenario

MOST_LOCAL_OWNERS = 32
_LOCAL = RoundLimits(timeout=3600, quorum=0.5)  # a process that dies is noticed at once
Check = Callable[[], None]


def deployed_runner(scenario: Scenario, folder: Path, home: Home) -> Runner:
    """The run of the deployment in `folder`. Its contracts must be signed ones, from this `home`."""
    files.read_file(folder / PUBLISHER / files.PUBLISHER, files.PublisherFile)
    if (terms := Ledger(folder / RUN).read().terms) is None:
        raise InputError(f"{folder / RUN} holds no contracts. Restore it from a copy, or deploy the bids again.")
    if terms.proof is None or terms.proof.offer.opened(OfferTerms).predates_homes:
        raise InputError(
            f"{folder} {OLD_KEYS if terms.proof else UNSIGNED}. Pay for the rounds that were given with `close()` on "
            f"{folder / RUN}. To train on, begin again with `offer()`."
        )
    publisher_in(home, terms.proof.offer)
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
def on_grid(nodes: Nodes, out: Path, home: Home | None) -> Iterator[Nodes]:
    """Wait for the owners, and send them their statements at the end. The publisher's `home` signs those."""
    nodes.gather()
    yield nodes
    with suppress(FedpactError):  # the run is whole, and its folder has the statements too
        nodes.send_statements(out, home)


def serve(
    scenario: Scenario,
    folder: Path,
    listen: str | None,
    limits: RoundLimits,
    report: Callable[[Scenario, Run], None],
    home: Home,
) -> Run:
    """Run a deployment's federation behind a SuperLink that is started for it. `report` writes the run's page."""
    runner, out = deployed_runner(scenario, folder, home), folder / RUN
    address, public = roster_keys(runner, folder)
    limits = limits.as_promised(scenario.publisher)

    @contextmanager
    def reach() -> Iterator[Nodes]:
        with (
            superlink(folder, public, listen or address) as (grid, check),
            on_grid(Nodes(grid, runner.contract, public, limits, check, out), out, home) as nodes,
        ):
            yield nodes

    result = runner.carry_out(reach(), report)
    write_results(folder, out, home)  # also for a run that was finished already
    return result


def local(runner: Runner) -> AbstractContextManager[Nodes]:
    """The engine that has a SuperLink and a process for each owner, all on this machine.

    It is a simulation: it plays every party, so nothing is signed, and each owner has a home that lasts only while
    it runs, with all of its peers confirmed.
    """
    if runner.proof:
        raise InputError(f"{runner.folder} holds contracts with real owners. Train it with `serve()`.")
    if len(runner.contract.names) > MOST_LOCAL_OWNERS or runner.job.scenario.cheats:
        raise runner.job.scenario.problem(
            f"the engine flower takes at most {MOST_LOCAL_OWNERS} owners, and no [cheats]. Use the simulation."
        )
    out, model = runner.folder, runner.job.model
    handovers = [LocalData(rows, model, runner.job.task.loss) for rows in runner.owners_rows()]

    @contextmanager
    def reach() -> Iterator[Nodes]:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
            address = f"{runtime.LOOPBACK}:{runtime.free_port()}"
            engagements = _simulated_owners(runner, folder, address)
            public = roster_keys(runner, folder)[1]
            owners = [stack.enter_context(_owner_process(*pair)) for pair in zip(engagements, handovers, strict=True)]
            grid, check_link = stack.enter_context(superlink(folder, public, address))

            def check() -> None:
                check_link()
                for process, engagement in zip(owners, engagements, strict=True):
                    _alive(process, engagement.name, engagement.folder / "owner.log")

            yield stack.enter_context(on_grid(Nodes(grid, runner.contract, public, _LOCAL, check, out), out, None))

    return reach()


def _simulated_owners(runner: Runner, folder: Path, address: str) -> list[Engagement]:
    """Their accounts are the run's, so that it resumes."""
    contract, federation = runner.contract, secrets.token_hex(16)
    homes = {name: Home(folder / OWNERS / folder_name(place, name)) for place, name in enumerate(contract.names)}
    public = {name: Identity.of(home).public_as(name) for name, home in homes.items()}
    paths = {name: home.folder("contract") for name, home in homes.items()}
    deployment.write_deployment(runner, folder, address, public, paths)
    for home in homes.values() if contract.training.secure else ():
        for peer in public.values():
            ConfirmedPeers(home).confirm(peer, peer.fingerprint)
    return [
        Engagement(
            home=homes[owner.name],
            folder=paths[owner.name],
            federation=federation,
            training=contract.training,
            contract=owner,
            metadata=runner.metadata,
            address=address,
            peers=tuple(public.values()) if contract.training.secure else (),
            account=Account(Home(runner.folder.absolute() / "accounts" / homes[owner.name].path.name)),
        )
        for owner in contract.owners
    ]


@contextmanager
def _owner_process(engagement: Engagement, data: LocalData) -> Iterator["subprocess.Popen[bytes]"]:
    handover = engagement.folder / "handover"
    handover.write_bytes(cloudpickle.dumps((engagement, data)))
    environment = {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    environment["FEDPACT_HOME"] = str(engagement.home.path)
    with child_process(
        "fedpact.flower.node:local_owner", [handover], engagement.folder / "owner.log", environment
    ) as process:
        yield process
