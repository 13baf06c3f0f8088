"""What a model predicts: one `Target` for each value of `training.task`."""

from fedpact.targets.base import LossName, Target
from fedpact.targets.classes import Classes
from fedpact.targets.metrics import standard_error
from fedpact.targets.number import Number
from fedpact.targets.survival import Survival
from fedpact.targets.tags import Tags
from fedpact.targets.unlabelled import Unlabelled

TARGETS: dict[str, type[Target]] = {kind.task: kind for kind in (Classes, Number, Tags, Survival)}

__all__ = ["TARGETS", "Classes", "LossName", "Number", "Survival", "Tags", "Target", "Unlabelled", "standard_error"]
