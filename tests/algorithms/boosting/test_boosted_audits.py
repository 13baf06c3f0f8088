import numpy as np
import pytest
from helpers import table_owners, table_rows, training_run
from scipy import stats

import fedpact
from fedpact.errors import SettingError
from fedpact.ledger.flags import flags_of
from fedpact.ledger.payouts import settle

LOCAL = {"privacy.aggregation": "local"}
PLAIN = {"privacy": None, **{f"market.owners.{name}.agreed_tier": None for name in "ABC"}}
SETTINGS = {
    "local": LOCAL,
    "secure": {"privacy.open_rounds": 0.3},
    "a regression alone": LOCAL | {"training.model": "linear"},
    "some of the owners": LOCAL | {"training.participation": 0.67},
}
VALUED = {"payments.valuation": "shapley", "training.rounds": 2}


def trained(rows=None, task=None, **changes):
    task = {"classes": "classification", "counts": "regression"}.get(task, task)
    scenario = table_owners(rows, **changes, **({"training.task": task} if task else {}))
    run = training_run(scenario)
    run.dry_run(scenario.cheats)
    return run


def flags(run):
    return {(flag.name, flag.kind) for flag in flags_of(run.contract, run.federation.rounds)}


def values(run):
    found = settle(run.contract, run.federation.rounds).contributions
    return [found[place].value for place in range(3)]


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("cheat", ["extra-noise", "zeros", "pure-noise", "replay"])
def test_the_cheat_is_flagged_and_unpaid_and_nobody_else(setting, cheat):
    run = trained(**SETTINGS[setting], **{"cheats.A": cheat})
    assert flags(run) == {("A", cheat)}
    assert [payout.amount for payout in settle(run.contract, run.federation.rounds).payouts] == [0, 6000, 6000]


@pytest.mark.parametrize("cheat", ["extra-noise", "zeros", "pure-noise"])
def test_cheats_are_flagged_without_privacy_too(cheat):
    found = flags(trained(**PLAIN, **{"cheats.A": cheat}))
    assert ("A", cheat) in found
    assert {name for name, _ in found} == {"A"}


def test_noise_that_begins_late_is_flagged():
    run = training_run(table_owners(**LOCAL))
    for owners in [run.simulated_owners()] * 3 + [run.simulated_owners({"B": "pure-noise"})] * 3:
        run.federation.play(owners)
    assert flags(run) == {("B", "pure-noise")}


def test_honest_noise_and_counts_are_as_the_contract_says():
    run = trained(**LOCAL, **{"training.rounds": 20, "training.model": "linear"})
    seen = [entry for round_ in run.federation.rounds for entry in round_.evidence.values()]
    deviation = run.contract.owners[0].noise.sigma / 300
    assert stats.kstest([entry.quiet / deviation**2 for entry in seen], stats.chi2(64).cdf).pvalue > 0.01
    assert stats.kstest([(entry.count[0] - 1) / entry.count[1] for entry in seen], "norm").pvalue > 0.01


@pytest.mark.parametrize("setting", [LOCAL, PLAIN])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_honest_owners_with_other_data_are_not_flagged(task, setting):
    rows = table_rows(task)
    rows.loc[rows.owner == "A", ["x", "z"]] = np.nan
    rows.loc[rows.owner == "B", "label"] = rows.label.max() if task == "classification" else 9.5
    rows.loc[rows.owner == "C", "label"] = np.random.default_rng(0).permutation(rows.label[rows.owner == "C"])
    assert flags(trained(rows, task, **setting)) == set()


@pytest.mark.slow
@pytest.mark.parametrize(
    "task", ["classification", "classes", pytest.param("multilabel", marks=pytest.mark.slow), "regression", "counts"]
)
def test_contribution_ranks_good_noisy_and_wrong_labels(task):
    rows, rng = table_rows(task, each=1000), np.random.default_rng(0)
    spoiled = rows.index[(rows.owner == "B") & (rng.random(len(rows)) < 0.6)]
    rows.loc[spoiled, "label"] = rng.permutation(rows.label[spoiled])
    good, noisy, wrong = values(trained(rows, task, **VALUED, **{"cheats.C": "flipped-labels"}))
    assert good > 1.5 * noisy > 0 > wrong


def test_an_owner_whose_labels_lie_higher_does_not_look_harmful():
    rows = table_rows("regression", each=1000)
    rows.loc[rows.owner == "B", "label"] += 1
    usual, higher, idle = values(trained(rows, "regression", **VALUED, **{"cheats.C": "zeros"}))
    assert higher > usual / 2 > idle == 0


def test_contribution_needs_every_owner_in_its_rounds():
    with pytest.raises(SettingError, match="participation = 1"):
        trained(**VALUED, **{"training.participation": 0.67})


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_random_labels_contradict_an_appraisal(task):
    rows = table_rows(task, ours=400, each=1000)
    rows = rows.assign(x=rows.x.abs())
    changes = {"market.appraisal": 1, "training.rounds": 10, "cheats.C": "false-appraisal"}
    assert flags(trained(rows, task, **changes)) == {("C", "false-appraisal")}


@pytest.mark.slow
def test_stress_on_a_table():
    result = fedpact.stress(table_owners(**LOCAL), seeds=1)
    found = {entry.cheat: entry for entry in result.cheats}
    assert [found[cheat].caught for cheat in ("extra-noise", "zeros", "pure-noise", "replay")] == [1] * 4
    assert found["zeros"].gain["papers"].mean == -result.honest_profit["papers"].mean
