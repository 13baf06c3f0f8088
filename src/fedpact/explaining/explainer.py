"""Put an explanation together from a model, the models beside it, and some rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats
from fedpact.errors import InputError, suggest
from fedpact.explaining.answers import finite_outputs, mean_distance
from fedpact.explaining.effects import column_effects
from fedpact.explaining.inputs import InputColumn, UsualValues, input_columns, usual_rows
from fedpact.explaining.performance import group_scores, performance_on, score_of, usual_output
from fedpact.explaining.reasons import row_reasons
from fedpact.explaining.results import Explanation, FederationChange, RowReasons
from fedpact.explaining.rows import ExplainedRows
from fedpact.models.predictor import Predictor

BRIEF, THOROUGH = 3000, 250_000
"""Efforts: about how many altered rows a step scores."""
_USUAL_WIDTH = 200  # features. Wider rows are fewer.


@dataclass(frozen=True)
class Explainer:
    """`others` may have the publisher's "own" model and the "joint" one. `of` is the class that is asked about."""

    model: Predictor
    others: Mapping[str, Predictor] = field(default_factory=dict)
    of: str | None = None
    effort: int = THOROUGH

    @cached_property
    def columns(self) -> list[InputColumn]:
        """Empty if the model takes no table."""
        return input_columns(self.model)

    @cached_property
    def _asked(self) -> int | None:
        names = self.model.metadata.encoder.target.names
        if self.of is not None and self.of not in names:
            mend = suggest(self.of, names) if names else "It predicts a number, so leave out `of=`."
            raise InputError(f"The model has no class {self.of!r}. {mend}")
        return None if self.of is None else names.index(self.of)

    @property
    def _output(self) -> int:
        return usual_output(self.model.metadata.encoder.target) if self._asked is None else self._asked

    @property
    def _rows_to_score(self) -> int:
        return self.effort * _USUAL_WIDTH // max(_USUAL_WIDTH, self.model.metadata.encoder.shape[0])

    def explain(self, rows: ExplainedRows, by: str | None, rng: np.random.Generator) -> Explanation:
        """All but the reasons for a row."""
        model, features, labelled, output = self.model, rows.features, rows.labelled, self._output
        names, groups = model.metadata.encoder.target.names, rows.groups(model, by) if by else ()
        outputs = finite_outputs(model, features)
        other, change = self._other("own", features), None
        # Of the three, two tell what changed: the own one and the saved one, unless those are the same.
        is_own = other is not None and np.allclose(_answers(*other), _answers(model, outputs), 1e-6, 1e-9)
        name, other = ("joint", self._other("joint", features)) if is_own else ("own", other)
        if other:
            before, after = ((model, outputs), other) if is_own else (other, (model, outputs))
            change = _change(before, after, rows, declined=is_own)
        beside = {name: other[0]} if other else {}
        effects = self.columns and column_effects(
            model, beside, self.columns, features, output, self._rows_to_score, rng
        )
        return Explanation(
            metric=model.metadata.metric,
            of=names[output] if names else None,
            rows=len(features),
            columns=effects,
            change=change,
            performance=performance_on(model, outputs, labelled.labels, self._asked) if labelled else None,
            by=by,
            groups=group_scores(model, outputs, None if is_own else other, labelled, groups, output)
            if labelled
            else (),
        )

    def _other(self, name: str, features: NDArray[Any]) -> tuple[Predictor, Floats] | None:
        return (self.others[name], finite_outputs(self.others[name], features)) if name in self.others else None

    def reasons(self, row: Floats | None, usual: UsualValues, rng: np.random.Generator) -> RowReasons:
        """With no `row`, for the first of the usual ones."""
        rows, target = usual_rows(self.columns, usual), self.model.metadata.encoder.target
        output = self._output if target.width == 2 and target.one_per_row else self._asked
        row = rows[0] if row is None else row
        return row_reasons(self.model, self.columns, row, rows, output, self._rows_to_score, rng)


def _answers(model: Predictor, outputs: Floats) -> Floats:
    return model.metadata.encoder.target.expected(outputs)


def _change(
    before: tuple[Predictor, Floats], after: tuple[Predictor, Floats], rows: ExplainedRows, *, declined: bool
) -> FederationChange:
    old, new = (
        model.metadata.encoder.target.decide(outputs, model.metadata.metric) for model, outputs in (before, after)
    )
    scores = [score_of(*one, rows.labelled.labels) if rows.labelled else None for one in (before, after)]
    return FederationChange(
        to="joint" if declined else "saved",
        moved=float(mean_distance(after[0], _answers(*before), _answers(*after))),
        decisions=(old != new).reshape(len(old), -1).any(axis=1).mean() if after[0].classes else None,
        before=scores[0],
        after=scores[1],
    )
