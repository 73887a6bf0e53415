"""Softmax from its definition, in extended precision, and the bounds of docs/accuracy.md."""

import numpy as np

import cupy_kernels as ck
from tests.support.compare import assert_within, compute_type, eps, sum_error

FUNCTIONS = {
    False: (ck.softmax, ck.softmax_backward),
    True: (ck.log_softmax, ck.log_softmax_backward),
}


def _widened(array):
    return array.astype(np.float64).astype(np.longdouble if array.itemsize == 8 else np.float64)


def _gaps_and_logs(x, axis):
    x = _widened(x)
    gaps = x - x.max(axis, keepdims=True)
    return gaps, gaps - np.log(np.exp(gaps).sum(axis, keepdims=True))


@np.errstate(all="ignore")
def check_value(got, x, axis, is_log):
    gaps, logs = _gaps_and_logs(x, axis)
    unit = eps(compute_type(x.dtype))
    assert got.dtype == x.dtype
    if is_log:
        assert_within(got, logs.astype(float), unit * (16 + 2 * abs(logs)))
    else:
        p = np.exp(logs)
        assert_within(got, p.astype(float), np.where(p == 0, 0, unit * (16 - gaps) * p))


@np.errstate(all="ignore")
def check_gradient(got, dy, axis, is_log, *, x=None, y=None):
    """A gradient from `y` is judged against that `y`."""
    assert got.dtype == dy.dtype
    unit, dy = eps(compute_type(dy.dtype)), _widened(dy)
    if y is None:
        gaps, logs = _gaps_and_logs(x, axis)
        p = np.exp(logs)
    else:
        p = np.exp(_widened(y)) if is_log else _widened(y)
        gaps = np.log(p)
    p_error = np.where(p == 0, 0, unit * (16 + abs(gaps)) * p)

    def total(terms):
        return terms.sum(axis, keepdims=True)

    summing = sum_error(dy.size / total(dy).size, got.dtype)
    if is_log:
        exact, bound = dy - p * total(dy), (p_error + summing * p) * total(abs(dy)) + unit * abs(dy)
    else:
        exact = p * (dy - total(p * dy))
        bound = p_error * (abs(dy) + total(p * abs(dy))) + p * total(
            (p_error + summing * p) * abs(dy)
        )
    assert_within(got, exact.astype(float), bound)


def check_all(backend, x, dy, axis, is_log):
    forward, backward = FUNCTIONS[is_log]
    y = backend.call(forward, x, axis)
    check_value(y, x, axis, is_log)
    check_gradient(backend.call(backward, dy, x, axis), dy, axis, is_log, x=x)
    from_y = backend.call(backward, dy, axis=axis, y=backend.put(y))
    check_gradient(from_y, dy, axis, is_log, y=y)
