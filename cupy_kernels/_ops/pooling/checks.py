"""Turning the arguments of the pooling functions into a validated `Pooling`."""

from math import prod
from typing import Any

from cupy_kernels._blocks.window import Window, WindowAxis
from cupy_kernels._core import checks
from cupy_kernels._core.window import MOST_CELLS, Padding, Sizes, nonempty_spatial_shape, window_of
from cupy_kernels._ops.pooling.problem import Kind, Pooling
from cupy_kernels._types import Shape


def sliding(
    function: str,
    shape: Shape,
    window: Sizes,
    stride: Sizes | None,
    padding: Padding,
    dilation: Sizes,
    ceil_mode: bool,
) -> Window:
    stride = window if stride is None else stride
    ceil_mode = checks.flag(function, "ceil_mode", ceil_mode)
    axes = window_of(function, shape, window, stride, padding, dilation, ceil_mode)
    if (taps := prod(axis.window for axis in axes)) > MOST_CELLS:
        raise ValueError(f"{function}: the window has {taps} cells, but the limit is {MOST_CELLS}")
    for index, axis in enumerate(axes, start=2):
        if (output := axis.first_empty_output()) is not None:
            raise ValueError(
                f"{function}: output {output} of axis {index} would hold only padding: its window "
                f"of {axis.window} (dilation {axis.dilation}) misses all {axis.size} cells "
                f"between padding ({axis.low}, {axis.high})"
            )
    return tuple(axis.plainest for axis in axes)


def adaptive(function: str, shape: Shape, output_size: Any) -> Pooling:
    sizes = nonempty_spatial_shape(function, shape)
    is_sequence = isinstance(output_size, tuple | list) and len(output_size) == len(sizes)
    if is_sequence and any(count is None for count in output_size):
        output_size = [s if o is None else o for s, o in zip(sizes, output_size, strict=True)]
    axes, is_sliding = [], True
    outputs = checks.sizes(function, "output_size", output_size, len(sizes))
    for size, count in zip(sizes, outputs, strict=True):
        if size * count > MOST_CELLS:
            raise ValueError(
                f"{function}: {size} cells times {count} outputs must not exceed {MOST_CELLS}"
            )
        # With at most one cell left over, all windows are as long and as far apart.
        is_sliding &= size >= count and size % count <= 1
        axes.append(WindowAxis(size, -(-size // count), max(size // count, 1), 1, 0, 0, count))
    return Pooling(Kind.MEAN if is_sliding else Kind.ADAPTIVE_MEAN, tuple(axes), follows_shape=True)
