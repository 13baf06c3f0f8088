"""Conversions by buffers give what Arrow's own do."""

import numpy as np
import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedpact.tables.arrow import blanked, of_texts, to_arrow, to_numpy


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.text(), st.booleans())))
def test_texts(pairs):
    texts, marks = [text for text, _ in pairs], np.array([mark for _, mark in pairs], dtype=bool)
    assert of_texts(texts).equals(pyarrow.array(texts, pyarrow.string()))
    assert blanked(of_texts(texts), marks).to_pylist() == ["" if mark else text for text, mark in pairs]


@pytest.mark.parametrize("kind", ["bool", "int8", "uint16", "int64", "uint64", "float32", "float64"])
def test_numbers_in_slices_and_chunks_and_with_gaps(kind):
    values = (np.random.default_rng(0).integers(0, 3, 41) * 60).astype(kind)
    assert to_arrow(values[::2]).equals(pyarrow.array(values[::2]))
    whole = pyarrow.array(values)
    gapped = whole if kind == "bool" else pyarrow.array(values, mask=values == 60)
    for array in (whole, whole[9:30], whole[:0], gapped[3:], pyarrow.chunked_array([gapped[:5], whole[11:]])):
        np.testing.assert_array_equal(to_numpy(array), array.to_numpy(zero_copy_only=False), strict=True)
