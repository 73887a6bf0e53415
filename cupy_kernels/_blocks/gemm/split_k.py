"""Split-K: how many slices to consider, their workspace, and the reduction that adds them up."""

from dataclasses import replace

from cupy_kernels._blocks.divisor import ceil_div, evened
from cupy_kernels._blocks.gemm.epilogue import Epilogue
from cupy_kernels._blocks.gemm.matrices import Matrices, PackOrder
from cupy_kernels._blocks.gemm.problem import GemmProblem, TileShape
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.fusion import PendingLaunch, launch
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import compute_dtype

# Rounding errors grow with the K of one accumulator, and tensor cores always truncate.
MAX_SLICE_K = 16384
# The workspace may take this many times the bytes of A, B and D, and always this many bytes.
WORKSPACE_RATIO = 2
SMALL_WORKSPACE = 2**23
# The reduction's fixed time and its time for each partial sum: microseconds, fitted to an H100.
REDUCTION_TIME = 3.2
PARTIAL_SUM_TIME = 1.3e-6
THREADS = 128
# See PackOrder.
ROW_LANES = 4
# For each SM: the most packs that get a block each, and else the most threads that share packs.
BLOCK_PACKS_PER_SM = 8
LANES_PER_SM = 4096


def max_slices(operand_bytes: int, slice_bytes: int) -> int:
    """As many as the workspace has room for."""
    return max(1, max(WORKSPACE_RATIO * operand_bytes, SMALL_WORKSPACE) // slice_bytes)


def slice_counts(problem: GemmProblem, tile: TileShape, sm_count: int) -> list[int]:
    """The fewest that accuracy allows, and larger counts that fill whole waves."""
    k = max(k for _, k in problem.subproblems)
    k_tiles, tiles = ceil_div(k, tile.k), sum(problem.tile_counts(tile))
    fewest = min(ceil_div(k, MAX_SLICE_K), problem.max_slices)
    first_wave = ceil_div(fewest * tiles, sm_count)
    filling = (sm_count * (first_wave + n) // tiles for n in range(8))
    counts = {fewest, *(min(max(count, fewest), problem.max_slices, k_tiles) for count in filling)}
    # No slice of the longest subproblem is left empty.
    return sorted({evened(k_tiles, count) for count in counts})


def reduction_time(problem: GemmProblem, slices: int) -> float:
    if slices == 1 and not problem.needs_reduction:
        return 0
    results = sum(m for m, _ in problem.subproblems) * problem.n * problem.batch
    return REDUCTION_TIME + results * (slices + 1) * PARTIAL_SUM_TIME


def empty_workspace(out: Matrices, slices: int) -> Matrices:
    """For partial sums of `out`, in the compute type. Its array has one row for each slice."""
    return out.empty_packed(compute_dtype(out.array.dtype), slices)


def _lanes_per_pack(slices: int, packs: int, sm_count: int) -> int:
    """Lanes share a pack's slices while there are too few packs to fill the device."""
    if slices >= 2 * THREADS and packs <= BLOCK_PACKS_PER_SM * sm_count:
        return THREADS
    return next((n for n in (16, 4) if slices >= 2 * n and packs * n <= LANES_PER_SM * sm_count), 1)


def reduction(
    workspace: Matrices | None, out: Matrices, epilogue: Epilogue, bias_batch_stride: int = 0
) -> PendingLaunch:
    """out = the epilogue of the sum of the slices. No workspace means no slices.

    The bias may differ along the inner batch axis.
    """
    bias_strides = 0, bias_batch_stride, int(epilogue.bias_for_m), int(not epilogue.bias_for_m)
    device, dtype = device_of(out.array), out.array.dtype
    partials = None if workspace is None else workspace.array
    slices, slice_size = (0, 0) if partials is None else partials.shape
    order = PackOrder(out, PACK_BYTES // compute_dtype(dtype).itemsize, ROW_LANES)
    lanes = _lanes_per_pack(slices, order.threads, device.sm_count)
    kernel = Kernel(
        "common/gemm/split_k_reduce.cu",
        "split_k_reduce",
        THREADS,
        **epilogue.template(dtype, dtype),
        Fused=replace(epilogue.fusions, bias_for_m=False),
        Term=compute_dtype(dtype) if partials is None else partials.dtype,
        Index=order.index_type,
        kLanes=lanes,
        kVectorStore=out.has_packs(order.width),
    )
    values = epilogue.values | {
        "map": order.pack_map((0,) * 4 if workspace is None else workspace.strides),
        "bias_strides": order.offsets(bias_strides),
        "bias_col_stride": bias_strides[3],
        "slices": slices,
        "slice_size": slice_size,
    }
    blocks = ceil_div(order.threads * lanes, THREADS)
    arrays = partials, out.array, *epilogue.arrays
    return PendingLaunch(kernel, blocks, lanes // 32 * PACK_BYTES, arrays, values)


def reduce(
    workspace: Matrices | None, out: Matrices, epilogue: Epilogue, bias_batch_stride: int = 0
) -> None:
    launch(device_of(out.array), reduction(workspace, out, epilogue, bias_batch_stride))
