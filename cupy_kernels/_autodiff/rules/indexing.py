"""Slices, integer arrays as indices, and the functions that are made of them."""

import operator
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from cupy_kernels._autodiff import operands
from cupy_kernels._autodiff.cotangent import Part
from cupy_kernels._autodiff.rules.shapes import along
from cupy_kernels._autodiff.tape import Pullback, primitive
from cupy_kernels._core import arrays, checks, host
from cupy_kernels._core.options import plain
from cupy_kernels._core.traced import Traced, refusal, rule
from cupy_kernels._ops.indexing.api import gather
from cupy_kernels._runtime.device import is_device_array
from cupy_kernels._types import Array

_ALL = slice(None)


@primitive
def _sliced(x: Traced, index: tuple[Any, ...]) -> tuple[Array, Pullback]:
    return x.value[*index, ...], lambda dy: (Part(index, dy),)


def _basic(item: Any) -> Any:
    """An item of an index as ints, slices of them or a list, unless it is an array."""
    if type(item) is slice:
        return slice(
            *[n if n is None else operator.index(n) for n in (item.start, item.stop, item.step)]
        )
    if type(item) is range:
        return list(item)
    return int(item) if isinstance(item, np.integer) else item


def _for_each_axis(items: list[Any], rank: int) -> list[Any]:
    """With slices in the place of an Ellipsis, which is implied at the end."""
    ellipses = [i for i, item in enumerate(items) if item is ...]
    missing = rank + len(ellipses) - len([item for item in items if item is not None])
    if missing < 0 or len(ellipses) > 1:
        raise IndexError(f"too many indices, or ellipses, for an array with {rank} axes")
    at = ellipses[0] if ellipses else len(items)
    return [*items[:at], *[_ALL] * missing, *items[at + 1 :]]


def _is_array(item: Any) -> bool:
    return not (item is None or item is ... or type(item) in (int, slice))


def _gathered(x: Traced, indices: Any, axis: int) -> Any:
    """As in CuPy, the indices may be on the host. They are checked, unless a graph is captured."""
    if not (is_device_array(indices) or host.is_literal(indices)):
        indices = operands.beside("take", host.as_array("take", "indices", indices), x.value)
    device = arrays.place_of(x.value)
    return gather(x, indices, axis, check=not (device and device.run(device.is_capturing)))


@rule(operator.getitem)
def _getitem(x: Traced, index: Any) -> Any:
    given = list(map(_basic, index if type(index) is tuple else (index,)))
    items = _for_each_axis(given, x.ndim)
    if not (places := [i for i, item in enumerate(items) if _is_array(item)]):
        return _sliced(x, tuple(items))
    indices, items[places[0]] = items[places[0]], _ALL
    kind = (indices if hasattr(indices, "dtype") else np.asarray(indices)).dtype.kind
    if len(places) > 1 or kind == "b":
        raise refusal("an index with a mask, or with several arrays,")
    axis = len([item for item in items[: places[0]] if type(item) is not int])
    y = _gathered(x if items == [_ALL] * x.ndim else _sliced(x, tuple(items)), indices, axis)
    # NumPy counts ints among the index arrays, whose axes come first unless all are adjacent.
    advanced = [i for i, item in enumerate(given) if type(item) is int or _is_array(item)]
    if advanced[-1] - advanced[0] < len(advanced):
        return y
    count = getattr(indices, "ndim", None) or np.ndim(indices)
    return np.moveaxis(y, range(axis, axis + count), range(count))


@rule(np.take)
def _take(a: Any, indices: Any, axis: int | None = None, out: None = None) -> Any:
    operands.refuse_out("take", out)
    return _gathered(a.ravel(), indices, 0) if axis is None else _gathered(a, indices, axis)


@rule(np.flip)
def _flip(m: Traced, axis: Any = None) -> Any:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return _sliced(m, tuple(slice(None, None, -1 if a in axes else 1) for a in range(m.ndim)))


@rule(np.split)
def _split(ary: Traced, indices_or_sections: Any, axis: int = 0) -> list[Traced]:
    size, cuts = (
        ary.shape[axis := normalize_axis_index(axis, ary.ndim)],
        plain("split", indices_or_sections),
    )
    if not isinstance(cuts, Sequence):
        count = operator.index(cuts)
        checks.require(
            "split", count > 0 and size % count == 0, f"the sections must divide {size}", count
        )
        cuts = [size // count * i for i in range(1, count)]
    return [ary[along(axis, slice(*ends))] for ends in pairwise([0, *cuts, size])]


@rule(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return _roll(a.ravel(), shift, 0).reshape(a.shape)
    for steps, each in np.broadcast(shift, axis):
        size = a.shape[each := normalize_axis_index(each, a.ndim)]
        if size and (cut := -operator.index(steps) % size):
            a = np.concatenate(_split(a, [cut], each)[::-1], each)
    return a
