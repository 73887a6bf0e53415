"""Products from their definition in double precision, and the bounds of docs/accuracy.md."""

import numpy as np

import cupy_kernels as ck
from tests.conv.oracle import assert_parts_within, random_array, wide
from tests.support.compare import assert_within, eps, sum_error

TF32_EPS = 2.0**-10


def error_of(a, b, dtype, count, operand_eps=0.0):
    """Of each element of a @ b. Either has any batch axes."""
    a, b = abs(a), abs(b)
    count *= 2 if np.dtype(dtype).kind == "c" else 1
    real = np.empty(0, dtype).real.dtype
    return sum_error(count, real) * (a @ b) + 4 * operand_eps * np.sqrt(a**2 @ b**2)


def summed_to(shape, array):
    extra = array.ndim - len(shape)
    axes = (*range(extra), *(extra + a for a, size in enumerate(shape[:-2]) if size == 1))
    return array.sum(axes).reshape(shape)


def check_matmul(backend, a, b, dy, tf32=False):
    """The result and the pullback. Returns all three arrays."""
    y, pullback = ck.vjp(ck.matmul, *backend.put_all(a, b), tf32=tf32)
    results = backend.get(y), *backend.call(pullback, dy)
    shapes = np.matmul(np.zeros(a.shape), np.zeros(b.shape)).shape, a.shape, b.shape
    assert [(r.shape, r.dtype) for r in results] == [(shape, a.dtype) for shape in shapes]
    left, right = np.atleast_2d(wide(a)), wide(b)[:, None] if b.ndim == 1 else wide(b)
    upstream = wide(dy).reshape((left @ right).shape)
    operands = (
        (left, right, upstream.shape),
        (upstream, right.conj().swapaxes(-1, -2), left.shape),
        (left.conj().swapaxes(-1, -2), upstream, right.shape),
    )
    for got, (first, second, shape) in zip(results, operands, strict=True):
        products = first @ second
        count = first.shape[-1] * products.size // max(got.size, 1)
        allowed = error_of(first, second, a.dtype, count, TF32_EPS * tf32)
        assert_parts_within(got.reshape(shape), *(summed_to(shape, t) for t in (products, allowed)))
    return results


def matrices(random, a_shape, b_shape, dtype, layouts=("contiguous",) * 3):
    shapes = a_shape, b_shape, np.matmul(np.zeros(a_shape), np.zeros(b_shape)).shape
    return [random_array(random, s, dtype, lay) for s, lay in zip(shapes, layouts, strict=True)]


def layer(random, rows, inputs, outputs, dtype, parameters=None, layout="contiguous"):
    """The arguments of `linear` by name, and dy."""
    parameters, y = parameters or dtype, (*rows, outputs)
    arrays = {
        "x": random_array(random, (*rows, inputs), dtype, layout),
        "w": random_array(
            random, (outputs, inputs), parameters, layout, scale=(inputs + 1) ** -0.5
        ),
        "bias": random_array(random, (outputs,), parameters, layout),
        "residual": random_array(random, y, dtype, layout),
    }
    return arrays, random_array(random, y, dtype, layout)


def check_linear(backend, arrays, dy, activation=None, tf32=False):
    """The result and the pullback. No activation here has a slope or a curvature above 1.2."""
    placed, dtype = {name: backend.put(a) for name, a in arrays.items()}, arrays["x"].dtype
    y, pullback = ck.vjp(ck.linear, **placed, activation=activation, tf32=tf32)
    gradients = pullback(backend.put(dy))._asdict()
    gradients = {name[1:]: backend.get(g) for name, g in gradients.items() if g is not None}
    assert {n: (g.shape, g.dtype) for n, g in gradients.items()} == {
        n: (a.shape, a.dtype) for n, a in arrays.items()
    }

    rows, (outputs, inputs) = int(np.prod(dy.shape[:-1])), arrays["w"].shape
    x, w = wide(arrays["x"]).reshape(rows, inputs), wide(arrays["w"].astype(dtype))
    addends = [wide(arrays.get(name, np.zeros(()))) for name in ("bias", "residual")]
    z = (x @ w.T).reshape(dy.shape) + sum(addends)
    z_error = error_of(x, w.T, dtype, inputs, TF32_EPS * tf32).reshape(dy.shape)
    z_error += sum_error(2, dtype) * sum(map(abs, addends))
    exact, dz, dz_error = z, wide(dy), np.zeros(dy.shape)
    if activation is not None:
        exact, dz = ck.activation(z, activation), ck.activation_backward(dz, z, activation)
        own = (1 if dtype.itemsize == 2 else 16) * eps(dtype)
        # Beside a kink, either side's slope is right.
        sides = (ck.activation_backward(wide(dy), z + s * z_error, activation) for s in (-1, 1))
        dz_error = abs(np.subtract(*sides)) + abs(wide(dy)) * (1.2 * z_error + 2 * own)
        z_error = 1.2 * z_error + own * (abs(exact) + (dtype.itemsize > 2) * abs(z))
    assert y.dtype == dtype
    assert_within(backend.get(y), exact, z_error)
    plain = ck.linear(**placed, activation=activation, tf32=tf32)
    assert_within(backend.get(plain), exact, z_error)

    dz, dz_error = dz.reshape(rows, outputs), dz_error.reshape(rows, outputs)
    ones = np.ones((rows, 1))
    for name, first, first_error, second, rounding in (
        ("x", dz, dz_error, w, TF32_EPS * tf32),
        ("w", dz.T, dz_error.T, x, TF32_EPS * tf32),
        ("bias", dz.T, dz_error.T, ones, 0),
    ):
        if (got := gradients.get(name)) is not None:
            allowed = error_of(first, second, dtype, len(second), rounding)
            allowed += first_error @ abs(second)
            assert_within(got, (first @ second).reshape(got.shape), allowed.reshape(got.shape))
    if "residual" in gradients:
        assert_within(gradients["residual"], dz.reshape(dy.shape), dz_error.reshape(dy.shape))
    return backend.get(y), gradients
