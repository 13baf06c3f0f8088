"""Trees and grids, against a walk from the root."""

import numpy as np
import pytest

from fedpact.algorithms.boosting.growing import pruned
from fedpact.models.trees.bins import MOST_BINS
from fedpact.models.trees.partitions import Grid, decoded


def random_node(depth, rng):
    if not depth or rng.random() < 0.1:
        return object()
    low, high = sorted(rng.integers(MOST_BINS, size=2))
    sides = [np.arange(MOST_BINS) <= high, np.isin(range(MOST_BINS), range(low, high)), rng.random(MOST_BINS) < 0.5]
    return int(rng.integers(3)), sides[rng.integers(3)], random_node(depth - 1, rng), random_node(depth - 1, rng)


@pytest.mark.parametrize("seed", range(10))
def test_a_tree_puts_each_row_where_a_walk_does(seed, monkeypatch):
    monkeypatch.setattr("fedpact.algorithms.boosting.growing.FEWEST_IN_A_LEAF", 0)
    rng = np.random.default_rng(seed)
    root, bins = random_node(8, rng), rng.integers(MOST_BINS, size=(3, 300), dtype=np.uint8)
    tree, leaves = pruned(root, lambda node: node if isinstance(node, tuple) else None, bins, None)
    walked = []
    for row in bins.T:
        node = root
        while isinstance(node, tuple):
            node = node[2] if node[1][row[node[0]]] else node[3]
        walked.append(leaves.index(node))
    assert tree.cells(bins).tolist() == decoded(tree.code, 3).cells(bins).tolist() == walked


def test_a_grid_counts_its_last_column_fastest():
    bins = np.random.default_rng(0).integers(12, size=(3, 200), dtype=np.uint8)
    grid = decoded(Grid.of([2, 0], [np.arange(12) // 4, np.arange(12) % 5]).code, 3)
    assert grid.size == 15
    assert grid.cells(bins).tolist() == np.ravel_multi_index((bins[2] // 4, bins[0] % 5), (3, 5)).tolist()


@pytest.mark.parametrize(
    "code",
    [[], [2], [0, 0, 1, 0], [0, 3, 1, 0, 0], [0, -1, 1, 0, 0], [0, 0, 2, 0, 0], [1], [1, *[0, *[-1] * 16] * 2]],
)
def test_what_is_no_partition_is_refused(code):
    with pytest.raises(ValueError, match=r"partition|tree|reshape"):
        decoded(np.array(code, np.int64), 3)
