"""From arrays of any strides to launches. Values are given at each call."""

from functools import lru_cache
from math import prod
from typing import NamedTuple, TypeAlias

from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._blocks.elementwise.iteration import Operand, pieces
from cupy_kernels._runtime.device import Device, device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._runtime.launch import Launch
from cupy_kernels._runtime.signature import TemplateValue
from cupy_kernels._types import Array, Shape

THREADS = 128
# Enough bytes in flight for each thread to keep the memory system busy.
BYTES_IN_FLIGHT = 32

# Shape, strides in bytes, the address's distance past a vector's alignment, and the item size.
_Form: TypeAlias = tuple[Shape, tuple[int, ...], int, int]


class ElementwiseKernel(NamedTuple):
    """Its first pointers are its operands, of which the first `outputs` are written.

    Its template takes these values, and kWidth, kUnroll, kRank and kContiguous. With two `parts`,
    the arrays hold complex numbers as pairs along their last axis. With `counts`, the iteration has
    one more operand, whose offset is an element's index in C order.
    """

    file: str
    name: str
    template: tuple[tuple[str, TemplateValue], ...]
    outputs: int = 1
    parts: int = 1
    counts: bool = False

    def run(
        self,
        operands: tuple[Array | None, ...],
        *pointers: Array | None,
        first_index: int | None = None,
        **values: object,
    ) -> None:
        """Inputs broadcast to the outputs, and None is unused. The count starts at `first_index`,
        which is None if the kernel has no use for it.
        """
        leader: Array = operands[0]
        if leader.size:
            forms = tuple(map(_form, operands))
            for launch in _launches(device_of(leader), self, forms, first_index):
                launch(*operands, *pointers, **values)


def _form(array: Array | None) -> _Form | None:
    if array is None:
        return None
    return array.shape, array.strides, array.data.ptr % PACK_BYTES, array.itemsize


def _operand(form: _Form, rank: int, parts: int) -> Operand:
    """An array that is broadcast to `rank` axes."""
    shape, byte_strides, misalignment, itemsize = form
    strides = [0] * (rank - len(shape))
    for size, step in zip(shape, byte_strides, strict=True):
        strides.append(step // itemsize if size > 1 else 0)
    imag_offset = strides.pop() if parts == 2 else 1
    return Operand(tuple(strides), imag_offset, misalignment // itemsize)


def _repeats_in_vectors(form: _Form, leader: _Form, parts: int) -> bool:
    """Whether it is broadcast along the fastest axis, so that its type need not limit a vector."""
    shape, strides = leader[:2]
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    if parts > 1 or not axes:
        return False
    fastest = min(axes, key=lambda axis: abs(strides[axis]))
    return shape[fastest] % PACK_BYTES == 0 and not _operand(form, len(shape), 1).strides[fastest]


@lru_cache(maxsize=512)
def _instance(kernel: ElementwiseKernel, width: int, unroll: int, rank: int, bits: int) -> Kernel:
    shape = {"kWidth": width, "kUnroll": unroll, "kRank": rank, "kContiguous": bits}
    template = dict(kernel.template) | shape
    # Unfused, a view gives the same bits as its contiguous copy, which runs another instance.
    return Kernel(kernel.file, kernel.name, THREADS, 1, fuses=False, cluster=1, **template)


@lru_cache(maxsize=32)
def _launches(
    device: Device, kernel: ElementwiseKernel, forms: tuple[_Form, ...], first_index: int | None
) -> list[Launch]:
    shape, parts = forms[0][0], kernel.parts
    leader = _operand(forms[0], len(shape), parts)
    # An unused operand follows the first, so that it never stands in the way of a vector.
    operands = [leader if f in (None, forms[0]) else _operand(f, len(shape), parts) for f in forms]
    if first_index is not None:
        c_order = tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))
        operands.append(Operand(c_order, start=first_index))
    elif kernel.counts:
        operands.append(leader)
    sizes = [parts * f[3] for f in forms if f and not _repeats_in_vectors(f, forms[0], parts)]
    read_bytes, launches = sum(sizes[kernel.outputs :]) or sizes[0], []
    shape, widest = shape[:-1] if parts == 2 else shape, PACK_BYTES // max(sizes)
    for iteration, width, rank, bits in pieces(shape, operands, kernel.outputs, parts, widest):
        unroll = min(4, max(1, BYTES_IN_FLIGHT // (width * read_bytes)))
        blocks = max(1, ceil_div(iteration.elements // width, THREADS * unroll))
        instance = _instance(kernel, width, unroll, rank, bits)
        launches.append(instance.bind_some(device, blocks, THREADS, 0, iteration=iteration))
    return launches
