import numpy as np
import pytest
import torch
from helpers import small
from networks import classes, examples, learner, model, private_local, updates
from scipy import stats
from torch import nn

import fedpact
from fedpact.algorithms.sgd import local_steps as local
from fedpact.algorithms.sgd.local_steps import TensorExamples
from fedpact.federation.randomness import RandomSource, SystemRandomSource
from fedpact.models import dense
from fedpact.models.builtin import Builtin
from fedpact.models.learner import Batch
from fedpact.planning.contract import contract_of
from fedpact.privacy import mechanism
from fedpact.targets import Number

UNITS, KINDS = ["record", "client"], ["mlp", "cnn", "odd", "recurrent"]


@pytest.mark.parametrize("source", [RandomSource(0), SystemRandomSource()], ids=["seeded", "entropy"])
def test_noise_is_normal_and_independent(source):
    values = torch.zeros(2, 200_001)
    local.add_noise([source, source], values, torch.tensor([1.0, 3.0]))
    assert stats.kstest(values[0], "norm").pvalue > 1e-7
    assert values.std(dim=1).tolist() == pytest.approx([1, 3], rel=0.01)
    assert abs(np.corrcoef(values[0, :100_000] ** 2, values[0, 100_001:] ** 2)[0, 1]) < 0.02


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.slow
def test_every_trainable_number_is_noised_once_and_frozen_ones_stay_home(unit):
    store, rule = examples(1), private_local(unit, 50)  # one record: half of the Poisson batches are empty
    path = learner(model("odd"), examples(4))
    sent = updates(path, store, [[0]] * 300, rule)
    assert sent.shape[1] == 1 + 2 + 25 + 5 + 5 + 18
    expected = 50 if unit == "client" else 0.2 * 50 * 0.5 * np.sqrt(3) / 0.5
    assert sent.std(dim=0).numpy() == pytest.approx(expected, rel=0.17)
    state = path.state_dict(sent[0])
    assert state["one.weight"].equal(state["two.weight"])
    assert state["frozen.weight"].equal(model("odd").frozen.weight)


@pytest.mark.parametrize("unit", UNITS)
def test_a_zero_update_gets_its_noise(unit):
    store = TensorExamples(examples(4).features, torch.zeros(4))
    path = learner(model("linear", 1), store)
    assert not updates(path, store, [range(4)], private_local(unit, 0)).any()
    assert (updates(path, store, [range(4)], private_local(unit, 1)).abs() > 0).all()


@pytest.mark.parametrize("poison", [np.nan, np.inf, 1e30, 1e3])
@pytest.mark.parametrize("kind", KINDS)
def test_no_record_moves_an_update_past_the_clip(kind, poison):
    store, path = examples(5), learner(model(kind), examples(5))
    store.features[4] *= poison
    rule = private_local("record", 0, steps=1, rate=1, clip=0.1)
    without, within = (len(rows) * updates(path, store, [rows], rule)[0] for rows in (range(4), range(5)))
    assert (within - without).norm() <= 0.2 * 0.1 * 1.001
    whole = updates(path, store, [range(5)], private_local("client", 0, clip=0.1))
    assert whole.norm() <= 3 * 0.2 * 0.1 * 1.001


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(()))

    def forward(self, x):
        self.total += self.training * x.sum().detach()
        return x


class Mixing(nn.Module):
    def forward(self, x):
        return x - x.mean(dim=0)


class Largest(Counting):
    def forward(self, x):
        self.total.copy_(self.total.max(x.detach().max()))
        return x / self.total


class Remembering(nn.Module):
    """Its state is in plain attributes, where no check of buffers sees it."""

    def __init__(self, as_tensor):
        super().__init__()
        self.seen, self.as_tensor = [1.0], as_tensor

    def forward(self, x):
        if self.training:
            self.seen.append(x.detach().max() if self.as_tensor else float(x.detach().max()))
        return x * self.seen[-2 if len(self.seen) > 1 else 0]


@pytest.mark.parametrize("as_tensor", [False, True])
def test_a_model_keeps_nothing_of_one_record_for_the_next(as_tensor):
    store, rule = examples(30), private_local("record", 0, rate=1)
    kept, plain = (nn.Sequential(first, model("mlp")) for first in (Remembering(as_tensor), nn.Identity()))
    sent = [updates(learner(module, store), store, [range(30)], rule) for module in (kept, plain)]
    assert torch.allclose(*sent, atol=1e-6)


def test_huge_weights_do_not_round_the_noise_away():
    # The clipped step ends on the border between two floats, so noise must decide on which side it falls.
    store, gap = TensorExamples(torch.zeros(1, 1), torch.zeros(1)), 2.0**-4
    path = dense.DenseLearner(Builtin("linear", 1, (1, 1))((1,), 1), Number())
    rule = private_local("record", 0.01, steps=1, rate=1, clip=gap / 2, learning_rate=1)
    start, sources = torch.tensor([0, 1.5 * 2**19]), [RandomSource(0, owner) for owner in range(400)]
    moves = local.local_updates(path, start, store, [np.arange(1)] * 400, sources, rule)[:, 1]
    assert moves.mean() == pytest.approx(-gap / 2, rel=0.2)


