"""A partition puts every row into one of some cells: a tree's leaves, or a grid over one or two columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Bools, Ints
from fedpact.models.trees.bins import MOST_BINS, Binned

MOST_CELLS = 256

Cells = NDArray[np.uint8]
_TREE, _GRID = 0, 1
_WORDS = MOST_BINS // 64


@dataclass(frozen=True, eq=False)
class Tree:
    """Its splits are in preorder, and its leaves are numbered from the left. So `left_leaves` is all of its shape."""

    columns: Ints
    goes_left: Bools
    """For each split and bin."""
    left_leaves: Ints

    @property
    def size(self) -> int:
        """How many cells it has."""
        return len(self.columns) + 1

    @cached_property
    def spans(self) -> list[tuple[int, int, int]]:
        """For each split: its first leaf, the first one on its right side, and the end of its leaves."""
        spans, waiting = [], [(0, self.size)]
        for left in self.left_leaves.tolist():
            first, end = waiting.pop()
            if not 0 < left < end - first:
                raise ValueError("a tree's splits do not fit together")
            spans.append((first, first + left, end))
            waiting += [side for side in ((first + left, end), (first, first + left)) if side[1] - side[0] > 1]
        return spans

    @cached_property
    def _ranges(self) -> list[tuple[int, int] | None]:
        """The first and the last bin that goes left, where all between do too. Comparing is faster than looking up."""
        first, count = self.goes_left.argmax(axis=1), self.goes_left.sum(axis=1)
        last = MOST_BINS - 1 - self.goes_left[:, ::-1].argmax(axis=1)
        ends = zip(first.tolist(), last.tolist(), count.tolist(), strict=True)
        return [(low, high) if high - low + 1 == size else None for low, high, size in ends]

    def cells(self, bins: Binned) -> Cells:
        """Each row's leaf. Bytes wrap round, so the arithmetic here picks one of two leaves without a branch."""
        done: list[Any] = []
        for split in reversed(range(len(self.columns))):
            (first, middle, end), values, ends = self.spans[split], bins[self.columns[split]], self._ranges[split]
            if ends is None:
                is_left = self.goes_left[split].take(values)
            else:
                is_left = (values - np.uint8(ends[0]) if ends[0] else values) <= ends[1] - ends[0]
            left = done.pop() if middle - first > 1 else first
            right = done.pop() if end - middle > 1 else middle
            leaves = is_left.view(np.uint8)
            leaves *= right - left
            done.append(np.subtract(right, leaves, out=leaves))
        return done[0] if done else np.zeros(bins.shape[1], np.uint8)

    @cached_property
    def code(self) -> Ints:
        """As whole numbers, for `decoded`."""
        words = np.packbits(self.goes_left, axis=1).view("<i8")
        return np.append(_TREE, np.column_stack([self.columns, self.left_leaves, words])).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Grid:
    """A row's cell is the sum of its bins' `steps`, which have a row for each of `columns`."""

    columns: Ints
    steps: Cells

    @classmethod
    def of(cls, columns: Sequence[int], groups: Sequence[Ints]) -> "Grid":
        """`groups` has each bin's group, counted from 0, for each of `columns`. The last column's count fastest."""
        steps = np.zeros((len(columns), MOST_BINS), np.uint8)
        for place, group in enumerate(groups):
            steps[:place] *= int(group.max()) + 1
            steps[place, : len(group)] = group
        return cls(np.array(columns), steps)

    @cached_property
    def size(self) -> int:
        """How many cells it has."""
        return int(self.steps.max(axis=1).sum(dtype=np.int64)) + 1

    def cells(self, bins: Binned) -> Cells:
        """Each row's cell."""
        cells = self.steps[0].take(bins[self.columns[0]])
        for steps, column in zip(self.steps[1:], self.columns[1:], strict=True):
            cells += steps.take(bins[column])
        return cells

    @cached_property
    def code(self) -> Ints:
        """As whole numbers, for `decoded`."""
        return np.append(_GRID, np.column_stack([self.columns, self.steps.view("<i8")])).astype(np.int64)


Partition = Tree | Grid


def decoded(code: Ints, columns: int) -> Partition:
    """The partition with this `code`, over so many `columns`. Whatever is not one raises `ValueError`."""
    partition: Partition
    if code[:1].tolist() == [_TREE]:
        rows = code[1:].reshape(-1, 2 + _WORDS)
        goes_left = np.unpackbits(rows[:, 2:].astype("<i8").view(np.uint8), axis=1).view(bool)
        partition = Tree(rows[:, 0], goes_left, rows[:, 1])
        _ = partition.spans
    elif code[:1].tolist() == [_GRID] and 0 < len(rows := code[1:].reshape(-1, 1 + MOST_BINS // 8)) <= 2:
        partition = Grid(rows[:, 0], rows[:, 1:].astype("<i8").view(np.uint8))
    else:
        raise ValueError("a partition is neither a tree nor a grid")
    if partition.size > MOST_CELLS or not all(0 <= column < columns for column in partition.columns.tolist()):
        raise ValueError("a partition has too many cells, or a column that is not there")
    return partition
