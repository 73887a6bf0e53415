"""PSA written straight from its definition, in float64, with a bound on each element's error.

It shares no code with the package, so a wrong rule there cannot cancel out.
"""

import numpy as np

from tests.support.compare import assert_within, compute_type, eps, sum_error


def links(height, width, mask_size=None, mode="collect", compact=False):
    """For each [source, target]: the cell, its owner, and whether there is such a cell."""
    owner, other = np.indices((height * width,) * 2)
    if mode == "collect":
        owner, other = other, owner
    if compact:
        return other, owner, np.ones(owner.shape, bool)
    mask_height, mask_width = np.broadcast_to(mask_size or (2 * height - 1, 2 * width - 1), 2)
    u = other // width - owner // width + (mask_height - 1) // 2
    v = other % width - owner % width + (mask_width - 1) // 2
    inside = (u >= 0) & (u < mask_height) & (v >= 0) & (v < mask_width)
    return np.where(inside, u * mask_width + v, 0), owner, inside


def _flat(array):
    return array.astype(np.float64).reshape(*array.shape[:2], array.shape[2] * array.shape[3])


def expand(attention, **window):
    cell, owner, inside = links(*attention.shape[2:], **window)
    return np.where(inside, _flat(attention)[:, cell, owner], 0)


def fold(matrix, shape, **window):
    cell, owner, inside = links(*shape[2:], **window)
    result = np.zeros((*shape[:2], shape[2] * shape[3]))
    result[:, cell[inside], owner[inside]] = matrix[:, inside]
    return result.reshape(shape)


class Case:
    """One call's arrays and keywords."""

    def __init__(self, dy, x, attention, options):
        self.dy, self.x, self.attention, self.options = dy, x, attention, options

    def __repr__(self):
        strides = [array.strides for array in (self.dy, self.x, self.attention)]
        return f"Case({self.x.shape}, {self.x.dtype}, {strides=}, {self.options})"

    @property
    def window(self):
        return {k: v for k, v in self.options.items() if k in ("mask_size", "mode", "compact")}

    def exact(self):
        """(value, bound) for y, dx and dattention."""
        with np.errstate(all="ignore"):
            return _Exact(self).results()

    def check(self, y=None, dx=None, dattention=None):
        for got, (value, bound) in zip((y, dx, dattention), self.exact(), strict=True):
            if got is not None:
                assert got.dtype == self.x.dtype
                assert_within(got, value, bound)


class _Exact:
    def __init__(self, case):
        self.case, self.dtype = case, case.x.dtype
        self.softmax = case.options.get("softmax", True)
        factor = case.options.get("normalization_factor", 1) or case.attention.shape[1]
        self.factor = float(compute_type(self.dtype).type(factor))
        # The relative size of one operand's rounding, and the absolute size of its underflow.
        self.rounding = eps(self.dtype) if self.dtype.itemsize == 2 else 0
        if case.options.get("tf32") and self.dtype == np.float32:
            self.rounding = eps(np.float16)
        self.underflow = 2.0**-24 if self.dtype == np.float16 else 0

        self.weights = expand(case.attention, **case.window)
        self.weights_error = np.zeros(self.weights.shape)
        if self.softmax:
            shifted = self.weights - self.weights.max(axis=1, keepdims=True)
            # A plain float64 sum of many equal terms would be worse than what it judges.
            total = np.exp(shifted).sum(axis=1, keepdims=True, dtype=np.longdouble)
            self.weights = np.exp(shifted) / total.astype(np.float64)
            relative = (16 + np.minimum(-shifted, 1000)) * eps(compute_type(self.dtype))
            self.weights_error = relative * self.weights + self.underflow

    def product_error(self, a, b):
        by_sum = sum_error(a.shape[2], self.dtype) * (abs(a) @ abs(b))
        return by_sum + 4 * self.rounding * np.sqrt(a**2 @ b**2)

    def weighted(self, features, weights, weights_error):
        error = self.product_error(features, weights) + abs(features) @ weights_error
        return features @ weights / self.factor, error / abs(self.factor)

    def matrix_gradient(self, x, dy, y, y_error):
        sources = x.swapaxes(1, 2) / self.factor
        gradient, error = sources @ dy, self.product_error(sources, dy)
        if not self.softmax:
            return gradient, error
        gradient -= (dy * y).sum(axis=1, keepdims=True)
        y_error = y_error + abs(y) * (eps(self.dtype) + sum_error(x.shape[1], self.dtype))
        error += (abs(dy) * (y_error + self.underflow)).sum(axis=1, keepdims=True)
        error += 4 * self.rounding * abs(gradient)
        return gradient * self.weights, error * self.weights + abs(gradient) * self.weights_error

    def results(self):
        case = self.case
        x, dy = _flat(case.x), _flat(case.dy)
        y = self.weighted(x, self.weights, self.weights_error)
        dx = self.weighted(dy, self.weights.swapaxes(1, 2), self.weights_error.swapaxes(1, 2))
        matrices = self.matrix_gradient(x, dy, *y)
        return (
            [array.reshape(case.x.shape) for array in y],
            [array.reshape(case.x.shape) for array in dx],
            [fold(matrix, case.attention.shape, **case.window) for matrix in matrices],
        )
