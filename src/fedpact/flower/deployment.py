"""Write what a publisher and its owners need to run a contract on separate machines."""

import secrets
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from importlib.resources import files as package_files
from pathlib import Path

import jinja2
import tomli_w

from fedpact.flower import keys
from fedpact.identity.keys import PublicKeys
from fedpact.offers.folders import KEYS, PUBLISHER
from fedpact.owner import files
from fedpact.publisher.offer import model_code
from fedpact.publisher.runner import Runner

APP = "app"


@dataclass(frozen=True)
class Seat:
    """One owner's place in a deployment."""

    folder: Path
    """Where its files are written."""
    keys: PublicKeys
    contract_id: str | None = None
    """The contract's name in the owner's privacy account."""
    account: Path | None = None
    """In place of that, for a simulated owner: an account for this run alone."""


def _render(name: str, **values: object) -> str:
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    environment.filters["toml"] = lambda value: tomli_w.dumps({"v": value}).removeprefix("v = ").rstrip()
    return environment.from_string((package_files(__package__) / name).read_text(encoding="utf-8")).render(values)


def write_app(folder: Path) -> None:
    """A Flower app with fedpact's server and client, for an installation of the user's own."""
    folder.mkdir(parents=True)
    (folder / "pyproject.toml").write_text(_render("app.toml.jinja"), encoding="utf-8")
    (folder / "fedpact_app.py").write_text(
        "from fedpact.flower import apps\n\nserver = apps.server\nclient = apps.client\n"
    )


def write_deployment(runner: Runner, folder: Path, address: str, seats: Mapping[str, Seat]) -> dict[str, Path]:
    """Write the publisher's files into `folder`, and each owner's at its seat. Returns the owners' `owner.toml`."""
    card, training, section = runner.card, runner.contract.training, runner.job.scenario.training
    peers = [seats[name].keys for name in runner.contract.names]
    paths, federation = {}, secrets.token_hex(16)
    (folder / PUBLISHER).mkdir(parents=True)
    keys.write_certificate(folder / PUBLISHER, files.split_address(address)[0])
    for owner in runner.contract.owners:
        seat, rule = seats[owner.name], training.local(owner.noise)
        seat.folder.mkdir(parents=True, exist_ok=True)
        (seat.folder / keys.CERTIFICATE).write_bytes((folder / PUBLISHER / keys.CERTIFICATE).read_bytes())
        (seat.folder / files.CARD).write_text(card.model_dump_json(indent=1), encoding="utf-8")
        text = _render(
            "owner.toml.jinja",
            owner=owner,
            rounds=training.planned_rounds,
            address=address,
            data="data.csv" if card.encoder.columns else "images" if card.encoder.extractor else "data.npz",
            account=seat.account and str(seat.account),
            contract=seat.contract_id,
            # A hair above the tier's ε, since the accountant's last digits vary with the machine.
            max_epsilon=rule.noise and float(f"{rule.noise.epsilon(training.planned_releases) * 1.00001:.6g}"),
            rule=asdict(rule),
            model=model_code(runner.job),
            loss=section.loss_reference,
            decimal=section.decimal,
            label_column=section.label_column,
            seed=training.seed,
            keys=KEYS,
            secure=training.secure,
            extra_releases=training.most_releases - training.planned_rounds,
            federation=federation,
            peers=peers,
        )
        paths[owner.name] = seat.folder / files.OWNER
        paths[owner.name].write_text(text, encoding="utf-8")
    nodes = {peer.name: peer.node for peer in peers}
    settings = tomli_w.dumps({"format": files.PUBLISHER_FORMAT, "address": address, "keys": nodes})
    (folder / PUBLISHER / files.PUBLISHER).write_text(settings, encoding="utf-8")
    write_app(folder / APP)
    return paths
