"""What the rules compute with, on plain NumPy and CuPy arrays alike.

Every result is a new array in its operands' layout. On a GPU it comes from our own kernels.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.arithmetic import cuda, reference
from cupy_kernels._core import arrays
from cupy_kernels._core.call import check_same_place, check_size
from cupy_kernels._runtime import extent
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import Form
from cupy_kernels._runtime.replay import replayed
from cupy_kernels._types import FLOAT32, Array, DType, Shape

NUMBERS = frozenset({float, complex})
_ON_HOST = NUMBERS | {np.ndarray}
_LARGE = 2**20


def check_places(function: str, given: Sequence[Array]) -> None:
    first, *others = map(arrays.place_of, given)
    for place in others:
        check_same_place(f"{function}: one operand", place, "another", first)


def aligned(array: Array) -> Array:
    return array if extent.is_aligned(array) else arrays.copy(array)


def layout_among(given: Sequence[Array], shape: Shape) -> Form | None:
    """The first array that spans the most of `shape` in memory sets the result's layout."""

    def spanned(array: Array) -> int:
        return prod(n for n, stride in zip(array.shape, array.strides, strict=True) if stride)

    like = max(given, key=spanned)
    return Form(like.shape, like.strides, like.dtype) if like.ndim == len(shape) else None


def _coalesced(array: Array, out: Array) -> Array:
    """A large array whose fastest axis is not the result's goes through a tiled transpose first."""
    is_whole = array.shape == out.shape and array.size >= _LARGE and all(array.strides)
    if is_whole and dense.fastest_axis(array) != dense.fastest_axis(out):
        return dense.read(array, dense.order_of(out))
    return array


def _launch(
    name: str,
    slope: int | None,
    kinds: tuple[type, ...],
    out: Array,
    given: Sequence[Array],
    reals: Sequence[float],
) -> None:
    """`kinds` are the operands' types, which say where the arrays and the numbers belong."""
    remaining, parts = iter(given), iter(reals)
    operands = [None if k in NUMBERS else _coalesced(aligned(next(remaining)), out) for k in kinds]
    pairs = [(next(parts), next(parts)) if kind in NUMBERS else (0, 0) for kind in kinds]
    numbers = cuda.Numbers(*zip(*pairs, *[(0, 0)] * (cuda.OPERANDS - len(kinds)), strict=True))
    cuda.evaluate(name, slope, out, operands, numbers, is_complex=complex in kinds)


def _evaluate_on_gpu(
    name: str,
    slope: int | None,
    dtype: DType,
    like: Form | None,
    kinds: tuple[type, ...],
    given: Sequence[Array],
    reals: Sequence[float],
) -> list[Array]:
    check_places(name, given)
    shape = np.broadcast_shapes(*(array.shape for array in given))
    check_size(name, "the result", shape)
    like = like if like and like.shape == shape else layout_among(given, shape)
    _launch(name, slope, kinds, out := empty(given[0], shape, dtype, like), given, reals)
    return [out]


def evaluate(
    name: str,
    dtype: DType,
    operands: Sequence[Any],
    slope: int | None = None,
    like: Form | None = None,
) -> Array:
    """One of the FORMULAS, of arrays and Python numbers.

    With a `slope`, it is the gradient of that operand, and a fourth one is dy.
    """
    if _ON_HOST.issuperset(kinds := tuple(map(type, operands))):
        return reference.evaluate(name, slope, dtype, operands)
    given: tuple[Array, ...] = ()
    reals: tuple[float, ...] = ()
    for operand in operands:
        if type(operand) in NUMBERS:
            reals += operand.real, operand.imag
        else:
            given += (operand,)
    if np.ndarray in kinds:
        check_places(name, given)
    return replayed(_evaluate_on_gpu, (name, slope, dtype, like, kinds), given, reals)[0]


def _assign_on_gpu(adds: bool, given: Sequence[Array], reals: Sequence[float]) -> list[Array]:
    check_places("concatenate", given)
    dest, source = given[0], given[-1]
    if reals:
        _launch("copy", None, (float,), dest, (), reals)
    elif source.dtype == dest.dtype and dest.dtype.kind != "c" and not adds:
        dense.copy(source, dest)
    else:
        operands = (source, dest)[: 1 + adds]
        _launch("add" if adds else "copy", None, tuple(map(type, operands)), dest, operands, ())
    return [dest]


def assign(dest: Array, source: Array | float, *, adds: bool = False) -> None:
    """`source` broadcasts, and is converted. A real `dest` takes its real part."""
    if type(source) is not float and type(source) is not type(dest):
        check_places("concatenate", (dest, source))
    if type(dest) is np.ndarray:
        name, operands = ("add", (source, dest)) if adds else ("copy", (source,))
        dest[...] = reference.evaluate(name, None, dest.dtype, operands)
    elif type(source) is float:
        replayed(_assign_on_gpu, (False,), (dest,), (source, 0.0))
    else:
        replayed(_assign_on_gpu, (adds,), (dest, source))


def empty(beside: Array, shape: Shape, dtype: DType, like: Form | None = None) -> Array:
    device = arrays.place_of(beside)
    return arrays.run_on(device, lambda: arrays.empty(device, shape, dtype, like))


def full(beside: Array, shape: Shape, dtype: DType, value: float) -> Array:
    assign(result := empty(beside, shape, dtype), value)
    return result


def converted(x: Array, dtype: DType) -> Array:
    """`x` itself, if it has that dtype."""
    return x if x.dtype == dtype else evaluate("copy", dtype, (x,))


def widened(dtype: DType) -> DType:
    return FLOAT32 if dtype.itemsize == 2 else dtype


def broadcast(x: Array, shape: Shape) -> Array:
    if type(x) is np.ndarray:
        return np.broadcast_to(x, shape)
    strides = [step if size > 1 else 0 for size, step in zip(x.shape, x.strides, strict=True)]
    return device_of(x).cupy.ndarray(
        shape, x.dtype, x.data, (0,) * (len(shape) - x.ndim) + (*strides,)
    )


@lru_cache(maxsize=1024)
def _is_view(shape: Shape, strides: tuple[int, ...], new: Shape) -> bool:
    try:
        np.lib.stride_tricks.as_strided(np.empty(1, bool), shape, strides).reshape(new, copy=False)
    except ValueError:
        return False
    return True


def in_c_order(x: Array) -> Array:
    """For a GPU array. CuPy's own copy would be slow."""
    if x.flags.c_contiguous:
        return x
    assign(result := empty(x, x.shape, x.dtype), x)
    return result


def reshaped(x: Array, shape: Shape) -> Array:
    """A view if there is one."""
    is_view = type(x) is np.ndarray or x.flags.c_contiguous or _is_view(x.shape, x.strides, shape)
    return (x if is_view else in_c_order(x)).reshape(shape)
