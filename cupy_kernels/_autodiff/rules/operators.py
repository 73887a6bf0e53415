"""Our own operators, through their pullbacks, and the NumPy functions that are one of them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from cupy_kernels._autodiff import operands
from cupy_kernels._autodiff.rules.elementwise import astype
from cupy_kernels._autodiff.tape import Pullback, Several, kept, primitive
from cupy_kernels._core import functions, vjp
from cupy_kernels._core.functions import Function
from cupy_kernels._core.operator import Arguments
from cupy_kernels._core.traced import Traced, in_place_refusal, refusal, rule
from cupy_kernels._ops.linear.api import matmul
from cupy_kernels._ops.pad.api import pad
from cupy_kernels._types import Array

_PAD_MODES = "constant", "edge", "reflect", "symmetric", "wrap"


@primitive
def _operator(*operands: Any) -> tuple[Any, Pullback | None]:
    """Takes the operator's inputs, and then its function, its options and its scalars by name."""
    *inputs, function, options, scalars = operands
    operator, wanted, plain, updated = function.operator, {}, [], ()
    if function.may_update:
        updated = operator.updates(dict(zip(function.option_names, options, strict=True)))
    for position, name in enumerate(operator.inputs):
        if type(x := inputs[position]) is Traced:
            inputs[position] = x.value
            if name in updated:
                raise in_place_refusal(f"{function.name}, given a traced {name},")
            if x.node is not None:
                if function.gradient is None or not operator.inputs[name].has_gradient:
                    raise refusal(f"{function.name}'s {name}")
                wanted[name] = position
        elif x is not None and name not in updated:
            plain.append(position)
    outs = (None,) * len(operator.results)
    if wanted:
        for position in plain:
            inputs[position] = kept(inputs[position])
        outputs, pullback = vjp.saving(function, (*inputs, *outs), options, scalars)
    else:
        outputs, pullback = function.route.call((*inputs, *outs), options, scalars)[0], None
    kind = operator.results_type
    y = outputs[0] if kind is None else Several(outputs[: len(outs)], kind._make)
    return y, pullback and partial(_by_position, pullback, wanted)


def _by_position(pullback: vjp.Pullback, wanted: dict[str, int], *dy: Array) -> dict[int, Array]:
    return dict(zip(wanted.values(), pullback.gradients(dy, wanted).values(), strict=True))


@rule(functions.run)
def _run(function: Function, arguments: Arguments, values: Sequence[Any], options: Any) -> Any:
    operator = function.operator
    if function is not function.forward:
        raise refusal(f"{function.name}, which has no derivative of its own,")
    for out in values[(count := len(operator.inputs)) :]:
        if out is not None:
            raise in_place_refusal(f"{function.name}, with {operator.out_name}=,")
    scalars = {name: arguments[name] for name in operator.scalars}
    y = _operator(*values[:count], function, options, scalars)
    # As a cast to integers, such a result has no gradient.
    return y.value if operator.out_sets_dtype and y.dtype.kind in "biu" else y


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
