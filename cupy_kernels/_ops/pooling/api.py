"""Max, average and adaptive average pooling, over 1, 2 or 3 spatial axes."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

from cupy_kernels._core import checks
from cupy_kernels._core.call import Call
from cupy_kernels._core.operator import Operator, Options
from cupy_kernels._core.vjp import differentiable
from cupy_kernels._core.window import BatchAxis, Padding, Sizes
from cupy_kernels._ops.pooling import checks as pooling_checks
from cupy_kernels._ops.pooling import cuda, reference
from cupy_kernels._ops.pooling.problem import Kind, Pooling
from cupy_kernels._types import Array, Shape

OutputSize: TypeAlias = SupportsIndex | Sequence[SupportsIndex | None]


class _Pool(Operator):
    inputs = ("x",)

    def __init__(self, call: Call, *options: Any) -> None:
        self.batch = BatchAxis.beside_sizes(call.arrays["x"].shape, options[0])
        shape = self.batch.added_to(call.arrays["x"].shape)
        self.call, self.problem = call, self.resolve(call.function, shape, *options)
        self.shape = self.batch.removed_from((*shape[:2], *(a.outputs for a in self.problem.axes)))
        self.backend = reference if call.device is None else cuda

    @staticmethod
    @abstractmethod
    def resolve(function: str, shape: Shape, *options: Any) -> Pooling: ...

    def forward(self, y: Array) -> Array | None:
        keeps_argmax = self.is_for_pullback and self.problem.kind is Kind.MAX
        x, y = map(self.batch.view, (self.call.arrays["x"], y))
        return self.backend.pool(self.problem, x, y, keeps_argmax) if y.size else None

    def backward(self, call: Call, saved: Array | None, gradients: list[Array | None]) -> None:
        x, dy, dx = map(self.batch.view, (call.arrays["x"], call.arrays["dy"], *gradients))
        if x.size == 0:
            return
        if saved is None and self.problem.kind is Kind.MAX:
            saved = self.backend.pool(self.problem, x, None, True)
        self.backend.pool_backward(self.problem, dy, saved, dx)


class _Max(_Pool):
    @staticmethod
    def resolve(function: str, shape: Shape, *options: Any) -> Pooling:
        return Pooling(Kind.MAX, pooling_checks.sliding(function, shape, *options))

    @staticmethod
    def saves_only_an_array(options: Options) -> bool:
        return True


class _Mean(_Pool):
    @staticmethod
    def resolve(function: str, shape: Shape, *options: Any) -> Pooling:
        axes = pooling_checks.sliding(function, shape, *options[:-1])
        return Pooling(Kind.MEAN, axes, checks.flag(function, "count_include_pad", options[-1]))


class _AdaptiveMean(_Pool):
    @staticmethod
    def resolve(function: str, shape: Shape, *options: Any) -> Pooling:
        return pooling_checks.adaptive(function, shape, *options)


@differentiable(_Max)
def max_pool(
    x: Array,
    window: Sizes,
    *,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    out: Array | None = None,
) -> Array:
    """The largest value in each window. Padding is skipped, and NaN beats any number.

    Parameters
    ----------
    x : array, (N, C, ...)
        With 1, 2 or 3 spatial axes. It may be (C, ...) if `window` has an entry for each.
    window, stride, dilation : int, or one for each spatial axis
        `stride` defaults to the window.
    padding : int, an int or a (low, high) pair for each axis, "valid" or "same"
        "same" gives ``ceil(size / stride)`` outputs, with the odd cell on the high side.
        A flat sequence is one int for each axis, so a 1-D pair is ``[(1, 2)]``.
        No window may hold only padding.
    ceil_mode : bool
        Keep a last window that runs past the end, unless it starts in the padding.
    out : array, optional
        Where to write the result.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.max_pool([[[1.0, 3.0, 2.0, 0.0, -1.0]]], 2, ceil_mode=True)
    array([[[ 3.,  2., -1.]]])
    """
    return _Max.apply("max_pool", (x,), (window, stride, padding, dilation, ceil_mode), out)


def max_pool_backward(
    dy: Array,
    x: Array,
    window: Sizes,
    *,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    out: Array | None = None,
) -> Array:
    """The gradient of `max_pool`: all to a window's first maximum in row-major order.

    This finds the maxima again, which a pullback of `vjp` need not.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.max_pool_backward([[[1.0, 1.0]]], [[[1.0, 3.0, 2.0]]], 2, stride=1)
    array([[[0., 2., 0.]]])
    """
    options = window, stride, padding, dilation, ceil_mode
    return _Max.apply_backward("max_pool_backward", (x, dy), options, out)


@differentiable(_Mean, keeps_state=False)
def avg_pool(
    x: Array,
    window: Sizes,
    *,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    out: Array | None = None,
) -> Array:
    """The mean of each window. The arguments are `max_pool`'s, and one more.

    Parameters
    ----------
    count_include_pad : bool
        Whether padding counts as zeros. Cells past the padding, which `ceil_mode` may reach,
        never count.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.avg_pool([[[2.0, 4.0, 6.0]]], 2, padding=1)
    array([[[1., 5.]]])
    >>> ck.avg_pool([[[2.0, 4.0, 6.0]]], 2, padding=1, count_include_pad=False)
    array([[[2., 5.]]])
    """
    options = window, stride, padding, dilation, ceil_mode, count_include_pad
    return _Mean.apply("avg_pool", (x,), options, out)


def avg_pool_backward(
    dy: Array,
    x: Array,
    window: Sizes,
    *,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    out: Array | None = None,
) -> Array:
    """The gradient of `avg_pool`. It takes the shape and layout of `x`, and reads no value of it.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.avg_pool_backward([[[2.0, 4.0]]], [[[0.0, 0.0, 0.0]]], 2, stride=1)
    array([[[1., 3., 2.]]])
    """
    options = window, stride, padding, dilation, ceil_mode, count_include_pad
    return _Mean.apply_backward("avg_pool_backward", (x, dy), options, out)


@differentiable(_AdaptiveMean, keeps_state=False)
def adaptive_avg_pool(x: Array, output_size: OutputSize, *, out: Array | None = None) -> Array:
    """Means of windows that are sized to give `output_size` results.

    Output i of an axis takes the cells from ``floor(i * size / outputs)`` up to
    ``ceil((i + 1) * size / outputs)``.

    Parameters
    ----------
    x : array, (N, C, ...)
        With 1, 2 or 3 spatial axes. It may be (C, ...) if `output_size` has an entry for each.
    output_size : int, or one for each spatial axis
        1 is global average pooling. None in a sequence keeps that axis's size.
    out : array, optional
        Where to write the result.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.adaptive_avg_pool([[[1.0, 2.0, 3.0, 4.0, 5.0]]], 3)
    array([[[1.5, 3. , 4.5]]])
    """
    return _AdaptiveMean.apply("adaptive_avg_pool", (x,), (output_size,), out)


def adaptive_avg_pool_backward(
    dy: Array, x: Array, output_size: OutputSize, *, out: Array | None = None
) -> Array:
    """The gradient of `adaptive_avg_pool`. It takes only the shape and layout of `x`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.adaptive_avg_pool_backward([[[6.0]]], [[[0.0, 0.0, 0.0]]], 1)
    array([[[2., 2., 2.]]])
    """
    return _AdaptiveMean.apply_backward("adaptive_avg_pool_backward", (x, dy), (output_size,), out)
