"""Offers and deployments that release 0.2 left unfinished."""

import shutil

import pytest
from helpers import ROOT, cli, payouts

import fedpact


def stored(name, tmp_path):
    return shutil.copytree(ROOT / "tests/stored/format-2" / name, tmp_path / name)


def test_an_open_sale_verifies_but_its_keys_train_nothing(tmp_path):
    folder = stored("open-sale", tmp_path)
    for words in (["serve", folder / "scenario.toml", folder / "fed"], ["join", folder / "north", "--accept"]):
        refused = cli(*words)
        assert refused.exit_code == 2 and "release 0.2" in refused.stderr and "close" in refused.stderr
    assert fedpact.verify(folder / "west").problems == ()
    assert [problem[:25] for problem in fedpact.verify(folder / "north").problems] == ["There is no statement yet"]


def test_an_open_offer_is_neither_answered_nor_awarded(tmp_path):
    folder = stored("open-offer", tmp_path)
    with pytest.raises(fedpact.InputError, match=r"release 0\.2.*new offer"):
        fedpact.bid(folder / "west", data=folder / "west/data.csv", unit_cost=1)
    with pytest.raises(fedpact.InputError, match=r"release 0\.2.*`offer\(\)`"):
        fedpact.deploy(folder / "scenario.toml", folder / "fed", address="a:1", bids=folder / "offer/bids")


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
