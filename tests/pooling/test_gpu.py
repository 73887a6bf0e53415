"""Agreement with PyTorch, and what only a real GPU can show."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.support.arrays import generators, normal
from tests.support.compare import assert_same
from tests.support.peer import assert_agrees_with_torch
from tests.support.streams import delayed_stream


@pytest.mark.parametrize("kind", ["max", "avg", "adaptive_avg"])
@given(generators, st.integers(1, 3), st.sampled_from(["contiguous", "channels_last"]))
def test_agrees_with_torch(torch, native, kind, random, rank, layout):
    theirs = getattr(torch.nn.functional, f"{kind}_pool{rank}d")
    window, stride = random.integers(1, [[8 - rank], [5]], (2, rank))
    dilation = random.integers(1, 3 if kind == "max" else 2, rank)
    sizes = (window - 1) * dilation + random.integers(1, 60 // rank, rank)
    options = {"stride": stride.tolist(), "padding": random.integers(0, window // 2 + 1).tolist()}
    options["ceil_mode"] = bool(random.integers(2))
    if kind == "max":
        options["dilation"] = dilation.tolist()
    else:
        options["count_include_pad"] = bool(random.integers(2))
    options = {} if kind == "adaptive_avg" else options
    # Whole numbers tie.
    x = normal(random, (2, random.choice([3, 8]), *sizes), np.float64, layout, scale=3)
    x[...] = x.round()
    assert_agrees_with_torch(
        native,
        getattr(ck, f"{kind}_pool"),
        lambda x: theirs(x, window.tolist(), **options),
        {"x": x},
        **options | {"window" if options else "output_size": window},
    )


def test_streams_and_repeatable_bits(gpu):
    x = gpu.put(normal(np.random.default_rng(0), (8, 16, 55, 55)))

    def chain(x):
        y, pullback = ck.vjp(ck.max_pool, x, 3, stride=2)
        return ck.adaptive_avg_pool(pullback(y), 7)

    assert_same(gpu.get(delayed_stream(gpu.cupy, lambda: chain(x.copy()))), gpu.get(chain(x)))


@pytest.mark.huge
def test_past_2_to_the_32_elements(gpu):
    x = gpu.cupy.zeros((1, 1, 65_540, 65_538), np.float16)
    x[..., 1::2, 1::2] = gpu.put(np.float16(np.arange(32_770) % 1000 + 1)[:, None])
    y, pullback = ck.vjp(ck.max_pool, x, 2)
    assert (y == x[..., 1::2, 1::2]).all()
    assert (pullback(y) == x).all()
    assert (ck.avg_pool(x, 2) * 4 == y).all()

    y, pullback = ck.vjp(ck.max_pool, x, (20, 18))
    assert (y == x[..., 19::20, 1::18]).all()
    assert (pullback(y)[..., 19::20, 1::18] == y).all()
    mean = np.mean(np.arange(32_770) % 1000 + 1) / 4
    assert ck.adaptive_avg_pool(x, 1).item() == np.float16(mean)
