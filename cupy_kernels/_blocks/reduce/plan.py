"""Choosing the launches for a job. This is a pure function of the job and the device."""

from collections.abc import Callable
from functools import partial
from math import ceil, gcd, prod

from cupy_kernels._blocks.divisor import ceil_div, ceil_power_of_two, floor_power_of_two
from cupy_kernels._blocks.reduce.steps import (
    SUM_ONLY,
    THREADS,
    Columns,
    Job,
    Stage,
    Step,
    bands_step,
    columns_step,
    finish_step,
    rows_step,
)
from cupy_kernels._runtime.device import Device

WIDE_THREADS = 256
BAND_THREADS = (256, 320, 416)
# What a thread loads before it computes. Any more would cost registers, and so resident threads.
BATCH_BYTES = 64
# Masks take registers too.
RAGGED_ELEMENTS = 16
# Each count of packs in a batch is a kernel to compile.
ITEM_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16)
# Blocks of this size leave room for others, which load while they compute.
BLOCK_BYTES = 2**16
# Where merging costs more, it is better done half as often.
LARGE_BLOCK_BYTES = 104 * 2**10
MOST_CLUSTER = 8
# A longer chain of additions would lose accuracy.
MOST_BATCHES = 64
# Below this, a thread that keeps to a column has too little to do.
FEWEST_ROWS = 16
LINE_BYTES = 128
SECTOR_BYTES = 32
# The rest is about slices that wait in the L2 cache, in shares of its size.
# A smaller array finds much of itself there in any case.
FEWEST_CACHEFULS = 1.5
# Columns take longer to finish, and so must be summed further ahead.
LARGEST_ROW, LARGEST_COLUMNS = 1 / 4, 1 / 12
# Summing leads by this much, or by a tile and a margin. Less stalls, and more misses the cache.
LEAD, MARGIN = 2 / 9, 1 / 16
# With less for each multiprocessor, the running blocks alone would fill it.
LEAST_CACHE_BYTES = 2**18


