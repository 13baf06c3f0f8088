import csv
import io
import math
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from cohorts import accepted, at_home, client_of, home_of, serve
from helpers import HOSTILE
from matplotlib.figure import Figure

import fedpact
from fedpact.api.joining import OWNERS_STEPS
from fedpact.contract import StudyTerms
from fedpact.home import Home
from fedpact.offers.folders import OwnerFolder
from fedpact.offers.statements import write_results
from fedpact.owner.acceptance import awarded_at
from fedpact.report.document import Document, ReportTable
from fedpact.report.html import render
from fedpact.report.offer import offer_document
from fedpact.report.owner import contract_document
from fedpact.report.run import run_document
from fedpact.report.study import study_sections
from fedpact.report.study_curves import curves_chart
from fedpact.report.study_files import study_files
from fedpact.report.study_methods import methods
from fedpact.report.study_regression import effect_of, forest_plot
from fedpact.report.study_terms import asked_sections
from fedpact.studies.results import Coefficient, CurvePoint, CurveSummary, Fit, LogRank, StudyResult, SummaryCell

SAVEFIG = Figure.savefig  # before conftest.py takes it away
TERMS = StudyTerms(describe=("age", "sex"), by="arm", formula="Surv(days, died) ~ arm + age", family="hazards")


def ratio(term, estimate, low, high):
    return Coefficient(term=term, estimate=math.log(estimate), low=math.log(low), high=math.log(high), p_value=0.0312)


def regression(*terms, family="binomial"):
    fit = Fit(formula="y ~ x", family=family, event="yes", persons=90, rows=90, left_out=3, count_error=0)
    return StudyResult(coefficients=terms, fit=fit, exact=True)


def cell(column, measure, estimate, low=None, high=None, group=None, **more):
    return SummaryCell(column=column, group=group, measure=measure, estimate=estimate, low=low, high=high, **more)


def curve(group, at_risk):
    return [
        CurvePoint(group=group, time=100 * i, survival=1 - i / 4, error=0.05, low=0.9 - i / 4, high=1, at_risk=count)
        for i, count in enumerate(at_risk)
    ]


def tables(sections):
    return [block for section in sections for block in section.blocks if isinstance(block, ReportTable)]


def words(sections):
    return " ".join(block for section in sections for block in section.blocks if isinstance(block, str))


def drawn(chart):
    chart.draw((figure := Figure()).add_subplot())
    return figure.axes


def test_ratios_are_on_a_log_axis_and_a_declined_term_has_only_its_reason():
    study = regression(
        ratio("Intercept", 0.1, 0.05, 0.2), ratio("a", 31, 25.1, 38.3), Coefficient(term="b", reason="Rare.")
    )
    sections = study_sections(study, TERMS)
    assert tables(sections)[0].rows[1:] == [["a", "31.0", "25.1 to 38.3", "0.031"], ["b", "not estimated", "–", "–"]]
    assert "Not estimated: “b”. Rare." in words(sections)
    (axes,) = drawn(*forest_plot(study))
    assert axes.get_xscale() == "log" and 1 in axes.get_xticks()
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a", "b"]
    points = np.concatenate([line.get_xydata() for line in axes.lines[1:]])
    assert set(points[:, 1]) == {0} and np.unique(points[:, 0]) == pytest.approx([25.1, 31, 38.3])


def test_a_linear_regression_shows_differences():
    study = regression(Coefficient(term="a", estimate=-2.5, low=-3.04, high=-1.96), family="gaussian")
    assert tables(study_sections(study, TERMS))[0].rows == [["a", "-2.5", "-3.0 to -2.0", "–"]]
    assert drawn(*forest_plot(study))[0].get_xscale() == "linear"


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_printed_ends_differ_and_are_near_the_true_ones(family):
    rng = np.random.default_rng(0)
    for estimate, half in zip(rng.normal(size=200), 10 ** rng.uniform(-7, 0.5, 200), strict=True):
        ends = np.array([estimate - half, estimate + half])
        printed = effect_of(Coefficient(term="x", estimate=estimate, low=ends[0], high=ends[1]), family).cells[1]
        true = ends if family == "gaussian" else np.exp(ends)
        assert [float(end) for end in printed.split(" to ")] == pytest.approx(true, abs=np.ptp(true) / 15)


