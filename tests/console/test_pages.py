"""What the browser's way through does not meet: slips, old tabs, and the other answers."""

import html
import inspect
import re
from unittest.mock import Mock

import pytest
from hubs import Standing
from sales import loans
from starlette.datastructures import FormData

import fedpact
from fedpact.console.drafts import drafts, new_draft
from fedpact.console.forms import Answers
from fedpact.console.pages import ROUTES, plans
from fedpact.console.pages.jobs import job_page
from fedpact.console.visits import Site, Visit
from fedpact.console.wording import LABELS, PROPOSAL, for_console
from fedpact.errors import InputError
from fedpact.home import Home
from fedpact.scenario.schema import json_schema
from fedpact.tables import column_key


def words(response):
    return html.unescape(re.sub("<[^>]*>", " ", response.text))


def hidden(page, name):
    return re.search(f'type="hidden" name="{name}" value="([^"]*)"', page)[1]


def test_messages_name_fields_and_pages_but_leave_quotations():
    said = "Give `anyway=True`, or `hub()` as `limit=`. Set training.sheet in '`limit=`' or “publisher.value”. "
    said += "See `restore()`."
    assert for_console(said) == (
        "Tick “Go on despite the doubts”, or the page “Hub” as “Lifetime limit on ε”. Set “Sheet” in '`limit=`' or "
        "“publisher.value”. See the command “fedpact restore”."
    )


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("To say no, give `decline=True`.", "To say no, use “Decline”."),
        ("To see why, give `jobs()` 3f2a91c0.", "To see why, read the job's page."),
        ("Start it with `hub()`.", "Start it on the page “Hub”."),
        ("If one never will, give it as `free=`.", "If one never will, give it as “--free” on the command line."),
        ("Give `repair=True`.", "Give “--repair” on the command line."),
        ("Lower publisher.fewest_owners.", "Lower the scenario file's “publisher.fewest_owners”."),
        *[(same, same) for same in ("market.csv is empty.", "It states its purpose as “To “x” `data=` or “y”.”")],
    ],
)
def test_a_mend_is_one_of_the_console_or_says_where_else_it_is(said, shown):
    assert for_console(said) == shown == for_console(shown)


def test_each_label_is_of_a_real_argument_or_key():
    functions = [found for name in fedpact.__all__ if inspect.isfunction(found := getattr(fedpact, name))]
    known = {name for function in functions for name in inspect.signature(function).parameters} | {
        *json_schema()["properties"]
    }
    sections = {"publisher": "PublisherSection", "market": "Market", "privacy": "Privacy", "training": "Training"}
    known |= {f"{name}.{key}" for name, kind in sections.items() for key in json_schema()["$defs"][kind]["properties"]}
    assert LABELS.keys() - known == set()


def test_an_empty_home_and_empty_forms_get_messages_and_no_fault(console):
    for method, path in map(str.split, ROUTES):
        path = re.sub(r"\{\w+\}", "none", path)[1:]
        if path not in ("history", "node/start"):  # those start a process
            response = console.get(path) if method == "GET" else console.post(path, waits=False)
            assert (response.status_code in (200, 400), "fedpact has a fault" in response.text) == (True, False), path


def test_a_form_that_comes_twice_is_done_once_and_no_name_chooses_a_path(console):
    console.http.follow_redirects = False
    table = {"table": ("../../<b>ours.csv", b"x,label\n")}
    places = [console.post("scenarios", files=table, once=once).headers["location"] for once in "aab"]
    assert places[0] == places[1] != places[2]
    assert [draft.table.relative_to(Home.current().path).as_posix() for draft in drafts(Home.current()).values()] == [
        f"scenarios/{name}/table/b-ours.csv" for name in ("b-ours", "b-ours-2")
    ]


