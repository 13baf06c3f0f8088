"""A user's loss must give each row a term of its own."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from fedpact import InputError
from fedpact.algorithms.sgd.statistics import owners_learner
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.federation.algorithm import OwnerSetup
from fedpact.models.builtin import Builtin
from fedpact.models.metadata import ModelMetadata
from fedpact.targets import Classes, Number, Survival, Tags
from fedpact.targets.survival import FollowUp

NUMBER, CLASSES = Number(centre=500, scale=2), Classes(("a", "b"), (0.5, 0.5))
TAGS, SURVIVAL = Tags(("a", "b"), (0.5, 0.5)), Survival(follow_up=FollowUp(time_column="days"))


def cox(outputs, labels):
    at_risk = labels.abs()[None] >= labels.abs()[:, None]
    return (labels > 0) * ((at_risk * outputs[:, 0].exp()).sum(1).log() - outputs[:, 0])


def balanced_by_batch(outputs, labels):
    return functional.cross_entropy(outputs, labels, reduction="none") / (labels == labels[:, None]).sum(1)


def centred(outputs, labels):
    return (outputs - outputs.mean(0) - labels).square().sum(1)


def over_the_mean_root(outputs, labels):
    return (outputs[:, 0] - labels.sqrt()).square() / labels.sqrt().mean()


def dropped_at_random(outputs, labels):
    return functional.dropout((outputs[:, 0] - labels).abs())


def focal(outputs, labels):
    losses = functional.cross_entropy(outputs, labels, reduction="none")
    return (1 - (-losses).exp()) ** 2 * losses


def vetted(target, loss, private=True):
    """As an owner does it, who tries the model on rows of zeros if it adds noise."""
    encoder = Encoder(shape=(2,), **target.stored())
    metadata = ModelMetadata(encoder=encoder, metric=target.metrics[0], builtin=Builtin("linear", 1, (1, 1)))
    rows = Examples(np.ones((8, 2)), target.made_up(8, np.random.default_rng(0)))
    return owners_learner(metadata, OwnerSetup(rows, private, loss=loss))


@pytest.mark.parametrize("private", [True, False])
@pytest.mark.parametrize(
    ("target", "loss"),
    [(NUMBER, cox), (SURVIVAL, cox), (CLASSES, balanced_by_batch), (TAGS, centred), (NUMBER, over_the_mean_root)],
)
def test_one_that_couples_rows_is_refused_and_the_survival_task_is_named(target, loss, private):
    with pytest.raises(InputError, match=r'couples rows.*training.task = "survival"'):
        vetted(target, loss, private)


def test_the_mean_of_coxs_loss_names_that_task_too():
    with pytest.raises(InputError, match=r'one number for each example.*"survival"'):
        vetted(NUMBER, lambda outputs, labels: cox(outputs, labels).mean())


@pytest.mark.parametrize(("target", "loss"), [(NUMBER, dropped_at_random), (CLASSES, focal)])
def test_one_of_each_row_alone_is_taken_and_leaves_the_generator_as_it_was(target, loss):
    before = torch.get_rng_state()
    assert vetted(target, loss, private=False).width == target.width
    assert torch.get_rng_state().equal(before)
