"""An owner's client and the publisher's checks, on the messages themselves."""

import json
import runpy
import shutil
import tomllib
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from grids import Grid, load_and_validate
from helpers import HOSTILE, ROOT, small

import fedpact
from fedpact.data.named import load_named
from fedpact.flower import client as clients
from fedpact.flower.client import Client
from fedpact.flower.keys import flower_form
from fedpact.flower.messages import Request, note, terms_of


def deploy(folder, scenario, declare=True):
    declared = {f"market.owners.{place}.rows": 600 for place in range(4)} if declare else None
    deployment, rows = (
        fedpact.deploy(fedpact.load(scenario, declared), folder, address="fl.example.org:9092"),
        load_named("digits").owners,
    )
    for place, path in enumerate(deployment.owners.values()):
        own = rows.take(slice(200 * place, 200 * place + 600))
        np.savez(path.with_name("data.npz"), features=own.features, labels=own.labels)
    return deployment


@pytest.fixture
def path(tmp_path):
    return deploy(tmp_path, small(names=HOSTILE)).owners[HOSTILE[0]]


def ask(client, number=1, start=0.0, **changes):
    terms = terms_of(client.file.name, client.file.samples, client.file.rule) | changes
    return client.answer(Request(number, terms, torch.full((650,), start), None, 0).pack("nonce"))


def update(reply):
    return reply["arrays"]["update"].numpy()


def test_only_the_noised_update_and_the_public_facts_leave(path):
    client = Client(path)
    reply = ask(client)
    assert {key: list(record) for key, record in reply.items()} == {
        "facts": ["name", "round", "samples"],
        "arrays": ["update"],
    }
    assert dict(reply["facts"]) == {"name": HOSTILE[0], "round": 1, "samples": client.file.samples}
    class_sums = update(reply)[:640].reshape(10, 64).sum(axis=0) / np.sqrt(10)
    assert 0.6 < class_sums.std() / client.file.rule.deviation(client.file.samples) < 1.5


@pytest.mark.parametrize(
    "change", [{"sigma": 0.5}, {"clip": 9}, {"sample_rate": 1}, {"local_steps": 99}, {"name": "B"}, {"unit": None}]
)
def test_other_terms_are_refused_with_the_reason(path, change):
    client = Client(path)
    assert next(iter(change)) in note(ask(client, **change), "refusal")
    assert client.rounds == 0


def test_a_model_that_is_not_finite_is_refused(path):
    assert "not finite" in note(ask(Client(path), start=np.nan), "refusal")


def test_noise_follows_no_seed(path):
    updates = []
    for _ in range(2):
        np.random.seed(0)  # noqa: NPY002
        torch.manual_seed(0)
        updates.append(update(ask(Client(path))))
        for account in path.parent.glob("*.sqlite"):
            account.unlink()
    assert not np.isclose(*updates, atol=1e-7).all()


def test_the_account_survives_restarts_and_stops_at_max_epsilon(path):
    first = update(ask(Client(path)))
    assert (update(ask(Client(path))) == first).all()
    assert Client(path).rounds == 1
    for start in (0.1, 0.2, 0.3):  # the same round with other models is no repeat
        assert "arrays" in ask(Client(path), start=start)
    client = Client(path)
    assert note(ask(client, 2), "limit") is not None
    assert client.rounds == 4
    assert client.epsilon <= client.file.privacy.max_epsilon < client.file.rule.noise.epsilon(5)
    path.write_text(path.read_text().replace("sigma = 1.0", "sigma = 3.0").replace("sigma = 2.0", "sigma = 3.0"))
    assert Client(path).epsilon == client.epsilon  # other settings forget nothing


def test_a_round_is_stored_before_training_and_an_error_tells_nothing(path, monkeypatch):
    client, seen = Client(path), []

    def fail(*arguments):
        seen.append(client.rounds)
        raise ValueError("a private value")

    monkeypatch.setattr(clients, "local_updates", fail)
    assert {key: dict(record) for key, record in ask(client).items()} == {"failure": {"text": ""}}
    assert seen == [1]


def test_a_begun_deployment_of_format_1_keeps_its_rows_and_any_other_chooses_each_alone(path, caplog):
    stored = ROOT / "tests/stored/format-1"
    path.write_text((stored / "owner.toml").read_text(encoding="utf-8"), encoding="utf-8")
    assert len(Client(path)._store.labels) == 600
    assert "State rows" in caplog.text
    shutil.copy(stored / "account.sqlite", path.parent)
    client = Client(path)
    old = np.sort(np.random.default_rng(0).permutation(600)[: client.file.samples])
    assert client._store.labels.tolist() == np.load(path.with_name("data.npz"))["labels"][old].tolist()
    assert (client.rounds, "does not cover" in caplog.text) == (1, True)


def run_app(tmp_path, limit=None, alter=None):
    """The deployment's own Flower app, on a grid in memory."""
    scenario = tmp_path / "scenario.toml"
    scenario.write_text((ROOT / "tests/stored/format-1/scenario.toml").read_text())
    deployment = deploy(tmp_path / "fed", scenario, declare=False)
    assert load_and_validate(tmp_path / "fed/app/pyproject.toml")[0]["project"]["name"] == "fedpact-app"
    app = runpy.run_path(tmp_path / "fed/app/fedpact_app.py")
    keys, nodes = tomllib.loads((tmp_path / "fed/publisher/publisher.toml").read_text())["keys"], []
    for name, path in deployment.owners.items():
        context = SimpleNamespace(node_config={"owner": str(path)})
        nodes.append(
            (name, flower_form(name, keys[name]), lambda message, context=context: app["client"](message, context))
        )
    if limit:
        path.write_text(path.read_text().replace("max_epsilon = ", f"max_epsilon = {limit} # "))
    for place, (name, key, answer) in enumerate(nodes[: 3 if alter else 0]):
        nodes[place] = name, key, lambda message, answer=answer: alter(answer(message))
    nodes.append((name, b"another key", pytest.fail))
    config = {"scenario": str(scenario), "deployment": str(tmp_path / "fed"), "timeout": 30, "quorum": 0.5}
    app["server"](Grid(nodes), SimpleNamespace(run_config=config))
    return path


@pytest.mark.slow
def test_the_app_runs_and_an_owner_stops_at_its_own_limit(tmp_path):
    path = run_app(tmp_path, limit=3)
    (kept,) = path.parent.glob("statement-*.json")
    told = json.loads(kept.read_text())
    assert 0 < told["rounds"] == Client(path).rounds < 4
    assert told["epsilon"] == Client(path).epsilon <= 3
    assert fedpact.verify(tmp_path / "fed/run", statement=kept).ok


def test_without_a_quorum_the_run_stops_and_says_why(tmp_path):
    def enlarge(reply):
        array = reply.content["arrays"]["update"]
        reply.content["arrays"]["update"] = type(array)(array.numpy() * 1e6)
        return reply

    with pytest.raises(fedpact.FedpactError, match=r"Round 1 has no quorum.*far longer"):
        run_app(tmp_path, alter=enlarge)
