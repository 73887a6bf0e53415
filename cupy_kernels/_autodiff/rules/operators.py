"""Our own operators, through their pullbacks, and the NumPy functions that are one of them."""

from typing import Any

import numpy as np

from cupy_kernels._autodiff import operands
from cupy_kernels._autodiff.rules.elementwise import astype
from cupy_kernels._autodiff.tape import Pullback, kept, primitive
from cupy_kernels._core import functions
from cupy_kernels._core.functions import ForwardFunction, Function
from cupy_kernels._core.operator import Arguments
from cupy_kernels._core.traced import Traced, in_place_refusal, refusal, rule
from cupy_kernels._core.vjp import with_pullback
from cupy_kernels._ops.linear.api import matmul
from cupy_kernels._ops.pad.api import pad
from cupy_kernels._types import Array

_PAD_MODES = "constant", "edge", "reflect", "symmetric", "wrap"


@primitive
def _operator(
    function: ForwardFunction, names: tuple[str, ...], *values: Any
) -> tuple[Array, Pullback | None]:
    arguments = dict(zip(names, values, strict=True))
    updated = function.operator.updates(arguments) if function.may_update else ()
    wanted, plain = {}, []
    for position, (name, x) in enumerate(arguments.items(), 2):
        if type(x) is Traced:
            arguments[name] = x.value
            if name in updated:
                raise in_place_refusal(f"{function.name}, given a traced {name},")
            if x.node is not None:
                wanted[name] = position
        elif x is not None and name in function.operator.inputs and name not in updated:
            plain.append(name)
    if not wanted:
        return function.f(**arguments), None
    for name in wanted:
        if function.gradient is None or name not in function.gradient.route.differentiable:
            raise refusal(f"{function.name}'s {name}")
    for name in plain:
        arguments[name] = kept(arguments[name])
    y, pullback = with_pullback(function, arguments)

    def by_position(dy: Array) -> dict[int, Array]:
        gradients = pullback.gradients((dy,), tuple(wanted))
        return {position: gradients[name] for name, position in wanted.items()}

    return y, by_position


@rule(functions.run)
def _run(function: Function, arguments: Arguments) -> Any:
    if function.writes_in_place(arguments):
        raise in_place_refusal(f"{function.name}, with {function.operator.out_name}=,")
    if function is not function.forward:
        raise refusal(f"{function.name}, which has no derivative of its own,")
    return _operator(function, tuple(arguments), *arguments.values())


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
