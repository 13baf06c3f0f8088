"""The section that describes training."""

from typing import Literal

from fedpact.scenario.fields import Count, Location, Positive, Section


class Training(Section):
    dataset: Literal["digits", "fashion-mnist", "mnist"] | None = None
    """The data to train on."""
    data_dir: Location | None = None
    """A folder that holds the data set's files."""
    model: Literal["linear", "mlp"] = "mlp"
    """The model to train."""
    hidden: Count = 32
    """The width of the hidden dense layer."""
    algorithm: Literal["fedavg", "fedprox", "scaffold"] = "fedavg"
    """How owners step and how their updates are joined."""
    proximal: Positive = 0.01
    """FedProx's μ: the pull towards the round's global model."""
    weighting: Literal["noise", "size"] = "noise"
    """An update's weight: its owner's samples over σ², or its samples alone."""
    partition: Literal["iid", "dirichlet"] = "iid"
    """How one data set is dealt to owners: at random, or each with its own mix of classes."""
    concentration: Positive = 0.5
    """The Dirichlet partition's α. Smaller is more skewed."""
    samples_per_owner: Count | None = None
    """Each owner's samples, in a scenario without a market."""
    rounds: Count = 30
    """Rounds of training."""
    learning_rate: Positive = 0.3
    """η: the size of a local step."""
    local_steps: Count = 10
    """Steps in each round, where no tier gives them."""
    batch_size: Count = 32
    """Records in a step, except under unit "record", which samples at `privacy.sample_rate`."""
