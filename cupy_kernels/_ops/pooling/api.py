"""Max, average and adaptive average pooling, over 1, 2 or 3 spatial axes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, SupportsIndex, TypeAlias

from cupy_kernels._core import checks
from cupy_kernels._core.call import Call
from cupy_kernels._core.chunks import Axes
from cupy_kernels._core.functions import gradient_of, run, runs
from cupy_kernels._core.operator import Operator, Saved
from cupy_kernels._core.window import BatchAxis, Padding, Sizes
from cupy_kernels._ops.pooling import cuda, reference
from cupy_kernels._ops.pooling.checks import adaptive, sliding
from cupy_kernels._ops.pooling.problem import Kind, Pooling
from cupy_kernels._types import Array, Shape

OutputSize: TypeAlias = SupportsIndex | Sequence[SupportsIndex | None]


class _Pool(Operator):
    unread = {"x": None}
    backends = reference, cuda

    def __init__(self, call: Call, sizes: object, check: Callable[[Shape], Pooling]) -> None:
        """`sizes` tell whether x has a batch axis, and `check` takes its shape with one."""
        self.batch = BatchAxis.beside_sizes(call["x"].shape, sizes)
        self.call, self.problem = call, check(shape := self.batch.added_to(call["x"].shape))
        outputs = (axis.outputs for axis in self.problem.axes)
        self.shapes = {"y": self.batch.removed_from((*shape[:2], *outputs))}

    def forward(self, y: Array) -> Saved:
        keeps_argmax = self.call.is_pullback and self.problem.kind is Kind.MAX
        x, y = map(self.batch.view, (self.call["x"], y))
        argmaxes = self.backend.pool(self.problem, x, y, keeps_argmax) if y.size else ()
        return dict(zip(self.saves, argmaxes, strict=False))

    def backward(self, dy: Array, dx: Array) -> None:
        x, dy, dx = map(self.batch.view, (self.call["x"], dy, dx))
        if x.size == 0:
            return
        argmaxes = [array for array in self.call.saved.values() if array is not None]
        if not argmaxes and self.problem.kind is Kind.MAX:
            argmaxes = self.backend.pool(self.problem, x, None, True)
        self.backend.pool_backward(self.problem, dy, argmaxes, dx)

    def chunk_axes(self) -> Mapping[str, Axes]:
        return dict.fromkeys(["x", "y"], self.batch.chunk_axes(self.call["x"].ndim, 0, 1))


class _Max(_Pool):
    # One for each axis, if they are pooled in turn.
    saves = "argmax", "second_argmax", "third_argmax"

    def __init__(self, call: Call, **options: Any) -> None:
        def check(shape: Shape) -> Pooling:
            return Pooling(Kind.MAX, sliding(call.function, shape, **options))

        super().__init__(call, options["window"], check)


class _Mean(_Pool):
    takes_complex = True

    def __init__(self, call: Call, count_include_pad: bool, **options: Any) -> None:
        def check(shape: Shape) -> Pooling:
            axes = sliding(call.function, shape, **options)
            counts_padding = checks.flag(call.function, "count_include_pad", count_include_pad)
            return Pooling(Kind.MEAN, axes, counts_padding)

        super().__init__(call, options["window"], check)


class _AdaptiveMean(_Pool):
    takes_complex = True

    def __init__(self, call: Call, output_size: OutputSize) -> None:
        super().__init__(call, output_size, lambda x: adaptive(call.function, x, output_size))


@runs(_Max)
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
    return run(max_pool, locals())


@gradient_of(max_pool)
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
    return run(max_pool_backward, locals())


@runs(_Mean)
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
    """The mean of each window, real or complex. The arguments are `max_pool`'s, and one more.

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
    return run(avg_pool, locals())


@gradient_of(avg_pool)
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
    return run(avg_pool_backward, locals())


@runs(_AdaptiveMean)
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
    return run(adaptive_avg_pool, locals())


@gradient_of(adaptive_avg_pool)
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
    return run(adaptive_avg_pool_backward, locals())
