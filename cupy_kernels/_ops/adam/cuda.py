"""AdamW on the GPU."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain
from math import gcd
from operator import attrgetter
from typing import NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._blocks.pairs import as_pairs
from cupy_kernels._ops.adam.problem import AdamOptions, Tensor, Work
from cupy_kernels._runtime import keep_alive
from cupy_kernels._runtime.device import Device, device_of, is_device_array
from cupy_kernels._runtime.extent import PACK_BYTES, is_aligned
from cupy_kernels._runtime.kernel import MAX_BLOCKS, Kernel
from cupy_kernels._runtime.launch import Launch
from cupy_kernels._types import FLOAT64, Array, DType

_FILE = "adam/adam.cu"
THREADS, BEGIN_THREADS = 256, 1024
# As many as fit the 4 KB of a kernel's parameters.
TENSORS = 90
# A block's elements, in the sum of squares and in the update.
SUM_CHUNK, UPDATE_CHUNK = 8192, 2048
_WARP_SUMS_BYTES = 32 * FLOAT64.itemsize
_SCALARS = 5
_address = attrgetter("data.ptr")


class TensorList(NamedTuple):
    param: Sequence[int]
    grad: Sequence[int]
    exp_avg: Sequence[int]
    exp_avg_sq: Sequence[int]
    size: Sequence[int]
    first_block: Sequence[int]


class _Batch(NamedTuple):
    """Up to TENSORS tensors of the same dtypes. `columns` are their addresses and sizes."""

    param: DType
    grad: DType
    columns: list[tuple[int, ...]]

    def listed(self, chunk: int) -> tuple[int, TensorList]:
        """With the number of blocks."""
        *starts, blocks = accumulate(
            [ceil_div(size, chunk) for size in self.columns[-1]], initial=0
        )
        unused = TENSORS - len(starts)
        columns = [column + (0,) * unused for column in self.columns]
        return blocks, TensorList._make([*columns, starts + [MAX_BLOCKS] * unused])


def _staged(tensor: Tensor) -> Tensor:
    """With dense copies of the arrays that need one."""
    if all(map(is_aligned, tensor)) and tensor.is_dense():
        return tensor
    order = dense.order_of(tensor.param)
    return Tensor._make(dense.read_aligned(array, order) for array in tensor)


def _batches(tensors: Sequence[Tensor]) -> Iterator[_Batch]:
    groups: dict[tuple[DType, DType], list[tuple[int, ...]]] = defaultdict(list)
    for tensor in tensors:
        p, g, m, v = map(as_pairs, tensor) if tensor.param.dtype.kind == "c" else tensor
        groups[p.dtype, g.dtype].append((p.data.ptr, g.data.ptr, m.data.ptr, v.data.ptr, p.size))
    for dtypes, rows in groups.items():
        for first in range(0, len(rows), TENSORS):
            yield _Batch(*dtypes, list(zip(*rows[first : first + TENSORS], strict=True)))


@lru_cache(maxsize=256)
def _launch(
    device: Device, name: str, blocks: int, threads: int, **template: DType | int
) -> Launch:
    # Without FMA contraction, the vectorized and the scalar path round alike.
    kernel = Kernel(_FILE, name, threads, 1, fuses=False, cluster=1, **template)
    return kernel.bind_some(device, blocks, threads, _WARP_SUMS_BYTES)


def step(options: AdamOptions, work: Work, count: Array, norm: Array) -> None:
    device, tensors = device_of(count), work.tensors
    is_ready = work.is_dense and gcd(*map(_address, chain(*tensors))) % PACK_BYTES == 0
    staged = tensors if is_ready else list(map(_staged, tensors))
    if keep_alive.keepers:
        keep_alive.note(array for tensor in staged for array in tensor)
    lr = options.lr if is_device_array(options.lr) else None
    options = options if lr is None else options._replace(lr=0)

    # Everything is compiled and allocated before anything changes.
    sums, updates, total = [], [], 0
    for batch in _batches(staged):
        common = {"Grad": batch.grad, "kTensors": TENSORS}
        blocks, listed = batch.listed(SUM_CHUNK)
        launch = _launch(device, "adam_sum_squares", blocks, THREADS, kChunk=SUM_CHUNK, **common)
        sums.append((launch, total, listed))
        total += blocks
        blocks, listed = batch.listed(UPDATE_CHUNK)
        common |= {"Param": batch.param, "kChunk": UPDATE_CHUNK}
        updates.append((_launch(device, "adam_update", blocks, THREADS, **common), listed))
    begin = _launch(device, "adam_begin_step", 1, BEGIN_THREADS, Real=norm.dtype)
    block_sums, scalars = (device.empty((size,), FLOAT64) for size in (total, _SCALARS))

    for launch, first, listed in sums:
        launch(block_sums[first:], list=listed)
    begin(block_sums, lr, count, norm, scalars, options=options, blocks=total)
    for launch, listed in reversed(updates):
        launch(scalars, list=listed, options=options)
    for tensor, copies in () if is_ready else zip(tensors, staged, strict=True):
        for name in "param", "exp_avg", "exp_avg_sq":
            if getattr(copies, name) is not getattr(tensor, name):
                dense.copy(getattr(copies, name), getattr(tensor, name))
