"""Each command that an owner's pages print is typed as it stands, with only FOLDER and FILE put in."""

import html
import re
import shlex
import shutil

import pytest
from helpers import cli
from sales import Lenders, loans

import fedpact
from fedpact.flower.grid import RoundLimits
from fedpact.offers.folders import OwnerFolder
from fedpact.publisher.offer import _terms

pytestmark = pytest.mark.slow
OWNERS = ("North", "South")
QUICK = {"market.uncertainty": 0.2, "training.model": "linear"} | {f"market.owners.{n}.unit_cost": 2 for n in OWNERS}
AGREED = [{"name": name, "rows": 200, "agreed_pay": 50, "agreed_tier": "open"} for name in OWNERS]
OFFERS = {
    "auction": {"publisher.pay_within_days": 30, "publisher.answer_within_seconds": 900},
    "menu": {"market.solver": "menu"},
    "agreed": {"market.solver": "agreed", "market.owners": AGREED, "privacy.aggregation": "secure"},
    "no noise, unknown rows": {"privacy": None, "market.owners": [{"name": n, "unit_cost": 2} for n in OWNERS]},
}


class Connects(BaseException):
    """All of `join` is done but the network."""


def text_of(markup):
    return html.unescape(re.sub("<[^>]+>", "", markup))


def commands_in(path):
    page = path.read_text(encoding="utf-8")
    assert "`" not in text_of(page.split("<body>")[1])  # a name that only Python knows
    found = [text_of(code) for code in re.findall("<code>(.*?)</code>", page)]
    names = "|".join(name for name in fedpact.__all__ if name.islower())
    assert len(re.findall(rf"fedpact (?:{names})\b", text_of(page))) == len(found)
    return found


@pytest.mark.parametrize("kind", OFFERS)
def test_every_printed_command_works(tmp_path, monkeypatch, kind):
    def connect(_):
        raise Connects

    monkeypatch.setattr("fedpact.flower.node.join", connect)
    sale = Lenders(tmp_path, OWNERS, **QUICK | OFFERS[kind])
    printed, typed = commands_in(sale.of("North") / "offer.html"), set()

    def type_(command, name="North"):
        places = {"FOLDER": sale.of(name), "FILE": sale.data(name)}
        typed.add(command)
        with sale.as_owner(name):
            words = [places.get(word, word) for word in shlex.split(command)[1:]]
            result = cli(*words, *["--accept"] * (words[0] == "join"))  # the answer to its question
        assert result.exit_code == 0, (command, result.output)
        for file in [*sale.of(name).glob("bid-*.json"), *sale.of(name).glob("pick-*.json")]:
            shutil.copy(file, sale.offer.bids)

    # The printed example is 500 rows.
    for path in map(sale.data, OWNERS if "unknown" in kind else ()):
        loans(500, 1).to_csv(path, index=False)
    check, bid, *by_list, decline, join, verify = printed
    for command in (check, decline, bid):
        type_(command)
    type_(bid.split(" --unit-cost")[0] if by_list else bid, "South")
    if by_list:
        sale.deploy()
    for command in by_list:
        type_(command, "South")
    assert "North" in sale.deploy().owners

    def join_as_printed(name, accept):
        with pytest.raises(Connects):
            type_(join, name)

    sale.join = join_as_printed
    sale.train()
    type_(join)
    type_(verify)
    assert typed >= set(printed)
    on_contract = commands_in(sale.of("North") / "contract.html")
    assert len(on_contract) == (kind == "agreed")
    for command in on_contract:
        with sale.as_owner("South"):
            heard = fedpact.keys().fingerprint
        type_(command.replace("NAME=FINGERPRINT", f"South={heard}"))


def test_the_pages_say_what_binds_the_pay(tmp_path):
    sale = Lenders(tmp_path, **OFFERS["auction"], **{"training.model": "linear"})
    sale.award()
    sale.train()
    told = {name: sale.join(name) for name in ("North", "East")}
    offer, contract, result = (
        text_of((sale.of("North") / f"{page}.html").read_text(encoding="utf-8"))
        for page in ("offer", "contract", "report")
    )
    ceiling = sale.deployment.plan.market.sale["rule"]["ceiling"]
    for page in (offer, contract):
        assert all(part in page for part in (f"{ceiling:g} times", "at least 900 seconds", "within 30 days"))
    folder = OwnerFolder.at(sale.of("North"))
    day = folder.bid()[1].time.strftime("%d %B %Y").lstrip("0")
    assert all(part in result for part in ("from Harbour", f"offer on {day}", "accepted your", "within 30 days"))
    price = f"{told['North'].statement.amount:,.2f} USD"
    assert price in contract and price in result
    assert [commands_in(page) for page in (told["North"].report, tmp_path / "fed/run/report.html")] == [[], []]

    lines = OwnerFolder.at(sale.of("East")).award()[1].price_list
    least = min(9 * line.samples - line.price for line in lines)
    assert f"you would lose {least:,.2f} USD" in told["East"].report.read_text(encoding="utf-8")
    waits = [RoundLimits(seconds, 0.5).as_promised(sale.scenario.publisher).timeout for seconds in (300, 1000)]
    assert waits == [900, 1000]


def test_an_offer_that_names_another_ceiling_fails_verify(tmp_path, monkeypatch):
    def overstated(*arguments):
        return _terms(*arguments).model_copy(update={"ceiling": 9.0})

    monkeypatch.setattr("fedpact.publisher.offer._terms", overstated)
    sale = Lenders(tmp_path, **{"training.model": "linear", "market.uncertainty": 0, "market.appraisal": None})
    sale.award()
    (problem,) = fedpact.verify(sale.train().folder).problems
    assert "another ceiling" in problem
