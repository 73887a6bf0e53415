"""Where a step's gradients should lie on a GPU, so that the steps before it need no copy."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from cupy_kernels._autodiff import compute
from cupy_kernels._blocks.divisor import round_up
from cupy_kernels._blocks.gemm.packing import gains_from_padding
from cupy_kernels._blocks.layout import merged_modes
from cupy_kernels._runtime.device import is_device_array
from cupy_kernels._runtime.extent import LINE_BYTES, Form
from cupy_kernels._types import Array, Shape


def with_padded_rows(x: Array) -> Array | None:
    """A gradient for `x` that TMA can load, if the rows of `x` itself are ragged."""
    if not (is_device_array(x) and gains_from_padding(x)):
        return None
    *rows, cols = x.shape
    return compute.empty(x, (*rows, round_up(cols, LINE_BYTES // x.itemsize)), x.dtype)[..., :cols]


@lru_cache(maxsize=256)
def _as_columns(shape: Shape, strides: Shape, itemsize: int) -> tuple[int, int, int] | None:
    """An array as some columns of a matrix of bytes: its rows, their pitch and its own width."""
    slowest_first = sorted(zip(strides, shape, strict=True), reverse=True)
    steps, sizes = zip(*slowest_first, (1, itemsize), strict=True)
    match merged_modes(sizes, steps):
        case [(rows, pitch), (width, 1)]:
            return rows, pitch, width
    return None


def side_by_side(inputs: Mapping[str, Array]) -> dict[str, Array] | None:
    """Gradients in one new array, if the inputs are all the columns of one, such as q, k and v."""
    first, *_ = given = sorted(inputs.values(), key=lambda x: x.data.ptr)
    blocks = [_as_columns(x.shape, x.strides, x.itemsize) for x in given]
    if None in blocks:
        return None
    rows, pitches, widths = zip(*blocks, strict=True)
    *starts, pitch = accumulate(widths, initial=0)
    is_matrix = len(set(rows)) == 1 and set(pitches) == {pitch}
    if not is_matrix or starts != [x.data.ptr - first.data.ptr for x in given]:
        return None
    memory = compute.empty(first, (rows[0] * pitch // first.itemsize,), first.dtype).data
    return {
        name: type(x)(x.shape, x.dtype, memory + (x.data.ptr - first.data.ptr), x.strides)
        for name, x in inputs.items()
    }


def whole_of(parts: Sequence[tuple[Any, Array]], form: Form) -> Array | None:
    """The array of that form, if the parts that tile it already lie at their places in one."""
    if not is_device_array(first := parts[0][1]):
        return None
    model = np.lib.stride_tricks.as_strided(np.empty(1, bool), form.shape, form.strides)
    starts = set()
    for place, dy in parts:
        view = model[*place, ...]
        axes = zip(dy.shape, dy.strides, view.strides, strict=True)
        if dy.dtype != form.dtype or any(size > 1 and a != b for size, a, b in axes):
            return None
        starts.add((dy.data.mem.ptr, dy.data.ptr - (view.ctypes.data - model.ctypes.data)))
    (_, start), *others = starts
    if others:
        return None
    return type(first)(form.shape, form.dtype, first.data + (start - first.data.ptr), form.strides)
