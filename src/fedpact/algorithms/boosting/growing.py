"""Turn a library's tree into a `Tree`, with no leaf that stands for just a few of the publisher's persons."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fedpact.arrays import Bools, Ints
from fedpact.data.persons import Persons
from fedpact.models.trees.bins import MOST_BINS, Binned
from fedpact.models.trees.partitions import Tree

FEWEST_IN_A_LEAF = 10

Node = TypeVar("Node")


def fewest_rows(rows: int, persons: Persons | None) -> int:
    """About as many as `FEWEST_IN_A_LEAF` persons have."""
    return FEWEST_IN_A_LEAF if persons is None else round(FEWEST_IN_A_LEAF * rows / len(np.unique(persons)))


def pruned(
    root: Node, split_of: Callable[[Node], tuple[int, Bools, Node, Node] | None], bins: Binned, persons: Persons | None
) -> tuple[Tree, list[Node]]:
    """The tree and its leaves. A split with too few persons on one side gives way to its other side.

    `split_of` gives a node's column, the bins that go left and its two children, or None for a leaf.
    """
    columns, sides, left_leaves, leaves = list[int](), list[Bools](), list[int](), list[Node]()

    def count(rows: Ints) -> int:
        return len(rows) if persons is None else len(np.unique(persons[rows]))

    def grow(node: Node, rows: Ints) -> None:
        if (split := split_of(node)) is None:
            leaves.append(node)
            return
        column, goes_left, left, right = split
        is_left = goes_left[bins[column, rows]]
        left_rows, right_rows = rows[is_left], rows[~is_left]
        if min(counts := (count(left_rows), count(right_rows))) < FEWEST_IN_A_LEAF:
            if max(counts) < FEWEST_IN_A_LEAF:
                leaves.append(node)
            else:
                grow(*((left, left_rows) if counts[0] > counts[1] else (right, right_rows)))
            return
        place, before = len(columns), len(leaves)
        columns.append(column)
        sides.append(goes_left)
        left_leaves.append(0)
        grow(left, left_rows)
        left_leaves[place] = len(leaves) - before
        grow(right, right_rows)

    grow(root, np.arange(bins.shape[1]))
    masks = np.array(sides, dtype=bool).reshape(-1, MOST_BINS)
    return Tree(np.array(columns, np.int64), masks, np.array(left_leaves, np.int64)), leaves
