"""Our own operators, through their pullbacks, and the NumPy functions that are one of them."""

from functools import partial
from typing import Any

import numpy as np

from cupy_kernels._autodiff import operands
from cupy_kernels._autodiff.rules.elementwise import astype
from cupy_kernels._autodiff.tape import Pullback, kept, primitive
from cupy_kernels._core import functions, vjp
from cupy_kernels._core.functions import Function
from cupy_kernels._core.operator import Arguments
from cupy_kernels._core.traced import Traced, in_place_refusal, refusal, rule
from cupy_kernels._ops.linear.api import matmul
from cupy_kernels._ops.pad.api import pad
from cupy_kernels._types import Array

_PAD_MODES = "constant", "edge", "reflect", "symmetric", "wrap"


@primitive
def _operator(*operands: Any) -> tuple[Array, Pullback | None]:
    """Takes the operator's inputs, then its function, and then a dict of its other arguments."""
    function, arguments = operands[-2], operands[-1].copy()
    declared = function.operator.inputs
    updated = function.operator.updates(arguments) if function.may_update else ()
    wanted, plain = {}, []
    for position, name in enumerate(declared):
        if type(x := operands[position]) is Traced:
            if name in updated:
                raise in_place_refusal(f"{function.name}, given a traced {name},")
            if x.node is not None:
                if function.gradient is None or not declared[name].has_gradient:
                    raise refusal(f"{function.name}'s {name}")
                wanted[name] = position
            x = x.value
        elif x is not None and name not in updated:
            plain.append(name)
        arguments[name] = x
    if not wanted:
        return function.f(**arguments), None
    for name in plain:
        arguments[name] = kept(arguments[name])
    y, pullback = vjp.with_pullback(function, arguments)
    return y, partial(_by_position, pullback, wanted)


def _by_position(pullback: vjp.Pullback, wanted: dict[str, int], dy: Array) -> dict[int, Array]:
    return dict(zip(wanted.values(), pullback.gradients((dy,), wanted).values(), strict=True))


@rule(functions.run)
def _run(function: Function, arguments: Arguments) -> Any:
    name = function.operator.out_name
    if arguments.get(name) is not None and function.writes_in_place(arguments):
        raise in_place_refusal(f"{function.name}, with {name}=,")
    if function is not function.forward:
        raise refusal(f"{function.name}, which has no derivative of its own,")
    others = dict(arguments)
    return _operator(*map(others.pop, function.operator.inputs), function, others)


@rule(np.matmul)
def _matmul(a: Any, b: Any) -> Any:
    pair, dtype = operands.checked("matmul", (a, b))
    return matmul(
        *[astype(x, dtype) if type(x) is Traced else operands.as_dtype(x, dtype) for x in pair]
    )


@rule(np.pad)
def _pad(array: Traced, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    if mode not in _PAD_MODES:
        raise refusal(f"pad with the mode {mode!r}")
    if (widths := np.asarray(pad_width)).dtype.kind not in "iu":
        raise TypeError(f"pad: pad_width must hold integers, not {pad_width!r}")
    if (widths < 0).any():
        raise ValueError(f"pad: pad_width must not be negative, but is {pad_width!r}")
    if len(values := set(np.asarray(constant_values).ravel().tolist())) != 1:
        raise refusal("pad with several constant_values")
    return pad(array, np.broadcast_to(widths, (array.ndim, 2)).tolist(), mode, values.pop())
