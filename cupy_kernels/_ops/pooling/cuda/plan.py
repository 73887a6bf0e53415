"""Choosing a pooling kernel. This is a pure function of the pass and the device."""

from math import gcd, prod
from typing import NamedTuple

from cupy_kernels._blocks.divisor import ceil_power_of_two, floor_power_of_two
from cupy_kernels._ops.pooling.cuda.params import THREADS, PoolParams, PoolPass, params_of, tap_type
from cupy_kernels._ops.pooling.cuda.thread_tile import PoolTileShape, best_tile_shape
from cupy_kernels._runtime.device import Device
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.kernel import MAX_BLOCKS
from cupy_kernels._runtime.signature import TemplateValue

MAX_SHARED_BYTES = 2**16


class PoolPlan(NamedTuple):
    file: str
    kernel: str
    template: dict[str, TemplateValue]
    params: PoolParams
    shared_bytes: int = 0


def _contiguous_tiles(work: PoolPass, shape: PoolTileShape) -> int:
    """The fewest consecutive thread tiles that always cover a contiguous range of the target."""
    slowest = next((axis for axis, cells in enumerate(shape.tile) if cells > 1), 2)
    return prod(work.tile_counts(shape.tile)[slowest + 1 :])


def _unrolled_plan(work: PoolPass, shape: PoolTileShape) -> PoolPlan:
    # Stores are coalesced only if a thread tile is one pack wide.
    is_uncoalesced = work.channels == 1 and shape.tile[2] > shape.target_cells
    contiguous = _contiguous_tiles(work, shape)
    shared_bytes = THREADS * shape.results * work.dtype.itemsize + PACK_BYTES
    is_aligned = work.max_width * work.dtype.itemsize == PACK_BYTES
    via_shared = (
        is_uncoalesced and is_aligned and contiguous <= THREADS and shared_bytes <= MAX_SHARED_BYTES
    )
    template: dict[str, TemplateValue] = {
        "Shape": shape,
        "kBackward": work.is_backward,
        "kViaShared": via_shared,
    }
    block_tiles = THREADS - THREADS % contiguous if via_shared else THREADS
    params = params_of(work, shape.tile, shape.channel_pack, block_tiles)
    return PoolPlan(
        "pooling/unrolled.cu", "pool_unrolled", template, params, via_shared * shared_bytes
    )


def plan(work: PoolPass, device: Device) -> PoolPlan:
    if shape := best_tile_shape(work):
        return _unrolled_plan(work, shape)
    template: dict[str, TemplateValue] = {
        "Tap": tap_type(work.problem),
        "kRank": len(work.problem.axes),
        "kChannels": work.channel_pack,
    }
    if work.is_backward:
        cells = 1 if work.channels > 1 else gcd(work.axes[-1].size, work.max_width)
        params = params_of(work, [1, 1, cells], work.channel_pack)
        file, kernel = "pooling/any_window_backward.cu", "pool_any_window_backward"
        return PoolPlan(file, kernel, template | {"kCells": cells}, params)
    params = params_of(work, [1, 1, 1], work.channel_pack)
    # Several lanes share a window to coalesce their loads, or to fill the device.
    to_coalesce = 1 if work.channels > 1 else work.axes[-1].stride // 16
    to_fill = 1024 * device.sm_count // params.tiles
    lanes = ceil_power_of_two(max(min(max(to_coalesce, to_fill), work.problem.taps // 8, 32), 1))
    lanes = min(lanes, floor_power_of_two(MAX_BLOCKS * THREADS // params.tiles))
    params = params._replace(block_tiles=THREADS // lanes)
    return PoolPlan(
        "pooling/any_window.cu", "pool_any_window", template | {"kLanes": lanes}, params
    )
