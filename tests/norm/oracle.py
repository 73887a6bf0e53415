"""The norms from their definition, in extended precision, and the bounds of docs/accuracy.md."""

import numpy as np

import cupy_kernels as ck
from tests.support.arrays import normal
from tests.support.compare import assert_within, compute_type, eps, sum_error


def _widened(array):
    return np.asarray(array, np.float64).astype(np.longdouble)


class Exact:
    """`shape` views x so that `axes` are normalised, and the parameters lie along `own`."""

    def __init__(self, x, affine, shape, axes, own, epsilon, is_centered=True):
        self.shape, self.axes, self.is_centered, self.dtype = shape, axes, is_centered, x.dtype
        self.others = tuple(a for a in range(len(shape)) if a not in own)
        sizes = [size if a in own else 1 for a, size in enumerate(shape)]
        spread = {name: _widened(array).reshape(sizes) for name, array in affine.items()}
        self.weight, bias = spread.get("weight", 1), spread.get("bias", 0)
        unit, values = eps(compute_type(x.dtype)), _widened(x).reshape(shape)
        mean = self.mean(values) * is_centered
        self.std = np.sqrt(self.mean((values - mean) ** 2) + compute_type(x.dtype).type(epsilon))
        self.x_hat = (values - mean) / self.std
        self.x_hat_error = 16 * unit * (1 + abs(self.x_hat) + abs(mean) / self.std)
        self.z = np.asarray(self.x_hat * self.weight + bias, float).reshape(x.shape)
        error = abs(self.weight) * self.x_hat_error + 16 * unit * abs(bias)
        self.z_error = np.asarray(error, float).reshape(x.shape)

    def mean(self, terms):
        return terms.mean(self.axes, keepdims=True)

    def check_gradients(self, gradients, dz, dz_error):
        dz, dz_error = _widened(dz).reshape(self.shape), np.reshape(dz_error, self.shape)
        x_hat, x_hat_error = self.x_hat, self.x_hat_error
        length = dz.size // self.std.size
        g, g_error = dz * self.weight, (dz_error + sum_error(length, self.dtype) * abs(dz))
        g_error = g_error * abs(self.weight)
        slope = self.mean(g * x_hat)
        slope_error = self.mean(g_error * abs(x_hat) + abs(g) * x_hat_error)
        dx = g - self.mean(g) * self.is_centered - x_hat * slope
        dx_error = g_error + self.mean(g_error) + abs(x_hat) * slope_error
        dx_error += x_hat_error * (abs(slope) + abs(g) + self.mean(abs(g)))
        term_error = dz_error + sum_error(dz.size // dz.sum(self.others).size, self.dtype) * abs(dz)
        dweight_error = term_error * abs(x_hat) + abs(dz) * x_hat_error
        for got, exact, bound in zip(
            gradients,
            (dx / self.std, (dz * x_hat).sum(self.others), dz.sum(self.others)),
            (dx_error / self.std, dweight_error.sum(self.others), term_error.sum(self.others)),
            strict=False,
        ):
            if got is not None:
                assert_within(
                    got, *(np.asarray(a, float).reshape(got.shape) for a in (exact, bound))
                )


def exact_of(function, x, affine, options):
    epsilon = options.get("eps", 1e-6 if function is ck.rms_norm else 1e-5)
    if function in (ck.layer_norm, ck.rms_norm):
        axes = tuple(sorted(int(a) % x.ndim for a in np.atleast_1d(options.get("axis", -1))))
        return Exact(x, affine, x.shape, axes, axes, epsilon, function is ck.layer_norm)
    groups = options.get("groups", x.shape[1])
    shape = len(x), groups, x.shape[1] // groups, x[0, 0].size
    return Exact(x, affine, shape, (2, 3), (1, 2), epsilon)


def check(backend, function, x, dy, affine, wrt=None, **options):
    """The result and the pullback. No activation here has a slope or a curvature above 1.2."""
    exact, placed = exact_of(function, x, affine, options), map(backend.put, affine.values())
    y, pullback = ck.vjp(
        function, backend.put(x), **dict(zip(affine, placed, strict=True)), **options
    )
    values, error, dz, dz_error = exact.z, exact.z_error, dy, np.zeros(x.shape)
    if (mode := options.get("activation")) is not None:
        upstream, unit = dy.astype(float), 16 * eps(compute_type(x.dtype))
        values, dz = ck.activation(exact.z, mode), ck.activation_backward(upstream, exact.z, mode)
        # Beside a kink, either side's slope is right.
        sides = (ck.activation_backward(upstream, exact.z + s * error, mode) for s in (-1, 1))
        dz_error = abs(np.subtract(*sides)) + abs(upstream) * (1.2 * error + unit)
        error = 1.2 * error + unit * abs(exact.z) + eps(x.dtype) * abs(values)
    assert y.dtype == x.dtype
    assert_within(backend.get(y), values, error)
    gradients = backend.call(pullback, dy, wrt=wrt)
    for name, gradient in zip(("x", "weight", "bias"), gradients, strict=False):
        like = ({"x": x} | affine).get(name) if name in (wrt or name) else None
        assert gradient is like or (gradient.shape, gradient.dtype) == (like.shape, like.dtype)
    exact.check_gradients(gradients, dz, dz_error)
    return backend.get(y), gradients


def arguments(random, function, shape, dtype, layout="contiguous", parameters=None, **options):
    """x, dy and the parameters by name."""
    axes = np.atleast_1d(options.get("axis", -1)) % len(shape)
    sizes = (
        [shape[a] for a in sorted(axes)] if function in (ck.layer_norm, ck.rms_norm) else shape[1:2]
    )
    names = ["weight"] if function is ck.rms_norm else ["weight", "bias"]
    affine = {name: normal(random, tuple(sizes), parameters or dtype, layout) for name in names}
    return (
        normal(random, shape, dtype, layout, mean=2),
        normal(random, shape, dtype, layout),
        affine,
    )


def run(backend, function, shape, dtype, layout="contiguous", parameters=None, **options):
    random = np.random.default_rng(0)
    arrays = arguments(random, function, shape, np.dtype(dtype), layout, parameters, **options)
    return check(backend, function, *arrays, **options)
