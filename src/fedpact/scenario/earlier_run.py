"""The finished run that `training.start_from` names."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from fedpact.algorithms.boosting.own_model import own_model_of
from fedpact.algorithms.leads import Outputs
from fedpact.data.dataset import Dataset, Examples
from fedpact.data.public_rows import GivenRows
from fedpact.data.schema import Schema
from fedpact.errors import InputError, SettingError
from fedpact.federation.task import EarlierEnsemble, TaskSpec
from fedpact.forecast.bought import Bought
from fedpact.forecast.versioned.boosted import BoostedCurve
from fedpact.identity.signatures import sha256
from fedpact.ledger.database import Ledger
from fedpact.ledger.records import Round, Terms
from fedpact.mechanisms.lists.records import SaleRecord
from fedpact.models.builtin import Builtin
from fedpact.models.ensemble_predictor import EnsemblePredictor
from fedpact.models.loading import read_model
from fedpact.models.predictor import Predictor
from fedpact.models.trees.links import Logarithm
from fedpact.scenario.brought import Brought, as_outputs, score_on_publishers_rows
from fedpact.scores import ScoreInterval
from fedpact.tables import Faults

_KEY = "training.start_from"
MODEL = "model.safetensors"
OTHER_MODELS = {"own": "own.safetensors", "joint": "joint.safetensors"}
"""The files of a run's folder that the saved model lies between."""


@dataclass(frozen=True, eq=False)
class EarlierRun:
    """`own` is the model that its publisher had alone, if the folder has that."""

    bought: Bought
    saved: Predictor
    own: Predictor | None
    fitted_to: str | None
    """The fingerprint of its publisher's rows. None if there were none."""
    sha256: str
    """Of the saved model's file."""

    @classmethod
    def read(cls, folder: Path, model: Any) -> Self:
        """`model` is the scenario's, in case that was trained."""
        if not Ledger(folder).path.is_file():
            raise SettingError(f"{_KEY} is {folder}, which holds no run. Name the folder that has its ledger.")
        history, path = Ledger(folder).read(), folder / MODEL
        if history.terms and history.terms.contract.training.study:
            raise SettingError(f"{_KEY} is {folder}, which holds a study and no model. Name another run.")
        if history.fault or not (history.terms and history.close and path.is_file()):
            raise SettingError(f"{_KEY} is {folder}, which has no finished run with its model. Finish that first.")
        if (digest := sha256(path.read_bytes())) != history.close.model_sha256:
            raise SettingError(f"{_KEY}: {path} is not the model that its ledger closed with. Restore it.")
        own, contract = folder / OTHER_MODELS["own"], history.terms.contract
        code = None if isinstance(model, Builtin) else model
        try:
            models = read_model(path, code), read_model(own, code) if own.is_file() else None
        except InputError as error:
            raise SettingError(f"{_KEY}: {error} A model of your own must also be training.model.") from error
        had_no_rows = contract.training.secure and contract.training.secure.private_statistics
        return cls(
            _bought(history.terms, history.rounds),
            *models,
            None if had_no_rows else history.terms.fingerprints["publisher"],
            digest,
        )

    def start_for(self, data: Dataset, power: float | None) -> EarlierEnsemble | None:
        """None unless it is an ensemble that takes these features and these labels, under this loss."""
        if not isinstance(self.saved, EnsemblePredictor):
            return None
        saved = self.saved.ensemble
        if not (
            saved.encoder.reads_like(data.encoder) and saved.encoder.target.stored() == data.encoder.target.stored()
        ):
            return None
        if data.publisher.labels.min() < 0 if isinstance(saved.link, Logarithm) else power:
            return None
        own = self.own.ensemble if isinstance(self.own, EnsemblePredictor) else saved
        return EarlierEnsemble(saved, own if self.fitted_to else None, self.fitted_to, self.sha256)

    def as_rival(self, spec: TaskSpec) -> Brought:
        """For a model that training cannot go on from."""
        data = spec.dataset
        ours, test = (data.public_rows.publisher, data.public_rows.test) if data.public_rows else ((), ())
        expected = score_on_publishers_rows(spec, _outputs(self.saved, data, data.publisher, ours))
        note = (
            f"The model of {_KEY} is only the one to beat, as training goes on only from boosting on the same columns."
        )
        if self.own and data.encoder.columns:
            # It remembers of these rows about what its publisher's own model does.
            own, today = _outputs(self.own, data, data.publisher, ours), own_model_of(spec)
            target, labels = data.encoder.target, data.encoder.target.encode(data.publisher.labels[today.rows])
            honest = target.score(spec.metric, today.ensemble.link.outputs(today.held_out), labels)
            flattery = max(0.0, float(target.score(spec.metric, own[today.rows], labels) - honest))
            expected = ScoreInterval(**{key: value - flattery for key, value in expected})
        elif self.fitted_to:
            note += " It is scored on the publisher's rows, which flatters it if it was trained on them."
        return Brought(f"the model of {_KEY}", expected, _outputs(self.saved, data, data.test, test), note)


def _bought(terms: Terms, rounds: Sequence[Round]) -> Bought:
    contract = terms.contract
    counts = Counter(place for round_ in rounds for place in round_.asked if place not in round_.dropped)
    given = {contract.names[place]: min(1, count / contract.training.planned_rounds) for place, count in counts.items()}
    rows: dict[str, float] = {owner.name: owner.rows for owner in contract.owners if owner.rows}
    # A real owner declares its own size. It must not seem to have grown by declaring less than the roster had.
    for owner in (terms.scenario.get("market") or {}).get("owners", ()) if terms.proof else ():
        if stated := owner.get("rows") or owner.get("capacity"):
            rows[owner["name"]] = max(stated, rows.get(owner["name"], 0))
    sale = (terms.plan.get("market") or {}).get("sale")
    calibration = SaleRecord.model_validate(sale).terms.model.calibration if sale else None
    before = calibration.surface if calibration and isinstance(calibration.surface, BoostedCurve) else None
    return Bought(contract, given, before, rows, rows_now={})


def _outputs(model: Predictor, data: Dataset, rows: Examples, given: Sequence[GivenRows]) -> Outputs:
    """It reads the `given` rows by its own columns, unless it takes the features of `rows` as they are."""
    encoder, features = model.metadata.encoder, rows.features
    if bool(encoder.follow_up) != bool(data.encoder.follow_up):
        tasks = f"is for {encoder.target.task}, and training.task is {data.encoder.target.task}"
        raise SettingError(f"the model of {_KEY} {tasks}. Leave it out.")
    if encoder.columns and given:
        try:
            features = np.concatenate([Schema.of(encoder).inputs(part.table, Faults(), keep=False) for part in given])
        except InputError as error:
            raise SettingError(f"the model of {_KEY} cannot read the publisher's rows. {error}") from error
    elif not encoder.reads_like(data.encoder):
        raise SettingError(
            f"the model of {_KEY} takes other examples or labels than training.dataset has. Leave it out."
        )
    expected = encoder.target.expected(model.outputs_of(features))
    return as_outputs(data.encoder.target, expected, encoder.target.names, f"the model of {_KEY}")
