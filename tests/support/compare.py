"""The accuracy that docs/accuracy.md promises, as assertions."""

import ml_dtypes
import numpy as np


def eps(dtype):
    return float(ml_dtypes.finfo(dtype).eps)


def compute_type(dtype):
    return np.dtype(np.float64 if np.dtype(dtype).itemsize == 8 else np.float32)


def sum_error(count, dtype):
    """The error of a sum of `count` terms, as a share of the sum of their magnitudes."""
    return (8 + count**0.5 / 4) * eps(compute_type(dtype))


def assert_within(got, exact, bound):
    """Hold each element to its bound, plus one rounding. NaN and infinity must match exactly."""
    assert got.shape == exact.shape
    info = ml_dtypes.finfo(got.dtype)
    with np.errstate(all="ignore"):
        rounding = np.maximum(np.abs(exact) * float(info.eps), float(info.smallest_subnormal)) / 2
        allowed = bound + rounding + 256 * float(np.finfo(compute_type(got.dtype)).smallest_normal)
        dtype, got = got.dtype, got.astype(np.float64)
        is_right = np.isfinite(exact) & (np.abs(got - exact) <= allowed)
        if not is_right.all():
            rounded = exact.astype(dtype).astype(np.float64)
            is_right |= (got == rounded) | (np.isnan(got) & np.isnan(exact))
    if not is_right.all():
        at = tuple(map(int, np.argwhere(~is_right)[0]))
        raise AssertionError(
            f"{(~is_right).sum()} of {got.size} elements are wrong. At {at}: "
            f"got {got[at]}, not {exact[at]} within {np.broadcast_to(allowed, got.shape)[at]:.3g}"
        )


def relative_error(got, exact):
    """An exact result may be all zeros, as the grid's gradient is with nearest sampling."""
    error = np.linalg.norm((got.astype(np.float64) - exact).ravel())
    return error and error / np.linalg.norm(exact.ravel())


def assert_accurate_overall(got, exact):
    """Bounds on single elements are loose for long sums, so hold the whole result too."""
    limit = {2: eps(got.dtype), 4: 2e-6, 8: 1e-14}[got.itemsize]
    assert (error := relative_error(got, exact)) <= limit, f"the relative error is {error:.2g}"


def assert_same(got, expected):
    """The same dtype, shape and values, where NaN equals NaN."""
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    wide = complex if got.dtype.kind == "c" else float
    np.testing.assert_array_equal(got.astype(wide), expected.astype(wide))
