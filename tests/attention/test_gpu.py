"""What only a GPU can show: long sequences, and blocks that run at the same time."""

import numpy as np
import pytest

import cupy_kernels as ck
from tests.attention.oracle import arrays, exact_and_bounds, run
from tests.support.arrays import normal
from tests.support.cases import BF16, F16, F32
from tests.support.compare import assert_accurate_overall, assert_same

DTYPES = pytest.mark.parametrize("dtype", [F16, BF16, F32], ids=str)


@DTYPES
@pytest.mark.parametrize(("dim", "group"), [(32, 1), (64, 4), (128, 1)])
def test_the_bits_repeat(gpu, dtype, dim, group):
    random = np.random.default_rng(0)
    call = arrays(random, dtype, (4, 4), 1500, 1500, dim, group=group) | {"causal": True}
    for options in {}, {"bias": normal(random, (1500, 1500), dtype), "dropout": 0.1, "seed": 1}:
        first = run(gpu, **call, **options)
        for _ in range(3):
            for got, expected in zip(run(gpu, **call, **options), first, strict=True):
                assert_same(got, expected)


@DTYPES
def test_a_length_of_131072(gpu, dtype):
    """Only the last queries have a gradient, so the formula for those alone gives all of them."""
    call, last = arrays(np.random.default_rng(0), dtype, (1,), 2**17, 2**17, 64), np.s_[:, -64:]
    tail = call | {"q": call["q"][last], "dy": call["dy"][last].copy() * dtype.type(256)}
    call["dy"][...], call["dy"][last] = 0, tail["dy"]
    y, dq, dk, dv = run(gpu, **call, causal=True)
    pairs = exact_and_bounds(**tail, causal="bottom_right")
    for got, (exact, _) in zip((y[last], dq[last], dk, dv), pairs, strict=True):
        assert_accurate_overall(got, exact)


@DTYPES
def test_decoding_from_a_long_cache(gpu, dtype):
    call = arrays(np.random.default_rng(0), dtype, (1, 2), 1, 32768, 128, group=4)
    y = gpu.call(ck.attention, call["q"], call["k"], call["v"])
    assert_accurate_overall(y, exact_and_bounds(**call)[0][0])
