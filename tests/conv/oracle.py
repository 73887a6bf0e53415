"""Convolution from its definition, by a table of which pixel each output reads through each tap."""

from math import prod
from typing import NamedTuple

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.pad.oracle import cells
from tests.support.arrays import FLOATS, normal
from tests.support.compare import assert_accurate_overall, assert_within, eps, sum_error

ALGOS = ["auto", "direct", "implicit_gemm"]
COMPLEX = [np.dtype(np.complex64), np.dtype(np.complex128)]
DTYPES = FLOATS + COMPLEX


class Axis(NamedTuple):
    size: int
    window: int
    stride: int = 1
    low: int = 0
    high: int = 0
    dilation: int = 1
    mode: str = "constant"

    @property
    def room(self):
        return self.low + self.size + self.high - (self.window - 1) * self.dilation - 1

    @property
    def outputs(self):
        return self.room // self.stride + 1

    @property
    def positions(self):
        """(output, tap), where `size` stands for padding."""
        outputs, taps = np.ogrid[: self.outputs, : self.window]
        positions = outputs * self.stride + taps * self.dilation - self.low
        if self.mode != "constant":
            return cells(self.size, self.low, self.high, self.mode)[positions + self.low]
        return np.where((positions >= 0) & (positions < self.size), positions, self.size)


