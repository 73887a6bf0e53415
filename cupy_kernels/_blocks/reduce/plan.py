"""Choosing a reduction's launches. This is a pure function of the problem and the device."""

from collections.abc import Callable
from functools import partial
from math import ceil, gcd, prod

from cupy_kernels._blocks.divisor import ceil_div, ceil_power_of_two, floor_power_of_two
from cupy_kernels._blocks.reduce.config import (
    SUM_ONLY,
    THREADS,
    ColumnMap,
    ReduceConfig,
    ReduceMode,
    ReduceProblem,
    band_config,
    column_config,
    combine_config,
    row_config,
)
from cupy_kernels._runtime.device import Device

WIDE_THREADS = 256
BAND_THREADS = (256, 320, 416)
# What a thread loads before it computes. Any more would cost registers, and so occupancy.
FRAGMENT_BYTES = 64
# Masks take registers too.
RAGGED_ELEMENTS = 16
# Packs in a fragment. Each count is a kernel to compile, so there are few.
ITEM_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16)
# Shared memory that leaves room on the SM for other blocks, whose loads overlap this one's compute.
BLOCK_BYTES = 2**16
# For columns and bands, whose block reduction costs more and so should cover more data.
LARGE_BLOCK_BYTES = 104 * 2**10
MAX_CLUSTER_BLOCKS = 8
# A longer chain of additions would lose accuracy.
MAX_TILES_PER_SPLIT = 64
# With shorter columns, a thread of a ColumnMap has too little to do.
MIN_COLUMN_LENGTH = 16
LINE_BYTES = 128
SECTOR_BYTES = 32
# The rest is for the mode L2_RESIDENT. Sizes are multiples of the L2 cache's size.
# The second read of a smaller array mostly hits the cache in any case.
MIN_L2_MULTIPLE = 1.5
# Columns take longer to combine, and so need more groups of lookahead.
MAX_ROW_GROUP, MAX_COLUMN_GROUP = 1 / 4, 1 / 12
# The reduce pass leads by this much, or by a group and a margin. Less stalls, and more misses.
LOOKAHEAD, LOOKAHEAD_MARGIN = 2 / 9, 1 / 16
# With less, the data of the resident blocks alone would fill the cache.
MIN_L2_BYTES_PER_SM = 2**18


