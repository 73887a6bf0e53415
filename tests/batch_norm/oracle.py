"""Batch norm from its definition, in extended precision, and the bounds of docs/accuracy.md."""

import numpy as np

import cupy_kernels as ck
from tests.support.arrays import normal
from tests.support.compare import assert_within, compute_type, eps, sum_error

RUNNING = ("running_mean", "running_var")


def parameters(random, channels, dtype=np.float32, layout="contiguous"):
    names = ("weight", "bias", *RUNNING)
    arrays = {name: normal(random, (channels,), dtype, layout) for name in names}
    arrays["running_var"][...] = random.uniform(0.5, 2, channels)
    return arrays


def _widened(array):
    return array.astype(np.float64).astype(np.longdouble)


class Exact:
    """One call without an activation. Arrays for each channel broadcast against x."""

    def __init__(self, x, arrays, training):
        self.dtype, self.unit, self.training = x.dtype, eps(compute_type(x.dtype)), training
        self.axes, self.count = (0, *range(2, x.ndim)), x.size // x.shape[1]
        self.old = {n: _widened(a).reshape(-1, *[1] * (x.ndim - 2)) for n, a in arrays.items()}
        self.weight, self.bias = self.old.get("weight", 1), self.old.get("bias", 0)
        x = _widened(x)
        if training:
            self.mean, self.variance = (f(self.axes, keepdims=True) for f in (x.mean, x.var))
        else:
            self.mean, self.variance = (self.old[name] for name in RUNNING)
        self.std = np.sqrt(self.variance + compute_type(self.dtype).type(1e-5))
        self.x_hat = (x - self.mean) / self.std
        self.x_hat_error = 16 * self.unit * (1 + abs(self.x_hat) + abs(self.mean) / self.std)
        self.y = (self.x_hat * self.weight + self.bias).astype(float)
        self.y_error = abs(self.weight) * self.x_hat_error + 16 * self.unit * abs(self.bias)

    def check_running(self, mean, variance, momentum=0.1):
        share = float(compute_type(self.dtype).type(momentum))
        unbiased = self.variance * self.count / (self.count - 1)
        size = np.sqrt(self.variance) + abs(self.mean)
        for got, name, batch, scale in (
            (mean, "running_mean", self.mean, size),
            (variance, "running_var", unbiased, size * np.sqrt(unbiased)),
        ):
            exact = (1 - share) * self.old[name] + share * batch
            bound = 16 * self.unit * (abs(self.old[name]) + scale)
            assert_within(got, exact.ravel().astype(float), bound.ravel())

    def check_gradients(self, gradients, dz):
        def total(terms):
            return terms.sum(self.axes, keepdims=True)

        dz, x_hat, summing = _widened(dz), self.x_hat, sum_error(self.count, self.dtype)
        dbias, dbias_error = total(dz), summing * total(abs(dz))
        dweight = total(dz * x_hat)
        dweight_error = total(abs(dz) * (self.x_hat_error + summing * abs(x_hat)))
        dx, dx_error = dz, abs(dz) * self.x_hat_error
        if self.training:
            dx = dz - (dbias + x_hat * dweight) / self.count
            spread = dbias_error + abs(x_hat) * dweight_error + self.x_hat_error * abs(dweight)
            dx_error = dx_error + spread / self.count
        scale = self.weight / self.std
        exact = (dx * scale, dweight.ravel(), dbias.ravel())
        bounds = (dx_error * abs(scale), dweight_error.ravel(), dbias_error.ravel())
        for got, values, bound in zip(gradients, exact, bounds, strict=True):
            if got is not None:
                assert_within(got, values.astype(float), bound)


def check_all(backend, x, dy, arrays, training):
    """The result, the running statistics and the pullback. Returns the first and the last."""
    exact, placed = Exact(x, arrays, training), {n: backend.put(a) for n, a in arrays.items()}
    y, pullback = ck.vjp(ck.batch_norm, backend.put(x), training=training, **placed)
    assert y.dtype == x.dtype
    assert_within(backend.get(y), exact.y, exact.y_error)
    gradients = backend.call(pullback, dy)
    expected = [getattr(a, "dtype", None) for a in (x, arrays.get("weight"), arrays.get("bias"))]
    assert [str(getattr(g, "dtype", None)) for g in gradients] == list(map(str, expected))
    exact.check_gradients(gradients, dy)
    if training and "running_mean" in arrays:
        exact.check_running(*(backend.get(placed[name]) for name in RUNNING))
    return y, gradients
