import base64
import hashlib
import html
import re
import shutil
from xml.etree import ElementTree

import pytest
from helpers import HOSTILE, cli, cli_json, small, stop_after, table_owners, table_rows
from scipy import special

import fedpact

pytestmark = pytest.mark.slow
ROWS = table_rows()
ROWS["region"] = ROWS.region.replace("e", HOSTILE[0])
TEST = ROWS[ROWS.owner == "test"].drop(columns="owner").assign(branch=["near", "far"] * 200, income=range(400))


def text(page):
    return html.unescape(page.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return fedpact.run(table_owners(ROWS), tmp_path_factory.mktemp("run"))


def test_a_run_keeps_its_explanation_and_shows_it(run):
    found = cli_json("explain", run.folder)
    assert found["columns"][0]["name"] == "x" and found["performance"]["scores"] == pytest.approx(run.scores)
    assert found["change"]["before"] == pytest.approx(run.own)
    answers = found["columns"][0]["curve"]["answers"]
    assert min(answers) < 0.2 < 0.8 < min(answers[0], answers[-1])  # the label rises with |x|
    page = text(run.folder / "report.html")
    for title in ("Which columns matter", "What the federation changed", "reasons for one row", "is calibrated"):
        assert title in page
    picture = re.search(r'alt="region: from .*?base64,([^"]*)', page)[1]
    heights = {part.text: part.get("y") for part in ElementTree.fromstring(base64.b64decode(picture))}
    assert len({heights[region] for region in set(ROWS.region)}) == 4


def test_a_rows_reasons_add_up_to_its_prediction_whatever_else_is_in_the_file(run):
    among, alone = (
        fedpact.explain(run.folder, TEST, row=7),
        fedpact.explain(run.folder, TEST[6:7][["x", "z", "region"]], row=1),
    )
    found = among.reasons
    assert found.reasons == alone.reasons.reasons
    total = found.start + sum(reason.adds for reason in found.reasons)
    assert special.expit(total) == pytest.approx(fedpact.load_model(run.folder).probabilities(TEST)[6, 1], abs=1e-5)


def test_groups_are_by_any_column(run, tmp_path):
    TEST.rename(columns={"label": "truth"}).to_csv(file := tmp_path / "rows.csv", index=False)
    options = "--data", file, "--label-column", "truth", "--by", "branch", "--report", tmp_path / "why.html"
    groups = cli_json("explain", run.folder, *options)["groups"]
    right = (fedpact.load_model(run.folder).predict(TEST) == TEST.label).groupby(TEST.branch).mean()
    assert {group["name"]: group["score"]["accuracy"] for group in groups} == pytest.approx(right.to_dict())
    assert "Scores by branch" in text(tmp_path / "why.html")
    quarters = [group.name for group in fedpact.explain(run.folder, TEST, by="income").groups]
    assert quarters == ["0 to 99", "100 to 199", "200 to 299", "300 to 399"]
    tested = fedpact.explain(run.folder, by="region", scenario=table_owners(ROWS)).groups
    assert {group.name: group.rows for group in tested} == TEST.region.value_counts().to_dict()


def test_a_models_file_alone_is_explained_on_given_rows(run, tmp_path):
    file = shutil.copy(run.folder / "model.safetensors", tmp_path)
    refused = cli("explain", file)
    assert (refused.exit_code, "Give --data" in refused.stderr) == (2, True)
    found = fedpact.explain(file, TEST, row=1)
    assert found.change is None and "against the rows that you gave" in found.warnings[-1]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"row": 1}, "holds none"),
        ({"data": TEST, "row": 0}, "from 1 to 400"),
        ({"data": TEST, "by": "brunch"}, "no column 'brunch'.*branch"),
        ({"data": TEST, "of": "maybe"}, "no class 'maybe'"),
        ({"data": TEST.drop(columns="label"), "by": "branch"}, "Scores need labels"),
        ({"data": TEST.drop(columns="z")}, "no column 'z'"),
        ({"data": TEST[:5]}, "too few"),
        ({"scenario": table_owners(ROWS, **{"training.rounds": 7})}, "another scenario"),
    ],
)
def test_bad_input_is_named(run, options, said):
    with pytest.raises(fedpact.InputError, match=said):
        fedpact.explain(run.folder, **options)


def test_the_card_says_what_epsilon_does_not_cover(run):
    card, model = text(run.folder / "model-card.html"), (run.folder / "model.safetensors").read_bytes()
    conditions = "guarantees no privacy", "No ε covers the publisher's rows", "holds only if no more than"
    for words in ("A test.", "400 test rows", f"{run.accuracy:.1%}", hashlib.sha256(model).hexdigest(), *conditions):
        assert words in card
    assert fedpact.verify(run.folder).ok


def test_a_closed_runs_model_has_a_card_too(tmp_path):
    scenario = small(privacy=False)
    with pytest.raises(KeyboardInterrupt):
        fedpact.run(scenario, tmp_path, progress=stop_after(2))
    fedpact.close(tmp_path, scenario=scenario)
    assert "No noise was added" in text(tmp_path / "model-card.html")
    found = fedpact.explain(tmp_path)
    assert (found.columns, found.performance.bands_of) == ((), None)