def _max_items(problem: ReduceProblem, width: int) -> int:
    # An element that is loaded on its own takes a whole register.
    item_bytes = max(problem.pack_bytes(width), 4 * problem.traits.inputs)
    return min(max(FRAGMENT_BYTES // item_bytes, 1), ITEM_COUNTS[-1])


def _items(packs: int, threads: int) -> int:
    return next(count for count in ITEM_COUNTS if count * threads >= packs)


def _on_chip(
    problem: ReduceProblem,
    device: Device,
    size: int,
    config: Callable[..., ReduceConfig],
    block_bytes: int,
) -> list[ReduceConfig]:
    """Keep `size` bytes in one block or one cluster, if they fit."""
    if not problem.traits.coefficient_reals:
        return []
    splits = min(ceil_power_of_two(ceil_div(size, block_bytes)), MAX_CLUSTER_BLOCKS)
    if splits > 1 and device.has_clusters:
        choice = config(mode=ReduceMode.IN_CLUSTER, splits=splits)
    else:
        choice = config(mode=ReduceMode.IN_SHARED)
    return [choice] if choice.shared_bytes <= device.shared_bytes // 2 else []


def _l2_resident(
    problem: ReduceProblem,
    device: Device,
    config: Callable[..., ReduceConfig],
    tiles: int,
    largest: float,
) -> list[ReduceConfig]:
    """Both passes in one launch, so close together that DRAM is read only once."""
    cache, size = device.l2_bytes, problem.pack_bytes(prod(problem.shape))
    is_roomy = cache >= MIN_L2_BYTES_PER_SM * device.sm_count
    if not (problem.traits.coefficient_reals and is_roomy and size >= MIN_L2_MULTIPLE * cache):
        return []
    splits = ceil_div(config(mode=ReduceMode.SINGLE_PASS).params.tiles, tiles)
    choice = config(mode=ReduceMode.L2_RESIDENT, splits=splits)
    groups = choice.params.groups.value
    group = size / groups
    if group > largest * cache:
        return []
    ahead = max(LOOKAHEAD * cache, group + LOOKAHEAD_MARGIN * cache) / group
    return [
        choice._replace(params=choice.params._replace(lookahead=ceil(min(ahead, groups) * splits)))
    ]


def _split(
    problem: ReduceProblem, device: Device, config: Callable[..., ReduceConfig], apply: ReduceConfig
) -> list[ReduceConfig]:
    """Reduce in enough splits to fill the device, combine those, and read again to apply."""
    whole = config(mode=ReduceMode.SINGLE_PASS)
    total_tiles, wanted = whole.params.tiles, 32 * device.sm_count
    if isinstance(whole.thread_map, ColumnMap) and whole.blocks <= device.sm_count:
        # Each split writes a state for every column, so stop at one wave of blocks. Occupancy is
        # lower where the states take many registers beside the loads.
        is_heavy = (
            whole.thread_map.width > 1 and problem.traits.state_reals > 2 * problem.traits.inputs
        )
        wanted = (2 if is_heavy else 4) * device.sm_count
    splits = max(
        min(wanted // whole.blocks, total_tiles // 4), ceil_div(total_tiles, MAX_TILES_PER_SPLIT)
    )
    reducing = config(mode=ReduceMode.PARTIAL, splits=splits)
    each = reducing.partials // problem.shape.slices
    if each == 1 and not problem.traits.coefficient_reals:
        return [whole]
    threads_per_slice = WIDE_THREADS if each > 128 else 32 if each > 4 else 1
    configs = [reducing, combine_config(problem, reducing, threads_per_slice)]
    return [*configs, apply] if problem.traits.coefficient_reals else configs


def _row_width(problem: ReduceProblem) -> int:
    """The pack width. Masked packs pay only if much wider than those that divide a run.

    The packs at a run's ends are stored element by element, so a kernel that writes needs longer
    runs.
    """
    even, only_sums = gcd(problem.shape.run, problem.max_width), problem.traits == SUM_ONLY
    fewest_packs = 3 if only_sums else 24
    return (
        problem.max_width
        if 4 * even <= problem.max_width <= problem.shape.run // fewest_packs
        else even
    )


def _min_lanes(packs: int, pack_bytes: int) -> int:
    """A slice's lanes should fill a pair of sectors, as long as that leaves each some work."""
    lanes = min(2 * SECTOR_BYTES // pack_bytes, packs * pack_bytes // 24)
    return max(floor_power_of_two(max(lanes, 1)), 4 if packs >= 8 else min(packs, 2))


def _rows(problem: ReduceProblem, device: Device) -> list[ReduceConfig]:
    width = _row_width(problem)
    packs, most = problem.shape.runs * problem.run_packs(width), _max_items(problem, width)
    if problem.shape.run % width:
        most = min(most, RAGGED_ELEMENTS // width)
    config = partial(row_config, problem, width=width)
    mode = ReduceMode.IN_REGISTERS if problem.traits.state_reals else ReduceMode.APPLY
    if packs <= WIDE_THREADS * most:
        fewest = _min_lanes(packs, width * problem.dtype.itemsize)
        threads_per_slice = max(ceil_power_of_two(ceil_div(packs, most)), fewest)
        return [
            config(
                mode, items=_items(packs, threads_per_slice), threads_per_slice=threads_per_slice
            )
        ]
    config = partial(config, items=most)
    apply = config(
        ReduceMode.APPLY, threads_per_slice=THREADS, splits=ceil_div(packs, THREADS * most)
    )
    if not problem.traits.state_reals:
        return [apply]
    size = packs * problem.pack_bytes(width)
    # A block twice the size can spare a cluster, or let the largest one hold more.
    scale = (
        2 if BLOCK_BYTES < size <= 2 * BLOCK_BYTES or size > MAX_CLUSTER_BLOCKS * BLOCK_BYTES else 1
    )
    on_chip = partial(config, threads_per_slice=scale * WIDE_THREADS)
    looping = partial(config, threads_per_slice=WIDE_THREADS)
    return (
        _on_chip(problem, device, size, on_chip, scale * BLOCK_BYTES)
        or _l2_resident(problem, device, looping, 2, MAX_ROW_GROUP)
        or _split(problem, device, looping, apply)
    )


def _column_block(
    problem: ReduceProblem, threads: int, line_bytes: int, tiles: int, max_width: int = 4
) -> Callable[..., ReduceConfig]:
    """A block at least `line_bytes` wide, and just high enough to cover a column in `tiles`.

    Each column of a pack takes registers for its state, so packs are narrow by default.
    """
    shape, pitch = problem.shape, problem.shape.middle * problem.shape.run
    width = gcd(pitch, problem.max_width, max_width)
    most = _max_items(problem, width)
    lanes = min(line_bytes // (width * problem.dtype.itemsize), ceil_power_of_two(pitch // width))
    thread_rows = min(
        ceil_power_of_two(ceil_div(shape.runs, tiles * most)), max(threads // lanes, 1)
    )
    items = _items(min(shape.runs, most * thread_rows), thread_rows)
    return partial(
        column_config,
        problem,
        width=width,
        items=items,
        lanes=threads // thread_rows,
        thread_rows=thread_rows,
    )


def _columns_on_chip(problem: ReduceProblem, device: Device) -> list[ReduceConfig]:
    small = _column_block(problem, THREADS, LINE_BYTES, 1)(mode=ReduceMode.IN_REGISTERS)
    if small.params.tiles == 1:
        return [small]
    rows, modest = problem.shape.runs * problem.traits.inputs, LARGE_BLOCK_BYTES * 2 // 5
    line_bytes = LINE_BYTES * (2 if rows * LINE_BYTES <= modest else 1)
    size = rows * min(line_bytes, problem.shape.middle * problem.dtype.itemsize)
    threads = THREADS if size <= modest else WIDE_THREADS
    # Only 16-byte cp.async bypasses the L1 cache, of which shared memory leaves little.
    on_chip = _column_block(problem, threads, line_bytes, 5, problem.max_width)
    return _on_chip(problem, device, size, on_chip, LARGE_BLOCK_BYTES)


def _columns_l2_resident(problem: ReduceProblem, device: Device) -> list[ReduceConfig]:
    """A row must be whole groups. They run at different times, so should share no cache line."""
    looping = _column_block(problem, WIDE_THREADS, LINE_BYTES, 4)
    group = looping(mode=ReduceMode.SINGLE_PASS).thread_map
    assert isinstance(group, ColumnMap)
    if problem.shape.middle % (group.lanes * group.width):
        return []
    return _l2_resident(problem, device, looping, 2 * problem.traits.inputs, MAX_COLUMN_GROUP)


def _columns(problem: ReduceProblem, device: Device) -> list[ReduceConfig]:
    applying = partial(_column_block(problem, THREADS, 4 * LINE_BYTES, 2), mode=ReduceMode.APPLY)
    apply = applying(splits=ceil_div(applying().params.tiles, 2))
    if not problem.traits.state_reals:
        return [apply]
    if problem.shape.run == 1 and (
        read_once := _columns_on_chip(problem, device) or _columns_l2_resident(problem, device)
    ):
        return read_once
    return _split(problem, device, _column_block(problem, WIDE_THREADS, 2 * LINE_BYTES, 4), apply)


def _bands(problem: ReduceProblem, device: Device) -> list[ReduceConfig]:
    shape, run_bytes = problem.shape, problem.shape.run * problem.dtype.itemsize
    width = gcd(shape.middle * shape.run, problem.max_width, floor_power_of_two(shape.run))
    band = width // gcd(shape.run, width)
    band *= ceil_div(LINE_BYTES, band * run_bytes)
    if band == 1 and run_bytes % SECTOR_BYTES == SECTOR_BYTES // 2:
        band = 2
    lanes = band * shape.run // width
    if band == 1 or lanes > WIDE_THREADS:
        return []
    # Threads past the last whole row of lanes are idle.
    threads = next((n for n in BAND_THREADS if n % lanes <= n // 8), BAND_THREADS[0])
    items, size = _max_items(problem, width), shape.runs * band * run_bytes * problem.traits.inputs
    on_chip = partial(band_config, problem, width=width, items=items, band=band, threads=threads)
    return _on_chip(problem, device, size, on_chip, LARGE_BLOCK_BYTES)


def plan(problem: ReduceProblem, device: Device) -> list[ReduceConfig]:
    """Requires that `outer` or `run` is 1, and `outer` too if `runs` is."""
    shape = problem.shape
    if shape.runs == 1:
        return _rows(problem, device)
    if shape.run == 1:
        return _columns(problem, device)
    rows = _rows(problem, device)
    if shape.runs < MIN_COLUMN_LENGTH:
        return rows
    # A RowMap wastes the ends of short runs' sectors, which pays only if it saves the second read.
    run_bytes = shape.run * problem.dtype.itemsize
    is_on_chip = (
        problem.traits.coefficient_reals
        and len(rows) == 1
        and rows[0].mode is not ReduceMode.L2_RESIDENT
    )
    is_short = run_bytes < (LINE_BYTES if is_on_chip else 4 * LINE_BYTES)
    return _bands(problem, device) or (_columns(problem, device) if is_short else rows)
