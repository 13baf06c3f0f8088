"""What a program can rely on in fedpact, as plain values.

`tests/released/*.json` hold these values for the first release, and are never made again.
"""

import dataclasses
import importlib
import inspect
import runpy
import tempfile
from pathlib import Path

import numpy as np
import typer
from pydantic import BaseModel

import fedpact
from fedpact.cli.commands import app
from fedpact.scenario.schema import json_schema

RELEASED = Path(__file__).parent / "released"
MODULES = ("fedpact", "fedpact.market", "fedpact.evolution", "fedpact.privacy", "fedpact.workers", "fedpact.flower")
OTHER_NAMES = {"fedpact.workers.environment": ["WorkersEnv"], "fedpact.workers.deviation": ["deviation_gain"]}


def public_objects():
    names = {module: importlib.import_module(module).__all__ for module in MODULES} | OTHER_NAMES
    for module, listed in names.items():
        for name in listed:
            yield f"{module}.{name}", getattr(importlib.import_module(module), name)


def parameters(function):
    def default(value):
        return "required" if value is inspect.Parameter.empty else getattr(value, "__name__", repr(value))

    return [[p.name, p.kind.name, default(p.default)] for p in inspect.signature(function).parameters.values()]


def signatures():
    """Each public function's, class's and method's parameters. Anything else has an empty list."""
    found = {}
    for name, value in public_objects():
        found[name] = parameters(value) if inspect.isfunction(value) else []
        if not inspect.isclass(value):
            continue
        if not issubclass(value, BaseModel | Exception):
            found[name] = parameters(value)
        if dataclasses.is_dataclass(value):
            found |= {f"{name}.{field.name}": [] for field in dataclasses.fields(value)}
        for base in reversed(value.__mro__):
            for key in vars(base) if base.__module__.startswith("fedpact") else ():
                if not key.startswith(("_", "model_")):
                    member = getattr(value, key)
                    found[f"{name}.{key}"] = parameters(member) if callable(member) else []
    return found


def leaves(schema, definitions, path=""):
    """Every dotted key under a JSON Schema, with its default."""
    if "$ref" in schema:
        yield from leaves(definitions[schema["$ref"].split("/")[-1]], definitions, path)
    for inner in (*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")):
        if isinstance(inner, dict):
            yield from leaves(inner, definitions, path)
    for key, inner in schema.get("properties", {}).items():
        yield path + key, inner.get("default")
        yield from leaves(inner, definitions, f"{path}{key}.")


def json_keys():
    found = {}
    for name, value in public_objects():
        if inspect.isclass(value) and issubclass(value, BaseModel) and value is not fedpact.Scenario:
            schema = value.model_json_schema(mode="serialization")
            found[name] = sorted(dict(leaves(schema, schema.get("$defs", {}))))
    return found


def scenario_keys():
    schema = json_schema()
    return dict(leaves(schema, schema["$defs"]))


def commands():
    return {
        name: {p.opts[0]: [p.param_type_name, p.required, str(p.default)] for p in command.params}
        for name, command in typer.main.get_command(app).commands.items()
    }


def cases():
    """Scenarios of the first release, each with whether it is also run."""
    examples, starters = RELEASED / "examples", RELEASED / "starters"
    features = np.random.default_rng(0).normal(size=(9000, 4))
    quick = {"training.dataset": (features, features[:, 0] > 0), "training.model": "linear", "payments.audit": "off"}
    short = quick | {"training.rounds": 2}
    demo, market = starters / "demo.toml", examples / "market.toml"
    for name in ("p1-fig5", "p1-fig5-corrected", "p1-fig6", "p1-fig7", "p1-fig8"):
        yield name, examples / f"{name}.toml", {}, False
    yield "privacy", examples / "privacy.toml", short | {"training.samples_per_owner": 5}, True
    yield "consortium", examples / "consortium.toml", quick, True
    yield "crowd", examples / "crowd.toml", short, True
    yield "crowd by ASOSA", examples / "crowd.toml", {"market.solver": "asosa"}, False
    yield "market", market, short | {"cheats.East": "drop-out"}, True
    for solver in ("asosa", "posted-price", "flat-fee", "random-price", "fixed-price-printed", "welfare-optimum"):
        yield f"market by {solver}", market, {"market.solver": solver, "publisher.value": 5400}, False
    yield (
        "market by its own",
        market,
        short | {"market.solver": runpy.run_path(examples / "auction.py")["auction"]},
        True,
    )
    yield "no deal", market, {"publisher.value": 1}, False
    yield "demo", demo, {}, True
    yield "demo under a cap", demo, {"publisher.max_spend": 600}, False
    yield "demo by posted-price", demo, {"market.solver": "posted-price"}, False
    yield "starter", starters / "scenario.toml", {"calibration.file": "starter-calibration.json"}, True


def result_of(path, overrides, run):
    """The plan but for its words, and each owner's terms and pay."""
    scenario = fedpact.load(path, overrides)
    if not run:
        return {"plan": fedpact.plan(scenario).model_dump(mode="json", exclude={"notes"})}
    with tempfile.TemporaryDirectory() as folder:
        done = fedpact.run(scenario, folder)
        return {
            "plan": done.plan.model_dump(mode="json", exclude={"notes"}),
            "epsilons": [owner.epsilon for owner in done.owners],
            "accuracy": done.accuracy,
            "payouts": (Path(folder) / "payouts.csv").read_text(encoding="utf-8-sig").splitlines(),
        }