def _most_items(job: Job, width: int) -> int:
    # An element that is loaded on its own takes a whole register.
    return min(BATCH_BYTES // max(job.pack_bytes(width), 4 * job.demands.inputs), ITEM_COUNTS[-1])


def _items(packs: int, threads: int) -> int:
    return next(count for count in ITEM_COUNTS if count * threads >= packs)


def _on_chip(
    job: Job, device: Device, size: int, step: Callable[..., Step], block_bytes: int
) -> list[Step]:
    """Keep `size` bytes in one block or one cluster, if they fit."""
    if not job.demands.factor_reals:
        return []
    parts = min(ceil_power_of_two(ceil_div(size, block_bytes)), MOST_CLUSTER)
    if parts > 1 and device.has_clusters:
        choice = step(stage=Stage.IN_CLUSTER, parts=parts)
    else:
        choice = step(stage=Stage.IN_SHARED)
    return [choice] if choice.shared_bytes <= device.shared_bytes // 2 else []


def _in_cache(
    job: Job, device: Device, step: Callable[..., Step], batches: int, largest: float
) -> list[Step]:
    """Sum and rewrite in one launch, so close together that memory is read only once."""
    cache, size = device.l2_bytes, job.pack_bytes(prod(job.view))
    is_roomy = cache >= LEAST_CACHE_BYTES * device.sm_count
    if not (job.demands.factor_reals and is_roomy and size >= FEWEST_CACHEFULS * cache):
        return []
    parts = ceil_div(step(stage=Stage.PASSING).slices.batches, batches)
    choice = step(stage=Stage.IN_CACHE, parts=parts)
    tiles = choice.slices.tiles.value
    tile = size / tiles
    if tile > largest * cache:
        return []
    ahead = max(LEAD * cache, tile + MARGIN * cache) / tile
    return [choice._replace(slices=choice.slices._replace(lead=ceil(min(ahead, tiles) * parts)))]


def _streamed(job: Job, device: Device, step: Callable[..., Step], apply: Step) -> list[Step]:
    """Sum in enough parts to fill the device, merge those, and read everything again."""
    whole = step(stage=Stage.PASSING)
    chunks, wanted = whole.slices.batches, 32 * device.sm_count
    if isinstance(whole.layout, Columns) and whole.blocks <= device.sm_count:
        # Each part leaves a sum for every column, so stop at the blocks that can run at once.
        # Those are fewer where the sums take many registers beside the loads.
        is_heavy = whole.layout.width > 1 and job.demands.sum_reals > 2 * job.demands.inputs
        wanted = (2 if is_heavy else 4) * device.sm_count
    parts = max(min(wanted // whole.blocks, chunks // 4), ceil_div(chunks, MOST_BATCHES))
    summing = step(stage=Stage.SUM, parts=parts)
    each = summing.partials // job.view.slices
    if each == 1 and not job.demands.factor_reals:
        return [whole]
    team = WIDE_THREADS if each > 128 else 32 if each > 4 else 1
    steps = [summing, finish_step(job, summing, team)]
    return [*steps, apply] if job.demands.factor_reals else steps


def _row_width(job: Job) -> int:
    """Ragged packs must be much wider than those that divide a run, to repay their masks.

    Those at a run's ends are written element by element, so writing needs longer runs too.
    """
    even, only_sums = gcd(job.view.run, job.widest), job.demands == SUM_ONLY
    fewest_packs = 3 if only_sums else 24
    return job.widest if 4 * even <= job.widest <= job.view.run // fewest_packs else even


def _fewest_lanes(packs: int, pack_bytes: int) -> int:
    """Lanes side by side should fill a pair of sectors, as long as that leaves each some work."""
    lanes = min(2 * SECTOR_BYTES // pack_bytes, packs * pack_bytes // 24)
    return max(floor_power_of_two(max(lanes, 1)), 4 if packs >= 8 else min(packs, 2))


def _rows(job: Job, device: Device) -> list[Step]:
    width = _row_width(job)
    packs, most = job.view.runs * job.run_packs(width), _most_items(job, width)
    if job.view.run % width:
        most = min(most, RAGGED_ELEMENTS // width)
    step = partial(rows_step, job, width=width)
    stage = Stage.IN_REGISTERS if job.demands.sum_reals else Stage.APPLY
    if packs <= WIDE_THREADS * most:
        fewest = _fewest_lanes(packs, width * job.dtype.itemsize)
        team = max(ceil_power_of_two(ceil_div(packs, most)), fewest)
        return [step(stage, items=_items(packs, team), team=team)]
    step = partial(step, items=most)
    apply = step(Stage.APPLY, team=THREADS, parts=ceil_div(packs, THREADS * most))
    if not job.demands.sum_reals:
        return [apply]
    size = packs * job.pack_bytes(width)
    # A block twice the size can spare a cluster, or let the largest one hold more.
    scale = 2 if BLOCK_BYTES < size <= 2 * BLOCK_BYTES or size > MOST_CLUSTER * BLOCK_BYTES else 1
    keeping = partial(step, team=scale * WIDE_THREADS)
    passing = partial(step, team=WIDE_THREADS)
    return (
        _on_chip(job, device, size, keeping, scale * BLOCK_BYTES)
        or _in_cache(job, device, passing, 2, LARGEST_ROW)
        or _streamed(job, device, passing, apply)
    )


def _column_block(
    job: Job, threads: int, line_bytes: int, batches: int, widest: int = 4
) -> Callable[..., Step]:
    """A block that is at least `line_bytes` wide, and only as deep as `batches` each require.

    Each column of a pack takes registers, so packs are narrow unless there is reason not to be.
    """
    view, pitch = job.view, job.view.middle * job.view.run
    width = gcd(pitch, job.widest, widest)
    most = _most_items(job, width)
    lanes = min(line_bytes // (width * job.dtype.itemsize), ceil_power_of_two(pitch // width))
    depth = min(ceil_power_of_two(ceil_div(view.runs, batches * most)), max(threads // lanes, 1))
    items = _items(min(view.runs, most * depth), depth)
    return partial(columns_step, job, width=width, items=items, lanes=threads // depth, depth=depth)


def _columns_on_chip(job: Job, device: Device) -> list[Step]:
    small = _column_block(job, THREADS, LINE_BYTES, 1)(stage=Stage.IN_REGISTERS)
    if small.slices.batches == 1:
        return [small]
    rows, modest = job.view.runs * job.demands.inputs, LARGE_BLOCK_BYTES * 2 // 5
    line_bytes = LINE_BYTES * (2 if rows * LINE_BYTES <= modest else 1)
    size = rows * min(line_bytes, job.view.middle * job.dtype.itemsize)
    threads = THREADS if size <= modest else WIDE_THREADS
    # Only full packs go to shared memory past the L1 cache, which has little room left.
    keeping = _column_block(job, threads, line_bytes, 5, job.widest)
    return _on_chip(job, device, size, keeping, LARGE_BLOCK_BYTES)


def _columns_in_cache(job: Job, device: Device) -> list[Step]:
    """A row must be whole tiles. They take turns, and so had better share no line of the cache."""
    passing = _column_block(job, WIDE_THREADS, LINE_BYTES, 4)
    tile = passing(stage=Stage.PASSING).layout
    assert isinstance(tile, Columns)
    if job.view.middle % (tile.lanes * tile.width):
        return []
    return _in_cache(job, device, passing, 2 * job.demands.inputs, LARGEST_COLUMNS)


def _columns(job: Job, device: Device) -> list[Step]:
    applying = partial(_column_block(job, THREADS, 4 * LINE_BYTES, 2), stage=Stage.APPLY)
    apply = applying(parts=ceil_div(applying().slices.batches, 2))
    if not job.demands.sum_reals:
        return [apply]
    if job.view.run == 1 and (
        read_once := _columns_on_chip(job, device) or _columns_in_cache(job, device)
    ):
        return read_once
    return _streamed(job, device, _column_block(job, WIDE_THREADS, 2 * LINE_BYTES, 4), apply)


def _bands(job: Job, device: Device) -> list[Step]:
    view, run_bytes = job.view, job.view.run * job.dtype.itemsize
    width = gcd(view.middle * view.run, job.widest, floor_power_of_two(view.run))
    band = width // gcd(view.run, width)
    band *= ceil_div(LINE_BYTES, band * run_bytes)
    if band == 1 and run_bytes % SECTOR_BYTES == SECTOR_BYTES // 2:
        band = 2
    lanes = band * view.run // width
    if band == 1 or lanes > WIDE_THREADS:
        return []
    # Threads past the last whole row of lanes are idle.
    threads = next((n for n in BAND_THREADS if n % lanes <= n // 8), BAND_THREADS[0])
    items, size = _most_items(job, width), view.runs * band * run_bytes * job.demands.inputs
    keeping = partial(bands_step, job, width=width, items=items, band=band, threads=threads)
    return _on_chip(job, device, size, keeping, LARGE_BLOCK_BYTES)


def plan(job: Job, device: Device) -> list[Step]:
    """Requires that `outer` or `run` is 1, and `outer` too if `runs` is."""
    view = job.view
    if view.runs == 1:
        return _rows(job, device)
    if view.run == 1:
        return _columns(job, device)
    rows = _rows(job, device)
    if view.runs < FEWEST_ROWS:
        return rows
    # Short runs waste the ends of sectors, which pays only if it saves reading them again.
    run_bytes = view.run * job.dtype.itemsize
    is_kept = job.demands.factor_reals and len(rows) == 1 and rows[0].stage is not Stage.IN_CACHE
    is_short = run_bytes < (LINE_BYTES if is_kept else 4 * LINE_BYTES)
    return _bands(job, device) or (_columns(job, device) if is_short else rows)
