"""A publisher and two owners, from spreadsheets to verified payouts, with no command but the consoles' own start.

With PICTURES set to a folder, each page is saved there, wide and at a phone's width.
"""

import itertools
import os
import re
import subprocess
import sys
from contextlib import ExitStack, suppress
from importlib.resources import files
from pathlib import Path

import pandas as pd
import psutil
import pytest
from browsers import chromium
from hubs import free_address, until
from playwright.sync_api import Error, expect

import fedpact

PATIENCE = 180_000  # milliseconds, for a busy machine
PUBLISHER, PURPOSE = "<b>Harbour</b> & Co", 'To tell who earns much. <script>alert("x")</script><img src=x>'
_NAMELESS = """() => [...document.querySelectorAll("input:not([type=hidden]), select, textarea, progress, button, a, img")]
    .filter((it) => !(it.labels?.[0]?.textContent ?? it.alt ?? "").trim() && !it.matches("button, a") || it.matches("button, a") && !it.textContent.trim())
    .map((it) => it.outerHTML)"""  # noqa: E501
_numbers = itertools.count(1)


class Party:
    def __init__(self, stack, browser, folder, name):
        self.name, self.home, self._browser, self.complaints = name, folder / name, browser, []
        self.process = subprocess.Popen(
            [sys.executable, "-m", "fedpact", "console", "--no-browser"],
            env=os.environ | {"FEDPACT_HOME": str(self.home)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        stack.enter_context(self.process)
        stack.callback(self.process.terminate)
        self.address = None

    def open(self, address=None):
        self.address = self.address or re.search(r"http://\S+", self.process.stdout.readline())[0]
        self.page = self._browser.new_page(viewport={"width": 900, "height": 800})
        self.page.set_default_timeout(PATIENCE)
        self.page.on("console", lambda message: self.complaints.append(message.text))
        self.page.on("pageerror", self.complaints.append)
        self.page.on("dialog", self.complaints.append)
        self.page.on("request", lambda it: it.url.startswith((self.address, "data:")) or self.complaints.append(it.url))
        self.page.goto(address or self.address)

    def go(self, link):
        self.page.get_by_role("link", name=link).first.click()

    def fill(self, fields, within=None):
        for label, value in fields.items():
            field = (within or self.page).get_by_label(label, exact=True).locator("visible=true")
            if isinstance(value, Path):
                field.set_input_files(value)
            elif value is True:
                field.check()
            elif field.evaluate("it => it.tagName") == "SELECT":
                field.select_option(value)
            else:
                field.fill(str(value))

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, name):
        """By the keyboard."""
        self.button(name).press("Enter")

    def unfold(self, title):
        self.page.locator("summary", has_text=title).press("Enter")

    def sees(self, words):
        """The page's text, once it has those words, runs nobody's text, names its fields and fits a phone."""
        for _ in range(5):
            expect(self.page.locator("main:not([data-stamp=waiting])")).to_contain_text(words, timeout=PATIENCE)
            try:
                text = self._examined()
            except Error:  # a live page has loaded itself anew
                continue
            if words in " ".join(text.split()):
                return text
        raise AssertionError(f"{words!r} did not stay on {self.name}'s page.")

    def _examined(self):
        self.page.wait_for_load_state()
        assert (self.complaints, self.page.locator("main b, main img[src=x]").count()) == ([], 0)
        assert self.page.evaluate(_NAMELESS) == []
        number = next(_numbers)
        for width in (360, 900):
            self.page.set_viewport_size({"width": width, "height": 800})
            assert self.page.evaluate("document.documentElement.scrollWidth") <= width
            if folder := os.environ.get("PICTURES"):
                self.page.screenshot(path=f"{folder}/{number:02}-{self.name}-{width}.png", full_page=True)
        text = self.page.inner_text("main")
        assert not re.search(r"`\w+(\(\)|=)", text)  # Python's words
        return text

    def download(self, link):
        with self.page.expect_download() as download:
            self.go(link)
        download.value.save_as(path := self.home.with_name(f"{self.name} saved") / download.value.suggested_filename)
        return path


@pytest.fixture
def spreadsheets(tmp_path):
    census = pd.read_csv(files("fedpact") / "data/census.csv.gz").rename(columns={"label": "earns"})
    census = census[
        ["age", "education_level", "marital_status", "occupation", "capital_gain", "hours_per_week", "earns"]
    ]
    census[:500].to_excel(tmp_path / "ours.xlsx", index=False)
    census[1000:5000].to_csv(tmp_path / "north.csv", index=False)
    (south := census[5000:9000]).to_csv(tmp_path / "south.csv", index=False, sep=";")
    (tmp_path / "first").mkdir()
    south.assign(age=south.age * 365, occupation="Lion tamer").to_csv(tmp_path / "first/south.csv", index=False)
    return tmp_path


@pytest.mark.slow
def test_from_spreadsheets_to_verified_payouts(spreadsheets):
    with ExitStack() as stack:
        browser = stack.enter_context(chromium())
        harbour, *owners = parties = [
            Party(stack, browser, spreadsheets, name) for name in ("Harbour", "North", "South")
        ]
        north, south = owners
        for party in parties:
            party.open()
        harbour.sees("you are a publisher")

        _join(harbour, {north: spreadsheets / "north.csv", south: spreadsheets / "first/south.csv"})
        _plan(harbour, spreadsheets / "ours.xlsx")
        _confirm_peers(north, south)
        harbour.button("Send the offer").dblclick()
        harbour.sees("It waits for North and South")
        assert len(list(harbour.home.glob("jobs/*"))) == 1

        _bid(harbour, north, south, spreadsheets / "south.csv")
        promised = {}
        for owner in owners:
            expect(owner.button("Accept the contract")).to_be_visible(timeout=PATIENCE)
            text = owner.sees("of its limit of 10")
            promised[owner.name] = float(re.search(r"You are paid ([\d,.]+) USD if", text)[1].replace(",", ""))
            owner.button("Accept the contract").dblclick()
            if owner is north:
                north.sees("It waits for <b>")

        assert "alone" in harbour.sees("The amounts to pay")
        payouts = pd.read_csv(harbour.download("The payouts"), index_col="name").amount
        assert payouts.to_dict() == promised
        assert (
            len(fedpact.load_model(harbour.download(re.compile("model$")).parent).predict(spreadsheets / "north.csv"))
            == 4000
        )
        harbour.go("The report")
        harbour.sees("What each owner is paid")
        harbour.page.go_back()
        harbour.go("Verify")
        harbour.sees(f"Verified: {payouts.sum():,.2f} USD to 2 owners")
        for owner in owners:
            owner.sees("The publisher has signed it")
            assert fedpact.verify(next(harbour.home.glob("jobs/*/deploy")), statement=owner.download("Your statement"))
            owner.go("Verify")
            owner.sees(f"Verified: {promised[owner.name]:,.2f} USD")
        _look_back(harbour, north, promised["North"])

        children = [child for party in parties for child in psutil.Process(party.process.pid).children()]
        assert len(children) >= 3  # the hub, and the nodes
        north.process.kill()
        harbour.process.terminate()
        south.process.terminate()
        until(lambda: not any(map(_is_alive, children)))
        assert [party.process.stdout.read().splitlines()[1:] for party in parties] == [[]] * 3  # nothing was logged


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def _join(harbour, files):
    harbour.go("Invite owners")
    harbour.sees("Your hub is not up")
    harbour.fill({"Address that owners call": free_address()})
    harbour.press("Start the hub")
    for owner, file in files.items():
        harbour.fill({"Owner's name": owner.name})
        harbour.press("Make the invitation")
        harbour.sees(f"Send this line to {owner.name}")
        owner.go("Join a publisher")
        owner.sees("This spends no ε")
        line = harbour.page.get_by_label(f"Invitation for {owner.name}").input_value()
        owner.fill({"Invitation": line, "Data file": file, "About how many rows": 4000, "Lifetime limit on ε": 10})
        owner.press("Join")
    for owner in files:
        owner.sees("Your node is up")
        expect(harbour.page.get_by_role("row", name=owner.name)).to_contain_text("yes", timeout=PATIENCE)
    harbour.sees("Members")


def _plan(harbour, table):
    harbour.go("Scenarios")
    harbour.sees("Begin a scenario")
    harbour.fill({"Your table": table})
    harbour.press("Use this table")
    harbour.sees("Say which column")
    harbour.fill({"Column to predict": "earns"})
    harbour.press("Read the columns")
    harbour.sees("rows to learn from")
    expect(harbour.page.get_by_role("row", name="occupation")).to_contain_text("category")
    harbour.press("Go on")
    harbour.fill({"Your name": PUBLISHER, "Purpose": PURPOSE, "Value": 1_000_000})
    for place in (1, 2):
        guesses = {"About how many rows": 4000, "Cost of a row": 0.1, "Cost of taking part": 50}
        harbour.fill(guesses, harbour.page.get_by_role("group", name=f"Owner {place}", exact=True))
    harbour.sees("Say whom you would ask")
    harbour.press("Save, and get the verdict")
    harbour.page.wait_for_url(re.compile("/plan"))
    address = harbour.page.url
    harbour.page.close()
    harbour.open(address)
    assert "If all bid what you guess, you pay" in harbour.sees("Alone, the publisher can expect")
    shown = harbour.page.inner_text("output")
    harbour.page.get_by_role("slider").first.press("Home")
    assert harbour.page.inner_text("output") != shown
    saved = fedpact.load(harbour.home / "scenarios/ours/scenario.toml")
    assert (saved.publisher.purpose, saved.training.metric, len(saved.market.owners)) == (PURPOSE, "auc", 2)


def _confirm_peers(north, south):
    for owner in (north, south):
        owner.go("Peers")
        owner.sees("You have not confirmed")
    code = south.page.inner_text("pre")
    north.fill({"Code that you heard": code[::-1], "South": True})
    north.press("Confirm")
    north.sees("That is not your code")
    expect(north.page.get_by_label("South")).to_be_checked()  # nothing that was typed is lost
    north.fill({"Code that you heard": code})
    north.press("Confirm")
    north.sees("All of your peers are confirmed")


def _bid(harbour, north, south, mended):
    for owner in (north, south):
        owner.go("Jobs")
        owner.sees("Waiting for you")
        owner.go(PUBLISHER)
    text = north.sees("is fit, with 4,000 usable rows")
    assert all(words in text for words in (PURPOSE, "This spends ε = 0.5 now", "of its limit of 10"))
    assert "Lion tamer" in south.sees("is not fit yet")
    north.fill({"Cost of a row": 0.08, "Cost of taking part": 40, "Price for each unit of ε": 5})
    north.press("Bid")
    north.sees("Change your answer")
    expect(harbour.page.get_by_role("row", name="North")).to_contain_text("bid", timeout=PATIENCE)
    harbour.sees("It waits for South")

    south.fill({"Cost of a row": 0.09})
    south.press("Bid")
    south.sees("Nothing was sent")
    south.go("Give a mended file")
    south.unfold("Add or replace data")
    south.fill({"Data file": mended})
    south.press("Use this data")
    south.sees("answers new jobs with that data")
    assert len(list(south.home.glob("console/snapshots/*/*"))) == 1
    south.go("Jobs")
    south.go(PUBLISHER)
    south.sees("is fit, with 4,000 usable rows")
    south.fill({"Cost of a row": 0.09})
    south.press("Bid")


def _look_back(harbour, north, pay):
    north.go("Back to the job")
    north.go("The report")
    north.sees(f"You are paid {pay:,.2f} USD")
    north.page.go_back()
    north.go("Account")
    north.sees("Its lifetime limit is ε = 10")
    assert north.page.get_by_role("img", name="against the lifetime limit").evaluate("it => it.naturalWidth")
    north.go("Policy")
    north.page.get_by_role("group", name="Publishers").get_by_role("checkbox").check()
    rules = {
        "Any purpose": True,
        "Columns": "age\nearns",
        "studies": True,
        "Most ε for a job": 2,
        "Most ε in a year": 4,
    }
    north.fill(rules | {"Cost of a row": 0.1})
    north.sees("You have no policy")
    north.press("Let my node answer by this")
    assert "Columns: 'age', 'earns'" in north.sees("It spends at most ε = 2")
    for party, words in ((north, f"You sold in 1 of 1 job, for {pay:,.2f} USD"), (harbour, "You bought in 1 of 1 job")):
        party.go("History")
        party.sees(words)
