"""Choose what to ask about next: a column, a pair of columns, or a tree. What has gained most is asked most."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.algorithms.boosting.growing import fewest_rows, pruned
from fedpact.arrays import Bools, Floats, Ints
from fedpact.data.persons import Persons
from fedpact.models.trees.bins import MOST_BINS, Binned, BinnedColumn
from fedpact.models.trees.partitions import Grid, Partition, Tree

KINDS = COLUMN, PAIR, TREE = range(3)

_KIND_ODDS = np.array([1.0, 3, 2])
_IN_A_COLUMN, _IN_A_PAIR, _LEAVES = 64, 10, 40
_REACH = 0.3  # of a column's rows, over which errors stay alike
_SHARED = 0.3  # the likeness of two categories
_MOST_COLUMNS_IN_PAIRS = 60
_TEMPERING = 0.75


@dataclass(frozen=True, eq=False)
class ProposedPartition:
    """A partition, with the prior correlation of the errors in its cells."""

    kind: int
    chosen: Ints
    partition: Partition
    likeness: Floats


class Proposer:
    """It looks at the publisher's rows, or at imagined ones. `gains` is all of its state."""

    def __init__(self, columns: Sequence[BinnedColumn], bins: Binned, persons: Persons | None, outputs: int) -> None:
        self._columns, self._bins, self._persons = columns, bins, persons
        self._counts = [np.bincount(row, minlength=column.size) for row, column in zip(bins, columns, strict=True)]
        self.varying = np.flatnonzero([np.count_nonzero(counts) > 1 for counts in self._counts])
        self._fineness = min(1.0, (3 / outputs) ** 0.5)  # many outputs share one row's ε
        count = min(len(self.varying), _MOST_COLUMNS_IN_PAIRS)
        self.gains = {
            "kind_gains": _KIND_ODDS.copy(),
            "column_gains": np.ones(len(self.varying)),
            "pair_gains": np.zeros((2, count, count)),
        }

    def proposed(self, scores: Floats, curvatures: Floats, rng: np.random.Generator) -> ProposedPartition:
        """`scores` and `curvatures` are those of its rows."""
        kinds, columns = self.gains["kind_gains"], np.sqrt(self.gains["column_gains"]) + 1e-12
        odds = _KIND_ODDS * (np.sqrt(kinds / (kinds.sum() + 1e-300)) + 0.15) * [1, len(columns) > 1, 1]
        kind, columns = int(rng.choice(len(KINDS), p=odds / odds.sum())), columns + 0.3 * columns.mean()
        if kind == TREE:
            return ProposedPartition(kind, np.zeros(0, np.int64), *self._tree(scores, curvatures, rng))
        chosen = self._pair(columns, rng) if kind == PAIR else rng.choice(len(columns), 1, p=columns / columns.sum())
        size = round(_IN_A_PAIR * self._fineness**0.5 if kind == PAIR else _IN_A_COLUMN * self._fineness)
        guide = scores[rng.integers(len(scores))]
        groups: list[Ints] = []
        likeness: Any = np.ones((1, 1))
        for column in self.varying[chosen].tolist():
            group, alike = self._groups(column, max(3, size), guide - guide.mean(), rng)
            groups.append(group)
            likeness = np.kron(likeness, alike)
        return ProposedPartition(kind, chosen, Grid.of(self.varying[chosen].tolist(), groups), likeness)

    def reward(self, proposal: ProposedPartition, gain: float) -> None:
        """Take in what its step gained."""
        kinds, columns, pairs = (self.gains[name] for name in ("kind_gains", "column_gains", "pair_gains"))
        chosen = proposal.chosen
        kinds[proposal.kind] += 0.2 * (gain - kinds[proposal.kind])
        columns[chosen] += 0.4 * (gain / max(len(chosen), 1) - columns[chosen])
        if proposal.kind == PAIR and pairs.shape[1] == len(columns):
            pairs[:, chosen[0], chosen[1]] = pairs[:, chosen[0], chosen[1]] / 2 + (gain, 1)

    def _pair(self, odds: Floats, rng: np.random.Generator) -> Ints:
        """By its own gains as far as it has been asked, and otherwise by its columns'."""
        gained, asked = self.gains["pair_gains"]
        if len(asked) < len(odds):
            return rng.choice(len(odds), 2, replace=False, p=odds / odds.sum())
        guessed = np.outer(odds, odds) / odds.mean() ** 2 * (self.gains["kind_gains"][PAIR] + 1e-12)
        chances = np.triu((gained + guessed / 2) / (asked + 0.5), 1).ravel()
        return np.array(divmod(int(rng.choice(len(chances), p=chances / chances.sum())), len(odds)))

    def _groups(self, place: int, size: int, guide: Floats, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Each bin's group, and the groups' likeness. Borders move at random, so that steps add up to a curve."""
        column, counts = self._columns[place], self._counts[place]
        if column.categories and column.size <= 1.6 * size:
            return np.arange(column.size), _SHARED + (1 - _SHARED) * np.eye(column.size)
        if column.categories:
            order = np.argsort(np.bincount(self._bins[place], guide, column.size) / (counts + 5), kind="stable")
            groups = _cut(counts[order] + 0.5, size, rng)[np.argsort(order)]
            return groups, _ordered_likeness(groups.max() + 1)
        groups = (
            _cut(counts[1:] ** _TEMPERING + 0.1, size, rng) if column.size - 1 > size else np.arange(column.size - 1)
        )
        ordered = _ordered_likeness(count := groups.max() + 1)
        likeness = np.full((count + 1, count + 1), _SHARED)
        likeness[:count, :count], likeness[count, count] = ordered, 1
        return np.append(count, groups), likeness

    def _tree(self, scores: Floats, curvatures: Floats, rng: np.random.Generator) -> tuple[Tree, Floats]:
        """Random splits that follow the model's own scores: errors are largest where those change most."""
        import sklearn  # slow to import
        from sklearn.tree import ExtraTreeRegressor

        weights = rng.exponential(size=scores.shape[1]) * curvatures.sum(axis=0) / curvatures.mean()
        centred = scores - scores.mean(axis=1, keepdims=True) + 1e-3 * rng.standard_normal(scores.shape)
        used = rng.permutation(self.varying)[: min(40, max(2, round(0.75 * len(self.varying))))].tolist()
        guide = centred[rng.integers(len(centred))] * weights
        ranks = np.tile(np.arange(MOST_BINS), (len(used), 1))
        for rank, place in zip(ranks, used, strict=True):
            if self._columns[place].categories > 2:
                sums, sizes = (np.bincount(self._bins[place], values, MOST_BINS) for values in (guide, weights))
                rank[:] = (sums / (sizes + 10)).argsort(kind="stable").argsort()
        grower = ExtraTreeRegressor(
            max_leaf_nodes=max(4, round(_LEAVES * self._fineness)),
            min_samples_leaf=fewest_rows(len(weights), self._persons),
            max_features=0.67,
            random_state=int(rng.integers(2**31)),
        )
        inputs = np.take_along_axis(ranks, self._bins[used], axis=1).T.astype(np.float32)
        with sklearn.config_context(skip_parameter_validation=True):
            nodes = grower.fit(inputs, centred.T, weights, check_input=False).tree_
        left, right, features, thresholds = (
            part.tolist() for part in (nodes.children_left, nodes.children_right, nodes.feature, nodes.threshold)
        )

        def split_of(node: int) -> tuple[int, Bools, Any, Any] | None:
            if left[node] < 0:
                return None
            return used[features[node]], ranks[features[node]] <= thresholds[node], left[node], right[node]

        tree, _ = pruned(0, split_of, self._bins, self._persons)
        return tree, _tree_likeness(tree)


def _cut(masses: NDArray[Any], size: int, rng: np.random.Generator) -> Ints:
    """At most `size` groups of neighbours, with about equal masses."""
    middles = (np.cumsum(masses) - masses / 2) / masses.sum()
    return np.unique((middles * (size - 1) + rng.random()).astype(np.int64), return_inverse=True)[1]


def _ordered_likeness(count: int) -> Floats:
    places = np.arange(count) / max(count - 1, 1)
    return np.exp(-np.abs(places[:, None] - places) / _REACH)


def _tree_likeness(tree: Tree) -> Floats:
    """The share of their paths that two leaves have in common."""
    shared = np.eye(tree.size)
    for first, _, end in tree.spans:
        shared[first:end, first:end] += 1
    return shared / shared.diagonal().mean()
