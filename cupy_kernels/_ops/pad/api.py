"""`pad`, whose backends are the shared ones of `_blocks/boundary/`."""

import cmath
from collections.abc import Mapping, Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from cupy_kernels._blocks.boundary import cuda, reference
from cupy_kernels._blocks.boundary.problem import Extension, Widths
from cupy_kernels._core import checks
from cupy_kernels._core.boundaries import boundary_mode, check_extensible
from cupy_kernels._core.call import Call
from cupy_kernels._core.chunks import Axes, except_along
from cupy_kernels._core.functions import gradient_of, run, runs
from cupy_kernels._core.operator import Operator
from cupy_kernels._core.window import MOST_CELLS, Sizes, padding_pairs
from cupy_kernels._types import Array, DType, Shape

PadWidths: TypeAlias = SupportsIndex | Sequence[Sizes]


def _widths(function: str, padding: Any, shape: Shape) -> Widths:
    if isinstance(padding, tuple | list):
        if (count := len(padding)) > len(shape):
            raise ValueError(
                f"{function}: padding has {count} entries, one for each of the last axes, "
                f"but x has shape {shape}. A (low, high) pair for one axis is [(low, high)]"
            )
    elif not checks.is_int(padding):
        raise TypeError(
            f"{function}: padding must be an int, or an int or a (low, high) pair for each of "
            f"the last axes, not {padding!r}"
        )
    elif (count := len(shape) - 2) < 1:
        raise ValueError(
            f"{function}: an int pads the axes after N and C, but x has shape {shape}: "
            f"pass one for each axis, as in {[padding] * len(shape)}"
        )
    widths = tuple(padding_pairs(function, padding, count, may_crop=True)) if count else ()
    for size, (low, high) in zip(shape[len(shape) - count :], widths, strict=True):
        if low + size + high < 0:
            raise ValueError(f"{function}: padding ({low}, {high}) crops more than {size} cells")
        if max(abs(low), abs(high)) > MOST_CELLS:
            raise ValueError(f"{function}: padding ({low}, {high}) must not exceed {MOST_CELLS}")
    return widths


def _value(function: str, value: Any, dtype: DType) -> complex:
    """It must survive in the dtype, apart from rounding."""
    if not isinstance(value, int) and not (isinstance(value, complex) and dtype.kind == "c"):
        value = checks.number(function, "value", value)
    try:
        with np.errstate(all="ignore"):
            kept: complex = np.array(value if dtype.kind in "biu" else value * 1.0, dtype).item()
    except (OverflowError, ValueError):
        fits = False
    else:
        fits = kept == value if dtype.kind in "biu" else cmath.isinf(kept) == cmath.isinf(value)
    checks.require(function, fits, f"value must fit {dtype}", value)
    return kept


class _Pad(Operator):
    unread = {"x": None}
    backends = reference, cuda
    takes_complex = True

    def __init__(self, call: Call, padding: PadWidths, mode: str, value: complex) -> None:
        call.keep_integers()
        function, shape = call.function, call["x"].shape
        self.call, self.widths = call, _widths(function, padding, shape)
        mode, value = boundary_mode(function, "mode", mode), _value(function, value, call.dtype)
        checks.require(function, mode == "constant" or not value, f"{mode!r} takes no value", value)
        self.extension, kept = Extension(mode, value), len(shape) - len(self.widths)
        axes = [(size, *pair) for size, pair in zip(shape[kept:], self.widths, strict=True)]
        check_extensible(function, self.extension, axes)
        self.shapes = {"y": (*shape[:kept], *map(sum, axes))}

    def forward(self, y: Array) -> None:
        if y.size:
            self.backend.pad(self.extension, self.widths, self.call["x"], y)

    def backward(self, dy: Array, dx: Array) -> None:
        if dx.size:
            self.backend.pad_adjoint(self.extension, self.widths, dy, dx)

    def chunk_axes(self) -> Mapping[str, Axes]:
        rank = self.call["x"].ndim
        padded = [a for a, pair in enumerate(self.widths, rank - len(self.widths)) if any(pair)]
        return dict.fromkeys(["x", "y"], except_along(padded, rank))


@runs(_Pad)
def pad(
    x: Array,
    padding: PadWidths,
    mode: str = "constant",
    value: complex = 0,
    *,
    out: Array | None = None,
) -> Array:
    """Continue `x` past its ends, to any width, or crop it.

    Parameters
    ----------
    x : array
        Real or complex. An integer or bool one keeps its dtype.
    padding : int, or an int or (low, high) for each of the last axes
        An int is for every axis after (N, C). Entries are in the axes' own order, unlike PyTorch's.
        A negative one crops, after the other side has been padded.
    mode : "constant", "reflect", "symmetric", "edge" or "wrap"
        As in NumPy. "zeros", "replicate" and "circular" are PyTorch's names for three of them.
    value : number
        The constant.
    out : array, optional
        Where to write the result.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.pad([1.0, 2.0, 3.0], [(1, 4)], "reflect")
    array([2., 1., 2., 3., 2., 1., 2., 3.])
    """
    return run(pad, locals())


@gradient_of(pad)
def pad_backward(
    dy: Array,
    x: Array,
    padding: PadWidths,
    mode: str = "constant",
    value: complex = 0,
    *,
    out: Array | None = None,
) -> Array:
    """The gradient of `pad`: each cell sums `dy` over its copies. No value of `x` matters.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.pad_backward([1, 1, 1, 1, 1], [1, 2, 3], [(0, 2)], "edge")
    array([1., 1., 3.])
    """
    return run(pad_backward, locals())
