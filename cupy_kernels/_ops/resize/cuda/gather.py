"""Nearest and bilinear resizing, with a thread for each pixel that is written."""

from math import gcd, prod
from typing import Any, NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import Divisor, ceil_div, floor_power_of_two, index_type
from cupy_kernels._ops.resize.cuda.axes import AxisScale, three_axes
from cupy_kernels._ops.resize.problem import Filter, Resize
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array

THREADS = 128
# With fewer pixels than this for each SM, several lanes share a pixel of the gradient.
THREADS_PER_SM = 1024


class ResizeParams(NamedTuple):
    axes: list[AxisScale]
    packs: Divisor
    images: int
    count: int  # type: ignore[assignment]


def _lanes_per_pixel(problem: Resize, is_channels_last: bool, spare_threads: int) -> int:
    """In C order, several lanes also coalesce the loads of a long run of columns."""
    growth = problem.axes[-1].outputs // problem.axes[-1].inputs
    wanted = max(spare_threads, 1 if is_channels_last else growth // 2)
    return floor_power_of_two(max(min(wanted, growth, 32), 1))


def resize(problem: Resize, source: Array, target: Array, is_last: bool, is_backward: bool) -> None:
    """The arrays are dense."""
    device, (images, channels, *_) = device_of(source), source.shape
    if is_last:
        vector = gcd(channels, dense.widest_pack(source, target))
        packs, sets = channels // vector, images
    else:
        images *= channels
        vector = min(floor_power_of_two(images), 4 if is_backward else 8)
        packs, sets = 1, ceil_div(images, vector)
    count = sets * packs * prod(target.shape[2:])
    positions = max((axis.inputs + 1) * axis.unit + axis.step for axis in problem.axes)
    template: dict[str, Any] = {
        "T": source.dtype,
        "Index": index_type(max(source.size, target.size, positions)),
        "kVector": vector,
        "kChannelsLast": is_last,
        "kLinear": problem.filter is Filter.LINEAR,
    }
    file, name, lanes = "resize/forward.cu", "resize", 1
    if is_backward:
        file, name = "resize/backward.cu", "resize_backward"
        spare = THREADS_PER_SM * device.sm_count // count
        template["kLanes"] = lanes = _lanes_per_pixel(problem, is_last, spare)
    axes = list(map(AxisScale.of, three_axes(problem)))
    params = ResizeParams(axes, Divisor.of(packs), images, count)
    kernel = Kernel(file, name, THREADS, **template)
    kernel.bind(device, ceil_div(count * lanes, THREADS), THREADS, params=params)(source, target)
