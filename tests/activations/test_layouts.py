"""Views, `out=`, blending and `add_tensor`: every way of walking the elements."""

from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from cupy_kernels._blocks.elementwise import iteration, launch
from tests.support.arrays import (
    FLOATS,
    dense,
    floats,
    generators,
    laid_out,
    layouts,
    normal,
    shapes,
    writable_layouts,
)
from tests.support.compare import assert_same, assert_within, compute_type, eps

two_types = st.sampled_from(FLOATS[::2])


def walk_of(launches):
    """Width, unroll, rank and packed operands of the one kernel that ran."""
    (name,) = launches
    return tuple(map(int, name.rstrip(">").split(", ")[-4:]))


@given(shape=shapes, dtype=floats, chosen=st.tuples(layouts, layouts), random=generators)
def test_any_view_gives_the_bits_of_its_copy(backend, shape, dtype, chosen, random):
    dy, x = (normal(random, shape, dtype, layout) for layout in chosen)
    assert_same(backend.call(ck.mish, x), backend.call(ck.mish, dense(x)))
    expected = backend.call(ck.mish_backward, dense(dy), dense(x))
    assert_same(backend.call(ck.mish_backward, dy, x), expected)


@given(
    shape=shapes,
    dtype=two_types,
    chosen=st.tuples(layouts, writable_layouts),
    random=generators,
    beta=st.sampled_from([0, -1.5]),
)
def test_any_out_is_blended(backend, shape, dtype, chosen, random, beta):
    x, old = (normal(random, shape, dtype, layout) for layout in chosen)
    terms = 0.5 * np.maximum(x.astype(float), 0), beta * old.astype(float)
    if beta == 0:
        old[...] = np.nan
    out = backend.put(old)
    assert ck.activation(backend.put(x), "relu", alpha=0.5, beta=beta, out=out) is out
    bound = eps(compute_type(dtype)) * sum(map(abs, terms))
    assert_within(backend.get(out), np.asarray(sum(terms)), bound)


@given(
    data=st.data(),
    shape=shapes,
    dtype=two_types,
    chosen=st.tuples(writable_layouts, layouts),
    random=generators,
)
def test_add_tensor_broadcasts(backend, data, shape, dtype, chosen, random):
    kept = [data.draw(st.sampled_from([size, 1])) for size in shape]
    kept = tuple(kept[data.draw(st.integers(0, len(kept))) :])
    old, src = (
        normal(random, s, dtype, layout) for s, layout in zip((shape, kept), chosen, strict=True)
    )
    dest = backend.put(old)
    assert ck.add_tensor(dest, backend.put(src), alpha=2, beta=0.5) is dest
    terms = 2 * src.astype(float), 0.5 * old.astype(float)
    assert_within(backend.get(dest), np.asarray(sum(terms)), eps(np.float32) * sum(map(abs, terms)))


def test_a_gradient_is_blended(backend):
    out = backend.put(np.float32([10, 20]))
    dy, x = backend.put_all(np.float32([2, 3]), np.float32([-1, 7]))
    ck.activation_backward(dy, x, ("clipped_relu", {"ceiling": 8}), alpha=2, beta=-1, out=out)
    assert backend.get(out).tolist() == [-10, -14]
    _, pullback = ck.vjp(ck.activation, x, "identity", alpha=2, beta=1, out=out)
    assert (backend.get(out).tolist(), backend.get(pullback(dy)).tolist()) == ([-12, 0], [4, 6])


@pytest.mark.parametrize(
    "views",
    [
        lambda a: (a, a),
        lambda a: (a, a.transpose(1, 0)),
        lambda a: (a[1:], a[:-1]),
        lambda a: (a[:-1], a[1:]),
        lambda a: (a[::-1], a),
        lambda a: (a[0], a),
        lambda a: (a[:, :1], a),
    ],
)
def test_dest_may_overlap_src(backend, views):
    values = np.arange(70 * 70, dtype=np.float32).reshape(70, 70)
    memory = backend.put(values)
    src, dest = views(memory)
    ck.add_tensor(dest, src)
    src, dest = views(values)
    dest += src.copy()
    assert_same(backend.get(memory), values)


