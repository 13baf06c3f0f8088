import runpy
from types import SimpleNamespace

import pytest
from grids import Grid, load_and_validate
from helpers import EXAMPLES, payouts, small
from safetensors.numpy import load_file

import fedpact
from fedpact.flower import Paid

APP = runpy.run_path(EXAMPLES / "flower-app/paid_app.py")
MARKET = EXAMPLES / "market.toml"


def honest(message):
    return APP["train"](message, SimpleNamespace(node_id=message.metadata.dst_node_id))


def run_example(out, nodes):
    config = {"scenario": MARKET, "out": out, "rounds": 4}
    APP["main"](Grid([(name, b"", answer) for name, answer in nodes]), SimpleNamespace(run_config=config))


def test_the_example_pays_members_for_the_rounds_that_they_gave(tmp_path):
    first, second, absent = fedpact.plan(MARKET).market.members

    def flaky(message):
        reply = honest(message)
        if message.content["config"]["server-round"] == 2:
            reply.content["arrays"] = type(reply.content["arrays"])(
                [reply.content["arrays"]["0"].numpy() * float("nan")]
            )
        return reply

    def stranger(message):
        raise AssertionError("A stranger was asked.")

    run_example(tmp_path, [(first.name, honest), (second.name, flaky), ("Nobody", stranger), (first.name, stranger)])
    paid = {row["name"]: float(row["amount"]) for row in payouts(tmp_path)}
    assert [paid[owner.name] for owner in (first, second, absent)] == pytest.approx(
        [first.payment, 0.75 * second.payment, 0], abs=0.02
    )
    assert load_file(tmp_path / "model.safetensors")["0"] == pytest.approx([1, 2, 3], abs=0.05)
    assert fedpact.verify(tmp_path).ok


def test_flower_accepts_the_example():
    assert load_and_validate(EXAMPLES / "flower-app/pyproject.toml")[1] == []


def test_a_wrapped_strategy_resumes(tmp_path):
    names = [owner.name for owner in fedpact.plan(MARKET).market.members]

    def interrupted(message):
        if message.content["config"]["server-round"] == 3:
            raise KeyboardInterrupt
        return honest(message)

    with pytest.raises(KeyboardInterrupt):
        run_example(tmp_path / "broken", [(name, interrupted) for name in names])
    for folder in ("broken", "whole"):
        run_example(tmp_path / folder, [(name, honest) for name in names])
    models = [load_file(tmp_path / folder / "model.safetensors")["0"] for folder in ("broken", "whole")]
    assert models[0] == pytest.approx(models[1], abs=1e-9)
    assert payouts(tmp_path / "broken") == payouts(tmp_path / "whole")


def test_noise_that_nobody_adds_is_not_paid_for(tmp_path):
    with pytest.raises(fedpact.InputError, match="paid by samples alone"):
        Paid(None, small(), tmp_path)
