"""Arrays to and from Arrow, by their buffers. Arrow's own conversions import pandas, which a node has no room for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def of_texts(texts: Sequence[Any]) -> Any:
    """An Arrow array of them. Anything but text raises `TypeError`."""
    import pyarrow

    whole = "".join(texts)
    data, ends = whole.encode(), np.zeros(len(texts) + 1, dtype=np.int32)
    if len(data) >= 2**31:
        raise OverflowError("An Arrow array holds less than 2 GiB of text.")
    sizes = map(len, texts if whole.isascii() else map(str.encode, texts))
    np.cumsum(np.fromiter(sizes, np.int32, len(texts)), out=ends[1:])
    return pyarrow.Array.from_buffers(pyarrow.string(), len(texts), [None, *map(pyarrow.py_buffer, (ends, data))])


def empty_texts(count: int) -> Any:
    """So many empty texts."""
    return of_texts([""] * count)


def blanked(texts: Any, marks: NDArray[np.bool_]) -> Any:
    """`texts`, with the marked ones empty."""
    import pyarrow.compute as compute

    return compute.if_else(to_arrow(marks), empty_texts(1).cast(texts.type)[0], texts)


def to_arrow(values: NDArray[Any]) -> Any:
    """Of numbers or of truths."""
    import pyarrow

    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    kind = pyarrow.from_numpy_dtype(values.dtype)
    return pyarrow.Array.from_buffers(kind, len(values), [None, pyarrow.py_buffer(data)])


def to_numpy(array: Any) -> NDArray[Any]:
    """Of numbers or of truths, in one chunk or several. Numbers with gaps become floats, with NaN there."""
    import pyarrow

    array = array.combine_chunks() if isinstance(array, pyarrow.ChunkedArray) else array
    if pyarrow.types.is_boolean(array.type):
        return to_numpy(array.cast(pyarrow.uint8())) == 1
    kind = "f" if pyarrow.types.is_floating(array.type) else "i" if pyarrow.types.is_signed_integer(array.type) else "u"
    size = array.type.bit_width // 8
    values = np.frombuffer(array.buffers()[1] or b"", f"{kind}{size}", len(array), array.offset * size)
    return np.where(to_numpy(array.is_valid()), values, np.nan) if array.null_count else values
