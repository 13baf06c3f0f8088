"""The six steps of a signed sale, and each way to break them."""

import importlib.util
import json
import shutil
from datetime import UTC, date, datetime
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from cohorts import at_home, client_of, home_of
from helpers import cli
from median import Median
from sales import BIDS, NAMES, Lenders, join_offline, loans, rewrite
from typer.testing import CliRunner

import fedpact
from fedpact import InputError
from fedpact.algorithms import ALGORITHMS
from fedpact.cli import app
from fedpact.identity import Identity
from fedpact.identity.signatures import read_signed
from fedpact.ledger.database import Ledger
from fedpact.offers.folders import OwnerFolder
from fedpact.offers.records import OfferTerms, SignedStatement
from fedpact.owner.dealing import Dealing
from fedpact.privacy.accounting import gaussian_sigma

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def offered(tmp_path_factory):
    return Lenders(tmp_path_factory.mktemp("offered"))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    sale = Lenders(tmp_path_factory.mktemp("finished"))
    sale.award()
    sale.run = sale.train()
    return sale


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "copy")


@pytest.mark.parametrize(
    ("mangle", "kind", "severity", "mend"),
    [
        (lambda t: t.assign(rate=t.rate / 100), "units", "doubt", "multiply yours by 100"),
        (lambda t: t.assign(income=t.income / 1000), "units", "doubt", "multiply yours by 1,000"),
        (lambda t: t.assign(rate=t.rate + 40), "units", "doubt", "Check the unit"),
        (lambda t: t.assign(home=t.home + "ed"), "unknown-categories", "doubt", "write 'rent'"),
        (lambda t: t.rename(columns={"income": "incomes"}), "missing-column", "error", "Rename 'incomes'"),
        (lambda t: t.assign(rate=None), "empty", "doubt", "Fill it"),
        (lambda t: t.assign(label=t.label + " loan"), "bad-rows", "doubt", "'bad loan'"),
        (lambda t: t.assign(label=["?", *t.label[1:]]), "bad-rows", "note", "row 2"),
        (lambda t: t[:100], "few-rows", "doubt", "`rows=`"),
    ],
)
def test_check_names_each_fault_and_its_mend(offered, tmp_path, mangle, kind, severity, mend):
    mangle(loans(200, 7)).to_csv(tmp_path / "rows.csv", index=False)
    found = fedpact.check(offered.of("North"), data=tmp_path / "rows.csv")
    assert (found.findings[0].kind, found.findings[0].severity, found.ok) == (kind, severity, severity == "note")
    assert mend in found.findings[0].message
    if not found.ok:
        with pytest.raises(InputError, match="Nothing was sent"):
            fedpact.bid(offered.of("North"), data=tmp_path / "rows.csv", unit_cost=1)
        assert not fedpact.account(tmp_path / "rows.csv").spending


def test_check_finds_nothing_in_other_clean_files(offered, tmp_path):
    for seed in range(20, 40):
        loans(200, seed).to_csv(tmp_path / "rows.csv", sep=";", decimal=",")
        assert fedpact.check(offered.of("North"), data=tmp_path / "rows.csv").findings == ()


def test_check_reads_the_sheet_that_training_will_read(copy):
    folder, book = copy / "owner 0", copy / "rows.xlsx"
    with pd.ExcelWriter(book) as writer:
        loans(200, 1).to_excel(writer, sheet_name="draft", index=False)
        loans(230, 2).to_excel(writer, sheet_name="final", index=False)
    with at_home(folder):
        assert fedpact.check(folder, data=book).rows == 200
        assert fedpact.check(folder, data=book, sheet="final").rows == 230
    for kept in (folder, home_of(folder).path):
        next(kept.rglob("statement-*")).unlink()
    join_offline(folder, data=book, sheet="final", accept=True)
    with at_home(folder):
        assert fedpact.check(folder, data=book).rows == 230


@pytest.mark.parametrize(("encoding", "told"), [("utf-8", False), ("utf-16", False), ("cp1250", True)])
def test_check_tells_which_encoding_it_assumed(offered, tmp_path, encoding, told):
    loans(200, 1).assign(branch="Zürich").to_csv(tmp_path / "rows.csv", index=False, encoding=encoding)
    found = fedpact.check(offered.of("North"), data=tmp_path / "rows.csv")
    assert (found.ok, any("Windows-1252" in finding.message for finding in found.findings)) == (True, told)