def test_the_summary_marks_noise_and_sets_an_owners_figures_beside_the_joint_ones():
    joint = [
        cell(None, "count", 1210, 1190, 1230),
        cell("age", "mean", 61.23, 60.5, 61.9),
        cell("age", "mean", 70, 40, 100, group="b", mostly_noise=True),
        cell("age", "gaps", 4, 0, 31),
        cell("sex", "share", 0.4, 0.35, 0.45, level="f"),
        cell("sex", "gaps", 80, 60, 100),
    ]
    study = StudyResult(summary=joint)
    sections = study_sections(study, TERMS)
    assert [[text.strip() for text in row] for row in tables(sections)[0].rows] == [
        ["Rows", "1,210 (1,190–1,230)", "–"],
        ["age", "", ""],
        ["mean", "61.2 (60.5–61.9)", "70.0 (40.0–100.0)†"],
        ["sex", "", ""],
        ["f, %", "40.0 (35.0–45.0)", "–"],
        ["missing", "80 (60–100)", "–"],
    ]
    assert "† Mostly noise" in words(sections) and "“age”, though the noise could hide about 31" in words(sections)
    own = StudyResult(summary=[cell("age", "mean", 55.55001, 50, 60), cell("age", "gaps", 2, 2, 2)], exact=True)
    table = tables(study_sections(study, TERMS, own))[0]
    assert table.headers == ["Column", "All", "Yours", "arm: b", "Yours"]
    assert [row[1:3] for row in table.rows[2:4]] == [["61.2 (60.5–61.9)", "55.6"], ["4 (0–31)", "2"]]


def test_many_groups_go_on_in_another_table():
    study = StudyResult(summary=[cell(None, "count", n, n, n, group=f"g{n}") for n in range(9)], exact=True)
    parts = tables(study_sections(study, TERMS))
    assert max(len(part.headers) for part in parts) == 7
    found = {name: text for part in parts for name, text in zip(part.headers, part.rows[0], strict=True)}
    assert found == {"Column": "Rows", "All": "–", **{f"arm: g{n}": str(n) for n in range(9)}}


def test_the_numbers_at_risk_stand_under_their_times():
    points = [*curve(None, [90, 60, 30]), *curve("a", [50, 40, 30]), *curve("b", [40, 20])]
    study = StudyResult(curves=points, log_rank=LogRank(chi_square=4.2, degrees=1, p_value=0.0404))
    above, below = drawn(*curves_chart(study, TERMS))
    assert {text.get_position(): text.get_text() for text in below.texts} == {
        **{(0, 0): "50", (50, 0): "45", (100, 0): "40", (150, 0): "35", (200, 0): "30"},
        **{(0, 1): "40", (50, 1): "30", (100, 1): "20", (150, 1): "–", (200, 1): "–"},
    }
    assert [text.get_text() for text in above.texts] == ["Log-rank p = 0.040"] and len(above.collections) == 2


@pytest.mark.slow
def test_users_text_stays_text_in_every_file(monkeypatch):
    monkeypatch.setattr(Figure, "savefig", SAVEFIG)
    study = StudyResult(
        fit=regression().fit,
        coefficients=[
            *(ratio(name, 2, 1, 4) for name in HOSTILE),
            Coefficient(term="wild", estimate=9, low=-1e9, high=1e9),
        ],
        summary=[cell(name, "bin", 0.5, 0.4, 0.6, start=0, end=1, level="0 to 1") for name in HOSTILE],
        curves=[point for name in HOSTILE for point in curve(name, [9, 5])],
        medians=[CurveSummary(group=name) for name in HOSTILE],
    )
    files = study_files(study, TERMS)
    assert len(files) == 7 and "<b>" not in render(Document("", [], study_sections(study, TERMS)))
    for name, content in files.items():
        if name.endswith(".svg"):
            text = " ".join(ElementTree.fromstring(content).itertext())
            assert all(hostile[:12] in text for hostile in HOSTILE)
        else:
            rows = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))
            assert {"'=1+1", "<b>R&D"} <= {value for row in rows for value in row.values()}
    first = next(csv.DictReader(io.StringIO(files["study-coefficients.csv"].decode("utf-8-sig"))))
    assert [float(first[key]) for key in ("estimate", "odds_ratio", "odds_ratio_high")] == pytest.approx(
        [math.log(2), 2, 4]
    )


