"""A 0-d array serves wherever a number does."""

from numbers import Number

import numpy as np
import pytest

import cupy_kernels as ck
from tests import emulator
from tests.interop.calls import WITH_OPTIONS, assert_results, converted, fresh, names
from tests.support.arrays import BFLOAT16
from tests.support.calls import public
from tests.support.compare import assert_same, assert_within

HALVES = pytest.mark.parametrize("dtype", [np.dtype(np.float16), BFLOAT16], ids=str)


def with_arrays_for_numbers(put, value):
    if isinstance(value, dict):
        return {key: with_arrays_for_numbers(put, item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(with_arrays_for_numbers(put, item) for item in value)
    return put(np.array(value)) if isinstance(value, Number) else value


@pytest.mark.parametrize(("name", "arguments"), WITH_OPTIONS, ids=names(WITH_OPTIONS))
def test_every_option(native, name, arguments):
    function = public(name)
    for put in np.asarray, native.put:
        got = function(**with_arrays_for_numbers(put, converted(native.put, arguments)))
        assert_results(got, function(**fresh(arguments)), native.get)


def test_each_call_reads_the_value_anew(device):
    x, slope = device.put_all(np.float32([-1, 2]), np.array(0.5))
    for value in 0.5, 0.25:
        slope[...] = value
        assert device.get(ck.leaky_relu(x, slope)).tolist() == [-value, 2]


def test_other_arrays_are_no_scalars(backend):
    x = backend.put(np.ones(2))
    for slope in x, backend.put(np.array(1j)), np.ma.masked_array(1.0, True):
        with pytest.raises(TypeError, match="negative_slope must be a real number"):
            ck.leaky_relu(x, slope)


def test_a_gpu_scalar_cannot_be_read_during_capture(emulated, monkeypatch):
    x, slope = emulated.put_all(np.ones(2), np.array(0.5))
    monkeypatch.setattr(emulator.stream, "is_capturing", lambda: True)
    with pytest.raises(ValueError, match="0-d GPU array cannot be read during graph capture"):
        ck.leaky_relu(x, slope)


@HALVES
@pytest.mark.parametrize("scale", [65536.0, 1001.0])
def test_a_loss_scale_is_not_rounded_to_a_half_type(backend, dtype, scale):
    logits, labels = backend.put_all(np.zeros((8, 2), dtype), np.zeros(8, int))
    expected = (np.tile([-0.5, 0.5], (8, 1)) * scale / 8).astype(dtype)
    pullback = ck.vjp(ck.cross_entropy, logits, labels)[1]
    arrays = backend.put_all(np.array(scale, np.float32), np.array(scale))
    for dy in scale, int(scale), np.float32(scale), np.array(scale), *arrays:
        assert_same(backend.get(pullback(dy)), expected)
        assert_same(backend.get(ck.cross_entropy_backward(dy, logits, labels)), expected)


@pytest.mark.parametrize(
    ("function", "options", "slope"),
    [
        (ck.sigmoid, {}, 0.25),
        (ck.activation, {"mode": "identity", "alpha": 0.5}, 0.5),
        (ck.softmax, {"axis": None}, 0),
    ],
)
def test_any_result_without_axes_takes_a_large_number(backend, function, options, slope):
    x, backward = (
        backend.put(np.zeros((), np.float16)),
        getattr(ck, f"{function.__name__}_backward"),
    )
    for dx in ck.vjp(function, x, **options)[1](65536), backward(65536, x, **options):
        assert dx.dtype == np.float16
        assert_within(backend.get(dx), np.array(65536.0 * slope), 0)
