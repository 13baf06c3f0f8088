import re

import numpy as np
import pytest
from helpers import UNTUNED, cli, cli_json, payouts, small, table_owners, table_rows, training_run
from scipy import stats
from torch import nn

import fedpact
from fedpact.federation.owners import Owners, Replies
from fedpact.ledger.flags import flags_of
from fedpact.ledger.payouts import settle
from fedpact.publisher.training_run import TrainingRun

STRONG = {"privacy.tiers": [{"name": "open", "sigma": 1.0}], "training.rounds": 5}
CLIENT = {"privacy.unit": "client", "privacy.tiers.open.sigma": 0.02, "privacy.tiers.open.cost": 1}
SETTINGS = {
    "linear": {},
    "skewed MLP": {"training.model": "mlp", "training.partition": "dirichlet", "training.concentration": 0.1},
    "SCAFFOLD": {"training.algorithm": "scaffold", "training.partition": "dirichlet"},
    "FedProx on half the owners": {
        "training.algorithm": "fedprox",
        "training.participation": 0.5,
        "training.rounds": 10,
    },
    "whole clients": CLIENT | {"training.algorithm": "scaffold"},
    "no noise": {"privacy": None, "training.model": "mlp", "training.learning_rate": 0.3},
}


def trained(overrides):
    scenario = fedpact.load(small(STRONG), overrides)
    run = training_run(scenario)
    run.dry_run(scenario.cheats)
    return run


def flags(run):
    return {(flag.name, flag.kind) for flag in flags_of(run.contract, run.federation.rounds)}


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("cheat", [None, "extra-noise", "zeros", "pure-noise", "replay"])
def test_the_cheat_is_flagged_and_nobody_else(setting, cheat):
    found = flags(trained(SETTINGS[setting] | {"cheats.A": cheat}))
    assert {name for name, _ in found} == ({"A"} if cheat else set())
    assert cheat is None or ("A", cheat) in found


@pytest.mark.parametrize("model", ["mlp", "cnn"])
def test_honest_noise_in_the_quiet_directions_is_chi_squared(model):
    run = trained({"training.model": model, "training.rounds": 15, "training.channels": [2, 2]})
    audit = run.contract.audit
    assert audit.quiet_directions == 33
    rounds = run.federation.rounds
    energies = [seen.quiet / audit.bounds[owner].deviation ** 2 for r in rounds for owner, seen in r.evidence.items()]
    assert stats.kstest(energies, stats.chi2(33).cdf).pvalue > 0.01


def test_a_model_at_rest_flags_nobody():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 2))
    data = {
        "training.dataset": (features, features @ [1.0, 2.0] + rng.normal(size=3000)),
        "training.task": "regression",
    }
    settings = {"privacy": None, "training.rounds": 150, "training.batch_size": 9999, "training.learning_rate": 0.5}
    assert flags(trained(data | settings)) == set()


@pytest.mark.parametrize("inputs", [5, 400])
@pytest.mark.parametrize("setting", [{}, {"privacy": None}, {"privacy": None, "training.algorithm": "scaffold"}])
def test_a_publisher_whose_rows_are_unlike_all_owners_flags_nobody(inputs, setting, monkeypatch):
    # Trees as the network's rival take nearly all of the time on such wide rows, and no audit looks at them.
    monkeypatch.setattr("fedpact.forecast.store.suits_trees", lambda _: False)
    features = np.random.default_rng(0).normal(size=(5, 900, inputs))
    data = {
        name: (rows, rows[:, 0] + (name == "publisher"))
        for name, rows in zip([*"ABCD", "publisher"], features, strict=True)
    }
    training = {"training.dataset": data, "training.task": "regression", "training.learning_rate": 0.5 / inputs}
    assert flags(trained(training | {"training.local_steps": 20} | setting)) == set()


def bounded():
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10), nn.Hardtanh(-3, 3))


@pytest.mark.parametrize(
    "setting",
    [
        {"training.model": bounded, "training.rounds": 12, "training.learning_rate": 0.5},
        {
            "training.model": "mlp",
            "training.learning_rate": 1e-6,
            "training.local_steps": 1,
            "training.batch_size": 999,
        },
    ],
    ids=["bounded logits", "steps below rounding"],
)
def test_an_unusual_model_flags_nobody(setting):
    assert flags(trained(setting | {"privacy": None})) == set()


def test_a_multiple_of_the_models_last_change_is_a_replay():
    scenario = small(STRONG)
    run, models = training_run(scenario), []
    honest = run.simulated_owners()

    class Copycat(Owners):
        sums = honest.sums

        def replies(self, call, attempt, asked):
            models.append(call.query.arrays["parameters"])
            yield from honest.replies(call, attempt, asked[asked > 0] if call.number > 1 else asked)
            if call.number > 1:
                yield Replies(asked[:1], 0.7 * (models[-1] - models[-2])[None])

    for _ in range(2):
        run.federation.play(Copycat())
    assert flags(run) == {("A", "replay")}


