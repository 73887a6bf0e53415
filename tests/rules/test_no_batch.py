"""An image of shape (C, spatial...) gives what a batch of one does."""

import numpy as np
import pytest

import cupy_kernels as ck
from tests.interop.calls import UNBATCHED, assert_results, converted, names
from tests.support.arrays import normal

IMAGES = ("x", "dy")


def with_batch(arguments):
    added = {name: arguments[name][None] for name in IMAGES if name in arguments}
    shape = {"x_shape": (1, *arguments["x_shape"])} if "x_shape" in arguments else {}
    return arguments | added | shape


@pytest.mark.parametrize(("name", "arguments"), UNBATCHED, ids=names(UNBATCHED))
def test_every_function(backend, name, arguments):
    function = getattr(ck, name)
    expected = function(**with_batch(arguments))
    if isinstance(expected, tuple):
        expected = expected._replace(dx=expected.dx[0])
    elif name != "conv_backward_weight":
        expected = expected[0]
    # The second call is a replay.
    for _ in range(2):
        assert_results(function(**converted(backend.put, arguments)), expected, backend.get)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_pullbacks_out_and_channels_last(native, dtype):
    random = np.random.default_rng(0)
    x = native.put(normal(random, (96, 96, 64), dtype).transpose(2, 0, 1))
    w = native.put(normal(random, (64, 64, 3, 3), dtype, scale=0.05))
    for function, options in [
        (ck.conv, {"w": w, "activation": "relu"}),
        (ck.max_pool, {"window": (3, 3)}),
    ]:
        y, pullback = ck.vjp(function, x, **options)
        batch, through_batch = ck.vjp(function, x[None], **options)
        assert y.strides[0] == y.itemsize
        dx, expected = pullback(y, wrt="x"), through_batch(batch, wrt="x")
        dx, expected = (g[0] if isinstance(g, tuple) else g for g in (dx, expected))
        np.testing.assert_array_equal(native.get(dx), native.get(expected)[0], strict=True)
        assert function(x, **options, out=y) is y
        np.testing.assert_array_equal(native.get(y), native.get(batch)[0], strict=True)


def test_a_single_int_still_means_a_batch():
    x = np.ones((4, 6, 8))
    assert ck.max_pool(x, 2).shape == ck.max_pool(x, (2,)).shape == (4, 6, 4)
    assert ck.max_pool(x, (2, 2)).shape == (4, 3, 4)
    with pytest.raises(ValueError, match=r"dy has shape \(1, 4, 3, 4\), but .* \(4, 3, 4\)"):
        ck.max_pool_backward(np.ones((1, 4, 3, 4)), x, (2, 2))
