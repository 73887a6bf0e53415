"""`make_rank_offset`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.rank.tables import from_page_views
from tests.support.arrays import generators, laid_out, writable_layouts
from tests.support.compare import assert_same


def test_the_worked_example(backend):
    table = backend.call(ck.make_rank_offset, np.array([7, 7, 7, 9]), np.array([2, 1, 4, 3]))
    wanted = [[2, 1, 1, 2, 0, -1, -1], [1, 1, 1, 2, 0, -1, -1], [-1] * 7, [3, -1, -1, -1, -1, 3, 3]]
    assert_same(table, np.int32(wanted))


@given(
    generators,
    st.integers(0, 600),
    st.integers(1, 5),
    st.sampled_from([("int64", "int64"), ("uint64", "int8"), ("int16", "int32")]),
    writable_layouts,
)
def test_any_page_views(backend, random, n, ranks, dtypes, layout):
    limits = np.iinfo(dtypes[0])
    ids = random.integers(limits.min, limits.max, random.integers(1, n + 2), dtypes[0])
    page_view = laid_out(random.choice(ids, n), layout)
    rank = laid_out(random.integers(-1, ranks + 2, n, dtypes[1]), layout)
    table = backend.call(ck.make_rank_offset, page_view, rank, ranks)
    assert_same(table, from_page_views(page_view, rank, ranks))


def test_values_that_differ_only_above_32_bits(backend):
    page_view, rank = np.array([5, 5 + 2**32, 5]), np.array([1, 1, 1 + 2**32])
    table = backend.call(ck.make_rank_offset, page_view, rank, 1)
    assert table.tolist() == [[1, 1, 0], [1, 1, 1], [-1, -1, -1]]


def test_out_may_hold_the_inputs(backend):
    table = backend.put(np.asfortranarray(np.int32([[4, 1, 0], [4, 1, 0]])))
    assert ck.make_rank_offset(table[:, 0], table[:, 1], 1, out=table) is table
    assert backend.get(table).tolist() == [[1, 1, 1], [1, 1, 1]]


def test_empty_lists():
    assert_same(ck.make_rank_offset([], []), np.zeros((0, 7), np.int32))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([1.0], [1]), TypeError, "page_view must hold integers, not float64"),
        (([1], [True]), TypeError, "rank must hold integers, not bool"),
        (([[1]], [[1]]), ValueError, r"page_view must have 1 axes \(n\), but has shape \(1, 1\)"),
        (([1], [1, 2]), ValueError, r"rank has shape \(2,\), but page_view has \(1,\)"),
        (([1], [1], 0), ValueError, "max_rank must be at least 1, not 0"),
        (([1], [1], 2.0), TypeError, "max_rank must be an int, not 2.0"),
        (([1], [1], 10**12), ValueError, "a table can have up to 256 ranks"),
    ],
)
def test_errors(arguments, error, message):
    with pytest.raises(error, match=f"make_rank_offset: {message}"):
        ck.make_rank_offset(*arguments)
