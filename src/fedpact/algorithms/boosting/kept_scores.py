"""Follow a growing model on fixed rows, so that each round costs only its new terms."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats
from fedpact.models.trees.bins import Binned, BinnedColumn, binned
from fedpact.models.trees.ensemble import Ensemble, Term, add_terms
from fedpact.models.trees.partitions import Cells, Partition

_LONGEST_INPUTS = 1e6
_MOST_KEPT_CELLS = 16  # partitions


@np.errstate(all="ignore")
def usable_inputs(model: Ensemble, features: NDArray[Any]) -> tuple[NDArray[np.float32], Floats]:
    """The linear term's inputs, and their length with a 1 added. A row whose inputs are wild has zeros."""
    inputs = model.inputs(features)
    squares = np.einsum("ri,ri->r", inputs, inputs, dtype=np.float64)
    if not (is_usable := squares < _LONGEST_INPUTS**2).all():
        inputs, squares = np.where(is_usable[:, None], inputs, np.float32(0)), np.where(is_usable, squares, 0)
    return inputs, np.sqrt(squares + 1)


class KeptScores:
    """What is kept only saves time: the scores at a model are the same, whichever models came before it."""

    bins: Binned
    inputs: NDArray[np.float32]
    lengths: Floats

    def __init__(self, features: NDArray[Any]) -> None:
        self.features = features
        self._last: Ensemble | None = None
        self._of_terms = np.zeros(0)
        self._cells: dict[bytes, Cells] = {}

    def cells(self, partition: Partition) -> Cells:
        """Under the bins of the last model."""
        if (key := partition.code.tobytes()) not in self._cells:
            if len(self._cells) >= _MOST_KEPT_CELLS:
                del self._cells[next(iter(self._cells))]
            self._cells[key] = partition.cells(self.bins)
        return self._cells[key]

    @np.errstate(all="ignore")
    def at(self, model: Ensemble) -> Floats:
        """The rows' scores."""
        last, self._last = self._last, None  # so that an interruption leaves nothing half done
        if last is None or not (last.encoder is model.encoder or last.encoder == model.encoder):
            self.inputs, self.lengths = usable_inputs(model, self.features)
        if last is None or not _same_columns(last.columns, model.columns):
            last, self.bins, self._cells = None, binned(model.columns, self.features), {}
        done = len(last.terms) if last else 0
        if last is None or done > len(model.terms) or not all(map(_same_term, last.terms, model.terms)):
            done, self._of_terms = 0, np.zeros((model.link.width, len(self.features)))
        if len(new := model.terms[done:]) > _MOST_KEPT_CELLS:
            add_terms(self._of_terms, new, self.bins)
        else:
            for term in new:
                term.add_to(self._of_terms, self.cells(term.partition))
        self._last = model
        return self._of_terms + model.linear_term(self.inputs)


def _same_columns(one: tuple[BinnedColumn, ...], other: tuple[BinnedColumn, ...]) -> bool:
    def facts(columns: tuple[BinnedColumn, ...]) -> list[tuple[int, int, bytes]]:
        return [(column.first, column.categories, column.edges.tobytes()) for column in columns]

    return one is other or facts(one) == facts(other)


def _same_term(one: Term, other: Term) -> bool:
    return one is other or (
        one.first_output == other.first_output
        and one.values.tobytes() == other.values.tobytes()
        and (one.partition is other.partition or one.partition.code.tobytes() == other.partition.code.tobytes())
    )
