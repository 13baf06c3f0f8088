"""A fitted scikit-learn estimator as the model to beat."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from fedpact.algorithms.leads import Outputs
from fedpact.data.dataset import Dataset
from fedpact.data.partition import folds
from fedpact.data.public_rows import GivenRows
from fedpact.errors import InputError, SettingError
from fedpact.federation.task import TaskSpec
from fedpact.scenario.brought import Brought, as_outputs, score_on_publishers_rows
from fedpact.scenario.training import Training
from fedpact.tables import as_cell, as_text, column_key
from fedpact.targets import Target

_KEY = "publisher.baseline"
_FOLDS = 5
_NEARER = 0.6  # as a ratio of squared distances. A model of other rows is about as far from both.


def brought_estimator(estimator: Any, spec: TaskSpec, training: Training) -> Brought:
    """Its score on rows that it was fitted to says little. So copies of it are fitted to parts of them."""
    data, target = spec.dataset, spec.dataset.encoder.target
    if not target.one_per_row:
        raise SettingError(f"{_KEY} cannot be an estimator where a row has several labels. Give its score.")
    if target.time_column:
        raise SettingError(f'{_KEY} cannot be an estimator where the task is "survival". Give its C-index.')
    ours, test = _examples(estimator, data, training)
    try:
        outputs, test_outputs = _outputs(estimator, ours, target), _outputs(estimator, test, target)
    except InputError:
        raise
    except Exception as error:
        raise SettingError(
            f"{_KEY} fails on the publisher's rows: {error!r:.300}. Fit it first, as a pipeline that takes the rows "
            "as they are in training.dataset."
        ) from error
    try:
        inside, held_out = _refitted(estimator, ours, data)
    except Exception as error:  # it is the user's code, and need not be one that can be fitted again
        note = (
            f"{_KEY} could not be fitted again ({error!r:.100}), so it is scored on the publisher's rows as it is. "
            "If it was fitted to those, that flatters it."
        )
    else:
        near, far = (np.square(target.expected(outputs) - target.expected(one)).mean() for one in (inside, held_out))
        note = f"{_KEY} does not seem to have been fitted to the publisher's rows, so it is scored on them as it is."
        if near < _NEARER * far:
            outputs = held_out
            note = f"{_KEY} seems to have been fitted to the publisher's rows, so copies of it were cross-validated."
    return Brought(f"the estimator in {_KEY}", score_on_publishers_rows(spec, outputs), test_outputs, note)


def _examples(estimator: Any, data: Dataset, training: Training) -> tuple[Any, Any]:
    """The publisher's and the test's: a table with the columns that it was fitted to, or else arrays."""
    if not data.public_rows:
        if data.encoder.columns or data.encoder.extractor:
            raise SettingError(
                f"{_KEY} takes a table of yours or plain arrays, and this data is neither. Give a score."
            )
        return data.publisher.features.reshape(len(data.publisher), -1), data.test.features.reshape(len(data.test), -1)
    import pandas

    numbers = [column_key(column.name) for column in data.encoder.columns or () if column.is_numeric]
    no_inputs = (training.label_column, training.owner_column, training.person_column or "", *training.ignore_columns)

    def frame(parts: Sequence[GivenRows]) -> Any:
        rows = pandas.concat([part.as_frame(numbers) for part in parts], ignore_index=True)
        by_key = {column_key(str(name)): name for name in rows.columns}
        if (names := getattr(estimator, "feature_names_in_", None)) is None:
            return rows[[name for key, name in by_key.items() if key not in map(column_key, no_inputs)]]
        if lacking := [name for name in names if column_key(name) not in by_key]:
            raise SettingError(f"{_KEY} takes the column {lacking[0]!r}, which the publisher's rows lack. Add it.")
        if column_key(training.label_column) in map(column_key, names):
            raise SettingError(f"{_KEY} takes the label as an input. Fit it without {training.label_column!r}.")
        return rows[[by_key[column_key(name)] for name in names]].set_axis(list(names), axis=1)

    return frame(data.public_rows.publisher), frame(data.public_rows.test)


def _class_names(estimator: Any) -> list[str]:
    return [as_text(as_cell(name)) for name in np.asarray(getattr(estimator, "classes_", ())).tolist()]


def _outputs(estimator: Any, examples: Any, target: Target) -> Outputs:
    names = _class_names(estimator)
    if not names:
        expected = estimator.predict(examples)
    elif hasattr(estimator, "predict_proba"):
        expected = estimator.predict_proba(examples)
    elif hasattr(estimator, "decision_function"):
        scores = estimator.decision_function(examples)
        expected = special.softmax(scores if scores.ndim > 1 else np.column_stack([-scores, scores]), axis=1)
    else:
        expected = np.asarray(estimator.predict(examples))[:, None] == np.asarray(estimator.classes_)
    return as_outputs(target, np.asarray(expected, np.float64), names, _KEY)


def _refitted(estimator: Any, examples: Any, data: Dataset) -> tuple[Outputs, Outputs]:
    """Each row's outputs by the copies that saw it, and by the one that did not."""
    from sklearn.base import clone

    rows, target = data.publisher, data.encoder.target
    labels = rows.labels
    if target.names:
        spelled = dict(zip(_class_names(estimator), np.asarray(estimator.classes_).tolist(), strict=True))
        labels = np.array([spelled[target.names[label]] for label in labels])
    parts = folds(rows.labels, min(_FOLDS, rows.person_count), np.random.default_rng(1), rows.persons)
    inside, held_out = np.zeros((2, len(rows), target.width))
    for part in parts:
        used = np.isin(np.arange(len(rows)), part, invert=True)
        copy = clone(estimator)
        unseeded = [key for key, value in copy.get_params().items() if key.endswith("random_state") and value is None]
        copy.set_params(**dict.fromkeys(unseeded, 0))  # so that a plan repeats
        outputs = _outputs(copy.fit(examples[used], labels[used]), examples, target)
        inside[used] += outputs[used] / (len(parts) - 1)
        held_out[part] = outputs[part]
    return inside, held_out
