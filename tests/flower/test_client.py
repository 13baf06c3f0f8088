"""An owner's client and the publisher's checks, on the messages themselves."""

import json
import runpy
import threading
import tomllib
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from cohorts import accepted, at_home, client_of, home_of
from grids import Grid, load_and_validate
from helpers import HOSTILE, ROOT, small
from messages import ask_alone, request_to, values
from sales import join_offline

import fedpact
from fedpact.data.named import load_named
from fedpact.flower.keys import flower_form
from fedpact.flower.messages import note


def deploy(folder, scenario):
    """Each owner's folder, by its `offer.json`, once it has accepted."""

    def write(place, path):
        rows = load_named("digits").owners.take(slice(200 * place, 200 * place + 600))
        np.savez(path.with_name("data.npz"), features=rows.features, labels=rows.labels)

    return accepted(folder, scenario, write, rows=600)


@pytest.fixture
def path(tmp_path):
    return deploy(tmp_path, small(names=HOSTILE))[HOSTILE[0]]


def ask(client, number=1, start=0.0, **changes):
    return ask_alone(client, number, model=np.full(650, start, np.float32), **changes)


def test_only_the_noised_update_and_the_public_facts_leave(path):
    client = client_of(path)
    reply = ask(client)
    assert {key: list(record) for key, record in reply.items()} == {
        "facts": ["name", "round", "attempt", "confirmed"],
        "arrays": ["values"],
    }
    assert dict(reply["facts"]) == {"name": HOSTILE[0], "round": 1, "attempt": 0, "confirmed": 0}
    class_sums = values(reply)[:640].reshape(10, 64).sum(axis=0) / np.sqrt(10)
    assert 0.6 < class_sums.std() / client.engagement.rule.deviation(client.engagement.samples) < 1.5


@pytest.mark.parametrize(
    "change", [{"sigma": 0.5}, {"clip": 9}, {"sample_rate": 1}, {"local_steps": 99}, {"name": "B"}, {"unit": None}]
)
def test_other_terms_are_refused_with_the_reason(path, change):
    client = client_of(path)
    assert next(iter(change)) in note(ask(client, **change), "refusal")
    assert client.rounds == 0


def test_a_model_that_is_not_finite_is_refused(path):
    assert "not finite" in note(ask(client_of(path), start=np.nan), "refusal")


def test_noise_follows_no_seed(path, monkeypatch):
    monkeypatch.setattr("fedpact.owner.freeze.notice_copy", lambda *_: None)  # the account is put back on purpose
    updates, client = [], client_of(path)
    fresh = {file: file.read_bytes() for file in home_of(path).path.glob("account*/*")}
    for _ in range(2):
        np.random.seed(0)  # noqa: NPY002
        torch.manual_seed(0)
        updates.append(values(ask(client)))
        for account, content in fresh.items():
            account.write_bytes(content)
    assert not np.isclose(*updates, atol=1e-7).all()


def test_the_account_survives_restarts_and_stops_at_max_epsilon(path):
    first = values(ask(client_of(path)))
    assert (values(ask(client_of(path))) == first).all()
    assert client_of(path).rounds == 1
    for start in (0.1, 0.2, 0.3):  # the same round with other models is no repeat
        assert "arrays" in ask(client_of(path), start=start)
    client = client_of(path)
    assert note(ask(client, 2), "limit") is not None
    assert client.rounds == 4
    assert client.epsilon <= client.use.max_epsilon < client.engagement.rule.noise.epsilon(5)
    path.with_name("owner.toml").write_text("[privacy]\nmax_epsilon = 99\nsigma = 3.0")
    assert note(ask(client_of(path), 2), "limit") is not None  # no file in the folder is a setting
    assert client_of(path).epsilon == client.epsilon


def test_a_round_is_stored_before_training_and_an_error_tells_nothing(path, monkeypatch):
    client, seen = client_of(path), []

    def fail(*arguments):
        seen.append(client.rounds)
        raise ValueError("a private value")

    monkeypatch.setattr("fedpact.algorithms.sgd.update.local_updates", fail)
    assert {key: dict(record) for key, record in ask(client).items()} == {"failure": {"text": ""}}
    assert seen == [1]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"query": "score"}, "does not allow"),
        ({"arrays": {}}, "missing"),
        ({"model": np.zeros(651, np.float32)}, "wrong shape"),
        ({"model": np.zeros(650)}, "wrong type"),
        ({"model": np.zeros(650, np.complex64)}, "wrong type"),
        ({"arrays": {"parameters": np.zeros(650, np.float32), "correction": np.zeros((9, 650), np.float32)}}, "shape"),
    ],
)
def test_a_query_that_does_not_fit_is_refused_for_nothing(path, change, reason):
    client = client_of(path)
    assert reason in note(ask_alone(client, **change), "refusal")
    assert client.rounds == 0


def test_a_request_of_another_release_is_named(path):
    client = client_of(path)
    content = request_to(client).pack("")
    del content["facts"]["protocol"]
    assert "another release" in note(client.answer(content), "refusal")


def run_app(tmp_path, limit=None, alter=None):
    """The deployment's own Flower app, on a grid in memory."""
    scenario = tmp_path / "scenario.toml"
    stored = (ROOT / "tests/stored/format-1/scenario.toml").read_text()
    scenario.write_text(stored.replace("[publisher]", '[publisher]\nname = "Harbour"\npurpose = "A test."'))
    paths = deploy(tmp_path, scenario)
    assert load_and_validate(tmp_path / "fed/app/pyproject.toml")[0]["project"]["name"] == "fedpact-app"
    app = runpy.run_path(tmp_path / "fed/app/fedpact_app.py")
    one_at_a_time = threading.Lock()
    keys, nodes = tomllib.loads((tmp_path / "fed/publisher/publisher.toml").read_text())["keys"], []

    def answer_at(path, message):
        with one_at_a_time, at_home(path):  # all nodes are threads of this process
            return app["client"](message, SimpleNamespace(node_config={"owner": str(path.parent)}))

    for name, path in paths.items():
        nodes.append((name, flower_form(name, keys[name]), lambda message, path=path: answer_at(path, message)))

    if limit:
        join_offline(path, accept=True, max_epsilon=limit)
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
    told = json.loads(json.loads(kept.read_text())["body"])["statement"]
    assert 0 < told["rounds"] == client_of(path).rounds < 4
    assert told["epsilon"] == client_of(path).epsilon <= 3
    assert fedpact.verify(tmp_path / "fed/run", statement=kept).ok


def test_without_a_quorum_the_run_stops_and_says_why(tmp_path):
    def enlarge(reply):
        if arrays := reply.content.get("arrays"):
            arrays["values"] = type(arrays["values"])(arrays["values"].numpy() * 1e6)
        return reply

    with pytest.raises(fedpact.FedpactError, match=r"Round 1 has no quorum.*far longer"):
        run_app(tmp_path, alter=enlarge)
