"""Choosing a pooling kernel. This is a pure function of the job and the device."""

from math import gcd, prod
from typing import NamedTuple

from cupy_kernels._blocks.divisor import ceil_power_of_two, floor_power_of_two
from cupy_kernels._ops.pooling.cuda.job import THREADS, Job, Planes, planes_of, tap_type
from cupy_kernels._ops.pooling.cuda.stencils import Stencil, best_stencil
from cupy_kernels._runtime.device import Device
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.kernel import MAX_BLOCKS
from cupy_kernels._runtime.signature import TemplateValue

MOST_STAGE_BYTES = 2**16


class Plan(NamedTuple):
    file: str
    kernel: str
    template: dict[str, TemplateValue]
    planes: Planes
    shared_bytes: int = 0


def _stretch(job: Job, shape: Stencil) -> int:
    """The fewest consecutive tiles that always cover one stretch of the target."""
    slowest = next((axis for axis, cells in enumerate(shape.tile) if cells > 1), 2)
    return prod(job.tile_counts(shape.tile)[slowest + 1 :])


def _tiles_plan(job: Job, shape: Stencil) -> Plan:
    # Neighbouring threads write neighbouring packs only if a tile is one pack wide.
    wants_stage = job.channels == 1 and shape.tile[2] > shape.target_cells
    stretch = _stretch(job, shape)
    stage_bytes = THREADS * shape.results * job.dtype.itemsize + PACK_BYTES
    is_aligned = job.widest * job.dtype.itemsize == PACK_BYTES
    is_staged = (
        wants_stage and is_aligned and stretch <= THREADS and stage_bytes <= MOST_STAGE_BYTES
    )
    template: dict[str, TemplateValue] = {
        "Stencil": shape,
        "kBackward": job.is_backward,
        "kStaged": is_staged,
    }
    block_tiles = THREADS - THREADS % stretch if is_staged else THREADS
    planes = planes_of(job, shape.tile, shape.channel_pack, block_tiles)
    return Plan("pooling/tiles.cu", "pool_tiles", template, planes, is_staged * stage_bytes)


def plan(job: Job, device: Device) -> Plan:
    if shape := best_stencil(job):
        return _tiles_plan(job, shape)
    template: dict[str, TemplateValue] = {
        "Tap": tap_type(job.problem),
        "kRank": len(job.problem.axes),
        "kChannels": job.channel_pack,
    }
    if job.is_backward:
        cells = 1 if job.channels > 1 else gcd(job.axes[-1].size, job.widest)
        planes = planes_of(job, [1, 1, cells], job.channel_pack)
        file, kernel = "pooling/any_window_backward.cu", "pool_any_window_backward"
        return Plan(file, kernel, template | {"kCells": cells}, planes)
    planes = planes_of(job, [1, 1, 1], job.channel_pack)
    # Lanes share a window to read neighbouring cells together, or to keep the device busy.
    to_coalesce = 1 if job.channels > 1 else job.axes[-1].stride // 16
    to_fill = 1024 * device.sm_count // planes.tiles
    team = ceil_power_of_two(max(min(max(to_coalesce, to_fill), job.problem.taps // 8, 32), 1))
    team = min(team, floor_power_of_two(MAX_BLOCKS * THREADS // planes.tiles))
    planes = planes._replace(block_tiles=THREADS // team)
    return Plan("pooling/any_window.cu", "pool_any_window", template | {"kTeam": team}, planes)
