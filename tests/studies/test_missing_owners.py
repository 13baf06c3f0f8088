"""A study counts the rows of those who answered, whatever their tiers."""

import pytest
from clinics import patients, study_of

import fedpact
from fedpact.federation.owners import Absence, CohortSum
from fedpact.federation.simulation import Simulation

TABLES = {"A": patients(500, 1), "B": patients(300, 2), "C": patients(400, 3)}


@pytest.mark.slow
def test_a_strict_owner_who_comes_late_or_never_skews_no_count(tmp_path, monkeypatch):
    honest, away = Simulation.sums, set(range(1, 13))

    def sums(self, call, requests):
        for request in requests:
            is_away = 2 in request.cohort and call.number in away
            yield CohortSum(None, [Absence(2, "it was away")]) if is_away else next(honest(self, call, [request]))

    monkeypatch.setattr(Simulation, "sums", sums)
    owners = [
        {"name": name, "agreed_samples": len(TABLES[name]), "agreed_pay": 10, "agreed_tier": tier}
        for name, tier in zip(TABLES, ["loose", "loose", "strict"], strict=True)
    ]
    tiers = [{"name": "loose", "sigma": 0.01}, {"name": "strict", "sigma": 0.2}]
    changes = {"seed": 1, "market.owners": owners, "privacy.tiers": tiers, "privacy.aggregation": "secure"}
    scenario = study_of(TABLES, {"describe": ["sex"], "formula": "died ~ sex", "family": "binomial"}, changes)
    study = fedpact.run(scenario, tmp_path / "late").study
    assert [study.summary[0].estimate, study.fit.rows] == pytest.approx([1200, 1200], abs=10)
    away.update(range(21))
    study = fedpact.run(scenario, tmp_path / "never").study
    assert [study.summary[0].estimate, study.fit.rows] == pytest.approx([800, 800], abs=10)
