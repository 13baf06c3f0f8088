"""A control character in a name is spelled out wherever the name is shown."""

import base64
import io
import json
import re
from types import SimpleNamespace

from rich.console import Console

from fedpact.cli.common import answer
from fedpact.ledger.payouts import AMOUNTS, payouts_csv
from fedpact.names import visible
from fedpact.records import Result
from fedpact.report.document import Chart, Document, Outcomes, ReportSection, ReportTable, Sliders
from fedpact.report.html import render
from fedpact.report.terminal import show
from fedpact.verify.payouts_file import csv_problems

NAME, SHOWN = "=North\u202e001\u2066\x9b", r"=North\u202e001\u2066\x9b"
TABLE = ReportTable(["owner", "pay"], [[NAME, "100"]])


def test_names_in_any_script_stay_as_they_are():
    for name in ("بیمارستان\u200cها", "क्\u200dष", "הדסה", "Zoë 北", "a\xa0b"):
        assert visible(name) == name


def test_the_terminal_and_json(capsysbinary):
    document, console = Document("t", [NAME], [ReportSection("s", [TABLE])], [NAME]), Console(file=io.StringIO())
    show(document, console)
    assert console.file.getvalue().count(SHOWN) == 3
    answer(Result(warnings=[NAME]), document, as_json=True)
    printed = capsysbinary.readouterr().out
    assert printed.isascii() and json.loads(printed) == {"warnings": [NAME]}


def test_a_page_with_its_chart_and_sliders(monkeypatch):
    monkeypatch.setattr("fedpact.report.html.render_chart", lambda _: f"<svg><text>{NAME}</text></svg>".encode())
    chart = Chart("c", print)
    sliders = Sliders("v", lambda: Outcomes(["1"], ["1"], [[NAME]], (0, 0), TABLE))
    page = render(Document(NAME, [], [ReportSection("s", [TABLE, chart, sliders])]))
    svg = base64.b64decode(re.search(r'base64,([^"]+)"><figcaption', page)[1]).decode()
    assert all(SHOWN in text and "\u202e" not in text for text in (page, svg))
    assert json.loads(re.search("data-outcomes='([^']*)'", page)[1])["sentences"] == [[SHOWN]]


def test_payouts_verify_as_they_are_written_and_as_they_were(tmp_path):
    contract = SimpleNamespace(decimals=2, currency="EUR")
    due = [SimpleNamespace(name=NAME, rounds=1, **dict.fromkeys(AMOUNTS, 100))]
    text = payouts_csv(contract, due).decode()
    assert f"'{SHOWN}," in text
    for written, count in ((SHOWN, 0), (NAME, 0), ("=North001", 2)):
        (tmp_path / "payouts.csv").write_bytes(text.replace(SHOWN, written).encode())
        assert len(list(csv_problems(tmp_path / "payouts.csv", contract, due))) == count
