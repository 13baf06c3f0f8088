"""An `Ensemble` in ONNX. All of it is worked out in doubles."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats
from fedpact.data.encoder import FARTHEST, Encoder
from fedpact.exports.graph import ML, WHOLE, Wire, side_by_side, tensor
from fedpact.models.ensemble_predictor import EnsemblePredictor
from fedpact.models.trees.bins import BinnedColumn
from fedpact.models.trees.links import Binary, IdentityLink, Link, Logarithm
from fedpact.models.trees.partitions import Grid, Tree

_Branch = tuple[int, bool]
"""A place among the splits, or among the leaves if it is true."""
_LARGEST_LOG = 30.0


def standardised(features: Wire, encoder: Encoder) -> Wire:
    """What `Encoder.inputs` gives before any whitening."""
    if encoder.centre is None:
        return features
    scaled = (features - np.array(encoder.centre)) / np.array(encoder.scale)
    return scaled.op("IsNaN").where(0.0, scaled.op("Clip", -FARTHEST, FARTHEST))


def ensemble_outputs(features: Wire, model: EnsemblePredictor) -> Wire:
    """What its `outputs_of` gives."""
    ensemble, forest = model.ensemble, _Forest()
    views, intercept = _Views(ensemble.columns), ensemble.intercept.copy()
    for term in ensemble.terms:
        for output, values in enumerate(term.values, term.first_output):
            leaf = partial(forest.leaf, output, values)
            if isinstance(term.partition, Tree):
                root, is_leaf = _tree(forest, views, term.partition, leaf)
            else:
                root, is_leaf = _grid(forest, views, term.partition, leaf, 0, 0)
            if is_leaf:
                intercept[output] += forest.leaves.pop()[1]
            else:
                forest.roots.append(root)
    scores = standardised(features, ensemble.encoder) @ model.plain_slopes.T + intercept
    if forest.roots:
        numbers, places = views.of(features)
        forest.splits = [(places[split[0]], *split[1:]) for split in forest.splits]
        scores += forest.sums(numbers, ensemble.link.width)
    return _linked(scores, ensemble.link)


def _linked(scores: Wire, link: Link) -> Wire:
    if isinstance(link, Binary):
        return scores * np.array([-0.5, 0.5])
    if isinstance(link, Logarithm):
        centre, above = link.target.expected(np.array([[0.0], [1.0]]))[:, 0].tolist()
        scores = (scores.op("Clip", -_LARGEST_LOG, _LARGEST_LOG).op("Exp") - 1.0) * (centre / (above - centre))
    return scores.op("Clip", *map(float, link.limits)) if isinstance(link, IdentityLink) else scores


class _Forest:
    """The trees of one TreeEnsemble node. A row goes left if its number is at most the threshold."""

    def __init__(self) -> None:
        self.roots: list[int] = []
        self.splits: list[tuple[int, float, int, bool, int, bool]] = []
        self.leaves: list[tuple[int, float]] = []

    def leaf(self, output: int, values: Floats, cell: int) -> _Branch:
        self.leaves.append((output, float(values[cell])))
        return len(self.leaves) - 1, True

    def split(self, feature: int, threshold: float, left: _Branch, right: _Branch) -> _Branch:
        self.splits.append((feature, threshold, *left, *right))
        return len(self.splits) - 1, False

    def search(self, feature: int, edges: Sequence[float], then: Callable[[int], _Branch], first: int = 0) -> _Branch:
        """A balanced tree that goes on with `then` of how many `edges` lie below the number."""
        if not edges:
            return then(first)
        half = len(edges) // 2
        left = self.search(feature, edges[:half], then, first)
        return self.split(feature, edges[half], left, self.search(feature, edges[half + 1 :], then, first + half + 1))

    def sums(self, numbers: Wire, outputs: int) -> Wire:
        features, thresholds, left, left_ends, right, right_ends = zip(*self.splits, strict=True)
        targets, weights = zip(*self.leaves, strict=True)
        return numbers.op(
            "TreeEnsemble",
            domain=ML,
            n_targets=outputs,
            tree_roots=self.roots,
            nodes_featureids=features,
            nodes_modes=tensor(np.zeros(len(features)), np.uint8),
            nodes_splits=tensor(thresholds, float),
            nodes_truenodeids=left,
            nodes_trueleafs=list(map(int, left_ends)),
            nodes_falsenodeids=right,
            nodes_falseleafs=list(map(int, right_ends)),
            leaf_targetids=targets,
            leaf_weights=tensor(weights, float),
        )


class _Views:
    """Numbers that follow from one column's bin. With them, a split into any two sets of bins is a comparison.

    ONNX has splits by sets too, but a runtime may copy a whole subtree for each member.
    """

    def __init__(self, columns: Sequence[BinnedColumn]) -> None:
        self.columns = columns
        self._places: dict[tuple[int, tuple[int, ...]], int] = {}

    def place(self, column: int, by_bin: NDArray[Any]) -> int:
        return self._places.setdefault((column, tuple(by_bin.astype(int).tolist())), len(self._places))

    def of(self, features: Wire) -> tuple[Wire, list[int]]:
        """All of them, by column, and where each `place` lies among those."""
        by_column = defaultdict[int, dict[int, tuple[int, ...]]](dict)
        for (column, by_bin), place in self._places.items():
            by_column[column][place] = by_bin
        bins = _bins(features, [self.columns[column] for column in by_column])
        blocks = [
            bins.column(at).pick(np.array(list(views.values()), float).T) for at, views in enumerate(by_column.values())
        ]
        return side_by_side(blocks), np.argsort([place for views in by_column.values() for place in views]).tolist()


def _bins(features: Wire, columns: Sequence[BinnedColumn]) -> Wire:
    """What `binned` gives, as (rows, columns)."""
    forest, lowest = _Forest(), float(np.finfo(float).min)
    for place, column in enumerate(columns):
        leaf = partial(forest.leaf, place, np.arange(column.size, dtype=float))
        if column.categories:
            branch = leaf(0)
            for category in reversed(range(column.categories)):
                branch = forest.split(column.first + category, 0.0, branch, leaf(category + 1))
        else:
            branch = forest.search(column.first, [lowest, *column.edges.tolist()], leaf)
        forest.roots.append(branch[0])
    return forest.sums(features.op("IsNaN").where(-np.inf, features), len(columns)).cast(WHOLE)


def _tree(forest: _Forest, views: _Views, tree: Tree, leaf: Callable[[int], _Branch]) -> _Branch:
    done: list[_Branch] = []
    for split in reversed(range(len(tree.columns))):
        (first, middle, end), column = tree.spans[split], int(tree.columns[split])
        left = done.pop() if middle - first > 1 else leaf(first)
        right = done.pop() if end - middle > 1 else leaf(middle)
        goes_left = tree.goes_left[split, : views.columns[column].size]
        rising = np.arange(len(goes_left))
        # Most splits are thresholds, with the gaps at one end or the other. All those share two views.
        orders = (order for order in (rising, np.roll(rising, 1)) if ((order < goes_left.sum()) == goes_left).all())
        if (order := next(orders, None)) is None:
            done.append(forest.split(views.place(column, ~goes_left), 0.5, left, right))
        else:
            done.append(forest.split(views.place(column, order), float(goes_left.sum()) - 0.5, left, right))
    return done[0] if done else leaf(0)


def _grid(forest: _Forest, views: _Views, grid: Grid, leaf: Callable[[int], _Branch], axis: int, cell: int) -> _Branch:
    if axis == len(grid.columns):
        return leaf(cell)
    column = int(grid.columns[axis])
    by_bin = grid.steps[axis, : views.columns[column].size]
    steps = np.unique(by_bin).tolist()
    return forest.search(
        views.place(column, by_bin), steps[:-1], lambda at: _grid(forest, views, grid, leaf, axis + 1, cell + steps[at])
    )
