"""Tracing one call of a function, and handing back its arguments' gradients."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

from cupy_kernels._autodiff import compute, operands, tape
from cupy_kernels._blocks import dense
from cupy_kernels._core import arrays, host, trees
from cupy_kernels._core.call import check_size
from cupy_kernels._core.traced import Traced, current, stale_refusal
from cupy_kernels._core.trees import Tree
from cupy_kernels._runtime import extent, foreign
from cupy_kernels._runtime.device import is_device_array
from cupy_kernels._types import Array


def _owner(array: Array) -> int:
    """Stands for the allocation that an array is a view of."""
    if is_device_array(array):
        return int(array.data.mem.ptr)
    while isinstance(array.base, np.ndarray):
        array = array.base
    return id(array)


def _is_like(gradient: Array, x: Array) -> bool:
    order = extent.result_order(x.shape, x.strides, x.itemsize) or range(x.ndim)
    is_writable = is_device_array(gradient) or gradient.flags.writeable
    return gradient.dtype == x.dtype and is_writable and dense.is_dense(gradient, order)


def as_arrays(function: str, leaves: Sequence[Any]) -> list[Any]:
    """Float numbers become arrays, on the GPU if another leaf is. What has no gradient stays."""
    on_gpu = next(filter(is_device_array, leaves), None)

    def converted(value: Any) -> Any:
        has_gradient = isinstance(value, float | complex) or operands.is_float(value)
        if is_device_array(value) or not has_gradient:
            return value
        array = host.as_array(function, "an argument", value)
        is_moved = on_gpu is not None and not isinstance(value, np.ndarray)
        return operands.beside(function, array, on_gpu) if is_moved else array

    return list(map(converted, leaves))


class TracedCall:
    """`result` is that of `f(*leaves)`, in which the float arrays among the leaves are traced."""

    def __init__(self, function: str, f: Callable[..., Tree], leaves: Sequence[Any]) -> None:
        if current.trace is not None:
            raise TypeError(
                f"{function} was called inside a function that is being differentiated, but there "
                "are no second derivatives. Call it outside, or in the forward of a ck.custom_vjp"
            )
        if Traced in map(type, leaves):
            raise stale_refusal()
        trace = count()
        self._leaves = [tape.leaf(x, trace) if operands.is_float(x) else x for x in leaves]
        for x in self._leaves:
            check_size(function, "an argument", x.shape if type(x) is Traced else ())
        with tape.tracing(trace):
            self.result = f(*self._leaves)
        if any(type(x) is Traced and x.trace is not trace for x in trees.leaves(self.result)):
            raise stale_refusal()

    def gradients(
        self, seeds: Iterable[tuple[Any, int, Array]], *, frees: bool
    ) -> list[Array | None]:
        """Of the leaves. Each is an array of its own, with its leaf's dtype and layout."""
        seeds = list(seeds)
        with tape.tracing(None):
            found = tape.backward(seeds, frees=frees)
        taken = {_owner(dy) for *_, dy in seeds}
        gradients: list[Array | None] = []
        for leaf in self._leaves:
            if type(leaf) is not Traced:
                gradients.append(None)
                continue
            x, gradient = leaf.value, found.pop(leaf.node, None)
            if gradient is None or _owner(gradient) in taken or not _is_like(gradient, x):
                source, gradient = gradient, compute.empty(x, x.shape, x.dtype, x)
                compute.assign(gradient, 0.0 if source is None else source)
            taken.add(_owner(gradient))
            gradients.append(gradient)
        return gradients


def untraced(tree: Tree, convert: Callable[[Array], Array] = lambda value: value) -> Tree:
    return trees.mapped(lambda x: convert(x.value) if type(x) is Traced else x, tree)


def checked_upstream(dy: Any, form: extent.Form, beside: Array) -> Array:
    """A pullback's argument for a result of that form, as an array."""
    dy = arrays.snapshot(dy) if foreign.is_foreign(dy) else dy
    if not is_device_array(dy):
        is_literal = host.is_literal(dy)
        dy = host.as_array("vjp", "dy", dy)
        if is_literal or not dy.ndim:
            dy = operands.beside("vjp", dy, beside)
    if dy.dtype.kind not in "biufV" + "c" * (form.dtype.kind == "c"):
        raise TypeError(f"vjp: dy is {dy.dtype}, but the result is {form.dtype}")
    if dy.shape != form.shape:
        raise ValueError(f"vjp: dy has shape {dy.shape}, but the result has shape {form.shape}")
    compute.check_places("vjp", (beside, dy))
    return dy if operands.is_float(dy) else arrays.converted(dy, compute.widened(form.dtype))
