"""Space-to-depth along the width, for a strided layer with few channels, such as a stem.

Where every window starts and ends at a multiple of n pixels, n pixels of a channels-last row fold
into one with n times the channels. Fewer channels of padding are then needed to fill a pack.
"""

from math import gcd

from cupy_kernels._blocks.divisor import round_up
from cupy_kernels._ops.conv.problem import Convolution
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._types import Array


def factor(problem: Convolution, x: Array, is_written: bool) -> int:
    """1 where folding does not pay. `x` is the array that the window slides over."""
    axis, channels, pack = problem.axes[-1], x.shape[1], PACK_BYTES // x.itemsize
    n = gcd(axis.window, axis.stride, axis.low)
    # Pixels after the last multiple of n can be left out, if they are not read or written.
    is_whole = axis.size % n == 0 or (axis.overhang <= 0 and axis.size > n and not is_written)
    pays = channels <= pack < 2 * n * channels
    is_plain = problem.algo == "auto" and problem.groups == axis.dilation == 1
    return n if is_plain and is_whole and pays else 1


def widened(problem: Convolution, x: Array) -> Convolution | None:
    """With taps added at both ends so that it folds, if that saves a quarter of the GEMM's work.

    Only wgrad can use this. Elsewhere the added taps would spread NaN.
    """
    axis, channels, pack = problem.axes[-1], x.shape[1], PACK_BYTES // x.itemsize
    low = round_up(axis.low, axis.stride)
    window = round_up(axis.window + low - axis.low, axis.stride)
    wider = problem._replace(axes=(*problem.axes[:-1], axis._replace(low=low, window=window)))
    n = factor(wider, x, is_written=False)
    saves = 4 * window // n * round_up(n * channels, pack) <= 3 * axis.window * pack
    return wider if n > 1 and saves else None


def of_problem(problem: Convolution, n: int) -> Convolution:
    axis = problem.axes[-1]
    lengths = {name: getattr(axis, name) // n for name in ("size", "window", "stride", "low")}
    return problem._replace(axes=(*problem.axes[:-1], axis._replace(**lengths)))


def of_array(array: Array, n: int) -> Array:
    """Images or weights that are dense and channels-last."""
    first, channels, *middle, length = array.shape
    shape = first, channels * n, *middle, length // n
    strides = array.strides[0], array.itemsize, *array.strides[2:-1], shape[1] * array.itemsize
    return device_of(array).cupy.ndarray(shape, array.dtype, array.data, strides)