def square(size, window, stride=1):
    return (Axis(size, window, stride, window // 2, window // 2),) * 2


def wide(array):
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def random_array(random, shape, dtype, layout="contiguous", **spread):
    array = normal(random, shape, dtype, layout, **spread)
    if array.dtype.kind == "c" and layout != "broadcast":
        array.imag = random.normal(size=shape)
    return array


class Layer(NamedTuple):
    """The channels are those of x and of y in one group of the plain conv."""

    axes: tuple[Axis, ...]
    in_channels: int
    out_channels: int
    groups: int = 1
    images: int = 2
    flip: bool = False

    @property
    def shapes(self):
        """Of x, w and y."""
        sizes, windows, outputs = zip(
            *((a.size, a.window, a.outputs) for a in self.axes), strict=True
        )
        return (
            (self.images, self.groups * self.in_channels, *sizes),
            (self.groups * self.out_channels, self.in_channels, *windows),
            (self.images, self.groups * self.out_channels, *outputs),
        )

    @property
    def options(self):
        return {
            "stride": [axis.stride for axis in self.axes],
            "padding": [(axis.low, axis.high) for axis in self.axes],
            "dilation": [axis.dilation for axis in self.axes],
            "groups": self.groups,
            "flip": self.flip,
        } | ({} if (mode := self.axes[0].mode) == "constant" else {"padding_mode": mode})

    @property
    def transposed_options(self):
        return self.options | {"output_padding": [axis.room % axis.stride for axis in self.axes]}

    def arrays(self, random, dtype, layouts=("contiguous",) * 3, **spread):
        pairs = zip(self.shapes, layouts, strict=True)
        return [random_array(random, shape, dtype, layout, **spread) for shape, layout in pairs]

    def _table(self):
        """(output, tap) to the flat pixel in an image with one more pixel on each axis."""
        table = np.zeros((1, 1), int)
        for axis in self.axes:
            positions = axis.positions[:, ::-1] if self.flip else axis.positions
            table = table[:, None, :, None] * (axis.size + 1) + positions[None, :, None, :]
            table = table.reshape(table.shape[0] * axis.outputs, -1)
        return table

    def _patches(self, x):
        padded = np.pad(x, [(0, 0)] * 2 + [(0, 1)] * len(self.axes))
        return padded.reshape(self.images, self.groups, self.in_channels, -1)[..., self._table()]

    def _grouped(self, w=None, y=None):
        if y is None:
            return w.reshape(self.groups, self.out_channels, self.in_channels, -1)
        return y.reshape(self.images, self.groups, self.out_channels, -1)

    def forward(self, x, w):
        y = np.einsum("ngcot,gkct->ngko", self._patches(x), self._grouped(w), optimize=True)
        return y.reshape(self.shapes[2])

    def transpose(self, y, w):
        terms = np.einsum("ngko,gkct->otngc", self._grouped(y=y), self._grouped(w), optimize=True)
        padded = [axis.size + 1 for axis in self.axes]
        x = np.zeros((prod(padded), *terms.shape[2:]), terms.dtype)
        np.add.at(x, self._table(), terms)
        x = np.moveaxis(x, 0, -1).reshape(*self.shapes[0][:2], *padded)
        return x[(..., *(slice(axis.size) for axis in self.axes))]

    def weights(self, x, y):
        w = np.einsum("ngcot,ngko->gkct", self._patches(x), self._grouped(y=y), optimize=True)
        return w.reshape(self.shapes[1])


def per_channel(values, like):
    return values.reshape(-1, *[1] * (like.ndim - 2))


def bound(product, a, b, dtype, tf32=False):
    """What docs/accuracy.md allows each element of `product(a, b)`."""
    a, b, is_complex = np.abs(a), np.abs(b), np.dtype(dtype).kind == "c"
    real = np.empty(0, dtype).real.dtype if is_complex else dtype
    count = product(np.ones(a.shape), np.ones(b.shape)) * (1 + is_complex)
    allowed = sum_error(count, real) * product(a, b)
    if tf32:
        allowed += 4 * eps(np.float16) * np.sqrt(product(a**2, b**2))
    return allowed


def assert_parts_within(got, exact, allowed):
    for part in (np.real, np.imag) if got.dtype.kind == "c" else (np.asarray,):
        assert_within(part(got), part(exact), allowed)


def assert_product(got, product, a, b, bias=None, tf32=False):
    a, b = wide(a), wide(b)
    with np.errstate(all="ignore"):
        exact, allowed = product(a, b), bound(product, a, b, got.dtype, tf32)
    if bias is not None:
        exact = exact + per_channel(wide(bias), got)
        allowed = allowed + sum_error(1, got.real.dtype) * per_channel(abs(wide(bias)), got)
    assert_parts_within(got, exact, allowed)


def assert_bias_gradient(got, dy):
    axes = 0, *range(2, dy.ndim)
    allowed = sum_error(dy[:, 0].size, got.real.dtype) * abs(wide(dy)).sum(axes)
    assert_parts_within(got, wide(dy).sum(axes), allowed)


def results(backend, function, x, w, bias, dy, **options):
    """y, dx, dw and dbias."""
    x, w, bias = (None if array is None else backend.put(array) for array in (x, w, bias))
    y, pullback = ck.vjp(function, x, w, bias, **options)
    return backend.get(y), *backend.call(pullback, dy)


def check(backend, layer, x, w, dy, bias=None, **options):
    """`conv` and its gradients."""
    y, dx, dw, dbias = results(backend, ck.conv, x, w, bias, dy, **layer.options, **options)
    assert {y.dtype, dx.dtype, dw.dtype} == {x.dtype}
    tf32 = options.get("tf32", False)
    assert_product(y, layer.forward, x, w, bias, tf32)
    assert_product(dx, layer.transpose, dy, wide(w).conj(), tf32=tf32)
    assert_product(dw, layer.weights, wide(x).conj(), dy, tf32=tf32)
    if bias is not None:
        assert_bias_gradient(dbias, dy)
    return y, dx, dw


def check_tiny_operands(backend, layer, algo="auto"):
    """3xTF32's small parts of these are subnormal, and so are a few of the operands themselves."""
    x, w, dy = layer.arrays(np.random.default_rng(0), np.dtype(np.float32))
    for scales in (
        (1e-35, 1, 1),
        (1, 1e-35, 1),
        (1, 1, 1e-35),
        (1e-37, 1e30, 1e30),
        (1e30, 1e-37, 1),
    ):
        a, b, c = (array * np.float32(s) for array, s in zip((x, w, dy), scales, strict=True))
        got = results(backend, ck.conv, a, b, None, c, **layer.options, algo=algo)
        a, b, c = map(wide, (a, b, c))
        exact = layer.forward(a, b), layer.transpose(c, b), layer.weights(a, c)
        for values, expected in zip(got, exact, strict=False):
            if 1e-36 < abs(expected).mean() < 1e36:
                assert_accurate_overall(values, expected)


def check_transpose(backend, layer, dy, w, x, bias=None, **options):
    """`conv_transpose` of an array like the plain conv's result, and its gradients."""
    options |= layer.transposed_options
    y, dx, dw, dbias = results(backend, ck.conv_transpose, x, w, bias, dy, **options)
    assert_product(y, layer.transpose, x, w, bias)
    assert_product(dx, layer.forward, dy, wide(w).conj())
    assert_product(dw, layer.weights, dy, wide(x).conj())
    if bias is not None:
        assert_bias_gradient(dbias, dy)


@st.composite
def axes(draw, most_size):
    def among(*choices):
        return draw(st.sampled_from(choices))

    axis = Axis(
        draw(st.integers(1, most_size)),
        among(3, 1, 2, 4),
        among(1, 1, 2, 3),
        among(1, 0, 0, 4),
        among(1, 0, 0, 2),
        among(1, 1, 2, 3),
    )
    return axis._replace(size=axis.size - min(axis.room, 0))


@st.composite
def layers(draw, channels=(1, 2, 3, 4, 8, 9, 16), groups=(1, 1, 2, 3, 8)):
    rank = draw(st.sampled_from([2, 1, 3]))
    layer = Layer(
        tuple(draw(axes({1: 40, 2: 9, 3: 4}[rank])) for _ in range(rank)),
        draw(st.sampled_from(channels)),
        draw(st.sampled_from(channels)),
        draw(st.sampled_from(groups)),
        draw(st.integers(1, 3)),
        draw(st.booleans()),
    )
    _, w, y = layer.shapes
    assume(prod(y) * prod(w[1:]) < 300_000)
    return layer
