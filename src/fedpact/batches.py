"""Arrays that need not fit in memory. A large one lies in a file of the cache, and is filled a batch at a time."""

import math
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedpact.files import cache_folder

MOST_IN_MEMORY = 256 * 2**20  # bytes of one array
_BATCH_VALUES = 2_000_000


def new_array(shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    """An array that is not yet filled. A large one lies in a file with no name, which goes when the array does."""
    if math.prod(shape) * np.dtype(dtype).itemsize <= MOST_IN_MEMORY:
        return np.empty(shape, dtype)
    with suppress(OSError):
        cache_folder("arrays").mkdir(parents=True, exist_ok=True)
    # The system's own temporary folder may lie in memory, so it serves only where the cache cannot be written.
    with tempfile.TemporaryFile(
        dir=cache_folder("arrays") if os.access(cache_folder("arrays"), os.W_OK) else None
    ) as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=tuple(shape)))


def batches(count: int, values_each: int) -> Iterator[slice]:
    """`count` rows in parts of a few megabytes. No rows make one empty part."""
    size = max(1, _BATCH_VALUES // max(1, values_each))
    return (slice(start, start + size) for start in range(0, max(1, count), size))


def in_batches(function: Callable[[Any], NDArray[Any]], rows: NDArray[Any], values_each: int = 0) -> NDArray[Any]:
    """`function` of all `rows`, for one that treats each by itself."""
    first, *others = batches(len(rows), values_each or math.prod(rows.shape[1:]))
    start = function(rows[first])
    if not others:
        return start
    found = new_array((len(rows), *start.shape[1:]), start.dtype)
    found[first] = start
    for part in others:
        found[part] = function(rows[part])
    return found


def take_rows(array: NDArray[Any], rows: Any) -> NDArray[Any]:
    """`array[rows]`, copied in batches if the array is large."""
    if isinstance(rows, slice) or array.nbytes <= MOST_IN_MEMORY:
        return array[rows]
    return in_batches(array.__getitem__, np.arange(len(array))[rows], math.prod(array.shape[1:]))


def stack_rows(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """The rows of all `arrays` in one, which lies in a file if it is large."""
    shape = (sum(map(len, arrays)), *arrays[0].shape[1:])
    return np.concatenate(arrays, out=new_array(shape, np.result_type(*arrays)))