def test_a_bid_uses_what_check_proposes_only_once_the_owner_has_confirmed_it(offered, tmp_path):
    folder, path = shutil.copytree(offered.of("North"), tmp_path / "north"), tmp_path / "rows.csv"
    rows = loans(200, 1).round(3)
    rows.to_csv(path, index=False, decimal=",")
    with at_home(folder):
        first = fedpact.check(folder, data=path)
        assert (first.ok, first.proposed, len(first.findings)) == (False, {"decimal": ","}, 1)
        with pytest.raises(InputError, match="`confirm=True` to `check"):
            fedpact.bid(folder, data=path, unit_cost=1)
        assert fedpact.check(folder, data=path, decimal=".", confirm=True).settings == {"decimal": "."}
        assert cli("check", folder, "--data", path, "--confirm").exit_code == 0
        assert fedpact.bid(folder, data=path, unit_cost=1).notes == ()
        dealing = Dealing.at(folder, home_of(folder))
    read = dealing.read_rows(dealing.terms.dictionary.encoder).examples
    assert read.features[:, -1].tolist() == rows.rate.tolist()


@pytest.mark.parametrize(("said", "code"), [("y", 0), ("n", 2)])
def test_in_a_terminal_check_asks_whether_its_proposals_are_right(offered, tmp_path, monkeypatch, said, code):
    folder, path = shutil.copytree(offered.of("North"), tmp_path / "north"), tmp_path / "rows.csv"
    loans(200, 1).round(3).to_csv(path, index=False, decimal=",")
    monkeypatch.setattr("fedpact.cli.offers.sys", SimpleNamespace(stdin=SimpleNamespace(isatty=lambda: True)))
    with at_home(folder):
        assert CliRunner().invoke(app, ["check", str(folder), "--data", str(path)], input=said).exit_code == code
        assert fedpact.check(folder, data=path).ok == (said == "y")


def test_check_notices_reversed_labels_and_a_changed_file_whose_hash_stays_in_the_home(offered, tmp_path):
    folder, path = shutil.copytree(offered.of("North"), tmp_path / "north"), tmp_path / "rows.csv"
    (rows := loans(200, 1)).to_csv(path, index=False)
    with at_home(folder):
        fedpact.bid(folder, data=path, unit_cost=1)
        assert fedpact.check(folder, data=path).findings == ()
        rows.assign(label=rows.label.map({"bad": "good", "good": "bad"})).to_csv(path, index=False)
        found = fedpact.check(folder, data=path).findings
    assert [(each.kind, each.severity) for each in found] == [("labels", "doubt"), ("changed", "note")]
    digest = json.loads(next(home_of(folder).path.rglob("bid-file.json")).read_text())["sha256"]
    assert not any(digest.encode() in file.read_bytes() for file in folder.rglob("*") if file.is_file())


def test_a_bid_reads_the_file_in_the_stated_encoding(offered, tmp_path):
    folder, rows = shutil.copytree(offered.of("North"), tmp_path / "north"), loans(200, 1)
    rows.to_csv(tmp_path / "rows.csv", index=False, encoding="cp500")
    assert not fedpact.check(folder, data=tmp_path / "rows.csv").ok
    assert cli("bid", folder, "--data", tmp_path / "rows.csv", "--unit-cost", 1, "--encoding", "cp500").exit_code == 0
    with pytest.raises(InputError, match="no encoding"):
        fedpact.check(folder, data=tmp_path / "rows.csv", encoding="klingon")


def test_a_bid_keeps_to_the_account_and_a_second_spends_nothing(tmp_path):
    sale = Lenders(tmp_path)
    sale.account("North", limit=2)
    with pytest.raises(InputError, match="lifetime limit"):
        sale.bid("North", unit_cost=1)
    sale.account("North", limit=4)
    first = sale.bid("North", unit_cost=9)
    counts = OwnerFolder.at(sale.of("North")).bid()[1].counts
    shutil.copy(first.file, sale.offer.bids / "earlier.json")
    loans(200, 9).to_csv(tmp_path / "mended.csv", index=False)
    second = sale.bid("North", data=tmp_path / "mended.csv", unit_cost=0.1)
    assert (list(first.tiers), second.number, OwnerFolder.at(sale.of("North")).bid()[1].counts) == (
        ["guarded"],
        2,
        counts,
    )
    for data in (sale.data("North"), tmp_path / "mended.csv"):
        with sale.as_owner("North"):
            assert fedpact.account(data).epsilon == pytest.approx(0.5)
    assert (list(sale.deploy().owners), list(sale.deployment.left_out)) == (["North"], ["South", "East"])


