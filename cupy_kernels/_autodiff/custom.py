"""A step whose pullback the user wrote."""

from collections.abc import Callable
from itertools import zip_longest
from typing import Any

import numpy as np

from cupy_kernels._autodiff import compute
from cupy_kernels._autodiff.operands import check_results, is_float
from cupy_kernels._autodiff.tape import Pullback, Several, kept, primitive, tracing
from cupy_kernels._core import arrays, trees
from cupy_kernels._core.call import describe_place
from cupy_kernels._core.traced import Traced, has_gradient, refusal
from cupy_kernels._core.trees import Tree
from cupy_kernels._runtime.device import Device
from cupy_kernels._types import Array, Shape


def _as_array(value: Any) -> Any:
    """NumPy turns results without axes into scalars."""
    return np.asarray(value) if isinstance(value, np.generic | float | complex) else value


def _checked(gradient: Any, shape: Shape, place: Device | None) -> Array | None:
    if gradient is None:
        return None
    if not is_float(gradient := _as_array(gradient)) or arrays.place_of(gradient) is not place:
        given = f"{type(gradient).__name__} of {getattr(gradient, 'dtype', 'no dtype')}"
        raise TypeError(
            f"custom_vjp: a gradient must be {describe_place(place)} of floats, not {given}"
        )
    if gradient.shape != shape:
        raise ValueError(
            f"custom_vjp: the pullback returned shape {gradient.shape}, "
            f"but the argument has shape {shape}"
        )
    return gradient


def _by_leaf(args: tuple[Tree, ...], returned: Any) -> list[Any]:
    """A gradient for each leaf. One that is left out at the end is `...`."""
    if len(args) == 1 and not (isinstance(returned, tuple) and len(returned) == 1):
        returned = (returned,)
    if not isinstance(returned, tuple | list) or any(g is not None for g in returned[len(args) :]):
        raise TypeError(f"custom_vjp: the pullback must return a tuple of {len(args)} gradients")
    found = []
    for arg, gradient in zip_longest(args, returned[: len(args)], fillvalue=...):
        if gradient is None or gradient is ...:
            found += [gradient] * len(trees.leaves(arg))
        else:
            found += trees.matched("custom_vjp: a gradient", arg, gradient)
    return found


@primitive
def _step(*operands: Any) -> tuple[Several, Pullback]:
    *leaves, forward, args, kwargs = operands
    with tracing(None):
        returned = forward(*trees.rebuilt(args, map(kept, leaves)), **kept(kwargs))
    if not (isinstance(returned, tuple) and len(returned) == 2 and callable(returned[1])):
        raise TypeError("custom_vjp: forward must return (y, pullback)")
    y, pullback = trees.mapped(_as_array, returned[0]), returned[1]
    check_results("custom_vjp", y)
    if Traced in map(type, trees.leaves(y)):
        raise refusal("the result of a custom_vjp's forward")
    has_gradients = trees.mapped(is_float, y)
    wanted = {
        i: (x.shape, arrays.place_of(x.value)) for i, x in enumerate(leaves) if has_gradient(x)
    }

    def checked_pullback(*upstream: Array) -> dict[int, Array | None]:
        # A gradient may be shared or broadcast, and the user's code may change it.
        copies = (compute.evaluate("copy", dy.dtype, (dy,)) for dy in upstream)
        dy = trees.mapped(lambda is_float: next(copies) if is_float else None, has_gradients)
        gradients = _by_leaf(args, pullback(dy))
        if any(gradients[i] is ... for i in wanted):
            raise TypeError(f"custom_vjp: the pullback must return {len(args)} gradients")
        return {i: _checked(gradients[i], *about) for i, about in wanted.items()}

    def assemble(results: list[Traced]) -> Tree:
        return trees.mapped(lambda value: results.pop(0) if is_float(value) else value, y)

    return Several(list(filter(is_float, trees.leaves(y))), assemble), checked_pullback


def call(f: Callable[..., Any], forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if Traced in map(type, trees.leaves(kwargs)):
        raise TypeError("custom_vjp: traced arrays must be passed by position")
    if Traced not in map(type, leaves := trees.leaves(args)):
        return f(*args, **kwargs)
    return _step(*leaves, forward, trees.skeleton(args), kwargs)
