"""Write what a publisher and its owners need to run a plan on separate machines."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.resources import files as package_files
from pathlib import Path

import jinja2
import tomli_w

from fedpact.contract import Contract
from fedpact.data.dictionary import DICTIONARY, dictionary_of
from fedpact.errors import InputError
from fedpact.flower import keys
from fedpact.identity.keys import PUBLIC, PublicKeys, read_public_keys, write_node_key
from fedpact.offers.folders import KEYS, OWNERS, PUBLISHER, folder_name
from fedpact.owner import files
from fedpact.publisher.deployment import Deployment
from fedpact.publisher.run_folder import refuse_used_folder
from fedpact.publisher.runner import Runner
from fedpact.scenario import Scenario

APP, RUN = "app", "run"


def deploy(scenario: Scenario, folder: Path, address: str, key_files: Sequence[Path]) -> Deployment:
    """The terms go into the ledger at once, so the run keeps to what the owners' files say."""
    files.split_address(address)
    refuse_used_folder(folder)
    sent = read_public_keys(key_files)
    runner = Runner(scenario, folder / RUN)
    _check_keys(runner.contract, sent, required=bool(key_files or runner.contract.training.secure))
    with runner.recording():
        paths = write_deployment(runner, folder, address, sent)
    return Deployment(plan=runner.plan, folder=folder, owners=dict(zip(runner.contract.names, paths, strict=True)))


def _check_keys(contract: Contract, sent: Mapping[str, PublicKeys], *, required: bool) -> None:
    if required and (missing := [name for name in contract.names if name not in sent]):
        strangers = [name for name in sent if name not in {*contract.names, *contract.outsiders.values()}]
        slip = f" There are keys for {strangers[0]!r}, who is not in the roster." if strangers else ""
        raise InputError(
            f"There are no public keys for {', '.join(missing[:10])}.{slip} Each owner runs `fedpact keys NAME --out "
            f"FOLDER`, and sends you its {PUBLIC}. Give those files with --keys."
        )
    for name, own in sent.items():
        keys.flower_form(name, own.node)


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


def write_deployment(
    runner: Runner,
    folder: Path,
    address: str,
    sent: Mapping[str, PublicKeys],
    accounts: Path = Path(),
    invited: Mapping[str, tuple[str, str]] | None = None,
) -> list[Path]:
    """Returns each owner's file. `accounts` is where their accounts go, if not beside their data.

    Where owners have `sent` no keys, each one's node key is made here. Owners who were `invited` by an offer
    already have a folder's name and a contract's ID.
    """
    card, training, section = runner.card, runner.contract.training, runner.job.scenario.training
    dictionary = dictionary_of(runner.job.dataset, section.label_column, section.decimal)
    public, paths, federation = {}, [], secrets.token_hex(16)
    (folder / PUBLISHER).mkdir(parents=True)
    keys.write_certificate(folder / PUBLISHER, files.split_address(address)[0])
    for place, owner in enumerate(runner.contract.owners):
        rule = training.local(owner.noise)
        name, contract_id = invited[owner.name] if invited else (folder_name(place, owner.name), secrets.token_hex(8))
        own = folder / OWNERS / name
        own.mkdir(parents=True)
        public[owner.name] = sent[owner.name].node if sent else write_node_key(own)
        (own / keys.CERTIFICATE).write_bytes((folder / PUBLISHER / keys.CERTIFICATE).read_bytes())
        (own / files.CARD).write_text(card.model_dump_json(indent=1), encoding="utf-8")
        (own / DICTIONARY).write_text(dictionary.model_dump_json(indent=1), encoding="utf-8")
        # A hair above the tier's ε, since the accountant's last digits vary with the machine.
        tier_limit = rule.noise and float(f"{rule.noise.epsilon(training.planned_releases) * 1.00001:.6g}")
        text = _render(
            "owner.toml.jinja",
            owner=owner,
            rounds=training.planned_rounds,
            address=address,
            data="data.csv" if card.encoder.columns else "images" if card.encoder.extractor else "data.npz",
            account=str(accounts / f"{own.name}.sqlite") if accounts.name else None,
            contract=None if accounts.name else contract_id,
            max_epsilon=tier_limit if invited else owner.max_epsilon or tier_limit,
            rule=asdict(rule),
            model=None if card.builtin else section.model_reference,
            loss=section.loss_reference,
            decimal=section.decimal,
            label_column=section.label_column,
            seed=training.seed,
            own_keys=bool(sent) and not invited,
            keys=KEYS if invited else None,
            secure=training.secure,
            federation=federation,
            peers=[sent[name] for name in runner.contract.names if training.secure],
        )
        (own / files.OWNER).write_text(text, encoding="utf-8")
        paths.append(own / files.OWNER)
    settings = tomli_w.dumps({"format": files.PUBLISHER_FORMAT, "address": address, "keys": public})
    (folder / PUBLISHER / files.PUBLISHER).write_text(settings, encoding="utf-8")
    write_app(folder / APP)
    return paths