def test_a_real_appraisal_has_the_noise_of_its_epsilon(offered, tmp_path):
    answers = []
    for number in range(40):
        folder = shutil.copytree(offered.of("North"), tmp_path / str(number))
        with at_home(folder), mock.patch("fedpact.api.joining.write_offer_page"):
            fedpact.bid(folder, data=folder / "rows.csv", unit_cost=1)
        answers.append(OwnerFolder.at(folder).bid()[1].counts)
    assert np.sqrt(np.var(answers, axis=0, ddof=1).mean()) == pytest.approx(gaussian_sigma(0.5, 1e-5), rel=0.3)


def test_altered_unknown_doubled_and_late_bids_are_refused_by_name(tmp_path, offered, monkeypatch):
    sale = Lenders(tmp_path)
    twin = shutil.copytree(sale.of("North"), tmp_path / "twin")
    stranger = shutil.copytree(offered.of("South"), tmp_path / "stranger")
    honest = sale.bid("North", unit_cost=0.45).file.read_text()
    files = {
        "North was altered": honest.replace("0.45", "0.15"),
        "North is doubled": fedpact.bid(twin, data=twin / "rows.csv", unit_cost=1).file.read_text(),
        "South is unknown": fedpact.bid(stranger, data=stranger / "rows.csv", unit_cost=1).file.read_text(),
        "z.json is damaged": honest[:100],
    }
    for said, content in files.items():
        (sale.offer.bids / "z.json").write_text(content)
        with pytest.raises(InputError, match=said):
            sale.deploy()
        assert not (tmp_path / "fed").exists()
    (sale.offer.bids / "z.json").write_bytes(honest.replace("\n", "\r\n").encode("utf-8-sig"))
    with pytest.raises(InputError, match="FEDPACT_HOME"):
        fedpact.deploy(sale.scenario, tmp_path / "fed", address="a:1", bids=sale.offer.bids)
    monkeypatch.setenv("FEDPACT_HOME", str(sale.home.path))
    with pytest.raises(InputError, match=r"publisher\.value was 20000"):
        fedpact.deploy(
            fedpact.load(sale.scenario, {"publisher.value": 9}), tmp_path / "fed", address="a:1", bids=sale.offer.bids
        )
    fedpact.deploy(sale.scenario, tmp_path / "fed", address="a:1", bids=sale.offer.bids)
    sale.bid("East", unit_cost=0.1)
    with pytest.raises(InputError, match="East is late"):
        sale.deploy("again")


def test_bids_close_on_the_stated_day(offered):
    terms = OwnerFolder.at(offered.of("East")).terms.model_copy(update={"closes": date(2030, 1, 31)})
    assert [terms.is_past(datetime(2030, *day, 23, tzinfo=UTC)) for day in ((1, 31), (2, 1))] == [False, True]


def test_the_prices_are_those_of_a_plan_with_the_same_bids(tmp_path):
    sale = Lenders(tmp_path, **{"market.appraisal": 0})
    bids = [{"name": name, "leak_price": 0} | costs for name, costs in BIDS.items()]
    signed, planned = sale.award().plan, fedpact.plan(fedpact.load(sale.scenario, {"market.bids": bids}))
    assert signed.market.owners == planned.market.owners


def test_each_owner_ends_with_proof_and_sees_no_other_bid(finished):
    assert fedpact.verify(finished.folder / "fed").ok and not finished.run.simulated
    assert "seed" not in (finished.folder / "fed/run/report.html").read_text()
    for name, paid in zip(NAMES, finished.run.owners, strict=True):
        own, result = finished.of(name), finished.join(name)
        assert fedpact.verify(own).ok and fedpact.verify(finished.folder / "fed", statement=own / "award.json").ok
        assert (float(result.statement.amount), result.epsilon) == (paid.amount, pytest.approx(paid.epsilon, rel=1e-4))
        assert (result.model is None, result.lead is None) == (name == "East",) * 2
        assert (result.performance is not None) == (own / "model-card.html").exists() == (name != "East")
        held = b"".join(path.read_bytes() for path in own.glob("*.*") if path.suffix not in (".csv", ".safetensors"))
        assert (b":0.4517," in held) == (name == "North")


