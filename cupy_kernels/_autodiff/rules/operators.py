"""Our own operators, through their pullbacks, and the NumPy functions that are one of them."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from cupy_kernels._autodiff import compute, operands, placement
from cupy_kernels._autodiff.rules.elementwise import astype
from cupy_kernels._autodiff.tape import Pullback, Several, kept, primitive, reads_padded_rows
from cupy_kernels._core import functions, vjp
from cupy_kernels._core.functions import ForwardFunction, Function
from cupy_kernels._core.operator import Arguments, Operator
from cupy_kernels._core.traced import Traced, in_place_refusal, refusal, rule
from cupy_kernels._ops.linear.api import matmul
from cupy_kernels._ops.pad.api import pad
from cupy_kernels._runtime.device import is_device_array
from cupy_kernels._types import Array

_PAD_MODES = "constant", "edge", "reflect", "symmetric", "wrap"


def _refuse_traced_state(function: ForwardFunction, inputs: Sequence[Any], options: Any) -> Any:
    """Returns the names of the inputs that the call updates."""
    updated = function.operator.updates(dict(zip(function.option_names, options, strict=True)))
    for name, x in zip(function.operator.inputs, inputs, strict=False):
        if name in updated and type(x) is Traced:
            raise in_place_refusal(f"{function.name}, given a traced {name},")
    return updated


class _OperatorPullback:
    """`wanted` has the position of each input that needs a gradient."""

    __slots__ = ("operator", "pads_rows", "saved", "wanted")

    def __init__(
        self, operator: type[Operator], saved: vjp.Pullback, wanted: dict[str, int], pads_rows: bool
    ) -> None:
        self.operator, self.saved, self.wanted, self.pads_rows = operator, saved, wanted, pads_rows

    takes_addend = property(attrgetter("operator.takes_addend"))
    reads_padded_rows = property(attrgetter("operator.reads_padded_rows"))

    def _destinations(self, names: list[str]) -> dict[str, Array] | None:
        first = self.saved.inputs[self.wanted[names[0]]]
        if self.pads_rows:
            return {names[0]: placement.with_padded_rows(first)}
        if len(names) == 1 or not is_device_array(first) or first.flags.c_contiguous:
            return None
        inputs = ((name, self.saved.inputs[self.wanted[name]]) for name in names)
        siblings = {name: x for name, x in inputs if x.data.mem is first.data.mem}
        return placement.side_by_side(siblings) if len(siblings) > 1 else None

    def __call__(self, *dy: Array, addend: Array | None = None) -> dict[int, Array]:
        passed = self.operator.passes_on(self.saved.scalars.values)
        found = dict.fromkeys(passed, dy[0])
        if names := [name for name in self.wanted if name not in passed]:
            addend = compute.aligned(addend) if is_device_array(addend) else addend
            into = self._destinations(names) if addend is None else None
            found |= self.saved.gradients(dy, names, into, addend)
        return {position: found[name] for name, position in self.wanted.items()}


@primitive
def _operator(*operands: Any) -> tuple[Any, Pullback | None]:
    """Takes the inputs, a None for each `out`, and then the function, its options and scalars."""
    *values, (function, options, scalars) = operands
    operator, wanted, plain = function.operator, {}, []
    updated = _refuse_traced_state(function, values, options) if function.may_update else ()
    for position, name in enumerate(operator.inputs):
        if type(x := values[position]) is Traced:
            values[position] = x.value
            if x.node is not None:
                if function.gradient is None or not operator.inputs[name].has_gradient:
                    raise refusal(f"{function.name}'s {name}")
                wanted[name] = position
        elif x is not None and name not in updated:
            plain.append(position)
    pullback: Pullback | None
    if wanted:
        for position in plain:
            values[position] = kept(values[position])
        outputs, saved = vjp.saving(function, tuple(values), options, scalars, is_traced=True)
        pads_rows = operator.writes_padded_rows and reads_padded_rows(operands[0])
        pullback = _OperatorPullback(operator, saved, wanted, pads_rows)
    else:
        outputs, pullback = function.route.call(tuple(values), options, scalars)[0], None
    if (kind := operator.results_type) is None:
        return outputs[0], pullback
    return Several(outputs[: len(operator.results)], kind._make), pullback


@rule(functions.run)
def _run(function: Function, arguments: Arguments, values: Sequence[Any], options: Any) -> Any:
    operator = function.operator
    if function is not function.forward:
        raise refusal(f"{function.name}, which has no derivative of its own,")
    for out in values[len(operator.inputs) :]:
        if out is not None:
            raise in_place_refusal(f"{function.name}, with {operator.out_name}=,")
    scalars = {}
    for name in operator.scalars:
        scalars[name] = arguments[name]
    y = _operator(*values, (function, options, scalars))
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
