"""Keep a scenario with a copy of all that it reads, so that no later edit changes a job."""

import shutil
from pathlib import Path
from typing import Any

import tomli_w

from fedpact.errors import suggest
from fedpact.files import write_whole
from fedpact.offers.code import gathered
from fedpact.scenario import Scenario, load
from fedpact.scenario.fields import stated_keys
from fedpact.tables import plain_name

_A_DAY = 86_400
_AT_A_HUB = {"bid_within_seconds": 7 * _A_DAY, "accept_within_seconds": 3 * _A_DAY, "fewest_owners": 1}
_CODE = (("training", "model"), ("training", "loss"), ("market", "solver"))


def for_members(scenario: Scenario, members: list[str], invited: list[str]) -> Scenario:
    """With the hub's `members` as its owners, and with its deadlines. It may also name some who are only `invited`."""
    if (market := scenario.market) is None:
        raise scenario.problem("a hub asks its members by name. Add a [market], with members or owners.")
    known = {plain_name(name): name for name in (*invited, *members)}
    owners = stated_keys(market.owners) or []
    for owner in owners:
        if plain_name(owner["name"]) not in known:
            mend = suggest(owner["name"], known.values()) if known else ""
            raise scenario.problem(f"{owner['name']!r} is no member. Invite it with `invite()`. {mend}".strip())
        owner["name"] = known[plain_name(owner["name"])]
    if market.members:
        listed = {owner["name"] for owner in owners}
        owners += [{"name": name} | stated_keys(market.members) for name in members if name not in listed]
    if not owners:
        raise scenario.problem("the hub has no members yet. Invite owners with `invite()`, and wait until they join.")
    unstated = {key: value for key, value in _AT_A_HUB.items() if not getattr(scenario.publisher, key, None)}
    changes = {f"publisher.{key}": value for key, value in unstated.items()}
    return load(scenario, {"market.owners": owners, "market.members": None} | changes)


def keep_scenario(scenario: Scenario, file: Path) -> None:
    """Write it as that TOML `file`, beside its data and code. Its paths are relative, so the folder may move."""
    keys = stated_keys(scenario) | {"format": scenario.format}
    for section, key in _CODE:
        given = keys.get(section, {}).get(key)
        if callable(given) or (isinstance(given, str) and _lies_beside(given, scenario.folder)):
            keys[section][key], sources = gathered(given, f"{section}.{key}", scenario.folder)
            for name, source in sources.items():
                write_whole(file.parent / name, source)
    training, calibration = keys.get("training", {}), keys.get("calibration", {})
    for key in ("features", "tokenizer"):
        if training.get(key) and Path(training[key]).is_absolute():
            training[key] = Path(training[key])
    if training.get("data_dir"):  # a public data set, which does not change
        training["data_dir"] = str(training["data_dir"])
    if calibration.get("file") and not calibration["file"].exists():
        del calibration["file"]
    write_whole(file, tomli_w.dumps(_Copier(scenario, file.parent).plain(keys, "")).encode())


def _lies_beside(reference: str, folder: Path) -> bool:
    module, colon, _ = reference.partition(":")
    stem = module.removesuffix(".py").replace(".", "/")
    return bool(colon) and any((folder / name).is_file() for name in (f"{stem}.py", f"{stem}/__init__.py"))


class _Copier:
    def __init__(self, scenario: Scenario, folder: Path) -> None:
        self._scenario, self._folder, self._count = scenario, folder, 0

    def plain(self, value: Any, key: str) -> Any:
        """As TOML holds it, with a copy for each path."""
        if isinstance(value, dict):
            given = ((name, inner) for name, inner in value.items() if inner is not None)
            return {name: self.plain(inner, f"{key}.{name}".lstrip(".")) for name, inner in given}
        if isinstance(value, list | tuple):
            return [self.plain(inner, key) for inner in value]
        if isinstance(value, Path):
            return self._copy(value, key)
        if isinstance(value, str | int | float):
            return value
        raise self._scenario.problem(
            f"{key} is an object in Python, which a hub cannot keep through a restart. Name a file or a score instead."
        )

    def _copy(self, path: Path, key: str) -> str:
        if not path.exists():
            raise self._scenario.problem(f"{key} is {path}, which does not exist. Check that path.")
        if self._folder.resolve().is_relative_to(path.resolve()):
            raise self._scenario.problem(f"{key} is {path}, which holds your home too. Give the data its own folder.")
        self._count += 1
        (copy := self._folder / str(self._count) / path.name).parent.mkdir(parents=True)
        if path.is_dir():
            shutil.copytree(path, copy)
        else:
            shutil.copyfile(path, copy)
        return copy.relative_to(self._folder).as_posix()