@pytest.mark.slow
def test_a_repeated_id_is_asked_about_and_a_slip_loses_nothing(console):
    table = loans(300, 0).assign(customer_id=[f"C{row // 3}" for row in range(300)])
    console.post("scenarios", files={"table": ("t.csv", table.to_csv(index=False))}, waits=False)
    label = {"training.label_column": "label", "training.task": "classification"}
    assert "'customer_id' looks like" in words(console.post("scenarios/t/label", label))
    assert "First mend" in words(console.post("scenarios/t/columns"))
    assert "looks like" not in words(console.post("scenarios/t/columns", {"column customer_id": "person"}))
    (draft,) = drafts(Home.current()).values()
    draft.change({"training.rounds": 7})

    owner = {"0 name": "North", "0 rows": 500, "0 unit_cost": 0.1, "privacy.tiers": "strict", "publisher.value": 9000}
    refused = console.post("scenarios/t/terms", owner | {"currency": "Doubloons"}, back="/scenarios/t/terms")
    assert all(text in refused.text for text in ("That was not done", 'value="Doubloons"', 'value="North"'))
    assert draft.get("market.owners") is None
    console.http.follow_redirects = False
    console.post("scenarios/t/terms", owner | {"currency": "EUR"})
    saved = fedpact.load(draft.file)
    assert (saved.training.person_column, saved.training.rounds, saved.currency) == ("customer_id", 7, "EUR")
    console.http.follow_redirects = True
    assert "have changed since you read it" in words(console.post("scenarios/t/submit", {"stamp": "an old one"}))


@pytest.mark.slow
def test_a_header_below_a_title_is_found_by_its_label_and_may_hold_any_sign(console):
    table = "Loans,2021\n" + loans(200, 0).rename(columns={"rate": 'rate "p.a."\n%'}).to_csv(index=False)
    console.http.follow_redirects = False
    console.post("scenarios", files={"table": ("t.csv", table)})
    console.post("scenarios/t/label", {"label": "label", "training.task": "classification"})
    (name,) = re.findall(r'name="(column rate[^"]*)"', console.get("scenarios/t/columns").text)
    assert not re.search("[\n&]", name)  # a browser would send those back changed
    console.post("scenarios/t/columns", {name: "left out"})
    (ignored,) = drafts(Home.current())["t"].get("training.ignore_columns")
    assert column_key(ignored) == column_key('rate "p.a."\n%')


@pytest.mark.slow
def test_an_old_tabs_yes_accepts_no_contract_and_an_owner_can_decline(tmp_path, request):
    with Standing(tmp_path) as hub:
        for name, encoding in (("ours", "utf-8"), ("North", "cp1252")):
            table = loans(200, len(name)).replace("rent", "loué").assign(owner="publisher")
            table.to_csv(tmp_path / f"{name}.csv", index=False, encoding=encoding)
        hub.node("North", by_policy=False)
        hub.when(job := hub.submit(), "bidding", name="North")
        with hub.as_party("North"):
            console = request.getfixturevalue("console")
            page = console.get(f"jobs/{job}").text
            assert all(text in page for text in ("It pays 60.00 USD", f">{PROPOSAL}</button>", 'name="anyway"'))
            assert f"press “{PROPOSAL}”" in page
            console.post("node/data/North", {"encoding": hidden(page, "encoding")})
            console.post(f"jobs/{job}/approve", {"step": "bid"})
            hub.when(job, "accepting", name="North")
            assert "The next step is to accept" in words(console.post(f"jobs/{job}/approve", {"step": "bid"}))
            assert not fedpact.account().reservations
            assert "no such file" in words(console.get(f"jobs/{job}/files/report"))
            assert "Tick that" in words(console.post(f"jobs/{job}/cancel"))
            assert "has moved on" in words(console.post(f"jobs/{job}/cancel", {"sure": "on", "stage": "True"}))
            sure = {"sure": "on", "stage": hidden(page, "stage")}
            assert "You have declined" in words(console.post(f"jobs/{job}/cancel", sure))
        assert (hub.when(job).state, hub.when(job).amount) == ("ended", 0)
        ended = job_page(Visit(Site(hub.home(), ""), "", {"job": job})).document
        assert "/verify" not in str(ended.sections)  # there is no ledger


def test_a_plan_that_was_sent_from_one_tab_is_not_sent_from_another(monkeypatch):
    (draft := new_draft(home := Home.current(), "t")).change({"training.dataset": "scenario.toml"})
    shown = Answers(FormData({"stamp": plans._sending_stamp(home, draft)}))
    monkeypatch.setattr(plans, "job_folders", lambda _: [Mock(state=lambda: Mock(stage="bidding"))])
    with pytest.raises(InputError, match="nothing was sent"):
        plans.submit_scenario(Visit(Site(home, ""), "", {"scenario": "t"}), shown)