@pytest.mark.parametrize(
    ("layer", "mend"),
    [(nn.BatchNorm1d(64), "GroupNorm"), (Counting(), "buffer"), (Largest(), "buffer"), (Mixing(), "mixes")],
)
@pytest.mark.slow
@pytest.mark.usefixtures("brief_training_alone")
def test_what_noise_cannot_cover_is_refused(layer, mend, tmp_path):
    module = nn.Sequential(nn.Flatten(), layer, nn.Linear(64, 10))
    with pytest.raises(fedpact.InputError, match=mend):
        fedpact.run(small({"training.model": module}), tmp_path)
    assert fedpact.run(small({"training.model": module}, privacy=False), tmp_path).accuracy > 0.8


def test_each_owner_is_charged_its_own_rounds_and_stops_in_time(tmp_path):
    scenario = small({"training.participation": 0.5, "training.rounds": 12})
    run = fedpact.run(scenario, tmp_path)
    tiers = {tier.name: tier for tier in run.plan.privacy.tiers}
    for owner in run.owners:
        assert (
            owner.epsilon == scenario.noise(tiers[owner.tier].sigma).epsilon(owner.rounds) <= tiers[owner.tier].epsilon
        )
    assert any("at their tier's ε" in note for note in run.notes)
    assert fedpact.verify(tmp_path).ok


def test_a_contract_whose_tier_passes_an_owners_limit_stops_it_in_time(tmp_path, monkeypatch):
    # No plan does that, but a ledger of format 1 may hold it.
    def with_limit(job, plan):
        contract = contract_of(job, plan)
        first = contract.owners[0].model_copy(update={"max_epsilon": 6})
        return contract.model_copy(update={"owners": (first, *contract.owners[1:])})

    monkeypatch.setattr("fedpact.publisher.recorder.contract_of", with_limit)
    scenario = small({"training.participation": 0.5, "training.rounds": 12})
    run = fedpact.run(scenario, tmp_path)
    first = run.owners[0]
    assert first.epsilon <= 6 < scenario.noise(1.0).epsilon(first.rounds + 1)
    assert first.amount == pytest.approx(run.plan.privacy.owners[0].total_pay * first.rounds / 6, abs=0.04)
    assert "max_epsilon" in (tmp_path / "report.html").read_text()
    assert fedpact.verify(tmp_path).ok


def audited_epsilon(unit, sigma, trials=4000):
    """A lower bound on ε, at 99% confidence, from telling apart runs with and without a planted record."""
    features = torch.zeros(9, 2)
    features[:8, 0], features[8, 1] = 1, 1000  # only the planted record touches the second input
    store = TensorExamples(features, torch.zeros(9, dtype=torch.int64))
    path = dense.DenseLearner(Builtin("linear", 1, (1, 1))((2,), 2), classes(2))
    rule = private_local(unit, sigma, steps=2, rate=0.5, clip=1, learning_rate=1e-6)
    # Counts are public, so the planted record replaces one that does not touch that input.
    without, within = (
        updates(path, store, [rows] * trials, rule, seed) @ torch.tensor([0, 1.0, 0, -1, 0, 0])
        for seed, rows in enumerate(([0, 1, 2, 3], [0, 1, 2, 8]))
    )
    bounds = []
    for threshold in without.quantile(torch.tensor([0.5, 0.9, 0.99, 0.998])):
        hits, alarms = (int((side > threshold).sum()) for side in (within, without))
        least, most = stats.beta.ppf(0.001, hits, trials - hits + 1), stats.beta.isf(0.001, alarms + 1, trials - alarms)
        bounds.append(np.log(max(np.nan_to_num(least) - 1e-5, 1e-9) / most))
    return max(bounds)


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.slow
def test_a_planted_record_shows_no_more_than_epsilon_unless_a_guard_is_off(unit, monkeypatch):
    sigma = private_local(unit, 1, steps=2, rate=0.5, clip=1, learning_rate=1e-6).noise.calibrated(3, 1).sigma
    assert 0.3 < audited_epsilon(unit, sigma) < 3
    assert audited_epsilon(unit, 0) > 3
    monkeypatch.setattr(dense, "clip_factors", lambda norms, bound: torch.ones_like(norms))
    monkeypatch.setattr(mechanism, "clip_rows", lambda vectors, bound: vectors)
    assert audited_epsilon(unit, sigma) > 3


@pytest.mark.parametrize("clip", [1e-4, 1e-8])
def test_tiny_errors_on_huge_inputs_do_not_slip_past_the_clip(clip):
    path = dense.DenseLearner(Builtin("mlp", 32, (1, 1))((4,), 2), classes(2))
    start = torch.zeros(path.size)
    _, hidden_bias, _, output_bias = path.named(start).values()
    hidden_bias += 1.5e19 / 32**0.5
    output_bias[0] = 52.1
    gradient = torch.zeros(1, path.size)
    path.add_gradients(
        gradient, start[None], Batch(torch.zeros(1, 1, 4), torch.zeros(1, 1).long(), torch.ones(1, 1)), clip
    )
    assert 0 < gradient.double().norm() <= clip
