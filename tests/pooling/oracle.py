"""Pooling from its definition, one window at a time. It shares no geometry with the package."""

from itertools import product
from math import ceil, floor
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.support.compare import assert_within, sum_error


class Axis(NamedTuple):
    size: int
    window: int
    stride: int
    low: int = 0
    high: int = 0
    dilation: int = 1

    def windows(self, ceil_mode):
        """Each window's cells, as far as they lie in the padded input."""
        reach = (self.window - 1) * self.dilation
        steps = (self.low + self.size + self.high - reach - 1) / self.stride
        starts = [
            i * self.stride - self.low for i in range((ceil if ceil_mode else floor)(steps) + 1)
        ]
        return [
            range(start, min(start + reach + 1, self.size + self.high), self.dilation)
            for start in starts
            if start < self.size or not ceil_mode
        ]

    def is_valid(self, ceil_mode):
        windows = self.windows(ceil_mode)
        return windows and all(any(0 <= cell < self.size for cell in w) for w in windows)


class Pool(NamedTuple):
    """`kind` is "max", "avg", "avg without padding" or "adaptive", whose outputs are `window`."""

    kind: str
    axes: tuple
    ceil_mode: bool = False

    @property
    def functions(self):
        name = {"max": "max_pool", "adaptive": "adaptive_avg_pool"}.get(self.kind, "avg_pool")
        return getattr(ck, name), getattr(ck, f"{name}_backward")

    @property
    def sizes(self):
        return tuple(axis.size for axis in self.axes)

    @property
    def options(self):
        _, window, stride, low, high, dilation = zip(*self.axes, strict=True)
        if self.kind == "adaptive":
            return {"output_size": window}
        options = {"window": window, "stride": stride, "dilation": dilation}
        options |= {"padding": list(zip(low, high, strict=True)), "ceil_mode": self.ceil_mode}
        return options | ({"count_include_pad": False} if "without" in self.kind else {})

    @property
    def windows(self):
        if self.kind != "adaptive":
            return [axis.windows(self.ceil_mode) for axis in self.axes]
        return [
            [range(floor(i * size / n), ceil((i + 1) * size / n)) for i in range(n)]
            for size, n, *_ in self.axes
        ]

    @np.errstate(all="ignore")
    def exact(self, x, dy):
        windows = self.windows
        x, dy = (array.astype(float).reshape(-1, *array.shape[2:]) for array in (x, dy))
        y, dx = np.zeros(dy.shape), np.zeros(x.shape, np.longdouble)
        for output in np.ndindex(dy.shape[1:]):
            cells = list(product(*(w[i] for w, i in zip(windows, output, strict=True))))
            real = np.array(
                [c for c in cells if min(c) >= 0 and all(map(int.__lt__, c, self.sizes))]
            )
            values, count = x[:, *real.T], len(cells if self.kind == "avg" else real)
            if self.kind == "max":
                y[:, *output] = values.max(1)
                dx[np.arange(len(x)), *real[values.argmax(1)].T] += dy[:, *output]
            else:
                y[:, *output] = values.sum(1, np.longdouble) / count
                dx[:, *real.T] += dy[:, *output, None] / count
        return y, dx.astype(float)

    def pooled_shape(self, x):
        return *x.shape[:2], *map(len, self.windows)

    def check(self, x, dy, y, dx):
        """Any of the results may be None."""
        exact = self.exact(x, dy)
        sizes = self.exact(x if self.kind == "max" else abs(x), abs(dy))
        terms = np.prod([max(map(len, windows)) for windows in self.windows])
        overlaps = dy[0, 0].size if self.kind == "adaptive" else terms
        bounds = [sum_error(terms, x.dtype) * sizes[0], sum_error(overlaps, x.dtype) * sizes[1]]
        bounds[0] = 0 if self.kind == "max" else bounds[0]
        for got, like, values, bound in zip((y, dx), (dy, x), exact, bounds, strict=True):
            if got is not None:
                assert (got.dtype, got.shape) == (like.dtype, like.shape)
                assert_within(got.reshape(values.shape), values, bound)

    def run_and_check(self, backend, x, dy):
        y, pullback = ck.vjp(self.functions[0], backend.put(x), **self.options)
        self.check(x, dy, backend.get(y), backend.call(pullback, dy))


@st.composite
def pools(draw, kinds=("max", "avg", "avg without padding", "adaptive")):
    kind, ceil_mode = draw(st.sampled_from(kinds)), draw(st.booleans())
    rank = draw(st.integers(1, 3))
    size = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 12, 16, 24, 33][: 14 - 3 * rank])
    small, pad = st.integers(1, 4), st.integers(0, 3)
    axes = st.builds(Axis, size, st.integers(1, 5), small, pad, pad, st.sampled_from([1, 1, 2, 3]))
    valid = axes.filter(lambda axis: kind == "adaptive" or axis.is_valid(ceil_mode))
    return Pool(kind, tuple(draw(valid) for _ in range(rank)), ceil_mode)