def test_in_place_selu_and_its_gradient(backend):
    x, dy = np.random.default_rng(0).normal(size=(2, 3001)).astype(np.float32)
    value, gradient = backend.call(ck.selu, x), backend.call(ck.selu_backward, dy, x)
    y, upstream = backend.put_all(x, dy)
    _, pullback = ck.vjp(ck.selu, y, out=y)
    assert_same(backend.get(y), value)
    assert_same(backend.get(pullback(upstream)), gradient)
    ck.selu_backward(upstream, y=y, out=upstream)
    np.testing.assert_allclose(backend.get(upstream), gradient, atol=2e-6)


@pytest.mark.parametrize("layout", ["channels_last", "fortran", "transposed"])
def test_dense_layouts_are_kept_and_packed(device, launches, layout):
    x = device.put(normal(np.random.default_rng(0), (3, 5, 7, 9), np.float16, layout))
    for call in (ck.gelu, lambda x: ck.gelu_backward(x, x), lambda x: ck.gelu(x, out=x)):
        launches.clear()
        assert call(x).strides == x.strides
        width, _, rank, packed = walk_of(launches)
        assert (width, rank, packed) == (8, 1, 0b1111)


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("shape", [(2, 16, 4, 4), (3, 13, 7, 7)])
def test_a_channel_bias_keeps_dest_packed(device, launches, layout, shape):
    bias = np.arange(shape[1], dtype=np.float16).reshape(-1, 1, 1)
    got = device.call(ck.add_tensor, laid_out(np.ones(shape, np.float16), layout), bias)
    assert_same(got, np.broadcast_to(bias + 1, shape))
    assert walk_of(launches)[0] == 8


@pytest.mark.parametrize("size", [0, 1, 7, 8, 9, 2047, 2048, 4095, 4096, 4097, 8200])
def test_lengths_around_packs_and_blocks(backend, size):
    x = (np.arange(size) % 1000 - 3).astype(np.float16)
    assert_same(backend.call(ck.relu, x), np.maximum(x, 0))


def test_more_axes_than_a_kernel_takes(device, launches):
    x = np.arange(3**8, dtype=np.float32).reshape((3,) * 8)[(slice(None, 2),) * 8]
    assert_same(device.call(ck.relu, x), dense(x))
    assert len(launches) == 4


@given(shape=shapes, chosen=st.tuples(layouts, writable_layouts), random=generators)
def test_work_in_several_launches(device, monkeypatch, shape, chosen, random):
    monkeypatch.setattr(iteration, "MOST_ELEMENTS", max(1, prod(shape) // 2))
    launch._launches.cache_clear()
    x, old = (normal(random, shape, np.float32, layout) for layout in chosen)
    got = ck.rrelu(device.put(x), training=True, seed=5, out=device.put(old))
    launch._launches.cache_clear()
    np.testing.assert_allclose(device.get(got), ck.rrelu(x, training=True, seed=5), rtol=3e-7)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_arrays_without_axes_or_elements(backend, dtype):
    y, pullback = ck.vjp(ck.relu, backend.put(np.array(3, dtype)))
    assert_same(backend.get(y), np.array(3, dtype))
    assert_same(backend.get(pullback(2.5)), np.array(2.5, dtype))
    assert backend.call(ck.tanh_backward, *np.zeros((2, 4, 0, 3), dtype)).shape == (4, 0, 3)


def test_integers(backend):
    assert_same(backend.call(ck.relu, np.array([-1, 2])), np.array([0.0, 2.0]))
    got = backend.call(ck.add_tensor, np.ones(2, np.float16), np.array([True, False]))
    assert_same(got, np.float16([2, 1]))


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
@pytest.mark.parametrize("shape", [(5, 8), (8,)])
def test_a_half_src_is_added_to_a_float32_dest(backend, dtype, shape):
    random = np.random.default_rng(0)
    dest, src = normal(random, (5, 8), np.float32), normal(random, shape, dtype)
    assert_same(backend.call(ck.add_tensor, dest, src), dest + src.astype(np.float32))
    with pytest.raises(TypeError, match=f"dest is {dtype}, but src is float32"):
        backend.call(ck.add_tensor, dest.astype(dtype), dest)
