"""Choosing what a thread of the depthwise kernels works on, by counting its instructions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from math import gcd, lcm, prod
from typing import NamedTuple

from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._blocks.taps import Taps
from cupy_kernels._blocks.window import WindowAxis
from cupy_kernels._runtime.signature import Instance

# Limits on one thread's unrolled code: its registers, its products, and the cells it goes through.
MOST_REGISTERS = 128
MOST_PRODUCTS = 2048
MOST_CELLS = 2048
# With fewer threads on each multiprocessor, smaller tiles are quicker.
ENOUGH_THREADS = 512


@dataclass(frozen=True)
class Unit(Instance):
    height: Taps
    width: Taps
    groups: int
    sources: int
    targets: int
    is_channels_last: bool
    source_cells: int
    target_cells: int

    @property
    def taps(self) -> int:
        return self.height.window * self.width.window

    @property
    def pairs(self) -> int:
        """The weights for each tap."""
        return self.groups * self.sources * self.targets

    @property
    def results(self) -> int:
        return self.height.tile * self.width.tile * self.groups * self.targets

    @property
    def products(self) -> int:
        outputs = prod(t.step if t.is_backward else t.tile for t in (self.height, self.width))
        return outputs * self.taps * self.pairs


class Job(NamedTuple):
    """`sources` and `targets` are the channels in a group, and each channel has `planes`.

    The packs are the most elements in an access that each array's address allows.
    """

    height: WindowAxis
    width: WindowAxis
    is_transposed: bool
    is_for_weights: bool
    planes: int
    groups: int
    sources: int
    targets: int
    is_channels_last: bool
    source_pack: int
    target_pack: int
    itemsize: int

    def tiles(self, unit: Unit) -> tuple[int, int]:
        rows, cols = (a.size if self.is_transposed else a.outputs for a in self[:2])
        return ceil_div(rows, unit.height.tile), ceil_div(cols, unit.width.tile)

    def units(self, unit: Unit) -> int:
        return self.groups // unit.groups * (self.targets // unit.targets)


def _channel_choices(job: Job) -> Iterator[tuple[int, int, int]]:
    """Groups, source channels and target channels."""

    def packs(count: int, widest: int) -> list[int]:
        return [n for n in (1, 2, 4, 8) if count % n == 0 and n <= widest]

    if not job.is_channels_last:
        yield from ((1, 1, n) for n in (1, 2, 3, 4, 8) if job.targets % n == 0)
    elif job.sources == job.targets == 1:
        yield from ((n, 1, 1) for n in packs(job.groups, min(job.source_pack, job.target_pack)))
    else:
        # One choice of sources, so that the order of a sum does not depend on the target.
        sources = packs(job.sources, min(job.source_pack, 4))[-1]
        yield from ((1, sources, n) for n in packs(job.targets, job.target_pack))


def _row_choices(job: Job) -> Iterator[tuple[int, int, int]]:
    """The window's outputs in a row of a tile, and the cells in a source and in a target pack."""
    axis = job.width
    if job.is_channels_last:
        yield from ((outputs, 1, 1) for outputs in (1, 2, 4, 7, 8))
        return
    cell_pack, output_pack = (job.source_pack, job.target_pack)[:: -1 if job.is_transposed else 1]
    for cells in (n for n in (1, 2, 4, 8) if n <= cell_pack and axis.size % n == 0):
        for times in (1, 2, 4, 7):
            # A tile covers whole packs of the cells, and whole strides.
            outputs = lcm(cells, axis.stride) // axis.stride * times
            packs = cells, gcd(outputs, axis.outputs, output_pack)
            yield outputs, packs[job.is_transposed], packs[not job.is_transposed]


def _candidates(job: Job) -> Iterator[Unit]:
    choices = _channel_choices(job), (1, 2, 4, 7, 8), _row_choices(job)
    for channels, rows, (cols, *packs) in product(*choices):
        height = Taps.of(job.height, rows, job.is_transposed)
        width = Taps.of(job.width, cols, job.is_transposed)
        yield Unit(height, width, *channels, job.is_channels_last, *packs)


def _registers(job: Job, unit: Unit) -> int:
    """The tile, a source row, and the weights or their gradients that are in use."""
    row = min(unit.width.reads, unit.width.window * unit.width.tile) * unit.groups * unit.sources
    if job.is_for_weights:
        weights = unit.taps * unit.pairs
    else:
        weights = min(unit.height.tile, unit.height.window) * unit.width.window * unit.pairs
    return (unit.results + row + weights) * max(job.itemsize // 4, 1)


def min_blocks(job: Job, unit: Unit) -> int:
    """On a multiprocessor, which leaves a thread 128 registers or 168."""
    has_many_addresses = job.is_for_weights and job.is_channels_last
    return 3 if has_many_addresses or _registers(job, unit) > 100 else 4


def _fits(job: Job, unit: Unit) -> bool:
    axes = unit.height, unit.width
    return (
        _registers(job, unit) <= MOST_REGISTERS
        and unit.products <= MOST_PRODUCTS
        and max(prod(t.reads for t in axes), *(max(t.pad, t.stride) for t in axes)) <= MOST_CELLS
    )


def _access_cost(job: Job, unit: Unit, cells: int, step: int) -> float:
    """An access takes longer where it leaves gaps between the lanes."""
    gaps = 1 if unit.is_channels_last else min(step / cells, 8)
    return 4 * gaps


def _cost(job: Job, unit: Unit, sm_count: int) -> float:
    height, width = unit.height, unit.width
    rows = min(height.reads, height.window * height.tile)
    loads = rows * ceil_div(min(width.reads, width.window * width.tile), unit.source_cells)
    stores = (
        height.tile
        * width.tile
        // unit.target_cells
        * (1 if unit.is_channels_last else unit.targets)
    )
    numbers = rows * width.reads * unit.groups * unit.sources
    each = unit.products + loads * _access_cost(job, unit, unit.source_cells, width.step)
    each += (numbers + unit.taps * unit.pairs * (not job.is_for_weights)) * (job.itemsize == 2)
    each += 3 * unit.taps * unit.sources * (not job.is_for_weights)
    epilogue = stores * _access_cost(job, unit, unit.target_cells, width.tile) + unit.results + 80
    passes = job.sources // unit.sources
    cost = passes * (each + epilogue) if job.is_for_weights else passes * each + 2 * epilogue
    threads = job.planes * job.units(unit) * prod(job.tiles(unit))
    return cost * max(threads, ENOUGH_THREADS * sm_count)


@lru_cache(maxsize=1024)
def best_unit(job: Job, sm_count: int) -> Unit | None:
    """None if the window is too large to unroll."""
    units = (unit for unit in _candidates(job) if _fits(job, unit))
    return min(units, key=lambda unit: _cost(job, unit, sm_count), default=None)