def test_nothing_trains_before_the_owner_accepts_the_very_contract(tmp_path):
    sale = Lenders(tmp_path)
    sale.award()
    own, award = sale.of("South"), (sale.of("South") / "award.json").rename(tmp_path / "award.json")
    with pytest.raises(InputError, match=r"no award\.json"):
        client_of(own)
    award.rename(own / "award.json")
    with sale.as_owner("South"):
        asked = cli("join", own)
    assert asked.exit_code == 2 and "(yours)" in asked.stderr and "--accept" in asked.stderr
    with pytest.raises(InputError, match="not accepted"):
        client_of(own)
    with pytest.raises(InputError, match="real owners"):
        fedpact.run(sale.scenario, tmp_path / "fed/run")

    def without_consent(name, request, reply):
        if name == "South":
            reply.pop("acceptance", None)
        return reply

    run = sale.train(without_consent, online=False)
    assert [owner.rounds for owner in run.owners] == [2, 0, 0] and fedpact.verify(run.folder).ok
    assert "no statement yet" in fedpact.verify(sale.of("North")).problems[0]
    shutil.copytree(tmp_path / "fed/results/1-north", sale.of("North"), dirs_exist_ok=True)
    assert sale.join("North").model.exists() and fedpact.verify(sale.of("North")).ok


def sale_of(records):
    return records[0]["plan"]["market"]["sale"]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda r: sale_of(r)["rule"].update(ceiling=1.0), "than the offer committed to"),
        (lambda r: sale_of(r)["terms"].update(value=15_000), "than the offer committed to"),
        (lambda r: sale_of(r)["bids"][2].__setitem__(0, 1.0), "another bid than the one that it signed"),
        (lambda r: r[0]["plan"]["market"]["owners"][0]["appraisal"].update(agreement=0.2), "appraisal that was priced"),
        (lambda r: r[0]["proof"].update(commitment=r[0]["proof"]["commitment"].replace("20000", "15000")), "committed"),
        (lambda r: r[0]["contract"]["owners"][0]["noise"].update(sigma=0.5), "noise, rows or appraisal"),
        (lambda r: r[0]["contract"].update(by_contribution=0.5), "other rules"),
        (lambda r: r[0]["contract"].pop("rules"), "other rules"),
        (lambda r: r[0]["contract"]["owners"][0].pop("ceilings"), "a part of the rounds"),
        (lambda r: r[1].pop("acceptances"), "no signed acceptance"),
        (lambda r: r[0].pop("proof"), "no signed sale"),
        (lambda r: r[2].update(accuracy=0.5), "two histories"),
    ],
)
def test_a_publisher_who_departs_from_what_it_signed_is_caught(copy, change, said):
    rewrite(copy / "fed/run", change)
    found = fedpact.verify(copy / "fed", statement=next((copy / "owner 0").glob("statement-*")))
    assert not found.ok and any(said in problem for problem in found.problems), found.problems


@pytest.mark.parametrize(("changes", "said"), [({"amount": 1}, "the contract gives"), ({"head": "0"}, "two histories")])
def test_an_owner_catches_a_wrong_statement_by_itself(finished, copy, changes, said):
    (path,) = (copy / "owner 0").glob("statement-*")
    told = read_signed(path, SignedStatement)[1]
    wrong = SignedStatement(**told.model_dump() | {"statement": told.statement.model_dump() | changes})
    finished.sign(wrong).write(path)
    other = next((copy / "owner 1").glob("statement-*"))
    assert said in " ".join(fedpact.verify(copy / "owner 0", statement=other).problems)
    Identity.of(home_of(copy / "owner 0")).sign(told).write(path)
    assert "another key" in fedpact.verify(copy / "owner 0").problems[0]


@pytest.mark.parametrize("cap", [None, 330])
def test_under_a_menu_owners_pick_at_once_or_under_a_cap_in_turn(tmp_path, cap):
    sale = Lenders(tmp_path, **{"market.solver": "menu", "publisher.max_spend": cap})
    waiting, turns, picked = sale.award(dict.fromkeys(NAMES, {})).waiting, [], {}  # noqa: RUF024
    while waiting:
        turns.append(len(waiting))
        for name in set(waiting) - {"East"}:
            with sale.as_owner(name):
                assert "Pick a line" in cli("bid", sale.of(name)).stdout
            picked[name] = sale.bid(name, pick=1).picked.price
        waiting = sale.deploy(without=[name for name in waiting if name == "East"]).waiting
    assert turns == ([1, 1, 1] if cap else [3])
    run = sale.train()
    assert {owner.name: owner.amount for owner in run.owners} == picked | {"East": 0}
    assert all(fedpact.verify(folder).ok for folder in (run.folder, *map(sale.of, NAMES)))


