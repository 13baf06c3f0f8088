"""Write what a publisher and its owners need to run a plan on separate machines."""

import secrets
from dataclasses import asdict
from importlib.resources import files as package_files
from pathlib import Path

import jinja2
import tomli_w

from fedpact.basics import Progress
from fedpact.errors import InputError
from fedpact.flower import keys
from fedpact.owner import files
from fedpact.running.results import Deployment
from fedpact.running.runner import Runner
from fedpact.scenario import Scenario
from fedpact.settlement.statements import file_name

PUBLISHER, OWNERS, APP, RUN = "publisher", "owners", "app", "run"


def deploy(scenario: Scenario, folder: Path, address: str, progress: Progress) -> Deployment:
    """The terms go into the ledger at once, so the run keeps to what the owners' files say."""
    files.split_address(address)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty. Name a new folder.")
    runner = Runner(scenario, folder / RUN, progress)
    with runner.recording():
        paths = write_deployment(runner, folder, address)
    return Deployment(plan=runner.plan, folder=folder, owners=dict(zip(runner.contract.names, paths, strict=True)))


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


def write_deployment(runner: Runner, folder: Path, address: str, accounts: Path = Path()) -> list[Path]:
    """Returns each owner's file. `accounts` is where their accounts go, if not beside their data."""
    card, training, section = runner.training.task.card, runner.contract.training, runner.job.scenario.training
    own_model = section.model if isinstance(section.model, str) else "my_module:build"
    public, paths = {}, []
    (folder / PUBLISHER).mkdir(parents=True)
    keys.write_certificate(folder / PUBLISHER, files.split_address(address)[0])
    for place, owner in enumerate(runner.contract.owners):
        rule = training.local(owner.noise)
        own = folder / OWNERS / Path(file_name(place, owner.name)).stem
        own.mkdir(parents=True)
        public[owner.name] = keys.write_node_key(own)
        (own / keys.CERTIFICATE).write_bytes((folder / PUBLISHER / keys.CERTIFICATE).read_bytes())
        (own / files.CARD).write_text(card.model_dump_json(indent=1), encoding="utf-8")
        # A hair above the tier's ε, since the accountant's last digits vary with the machine.
        tier_limit = rule.noise and float(f"{rule.noise.epsilon(training.planned_rounds) * 1.00001:.6g}")
        text = _render(
            "owner.toml.jinja",
            owner=owner,
            rounds=training.planned_rounds,
            address=address,
            data="data.csv" if card.encoder.columns else "data.npz",
            account=str(accounts / f"{own.name}.sqlite") if accounts.name else None,
            contract=None if accounts.name else secrets.token_hex(8),
            max_epsilon=owner.max_epsilon or tier_limit,
            rule=asdict(rule),
            model=None if card.builtin else own_model,
            decimal=section.decimal,
            label_column=section.label_column,
            seed=training.seed,
        )
        (own / files.OWNER).write_text(text, encoding="utf-8")
        paths.append(own / files.OWNER)
    settings = tomli_w.dumps({"format": files.PUBLISHER_FORMAT, "address": address, "keys": public})
    (folder / PUBLISHER / files.PUBLISHER).write_text(settings, encoding="utf-8")
    write_app(folder / APP)
    return paths