@pytest.mark.parametrize("policy", ["withhold", "report", "off"])
@pytest.mark.slow
def test_the_policy_decides_what_is_withheld(tmp_path, policy):
    run = fedpact.run(small({"cheats.B": "extra-noise", "payments.audit": policy}), tmp_path)
    cheat, check = run.owners[1], fedpact.verify(tmp_path)
    due = cheat.data_pay + cheat.pool_pay + cheat.base_pay
    assert [flag.name for flag in run.flags] == ["B"] * (policy != "off")
    assert (cheat.amount, run.withheld) == pytest.approx((0, due) if policy == "withhold" else (due, 0))
    assert run.paid + run.withheld == pytest.approx(run.plan.total_pay)
    assert float(payouts(tmp_path)[1]["withheld"]) == run.withheld
    assert (check.ok, check.flags, check.withheld) == (True, run.flags, run.withheld)


@pytest.mark.slow
def test_an_owner_who_drops_out_is_paid_for_its_rounds(tmp_path):
    whole = fedpact.run(small(), tmp_path / "whole").owners[0]
    half = fedpact.run(small({"cheats.A": "drop-out"}), tmp_path / "half").owners[0]
    assert (half.rounds, half.amount) == (2, pytest.approx(whole.amount / 2, abs=0.02))
    assert half.epsilon < whole.epsilon


@pytest.mark.slow
def test_stress_agrees_with_real_runs_and_with_arithmetic(tmp_path):
    result = fedpact.stress(small(), seeds=1, report=tmp_path / "stress.html")
    cheats, honest = {entry.cheat: entry for entry in result.cheats}, fedpact.run(small(), tmp_path / "honest")
    me = honest.owners[0]
    assert result.owner == "A"
    assert cheats["inflated-samples"].gain["papers"].mean == pytest.approx(0.3 * me.samples / 2)
    assert (cheats["zeros"].caught, cheats["zeros"].gain["papers"].mean) == (1, -result.honest_profit["papers"].mean)
    assert cheats["two-names"].gain["papers"].mean > me.base_pay
    flipped = fedpact.run(small({"cheats.A": "flipped-labels", "payments.rule": "contribution"}), tmp_path / "flipped")
    assert cheats["flipped-labels"].accuracy_lost.mean == pytest.approx(honest.accuracy - flipped.accuracy)
    assert cheats["flipped-labels"].gain["papers"].mean == 0 > cheats["flipped-labels"].gain["contribution"].mean
    assert {"overstated-cost", "understated-cost"} < set(cheats)


@pytest.mark.slow
def test_the_stress_command(tmp_path):
    fedpact.init(tmp_path)
    command = ["stress", tmp_path / "scenario.toml", "--set", "training.rounds=3", "--set", "calibration.pilots=15"]
    assert cli_json(*command, "--seeds", 2)["cheats"][0]["gain"]["blend"]["low"] is not None
    refused = cli(*command, "--owner", "harbor bank")
    assert (refused.exit_code, "Harbour Bank" in refused.stderr) == (2, True)


def test_pure_noise_in_a_network_is_shown_and_withholds_nothing_but_under_the_old_rules():
    run = trained({"cheats.A": "pure-noise"})
    new, old = (settle(run.contract.model_copy(update={"rules": n}), run.federation.rounds) for n in (2, 1))
    assert (new.payouts[0].withheld, old.payouts[0].amount) == (0, 0)
    seen, noise = map(int, re.findall(r"\d+", new.flags[0].evidence)[:2])
    assert seen <= noise


@pytest.mark.slow
def test_a_site_that_never_measures_the_telling_column_is_not_flagged():
    rows = table_rows(each=1500)
    rows["label"] = np.where(rows.x > 0, "yes", "no")
    rows.loc[rows.owner == "A", "x"] = np.nan
    training = {f"training.{key}": value for key, value in (UNTUNED | {"model": "linear", "local_steps": 1}).items()}
    run = training_run(table_owners(rows, **training, **{"privacy.aggregation": "local", "privacy.sample_rate": 1}))
    run.dry_run()
    assert run.algorithm.is_gradient_descent
    assert flags(run) == set()


@pytest.mark.slow
def test_the_luck_of_a_small_batch_is_in_the_error_of_a_claim():
    rows = table_rows(ours=600, each=1000)
    rows["x"] = rows.x.abs()
    training = {f"training.{key}": value for key, value in (UNTUNED | {"model": "linear", "local_steps": 1}).items()}
    changes = {"market.appraisal": 1, "privacy.aggregation": "local", "privacy.sample_rate": 0.02}
    run, shown = training_run(table_owners(rows, **training, **changes)), []
    for seed in range(10):
        settings = run.contract.training.model_copy(update={"seed": seed})
        again = TrainingRun(run.algorithm.spec, run.contract.model_copy(update={"training": settings}))
        shown += [entry.agreement for entry in again.federation.play(again.simulated_owners()).evidence.values()]
    values, errors = np.transpose(shown)
    assert values.std() < 1.3 * errors.mean()
