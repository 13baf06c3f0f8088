"""Offers and deployments that release 0.2 left unfinished."""

import shutil
from contextlib import nullcontext

import pytest
from cohorts import DirectNodes
from helpers import ROOT, cli, payouts
from sales import join_offline

import fedpact
from fedpact.flower.client import Client
from fedpact.flower.engines import deployed_runner
from fedpact.report.run import write_report


def stored(name, tmp_path):
    return shutil.copytree(ROOT / "tests/stored/format-2" / name, tmp_path / name)


def finish(folder, names):
    """Join and serve, but for the network. Returns what is paid."""
    for name in names:
        join_offline(folder / name.lower(), accept=True)
    runner = deployed_runner(fedpact.load(folder / "scenario.toml"), folder / "fed")
    nodes = DirectNodes(runner, {name: Client(folder / name.lower() / "owner.toml") for name in names})
    nodes.send_statements(runner.carry_out(nullcontext(nodes), write_report).folder)
    for place in (folder / "fed", *(folder / name for name in ("north", "south", "east", "west"))):
        assert fedpact.verify(place).problems == ()
    return [row["amount"] for row in payouts(folder / "fed/run")]


@pytest.mark.slow
def test_a_sale_goes_on_from_its_second_round(tmp_path):
    folder = stored("open-sale", tmp_path)
    assert finish(folder, ["North", "South", "East"]) == ["124.50", "102.82", "123.24", "0.00"]
    result = fedpact.join(folder / "north")
    assert (result.rounds, result.epsilon) == (3, pytest.approx(result.statement.epsilon, rel=1e-4))


@pytest.mark.slow
def test_an_offer_is_awarded_accepted_and_trained(tmp_path):
    folder = stored("open-offer", tmp_path)
    shutil.copy(fedpact.bid(folder / "west", decline=True).file, folder / "offer/bids/later.json")
    result = fedpact.deploy(folder / "scenario.toml", folder / "fed", address="a:1", bids=folder / "offer/bids")
    for name, path in (result.owners | result.left_out).items():
        shutil.copytree(path.parent, folder / name.lower(), dirs_exist_ok=True)
    assert finish(folder, ["North", "South"]) == ["81.93", "81.93", "0.00", "0.00"]


def test_an_unsigned_deployment_opens_but_is_not_trained(tmp_path):
    folder = stored("unsigned", tmp_path)
    north = folder / "fed/owners/1-north"
    for words in (["serve", folder / "scenario.toml", folder / "fed"], ["join", north], ["join", north / "owner.toml"]):
        refused = cli(*words)
        assert refused.exit_code == 2 and "no signed offer" in refused.stderr and "close" in refused.stderr
    assert fedpact.account(north / "owner.toml").epsilon == pytest.approx(4.184843382668598)
    assert "unfinished" in fedpact.verify(folder / "fed").problems[0]


@pytest.mark.slow
def test_a_sale_that_is_closed_early_gives_each_owner_proof(tmp_path):
    folder = stored("open-sale", tmp_path)
    assert fedpact.close(folder / "fed/run", scenario=folder / "scenario.toml").ok
    shutil.copytree(folder / "fed/results/1-north", folder / "north", dirs_exist_ok=True)
    result, found = fedpact.join(folder / "north"), fedpact.verify(folder / "north")
    assert (result.rounds, result.model.exists(), found.problems) == (1, True, ())
    assert payouts(folder / "fed/run")[0]["amount"] == str(result.statement.amount)
