"""Programs and scenarios that were written for the first release keep working, and give what they gave."""

import json

import pytest
import surface


def released(name):
    return json.loads((surface.RELEASED / f"{name}.json").read_text(encoding="utf-8"))


def test_every_released_call_still_binds():
    current = surface.signatures()
    for name, old in released("signatures").items():
        new = current[name]
        positional = [parameter for parameter in old if parameter[1].startswith("POSITIONAL")]
        assert new[: len(positional)] == positional, name
        assert all(parameter in new for parameter in old), name
        assert all(parameter in old or parameter[2] != "required" for parameter in new), name


def test_every_released_key_and_option_is_there():
    keys, commands = surface.json_keys(), surface.commands()
    for name, old in released("json-keys").items():
        assert set(old) <= set(keys[name]), name
    assert released("scenario-keys").items() <= surface.scenario_keys().items()
    for name, old in released("commands").items():
        assert old.items() <= commands[name].items(), name
        assert not any(required for option, (_, required, _) in commands[name].items() if option not in old), name


def assert_holds(new, old, where):
    """`new` may have more keys than `old`."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_holds(new[key], value, f"{where}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for place, (one, other) in enumerate(zip(new, old, strict=True)):
            assert_holds(one, other, f"{where}.{place}")
    else:  # σ is searched to five digits, and another processor may end a step further
        assert new == (pytest.approx(old, rel=5e-5, abs=1e-6) if isinstance(old, float) else old), where


CASES = {name: case for name, *case in surface.cases()}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_a_released_scenario_plans_trains_and_pays_as_it_did(name):
    new, old = surface.result_of(*CASES[name]), released("results")[name]
    if "accuracy" in old:  # another processor rounds differently, which can turn a test example
        assert new["accuracy"] == pytest.approx(old.pop("accuracy"), abs=0.006)
    assert_holds(new, old, name)