def test_agreed_terms_under_secure_aggregation_need_only_a_yes(tmp_path):
    owners = [{"name": name, "rows": 200, "agreed_tier": "open", "agreed_pay": 70} for name in NAMES]
    changes = {"market.solver": "agreed", "market.owners": owners, "privacy.aggregation": "secure"}
    sale = Lenders(tmp_path, **changes, **{"publisher.shares_model": False})
    sale.award(dict.fromkeys(NAMES, {}))  # noqa: RUF024
    run = sale.train()
    assert run.paid == 210 and Ledger(run.folder).read().rounds[-1].attempts[0].cohort == (0, 1, 2)
    assert fedpact.verify(run.folder).ok and fedpact.verify(sale.of("East")).ok and sale.join("East").model is None


def test_an_algorithm_that_trains_no_model_is_offered_as_what_it_is(tmp_path, monkeypatch):
    monkeypatch.setitem(ALGORITHMS, "median", "median:Median")
    owners = [{"name": name, "rows": 200, "agreed_tier": "open", "agreed_pay": 70} for name in NAMES]
    training = {"algorithm": "median", "task": "regression", "label_column": "rate", "rounds": 3}
    market = {"market": {"solver": "agreed", "owners": owners}, "accuracy": None}
    sale = Lenders(tmp_path, **market, **{f"training.{key}": value for key, value in training.items()})
    page = offer_text(sale.of("North"))
    assert "model" not in page and all(f"“{name}”" in page for name in ("median", *Median.STATISTICS))
    sale.award(dict.fromkeys(NAMES, {}))  # noqa: RUF024
    run, result = sale.train(), sale.join("North")
    assert (result.estimates, result.rounds, result.lead) == (run.estimates, 3, None)
    with sale.as_owner("North"):
        assert f"{run.estimates['median']:,.6g}" in cli("join", sale.of("North"), "--data", sale.data("North")).stdout
        found = fedpact.verify(sale.of("North"))
    assert (found.problems, found.notes) == ((), ())
    monkeypatch.delitem(ALGORITHMS, "median")
    with pytest.raises(InputError, match="no algorithm 'median'"):
        fedpact.check(sale.of("North"), data=sale.data("North"))


def offer_text(folder):
    return (folder / "offer.html").read_text().split("<body")[1]


def test_a_contract_that_is_deployed_again_is_accepted_again(tmp_path):
    sale = Lenders(tmp_path)
    sale.award()
    shutil.copy(sale.of("South") / "award.json", tmp_path / "earlier.json")
    sale.join("North", accept=True)
    sale.deploy("again")
    assert fedpact.verify(sale.of("North"), statement=tmp_path / "earlier.json").ok
    with pytest.raises(InputError, match="not accepted"):
        sale.join("North")
    with pytest.raises(InputError, match="not accepted"):
        client_of(sale.of("North"))
    sale.join("North", accept=True)
    certificate = client_of(sale.of("North")).engagement.folder / "publisher.crt"
    assert certificate.read_bytes() == (tmp_path / "again/publisher/publisher.crt").read_bytes()


def test_an_appraisal_for_other_classes_is_no_offer(offered):
    terms = OwnerFolder.at(offered.of("North")).terms.model_dump()
    terms["appraisal"]["query"]["encoder"]["classes"] = ["bad"]
    with pytest.raises(ValueError, match="other columns or classes"):
        OfferTerms(**terms)


def test_a_model_that_was_swapped_fails_verify_and_is_not_read(finished, copy):
    model = copy / "owner 0/model.safetensors"
    model.write_bytes(b"another model")
    assert "model.safetensors" in fedpact.verify(copy / "owner 0").problems[0]
    assert join_offline(copy / "owner 0").lead == finished.join("North").lead
    assert model.read_bytes() == (copy / "fed/run/model.safetensors").read_bytes()


@pytest.mark.slow
def test_an_owner_without_pytorch_spends_nothing_on_an_offer_that_needs_it(tmp_path, monkeypatch):
    sale, find_spec = Lenders(tmp_path, **{"training.algorithm": "fedavg"}), importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "torch" else find_spec(name))
    with pytest.raises(fedpact.InputError, match="needs the extra 'torch'"):
        sale.bid("North", unit_cost=1)
    assert not sale.account("North").epsilon
    assert "weights of the model so far" in sale.offer.sent[1]
