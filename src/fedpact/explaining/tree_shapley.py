"""An ensemble's exact Shapley values, in time that grows with its leaves and not with the coalitions.

A coalition's worth is the mean score of the usual rows, once they have the explained row's values in its columns.
That is a sum over terms, and so are its Shapley values.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special

from fedpact.arrays import Bools, Floats, Ints
from fedpact.explaining.answers import with_column
from fedpact.explaining.inputs import InputColumn
from fedpact.models.trees.bins import Binned, binned
from fedpact.models.trees.ensemble import Ensemble
from fedpact.models.trees.partitions import Grid, Tree

_CELLS_AT_ONCE = 2**20


def ensemble_shapley(
    ensemble: Ensemble, columns: Sequence[InputColumn], row: Floats, usual: Floats, weights: Floats
) -> Floats:
    """For each of `columns`, of the sum of the ensemble's scores with these `weights`."""
    slopes = weights @ ensemble.slopes.astype(np.float32)

    def linear(rows: Floats) -> float:
        return float(ensemble.inputs(rows).mean(axis=0, dtype=np.float64) @ slopes)

    values = np.array([linear(with_column(usual, c.place, row[c.place])) for c in columns]) - linear(usual)
    bins = binned(ensemble.columns, np.vstack([row, usual]))
    starts = [column.place.start for column in columns]
    whose = np.searchsorted(starts, [column.first for column in ensemble.columns], "right") - 1
    by_size: dict[int, list[tuple[Tree, Floats]]] = defaultdict(list)
    for term in ensemble.terms:
        part, cells = term.partition, weights[term.first_output : term.first_output + len(term.values)] @ term.values
        if isinstance(part, Grid):
            np.add.at(values, whose[part.columns], _of_grid(part, cells, bins))
        elif part.size > 1 and cells.any():
            by_size[part.size].append((part, cells))
    for size, alike in by_size.items():
        at_once = max(1, _CELLS_AT_ONCE // (bins.shape[1] * size**2))
        for start in range(0, len(alike), at_once):
            trees, leaves = zip(*alike[start : start + at_once], strict=True)
            used, shares = _of_trees(trees, np.array(leaves), bins)
            np.add.at(values, whose[used], shares)
    return values


def _of_grid(grid: Grid, cells: Floats, bins: Binned) -> Floats:
    """For each of its columns. The explained row is the first of `bins`."""
    steps = grid.steps[np.arange(len(grid.columns))[:, None], bins[grid.columns]]
    ours, theirs = steps[:, :1], steps[:, 1:]
    whole = cells[ours.sum()] - cells[theirs.sum(axis=0)].mean()
    if grid.columns[0] == grid.columns[-1]:
        return np.full(len(steps), whole / len(steps))
    alone = cells[ours + theirs[::-1]].mean(axis=1)
    return np.asarray((whole + alone - alone[::-1]) / 2)


def _of_trees(trees: Sequence[Tree], leaves: Floats, bins: Binned) -> tuple[Ints, Floats]:
    """The columns and their values, each as (trees, slots), for trees of one size.

    A mix of two rows reaches a leaf if it has p certain columns of the one, and q of the other. Each of the p then
    gains (p − 1)!·q!/(p + q)! of the leaf's value, and each of the q loses p!·(q − 1)!/(p + q)!.
    """
    columns = np.array([tree.columns for tree in trees])
    first_use = (columns[:, :, None] == columns[:, None]).argmax(axis=2)
    slot = np.take_along_axis((first_use == np.arange(columns.shape[1])).cumsum(axis=1) - 1, first_use, axis=1)
    used = np.zeros((len(trees), slot.max() + 1), np.int64)
    np.put_along_axis(used, slot, columns, axis=1)
    first, middle, end = np.array([tree.spans for tree in trees]).transpose(2, 0, 1)[..., None]
    leaf, is_slot = np.arange(leaves.shape[1]), slot[..., None] == np.arange(used.shape[1])
    goes_left = np.take_along_axis(np.array([tree.goes_left for tree in trees]), bins[columns], axis=2)

    def turned_away(goes: Bools, from_leaves: Bools) -> NDArray[np.float32]:
        paths = (from_leaves[..., None] & is_slot[:, :, None]).reshape(*columns.shape, -1)
        return goes.transpose(0, 2, 1).astype(np.float32) @ paths.astype(np.float32)

    turns = turned_away(goes_left, (middle <= leaf) & (leaf < end))
    turns += turned_away(~goes_left, (first <= leaf) & (leaf < middle))
    blocks = (turns > 0).reshape(len(trees), -1, len(leaf), used.shape[1])  # (trees, rows, leaves, slots)
    needs_theirs, needs_ours = blocks[:, 0], blocks[:, 1:]
    ours, theirs = needs_ours.astype(np.float32), needs_theirs.astype(np.float32)
    p, q = np.einsum("trls->trl", ours).astype(np.intp), needs_theirs.sum(axis=2)[:, None]
    counts = np.arange(used.shape[1] + 1)
    worth = leaves[:, None] / special.binom(counts[:, None] + counts, counts)[p, q]
    worth *= np.einsum("trls,tls->trl", ours, theirs) == 0
    gains = (worth / np.maximum(p, 1)).reshape(len(trees), 1, -1) @ needs_ours.reshape(len(trees), -1, used.shape[1])
    losses = (worth.sum(axis=1, keepdims=True) / np.maximum(q, 1)) @ needs_theirs
    return used, (gains - losses)[:, 0] / p.shape[1]
