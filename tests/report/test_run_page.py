import pytest
from helpers import table_owners
from matplotlib.figure import Figure

import fedpact
from fedpact.report.document import Chart, ReportTable
from fedpact.report.html import render
from fedpact.report.run import run_document

pytestmark = pytest.mark.slow
SCENARIO = table_owners(**{"publisher.value": 10_000, "market.owners.B.agreed_pay": 1200.5, "training.rounds": 3})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return fedpact.run(SCENARIO, tmp_path_factory.mktemp("run"))


def test_it_answers_first_and_keeps_the_plan_apart(run):
    document, gain = run_document(SCENARIO, run), 10_000 * run.lead.accuracy - 1320.5
    assert "ederating" in document.answer[0] and f"{abs(gain):,.2f} USD" in document.answer[0]
    assert document.answer[1] == "Pay 1,320.50 USD in all: 60.00 to A, 1,200.50 to B and 60.00 to C."
    assert document.sections[0].blocks[0].total[:2] == ["Total", "1,320.50"]
    happened, planned = render(document).split("What was planned")
    assert f"{run.plan.gain.amount:,.2f}" in planned
    assert f"{abs(run.plan.gain.amount):,.2f}" not in happened and "forecast" not in " ".join(document.answer)


def test_each_epsilon_under_secure_aggregation_has_its_condition(run):
    document = run_document(SCENARIO, run)
    parts = [document.answer] + [
        [" ".join(b.headers) if isinstance(b, ReportTable) else b for b in s.blocks if isinstance(b, str | ReportTable)]
        for s in document.sections[:-1]
    ]
    with_epsilon = [text for text in map(" ".join, parts) if "ε =" in text or "ε spent" in text or "Tier ε" in text]
    assert len(with_epsilon) >= 3
    assert all("holds only if no more than" in text for text in with_epsilon)


def test_one_picture_has_own_joint_and_gain(run):
    document = run_document(SCENARIO, run)
    chart = next(block for section in document.sections for block in section.blocks if isinstance(block, Chart))
    chart.draw((figure := Figure()).add_subplot())
    labels = {label.get_text() for axes in figure.axes for label in axes.get_yticklabels()}
    gain = 10_000 * (run.accuracy - run.own) - 1320.5
    assert {f"own: {run.own:.1%}", f"joint: {run.joint:.1%}", f"gain: {gain:,.2f}"} <= labels
    assert figure.axes[1].patches[2].get_width() == pytest.approx(gain)
