"""The stand-in for `cupyx.cudnn`."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given

import cupy_kernels as ck
from tests.conv.oracle import assert_product, layers, random_array
from tests.support.arrays import generators

TUNING = {"auto_tune": True, "tensor_core": "auto"}
REPEATABLE = TUNING | {"deterministic": False}


@given(layers(channels=(1, 3), groups=(1, 2)), generators)
def test_the_three_functions(native, layer, random):
    axes = [axis._replace(low=(both := max(axis.low, axis.high)), high=both) for axis in layer.axes]
    layer = layer._replace(axes=tuple(axes), flip=False)
    pad, stride, dilation = zip(*((a.low, a.stride, a.dilation) for a in axes), strict=True)
    geometry = pad, stride, dilation, layer.groups
    x, w, dy = layer.arrays(random, np.dtype(np.float32))
    y_bias, x_bias = (random_array(random, array.shape[1:2], x.dtype) for array in (dy, x))
    dx, dw, y = native.put_all(*(np.full_like(array, np.nan) for array in (x, w, dy)))
    ck.cudnn.convolution_forward(*native.put_all(x, w, y_bias), y, *geometry, **TUNING)
    ck.cudnn.convolution_backward_data(*native.put_all(w, dy, x_bias), dx, *geometry, **REPEATABLE)
    ck.cudnn.convolution_backward_filter(*native.put_all(x, dy), dw, *geometry, **REPEATABLE)
    assert_product(native.get(y), layer.forward, x, w, y_bias)
    assert_product(native.get(dx), layer.transpose, dy, w, x_bias)
    assert_product(native.get(dw), layer.weights, x, dy)


def test_bad_arguments_write_nothing():
    x, y, geometry = np.ones((1, 1, 2)), np.zeros((1, 1, 9)), ((0,), (1,), (1,), 1)
    with pytest.raises(ValueError, match=r"y of shape \(1, 1, 9\) by W .* does not give the shape"):
        ck.cudnn.convolution_backward_data(x, x, None, y, *geometry, **REPEATABLE)
    with pytest.raises(ValueError, match="must have as many spatial axes"):
        ck.cudnn.convolution_backward_data(x, x, None, y[0], *geometry, **REPEATABLE)
    with pytest.raises(ValueError, match=r"out has shape \(1, 1, 9\)"):
        ck.cudnn.convolution_forward(x, x, None, y, *geometry, **TUNING)
    with pytest.raises(TypeError, match="y must be the array to write"):
        ck.cudnn.convolution_forward(x, x, None, None, *geometry, **TUNING)
    with pytest.raises(ValueError, match="tensor_core must be 'always' or"):
        ck.cudnn.convolution_forward(x, x, None, y, *geometry, auto_tune=True, tensor_core=True)
    assert not y.any()


def python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


INSTALLING = """
import sys
sys.path.insert(0, {folder!r})
from importlib.util import find_spec
import cupy_kernels as ck
names = "cupyx.cudnn", "cupy.cudnn", "cupy.cuda.cudnn"
print(*(find_spec(name) is not None for name in names))
ck.cudnn.install()
ck.cudnn.install()
print(*(find_spec(name) is not None for name in names))
import cupy.cuda.cudnn, cupyx.cudnn
from cupy import cudnn
print(*(module is ck.cudnn for module in (cupyx.cudnn, cudnn, cupy.cuda.cudnn)))
"""


def test_install_fills_only_the_gaps(tmp_path):
    for file in "cupy/__init__.py", "cupy/cuda/__init__.py", "cupyx/__init__.py", "cupyx/cudnn.py":
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
    printed = python(INSTALLING.format(folder=str(tmp_path)))
    assert printed == "True False False True True True False True True".split()


SIGPY = """
import cupy_kernels as ck
ck.cudnn.install()
import itertools, numpy as np, sigpy as sp
random, worst = np.random.default_rng(0), 0
shapes = [((40,), (5,)), ((12, 13), (3, 4)), ((7, 8, 9), (2, 3, 3))]
for (m, n), mode, dtype, stride in itertools.product(shapes, ["full", "valid"], "fF", [1, 2]):
    def normal(shape):
        re, im = random.normal(size=(2, *shape))
        return (re + 1j * im if dtype == "F" else re).astype(dtype)
    options = {"mode": mode, "strides": [stride] * len(m), "multi_channel": True}
    data, filt = normal((2, 3, *m)), normal((4, 3, *n))
    y = normal(sp.convolve(data, filt, **options).shape)
    for function, a, b, *shape in [
        (sp.convolve, data, filt),
        (sp.convolve_data_adjoint, y, filt, data.shape),
        (sp.convolve_filter_adjoint, y, data, filt.shape),
    ]:
        expected = function(a, b, *shape, **options)
        got = function(sp.to_device(a, 0), sp.to_device(b, 0), *shape, **options).get()
        worst = max(worst, abs(got - expected).max() / abs(expected).max())
print(sp.config.cudnn_enabled, worst)
"""


@pytest.mark.skipif(find_spec("sigpy") is None, reason="needs sigpy")
def test_sigpy_matches_its_cpu_results(gpu):
    *_, is_enabled, worst = python(SIGPY)
    assert is_enabled == "True"
    assert float(worst) < 1e-5
