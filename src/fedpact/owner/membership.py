"""How a run ended for one owner."""

from pathlib import Path

import numpy as np
import safetensors
from pydantic import Field, ValidationError

from fedpact.errors import InputError
from fedpact.explaining.results import Performance
from fedpact.ledger.statements import Statement
from fedpact.records import Result
from fedpact.scores import ScoreInterval
from fedpact.studies.results import StudyResult
from fedpact.tables import read_bytes


class Membership(Result):
    """A finished run as an owner counted it, and the publisher's statement."""

    format: int = 1
    rounds: int
    epsilon: float | None
    """Under this contract. `account` has the sum over all."""
    statement: Statement
    model: Path | None = None
    """The run's result, if the contract gives it: a trained model, a study, or an algorithm's estimates."""
    estimates: dict[str, float] = Field(default_factory=dict)
    """Those estimates, by name."""
    study: StudyResult | None = None
    """What the joint study found."""
    own_study: StudyResult | None = None
    """The exact summary of the owner's rows alone. It is worked out on its machine, and never sent."""
    report: Path | None = None
    """The owner's page."""
    metric: str | None = None
    alone: float | None = None
    """The cross-validated score of the best model of the owner's rows alone."""
    lead: ScoreInterval | None = None
    """The trained model's score on the same rows, less `alone`."""
    performance: Performance | None = None
    """How the trained model does on all of the owner's rows. It is worked out on its machine, and never sent."""


def study_in(path: Path) -> StudyResult:
    """The publisher may have signed anything."""
    try:
        return StudyResult.model_validate_json(read_bytes(path))
    except ValidationError as error:
        raise InputError(f"{path} is not a result that fedpact saved. Ask the publisher for it again.") from error


def estimates_in(path: Path) -> dict[str, float] | None:
    """The numbers in a run's result. None if it is a model, which has metadata beside its weights."""
    try:
        with safetensors.safe_open(path, "np") as file:
            if "fedpact" in (file.metadata() or {}):
                return None
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118  It is no dictionary.
    except (safetensors.SafetensorError, TypeError) as error:
        raise InputError(f"{path} is not a result that fedpact saved. Ask the publisher for it again.") from error
    return {name: float(array.item()) for name, array in arrays.items() if array.size == 1 and np.isfinite(array)}
