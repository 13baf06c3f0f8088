"""How much a federation's noised gradients say."""

from fedpact.arrays import Floats
from fedpact.contract import AloneSettings, TrainingSettings
from fedpact.forecast.profile import Profile
from fedpact.records import Record


class StepRule(Record):
    """What the publisher's step is tuned by, and what a federation's data is worth under noise.

    Let z² be the variance that noise leaves on each coordinate of the mean gradient of a whole run, and g² a clipped
    gradient's mean square. If gradients fill D directions, then N noised samples say as much as

        effective samples = 1 / (1/N + D·z²/g²)

    clean ones. A run's *path* is the sum of its step sizes, with momentum.
    """

    own_rows: int
    """The publisher's rows that a warm start trains on."""
    energy: float
    """g²."""
    dimension: float
    parameters: int
    curvature: float
    distance: float
    training: TrainingSettings
    first_fit: AloneSettings | None
    """How the publisher fits a model to its rows. None if it has no rows."""

    def effective_samples(self, profile: Profile) -> Floats:
        """How many samples without noise would say as much as the federation's."""
        return 1 / (1 / profile.samples + self.dimension * self.noise_variance(profile) / self.energy)

    def noise_variance(self, profile: Profile) -> Floats:
        """z²."""
        return (profile.noise / (self.training.learning_rate * profile.steps)) ** 2 / self.training.planned_rounds

    def path_of_unit_step(self, profile: Profile) -> Floats:
        """A run's path if the server's learning rate is 1."""
        training = self.training
        return training.rounds * training.learning_rate * profile.steps / (1 - training.momentum)

    def longest_path(self, stable: float) -> float:
        """A run's path at a step of `stable`·(1 + momentum)/curvature. Gradient descent diverges from 2 on."""
        momentum = self.training.momentum
        return self.training.rounds * (stable * (1 + momentum) / (1 - momentum) / self.curvature)
