import base64
import io
from xml.etree import ElementTree

import pytest
from browsers import chromium
from helpers import DIGITS, HOSTILE, small
from matplotlib.figure import Figure
from rich.console import Console
from sales import Lenders

import fedpact
from fedpact.report.formatting import epsilon
from fedpact.report.market import pay_chart, profits
from fedpact.report.run import run_document
from fedpact.report.terminal import show
from fedpact.report.verdict import verdict_words

WORTH = "One point of accuracy is worth"
SCENARIO = small({"privacy.tiers.open.name": "_$open_$"}, names=HOSTILE)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return fedpact.run(SCENARIO, tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def opened(browser, path, **options):
    """The page, once it has shown that it loads nothing, runs no user's text, and fits a phone and paper."""
    page, requests, complaints = browser.new_page(**options), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.goto(path.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert (complaints, page.locator("b").count()) == ([], 0)
    for width, media in ((680, "print"), (360, "screen")):
        page.set_viewport_size({"width": width, "height": 740})
        page.emulate_media(media=media)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    return page


@pytest.mark.slow
def test_a_runs_page_in_a_browser(browser, run):
    page = opened(browser, run.folder / "report.html")
    assert f"{run.paid:,.2f} USD" in page.inner_text(".answer")
    assert page.locator("tfoot").first.bounding_box()["y"] < 2 * 740
    assert set(HOSTILE) <= set(page.locator("td").all_inner_texts())
    images = page.eval_on_selector_all("img", "images => images.map(i => [i.naturalWidth, i.src])")
    assert len(images) >= 4
    assert all(width > 0 for width, _ in images)
    drawings = [ElementTree.fromstring(base64.b64decode(source.split(",")[1])) for _, source in images]
    labels = {text for drawing in drawings for text in drawing.itertext()}
    assert {*HOSTILE[:3], "_$open_$"} <= labels


@pytest.mark.slow
def test_the_sliders_move_the_plan_and_the_page_reads_without_them(browser, tmp_path):
    plan = fedpact.plan(DIGITS, report=tmp_path / "plan.html")
    page = opened(browser, tmp_path / "plan.html")
    value, cap = (page.get_by_role("slider", name=name, exact=True) for name in (WORTH, "Spend at most"))
    assert page.inner_text(".answer").startswith("Federate.")
    assert f"Pay {plan.total_pay:,.2f} USD" in page.inner_text(".outcome")
    assert "Bargain Scans stays out." in page.locator("summary").all_inner_texts()

    def pay():
        return float(page.inner_text(".outcome").split("Pay ")[1].split()[0].replace(",", ""))

    value.fill("1")
    assert value.get_attribute("aria-valuetext") == "300.00 USD"
    assert pay() == fedpact.plan(fedpact.load(DIGITS, {"publisher.value": 30_000})).total_pay
    value.fill("2")
    cap.fill("1")
    assert 0 < pay() <= 0.51 * plan.total_pay
    page = opened(browser, tmp_path / "plan.html", java_script_enabled=False)
    assert not page.locator(".sliders").is_visible() and "(as planned)" in page.inner_text("main")


@pytest.mark.slow
def test_an_owners_pages_in_a_browser(browser, tmp_path):
    sale = Lenders(
        tmp_path, tuple(HOSTILE[:3]), **{"publisher.name": "<b>Harbour", "publisher.purpose": "</script><b>"}
    )
    sale.award()
    sale.train()
    for name, page in [(HOSTILE[0], "offer"), (HOSTILE[0], "contract"), (HOSTILE[0], "report"), (HOSTILE[2], "report")]:
        sale.join(name)
        assert name in opened(browser, sale.of(name) / f"{page}.html").inner_text("h1")
    assert "ederating" in opened(browser, tmp_path / "fed/run/report.html").inner_text(".answer p")


@pytest.mark.slow
def test_profit_counts_all_pay_and_a_loss_is_drawn_as_one(run):
    plan = run.plan
    assert [left for _, left in profits(plan).values()] == [owner.net for owner in plan.privacy.owners]
    owners = tuple(owner.model_copy(update={"net": -5.0}) for owner in plan.privacy.owners)
    (chart,) = pay_chart(plan.model_copy(update={"privacy": plan.privacy.model_copy(update={"owners": owners})}))
    chart.draw(axes := Figure().add_subplot())
    assert {bars.get_label(): bars[0].get_width() for bars in axes.containers} == pytest.approx(
        {"covers its costs": owners[0].total_pay, "its loss": 5}
    )


def test_names_stay_text_in_the_terminal(run):
    console = Console(file=io.StringIO(), width=120)
    show(run_document(SCENARIO, run), console)
    assert all(name in console.file.getvalue() for name in HOSTILE)


def test_epsilon_is_never_rounded_down():
    assert [epsilon(value) for value in (2.8901, 3.0, 7.99996, 0.10001)] == ["2.9", "3", "8", "0.101"]


def test_a_gain_that_was_only_assumed_has_no_interval():
    first = next(verdict_words(fedpact.plan(small({"publisher.baseline": 0.5}, privacy=False))))
    assert "should add" in first and "(" not in first
