"""Agreement with PyTorch, and what only a real GPU can show."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.rank import tables
from tests.rank.oracle import check, operands, results
from tests.support.arrays import generators
from tests.support.compare import assert_same
from tests.support.peer import assert_agrees_with_torch
from tests.support.streams import delayed_stream


@given(generators, tables.kinds, st.integers(1, 300), st.integers(1, 6))
def test_agrees_with_torch(torch, native, random, kind, n, ranks):
    _, x, table, param = operands(random, kind(random, n, ranks), *random.integers(1, 20, 2), "d")
    own, rank, peer = (
        torch.tensor(a).long() for a in (table[:, :1], table[:, 1::2], table[:, 2::2])
    )
    rows, slots = ((own > 0) & (rank > 0)).nonzero(as_tuple=True)

    def theirs(x, param):
        weights = param.view(ranks, ranks, x.shape[1], -1)[own[rows, 0] - 1, rank[rows, slots] - 1]
        products = torch.einsum("pd,pdo->po", x[peer[rows, slots]], weights)
        return x.new_zeros(n, param.shape[1]).index_add(0, rows, products)

    arrays = {"x": x, "param": param}
    assert_agrees_with_torch(
        native, ck.rank_attention, theirs, arrays, rank_offset=native.put(table)
    )


@pytest.mark.parametrize("kind", tables.KINDS)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_large_tables_give_right_and_repeatable_bits(gpu, kind, dtype):
    random = np.random.default_rng(0)
    arrays = operands(random, kind(random, 70_000, 3), 72, 40, dtype, scale=0.25)
    check(gpu, *arrays)
    for first, again in zip(results(gpu, *arrays), results(gpu, *arrays), strict=True):
        assert_same(first, again)


def test_streams(gpu):
    random = np.random.default_rng(0)
    dy, x, _, param = gpu.put_all(*operands(random, tables.pages(random, 5000, 3), 64, 32, "f"))
    page_view, rank = gpu.put_all(*random.integers(0, [[2000], [4]], (2, 5000)))

    def chain():
        table = ck.make_rank_offset(page_view.copy(), rank.copy())
        y, pullback = ck.vjp(ck.rank_attention, x.copy(), table, param.copy(), check=False)
        return y, *pullback(dy.copy())

    for late, plain in zip(delayed_stream(gpu.cupy, chain), chain(), strict=True):
        assert_same(gpu.get(late), gpu.get(plain))


def test_a_graph_takes_any_table_but_no_check(gpu):
    random = np.random.default_rng(0)
    _, x, table, param = gpu.put_all(*operands(random, tables.pages(random, 999, 3), 8, 8, "f"))
    ck.rank_attention(x, table, param)
    pool = gpu.cupy.cuda.MemoryPool()
    with gpu.cupy.cuda.Stream() as stream, gpu.cupy.cuda.using_allocator(pool.malloc):
        stream.begin_capture()
        with pytest.raises(ValueError, match="check must be False while a CUDA graph"):
            ck.rank_attention(x, table, param)
        y = ck.rank_attention(x, table, param, check=False)
        graph = stream.end_capture()
    table[...] = gpu.put(tables.arbitrary(random, 999, 3))
    graph.launch()
    assert_same(gpu.get(y), gpu.get(ck.rank_attention(x, table, param)))


@pytest.mark.parametrize("shape", [(16384, 3, 512, 128), (16384, 8, 128, 64), (8192, 3, 128, 64)])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_scratch_is_a_small_multiple_of_the_operands(gpu, shape, dtype):
    random = np.random.default_rng(0)
    arrays = gpu.put_all(*operands(random, tables.pages(random, *shape[:2]), *shape[2:], dtype))
    pool = gpu.cupy.cuda.MemoryPool()
    with gpu.cupy.cuda.using_allocator(pool.malloc):
        ck.vjp(ck.rank_attention, *arrays[1:])[1](arrays[0])
    # The limit includes the results.
    assert pool.total_bytes() <= 6 * sum(array.nbytes for array in arrays)


@pytest.mark.huge
@pytest.mark.parametrize("is_symmetric", [True, False])
def test_ten_million_instances_and_past_2_to_the_32_elements(gpu, is_symmetric):
    cupy, n, features = gpu.cupy, 10_000_000, 432
    rows = cupy.arange(n)
    table = ck.make_rank_offset(rows // 2, rows % 2 + 1, 2)
    assert (table[:, 2] == rows // 2 * 2).all()
    if not is_symmetric:
        table[:, 3:] = cupy.asarray([1, n - 1])
    x = cupy.zeros((n, features), np.float16)
    x[:, -1] = last = rows % 7 - 3
    param = cupy.zeros((2, 2, features, 8), np.float16)
    param[:, :, -1] = cupy.asarray([[1, 2], [3, 4]])[..., None]
    y, pullback = ck.vjp(ck.rank_attention, x, table, param)
    dy = cupy.zeros_like(y)
    dy[:, 0] = upstream = (rows % 997 == 0) * 0.125
    dx, dparam = pullback(dy)

    blocks, peers = 2 * table[:, :1] + table[:, 1::2] - 3, table[:, 2::2]
    assert (y == (last[peers] * (blocks + 1)).sum(axis=1)[:, None]).all()
    for_x = cupy.bincount(peers.ravel(), (upstream[:, None] * (blocks + 1)).ravel(), n)
    assert (dx[:, -1] == for_x.astype(np.float16)).all()
    assert not dx[:, :-1].any()
    for_param = cupy.bincount(blocks.ravel(), (upstream[:, None] * last[peers]).ravel(), 4)
    assert (dparam[:, :, -1, 0].ravel() == for_param.astype(np.float16)).all()
