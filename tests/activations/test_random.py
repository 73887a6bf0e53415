"""rrelu's draws: the same on every backend, for any strides, and in the gradient."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from cupy_kernels._blocks.activations import cuda
from cupy_kernels._blocks.activations.problem import Activation, Blend, Draws
from cupy_kernels._blocks.passes import Pass
from cupy_kernels._blocks.philox import philox, uniform
from tests.support.arrays import FLOATS, laid_out, normal, shapes, writable_layouts
from tests.support.compare import assert_same

# From the file kat_vectors of Random123: counter, key, result.
KNOWN_ANSWERS = [
    ([0, 0, 0, 0], 0, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([2**32 - 1] * 4, 2**64 - 1, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        0x299F31D0_A4093822,
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]
seeds = st.integers(0, 2**64 - 1)


def draws_of(backend, x, seed):
    """With x = -1 and slopes in [0, 1), the result is minus the draw."""
    return -backend.call(ck.rrelu, x, 0, 1, training=True, seed=seed)


@pytest.mark.parametrize(("counter", "key", "words"), KNOWN_ANSWERS)
def test_known_answers(counter, key, words):
    assert np.ravel(philox(key, np.array(counter, np.uint64)[:, None])).tolist() == words


def test_the_first_draws_are_a_known_answer(backend):
    expected = [(word >> 8) / 2**24 for word in KNOWN_ANSWERS[0][2]]
    assert draws_of(backend, np.float32([-1] * 4), 0).tolist() == expected


@given(shape=shapes, dtype=st.sampled_from(FLOATS[:3]), layout=writable_layouts, seed=seeds)
def test_draws_follow_the_c_order_index(backend, shape, dtype, layout, seed):
    x = laid_out(np.full(shape, -1, dtype), layout)
    expected = np.asarray(uniform(Draws(seed), shape)).astype(dtype)
    assert_same(np.asarray(draws_of(backend, x, seed)), expected)
    got = backend.call(ck.rrelu_backward, np.ones(shape, dtype), x, 0, 1, training=True, seed=seed)
    assert_same(got, expected)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_channels_last_shares_blocks_of_draws_and_keeps_the_bits(device, launches, dtype):
    random, options = np.random.default_rng(0), {"training": True, "seed": 2**63 + 5}
    dy, x = (normal(random, (3, 24, 2, 6), dtype, "channels_last") for _ in range(2))
    x[0, :4, 0, 0] = np.nan, -np.inf, 0, -0.0
    for function, arrays in (ck.rrelu, [x]), (ck.rrelu_backward, [dy, x]):
        expected = device.call(function, *(array.copy() for array in arrays), **options)
        given = device.put_all(*arrays)
        assert device.get(function(*given, **options, out=given[0])).tobytes() == expected.tobytes()
        assert launches[-1].startswith("random_channels_last")


@pytest.mark.parametrize("first", [1, 4, 2**34 - 6, 2**40])
def test_kernels_take_an_index_offset(device, first):
    out = device.put(np.zeros(21, np.float32))
    problem = Activation("leaky_relu", 0, 1, 9, first)
    cuda.activation(problem, Pass.VALUE, Blend(-1), device.put(np.float32([-1] * 21)), None, out)
    block, skipped = divmod(first, 4)
    counters = np.array([[n % 2**32, n >> 32, 0, 0] for n in range(block, block + 7)], np.uint64)
    words = np.transpose(philox(9, counters.T)).ravel()[skipped : skipped + 21]
    assert device.get(out).tolist() == ((words >> 8) / 2**24).tolist()
    assert device.get(out).tolist() == uniform(problem.draws, (21,)).tolist()


def test_slopes_fill_their_range_and_spare_positive_x(backend):
    x = np.tile(np.float32([-1, 2]), 5000)
    y = backend.call(ck.rrelu, x, training=True, seed=np.int64(3))
    assert (y[1::2] == 2).all()
    np.testing.assert_allclose(
        np.quantile(-y[::2], [0, 0.5, 1]), [1 / 8, 11 / 48, 1 / 3], atol=0.005
    )


def test_a_seed_array_is_read_at_each_call(backend):
    x, seed = np.float32([-1] * 9), backend.put(np.zeros(1, np.uint64))
    for value in (7, 2**63 + 1):
        seed[...] = backend.put(np.uint64([value]))
        assert_same(draws_of(backend, x, seed), draws_of(backend, x, value))


def test_no_seed_is_fresh_each_time_and_vjp_keeps_it(backend):
    x = np.float32([-1] * 9)
    assert len({draws_of(backend, x, None).tobytes() for _ in range(3)}) == 3
    y, pullback = ck.vjp(ck.rrelu, backend.put(x), training=True)
    assert_same(backend.call(pullback, x), backend.get(y))
