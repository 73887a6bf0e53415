"""Resizing with any filter, in either direction. See kernels_cu/resize/separable.cu."""

from fractions import Fraction
from math import ceil, gcd, prod
from typing import NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import Divisor, ceil_div, evened, index_type, round_up
from cupy_kernels._ops.resize.cuda.tables import BandTable, tables_of
from cupy_kernels._ops.resize.problem import Resize
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array, Shape, compute_dtype

THREADS = 256
OCCUPANCY = 4
SHARED_BYTES = 36 * 2**10
# A tile takes all the channels up to this many, and else a warp's worth.
MAX_WHOLE_CHANNELS = 64
THREAD_ROWS = 16, 8, 4, 1


class SeparableParams(NamedTuple):
    tables: list[BandTable]
    source_sizes: Shape
    rows: int
    channels: int
    tile_channels: Divisor
    channel_tiles: Divisor
    col_tiles: Divisor
    row_threads: Divisor
    window_packs: Divisor
    window_cols: int
    col_alignment: int
    tile_cols: int
    tile_rows: int


class _Tile(NamedTuple):
    """`groups` of `row_threads` threads take `thread_rows` rows each."""

    cols: int
    row_threads: int
    groups: int
    thread_rows: int
    window_cols: int
    has_one_window: bool


class _Rows(NamedTuple):
    """The target's rows. A tile has `channels` of each column, and a thread stores `width`.

    Neighbouring columns lie `spacing` apart in the source.
    """

    count: int  # type: ignore[assignment]
    cols: int
    channels: int
    channel_tiles: int
    width: int
    source_cols: int
    spacing: Fraction
    taps: int
    alignment: int

    def tile(self, capacity: int, sm_count: int) -> _Tile:
        """The largest whose source columns fit in `capacity` values, and that fills the device."""
        step = self.width // gcd(self.width, self.channels)
        most_cols = capacity // self.channels // self.alignment * self.alignment
        steps, groups = THREADS * self.width // (self.channels * step), THREADS
        while True:
            cols = evened(ceil_div(self.cols, step), steps) * step
            threads = ceil_div(cols * self.channels, self.width)
            groups = min(groups, THREADS // threads, self.count)
            spanned = ceil((cols - 1) * self.spacing) + self.taps + self.alignment
            spanned = round_up(min(spanned, self.source_cols), self.alignment)
            window = min(spanned, most_cols)
            for rows in THREAD_ROWS:
                values = groups * rows * window * self.channels
                tiles = ceil_div(self.count, groups * rows) * ceil_div(self.cols, cols)
                is_enough = tiles * self.channel_tiles >= OCCUPANCY * sm_count
                is_small = rows == 1 and values <= 4 * THREADS
                is_last = rows == groups == steps == 1
                fits = values <= capacity and rows <= self.count
                if (fits and (is_enough or is_small)) or is_last:
                    return _Tile(cols, threads, groups, rows, window, window == spanned)
            if groups > 1:
                groups //= 2
            else:
                steps = ceil_div(cols // step, 2)


def resize(problem: Resize, source: Array, target: Array, is_last: bool, is_backward: bool) -> None:
    """The arrays are dense."""
    device, real = device_of(source), compute_dtype(source.dtype)
    # The tables are up to five times as long as an axis.
    index = index_type(max(source.size, target.size, 8 * sum(source.shape + target.shape)))
    tables = tables_of(device, problem, is_backward, real, index)
    channels, cols, source_cols = (
        source.shape[1] if is_last else 1,
        target.shape[-1],
        source.shape[-1],
    )
    is_whole = channels <= MAX_WHOLE_CHANNELS
    pack = gcd(channels * source_cols if is_whole else channels, dense.widest_pack(source))
    # Half types are stored in pairs where the stores outnumber the loads.
    is_paired = target.itemsize == 2 and target.size > source.size
    width = gcd(channels * cols if is_whole else channels, dense.widest_pack(target), 1 + is_paired)
    tile_channels = channels if is_whole else 32 * width
    spacing = Fraction(problem.axes[-1].step, problem.axes[-1].unit)
    rows = _Rows(
        target.size // (cols * channels),
        cols,
        tile_channels,
        ceil_div(channels, tile_channels),
        width,
        source_cols,
        1 / spacing if is_backward else spacing,
        tables.axes[-1].taps,
        pack // gcd(pack, tile_channels),
    )
    tile = rows.tile(SHARED_BYTES // real.itemsize, device.sm_count)
    tile_rows, window = tile.groups * tile.thread_rows, tile.window_cols * tile_channels
    grid = rows.channel_tiles, ceil_div(cols, tile.cols), ceil_div(rows.count, tile_rows)
    divisors = tile_channels, *grid[:2], tile.row_threads, window // pack
    params = SeparableParams._make(
        [
            *(tables.axes, (1, 1, *source.shape[2:])[-3:], rows.count, channels),
            *map(Divisor.of, divisors),
            *(tile.window_cols, rows.alignment, tile.cols, tile_rows),
        ]
    )
    Kernel(
        "resize/separable.cu",
        "resize_separable",
        THREADS,
        OCCUPANCY,
        T=source.dtype,
        Index=index,
        kPack=pack,
        kWidth=width,
        kRows=tile.thread_rows,
        kOneWindow=tile.has_one_window,
    ).bind(device, prod(grid), THREADS, tile_rows * window * real.itemsize, params=params)(
        source, tables.bands, tables.weights, target
    )