def test_an_owner_reads_all_that_is_asked():
    terms = TERMS.model_copy(update={"describe": tuple(f"c{n}" for n in range(100)), "site_term": True})
    page = render(Document("", [], list(asked_sections(terms))))
    assert all(text in page for text in ("Surv(days, died) ~ arm + age", "“c99”", "“arm”", "under your name"))


@pytest.mark.slow
def test_a_runs_page_and_methods_are_true_of_it(tmp_path):
    rng = np.random.default_rng(0)
    sites = {name: pd.DataFrame({"x": rng.random(300), "y": rng.integers(2, size=300)}) for name in "ABC"}
    scenario = fedpact.Scenario(
        seed=1,
        market={"solver": "agreed", "owners": [{"name": name, "agreed_pay": 10} for name in sites]},
        privacy={"aggregation": "secure", "delta": 1e-6, "tiers": [{"name": "usual", "epsilon": 3}]},
        training={"dataset": sites, "columns": {"x": [0, 1], "y": [0, 1]}},
        study={"describe": ["x"], "formula": "y ~ x", "family": "binomial"},
    )
    run = fedpact.run(scenario, tmp_path)
    page, text = render(run_document(scenario, run)), (tmp_path / "study-methods.txt").read_text(encoding="utf-8")
    assert not [word for word in ("model", "accura", "going alone", "train ", "trained") if word in page.lower()]
    assert "Pay 30.00 USD" in page and run.head in page and not (tmp_path / "model-card.html").exists()
    spent = float(text.split("ε = ")[1].split()[0])
    assert spent - 0.01 < run.owners[0].epsilon <= spent
    assert all(part in text for part in ("simulation", "3 sites", "δ = 1e-06", "guarantees no privacy", "sandwich"))
    written = pd.read_csv(tmp_path / "study-coefficients.csv")
    assert list(written.estimate) == pytest.approx([term.estimate for term in run.study.coefficients])

    exact = run.model_copy(update={"simulated": False, "study": run.study.model_copy(update={"exact": True})})
    assert "ended after" not in text
    longer = scenario.training.model_copy(update={"person_column": "patient", "rounds": 30})
    text = methods(scenario.study_terms, longer, exact)
    assert "ended after 20 of its 30 rounds" in text
    assert "ε" not in text and "simulat" not in text and "exact" in text and "clustered by “patient”" in text


@pytest.mark.slow
def test_an_owner_sees_what_is_asked_and_then_its_own_exact_table(tmp_path):
    def site(place):
        rng = np.random.default_rng(place)
        return pd.DataFrame({"age": rng.uniform(20, 50 + 20 * place, 200), "arm": rng.choice(["a", "b"], 200)})

    scenario = fedpact.Scenario(
        market={"solver": "agreed", "owners": [{"name": name, "rows": 200, "agreed_pay": 10} for name in "AB"]},
        privacy={"tiers": [{"name": "usual", "epsilon": 8}]},
        training={"columns": {"age": [0, 100], "arm": ["a", "b"]}},
        study={"describe": ["age"], "by": "arm"},
    )
    paths = accepted(
        tmp_path, scenario, lambda place, path: site(place).to_csv(path.with_name("data.csv"), index=False)
    )
    folder, sent = OwnerFolder.at(paths["A"]), paths["A"].parent
    offer = render(offer_document(folder.terms, folder.invitation, "", OWNERS_STEPS))
    contract = render(contract_document(awarded_at(sent, home_of(sent)), OWNERS_STEPS))
    run = serve(tmp_path, scenario, {name: client_of(path) for name, path in paths.items()})
    write_results(tmp_path / "fed", run.folder, Home.current())
    shutil.copytree(tmp_path / "fed/results" / sent.name, sent, dirs_exist_ok=True)
    with at_home(sent):
        result = fedpact.join(sent)
    page = result.report.read_text(encoding="utf-8")
    for text in (offer, contract, page):
        assert "“age”" in text or ">age<" in text
        assert not [
            word for word in ("model", "accura", "train", "label") if word in text.lower().replace("aria-label=", "")
        ]
    means = {cell.group: cell.estimate for cell in result.own_study.summary if cell.measure == "mean"}
    assert means == pytest.approx({None: site(0).age.mean(), **site(0).groupby("arm").age.mean()})
    assert result.study == run.study and f">{site(0).age.mean():.1f}<" in page
    assert (sent / "study-summary.csv").read_bytes() == (run.folder / "study-summary.csv").read_bytes()
