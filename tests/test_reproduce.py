import pandas as pd
import pytest
from helpers import cli, cli_json

import fedpact
from fedpact.studies.papers import learning
from fedpact.studies.papers.reproduce import FIGURES

YES, CORRECTED, NO = "reproduced", "reproduced after a correction", "not reproduced"


@pytest.mark.slow
def test_the_quick_mode_makes_every_figure(tmp_path):
    result = cli_json("reproduce", "--quick", "--out", tmp_path)
    verdicts = pd.DataFrame(result["claims"]).groupby("figure").verdict.agg(list).to_dict()
    assert set(verdicts) == set(FIGURES) == {choice["figure"] for choice in result["choices"]}
    assert [verdicts[f"p1-fig{n}"] for n in (5, 6, 7, 8)] == [
        [CORRECTED, NO, YES],
        [CORRECTED, NO, YES],
        [NO, YES],
        [NO, YES],
    ]
    assert verdicts["p2-fig2"] + verdicts["p2-fig3"] == [YES, CORRECTED, YES, YES]
    for name in FIGURES:
        assert (tmp_path / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    last = pd.read_csv(tmp_path / "p1-fig5.csv").query("case == 'corrected'").tail(2)
    assert last.share.tolist() == pytest.approx([0.281843, 0.718157], abs=1e-3)


@pytest.mark.slow
def test_a_verdict_follows_from_the_numbers(tmp_path):
    poor = fedpact.reproduce(tmp_path, figures=["p2-fig3"], overrides={"accuracy.beta": 0.0028})
    assert [claim.verdict for claim in poor.claims] == [NO, NO]  # the dearest markets have no deal at all
    assert sorted(path.name for path in tmp_path.glob("*.pdf")) == ["p2-fig3.pdf"]


def test_nothing_is_downloaded_unasked(tmp_path, monkeypatch):
    monkeypatch.setattr(learning, "is_at_hand", lambda name: False)
    result = fedpact.reproduce(tmp_path, figures="p2-training", overrides={"workers.supply_episodes": 10})
    assert (result.claims, ["--download" in note for note in result.notes]) == ((), [True, True])


def test_an_unknown_figure(tmp_path):
    result = cli("reproduce", "--figure", "p1-fig55", "--out", tmp_path)
    assert (result.exit_code, "'p1-fig5'" in result.stderr) == (2, True)
