"""Reach a run's owners through Flower: on their own machines, or as processes of this one."""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

import cloudpickle

from fedpact.errors import FedpactError, InputError
from fedpact.flower import deployment, keys, runtime
from fedpact.flower.client import LocalData
from fedpact.flower.grid import CancelledError, Nodes, RoundLimits
from fedpact.flower.link import SuperLink, open_link
from fedpact.full_disks import naming_a_full_disk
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
from fedpact.tables import read_bytes

MOST_LOCAL_OWNERS = 32
_LOCAL = RoundLimits(timeout=3600, quorum=0.5)  # a process that dies is noticed at once
_TO_START = 60  # seconds that owners who are started by hand have at least
Report = Callable[[Scenario, Run], None]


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


def roster_keys(runner: Runner, folder: Path) -> dict[str, bytes]:
    """The key of each owner who takes part in the deployment in `folder`."""
    path = folder / PUBLISHER / files.PUBLISHER
    stated = files.read_file(path, files.PublisherFile).keys
    return {name: keys.flower_form(f"{name} in {path}", stated.get(name, "")) for name in runner.contract.names}


def _alive(process: "subprocess.Popen[bytes]", name: str, log: Path) -> None:
    if process.poll():
        last = "\n".join(log.read_text(encoding="utf-8", errors="replace").splitlines()[-8:])
        raise FedpactError(f"{name} has stopped. The same command resumes. Its last words were:\n{last}")


@contextmanager
def _own_link(
    folder: Path, listen: str | None = None, certificate: Path | None = None, key: Path | None = None
) -> Iterator[SuperLink]:
    """A link for the deployment in `folder` alone."""
    kept = folder / PUBLISHER
    stated = files.read_file(kept / files.PUBLISHER, files.PublisherFile)
    host = files.split_address(stated.address)[0]
    tls = keys.tls_for(kept, host, certificate, key, read_bytes(kept / keys.CERTIFICATE))
    with open_link(tls, listen or stated.address, stated.keys.values()) as link:
        yield link


@contextmanager
def on_grid(nodes: Nodes, runner: Runner, home: Home | None) -> Iterator[Nodes]:
    """Wait for the owners, and send them their statements at the end. The publisher's `home` signs those."""
    nodes.gather(_TO_START, runner.job.scenario.publisher if home else None)
    yield nodes
    with suppress(FedpactError):  # the run is whole, and its folder has the statements too
        nodes.send_statements(runner.folder, home)


def serve(
    scenario: Scenario,
    folder: Path,
    listen: str | None,
    limits: RoundLimits,
    report: Report,
    home: Home,
    certificate: Path | None = None,
    key: Path | None = None,
) -> Run:
    """Run a deployment's federation on a link that is opened for it. `report` writes the run's page."""
    runner, out = deployed_runner(scenario, folder, home), folder / RUN
    public, limits = roster_keys(runner, folder), limits.as_promised(scenario.publisher)

    @contextmanager
    def reach() -> Iterator[Nodes]:
        assert runner.proof
        with _own_link(folder, listen, certificate, key) as link:
            nodes = Nodes(link.channel(runner.proof.offer.sha256), runner.contract, public, limits, lambda: None, out)
            with on_grid(nodes, runner, home):
                yield nodes

    return _carried_out(runner, reach(), report, home)


def serve_on(
    link: SuperLink,
    job: str,
    scenario: Scenario,
    folder: Path,
    limits: RoundLimits,
    report: Report,
    home: Home,
    *,
    declined: Callable[[], Collection[str]] = tuple,
    cancelled: Callable[[], bool] = bool,
) -> Run:
    """Run the deployment in `folder` as one `job` of a standing `link`. Its statements are written, and not sent.

    The owners that `declined` names are not waited for. Once it is `cancelled`, it raises `CancelledError`.
    """
    runner = deployed_runner(scenario, folder, home)
    public, limits = roster_keys(runner, folder), limits.as_promised(scenario.publisher)

    def check() -> None:
        if cancelled() or link.is_closed:
            raise CancelledError("The run was stopped. Its finished rounds are kept.")

    @contextmanager
    def reach() -> Iterator[Nodes]:
        nodes = Nodes(link.channel(job), runner.contract, public, limits, check, runner.folder, declined)
        nodes.gather()
        yield nodes

    return _carried_out(runner, reach(), report, home)


def _carried_out(runner: Runner, engine: AbstractContextManager[Nodes], report: Report, home: Home) -> Run:
    result = runner.carry_out(engine, report)
    with naming_a_full_disk(runner.folder, "The same command then writes the statements."):
        write_results(runner.folder.parent, runner.folder, home)  # also for a run that was finished already
    return result


def local(runner: Runner) -> AbstractContextManager[Nodes]:
    """The engine that has a process for each owner, all on this machine.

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
            link = stack.enter_context(_own_link(folder))
            owners = [stack.enter_context(_owner_process(*pair)) for pair in zip(engagements, handovers, strict=True)]

            def check() -> None:
                for process, engagement in zip(owners, engagements, strict=True):
                    _alive(process, engagement.name, engagement.folder / "owner.log")

            channel, public = link.channel(engagements[0].federation), roster_keys(runner, folder)
            yield stack.enter_context(
                on_grid(Nodes(channel, runner.contract, public, _LOCAL, check, out), runner, None)
            )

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
