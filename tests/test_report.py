import base64
import io
import shutil
from xml.etree import ElementTree

import pytest
from helpers import HOSTILE, small
from playwright.sync_api import sync_playwright
from rich.console import Console

import fedpact
from fedpact.report.document import epsilon
from fedpact.report.run import run_document
from fedpact.report.terminal import show

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
SCENARIO = small({"privacy.tiers.open.name": "_$open_$"}, names=HOSTILE)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return fedpact.run(SCENARIO, tmp_path_factory.mktemp("run"))


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
@pytest.mark.slow
def test_the_page_in_a_browser(run):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto((run.folder / "report.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert complaints == []
        assert f"{run.paid:,.2f} USD" in page.inner_text(".answer")
        assert set(HOSTILE) <= set(page.locator("td").all_inner_texts())
        assert page.locator("b").count() == 0

        images = page.eval_on_selector_all("img", "images => images.map(i => [i.naturalWidth, i.src])")
        assert len(images) >= 4
        assert all(width > 0 for width, _ in images)
        drawings = [ElementTree.fromstring(base64.b64decode(source.split(",")[1])) for _, source in images]
        labels = {text for drawing in drawings for text in drawing.itertext()}
        assert {*HOSTILE[:3], "_$open_$"} <= labels

        page.set_viewport_size({"width": 360, "height": 740})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.set_viewport_size({"width": 680, "height": 960})
        page.emulate_media(media="print")
        assert page.evaluate("document.documentElement.scrollWidth") <= 680


def test_names_stay_text_in_the_terminal(run):
    console = Console(file=io.StringIO(), width=120)
    show(run_document(SCENARIO, run), console)
    assert all(name in console.file.getvalue() for name in HOSTILE)


def test_epsilon_is_never_rounded_down():
    assert [epsilon(value) for value in (2.8901, 3.0, 7.99996, 0.10001)] == ["2.9", "3", "8", "0.101"]
