"""An ensemble's exact Shapley values, in time that grows with its leaves and not with the coalitions.

A coalition's worth is the mean score of the usual rows, once they have the explained row's values in its columns.
That is a sum over terms, and so are its Shapley values.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from fedpact.arrays import Floats
from fedpact.explaining.answers import with_column
from fedpact.explaining.inputs import InputColumn
from fedpact.models.trees.bins import Binned, binned
from fedpact.models.trees.ensemble import Ensemble
from fedpact.models.trees.partitions import Grid, Tree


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
    for term in ensemble.terms:
        part, cells = term.partition, weights[term.first_output : term.first_output + len(term.values)] @ term.values
        if len(part.columns) and cells.any():
            used, shares = _of_tree(part, cells, bins) if isinstance(part, Tree) else _of_grid(part, cells, bins)
            np.add.at(values, whose[used], shares)
    return values


def _of_grid(grid: Grid, cells: Floats, bins: Binned) -> tuple[np.ndarray, Floats]:
    """The explained row is the first of `bins`."""
    steps = np.take_along_axis(grid.steps, bins[grid.columns].astype(np.intp), axis=1).astype(np.intp)
    ours, theirs = steps[:, :1], steps[:, 1:]
    none, both = cells[theirs.sum(axis=0)].mean(), cells[ours.sum()]
    if grid.columns[0] == grid.columns[-1]:
        return grid.columns[:1], np.array([both - none])
    alone = cells[ours + theirs[::-1]].mean(axis=1)
    return grid.columns, (alone - none + both - alone[::-1]) / 2


def _of_tree(tree: Tree, leaves: Floats, bins: Binned) -> tuple[np.ndarray, Floats]:
    """A mix of two rows reaches a leaf if it has p certain columns of the one, and q of the other.

    Each of the p then gains (p − 1)!·q!/(p + q)! of the leaf's value, and each of the q loses p!·(q − 1)!/(p + q)!.
    """
    used, place = np.unique(tree.columns, return_inverse=True)
    first, middle, end = np.array(tree.spans).T
    leaf = np.arange(tree.size)[:, None]
    on_left, on_right = (first <= leaf) & (leaf < middle), (middle <= leaf) & (leaf < end)
    goes_left = np.take_along_axis(tree.goes_left, bins[tree.columns].astype(np.intp), axis=1).T[:, None]
    turns_away = np.where(goes_left, on_right, on_left).astype(np.float32)
    blocks = turns_away @ np.eye(len(used), dtype=np.float32)[place] > 0  # (rows, leaves, columns)
    needs_theirs, needs_ours = blocks[0], blocks[1:]
    p, q = needs_ours.sum(axis=2), needs_theirs.sum(axis=1)
    worth = np.where((needs_ours & needs_theirs).any(axis=2), 0, leaves) / special.binom(p + q, p)
    gains = np.einsum("rl,rlc->c", worth / np.maximum(p, 1), needs_ours)
    losses = (worth.sum(axis=0) / np.maximum(q, 1)) @ needs_theirs
    return used, (gains - losses) / len(p)
