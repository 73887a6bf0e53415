"""`vjp`, and the list of the functions that it takes."""

import inspect
from collections.abc import Callable
from numbers import Number
from typing import Any, Protocol, TypeVar

import numpy as np

from cupy_kernels._ops.call import Call
from cupy_kernels._ops.operator import Operator, Wrt
from cupy_kernels._types import Array

_Function = TypeVar("_Function", bound=Callable[..., Array])


class Pullback(Protocol):
    """Maps the gradient of a result to the gradients of the arguments."""

    def __call__(self, dy: Array, *, wrt: Wrt = None, out: Array | None = None) -> Any: ...


_OPERATORS: dict[Callable[..., Array], tuple[Any, inspect.Signature]] = {}


def differentiable(operator: type[Operator]) -> Callable[[_Function], _Function]:
    """Tell `vjp` which operator a public function runs. The function itself is unchanged."""

    def register(function: _Function) -> _Function:
        _OPERATORS[function] = operator, inspect.signature(function)
        return function

    return register


def _is_number(value: object, call: Call) -> bool:
    kinds = "biufVc" if call.dtype.kind == "c" else "biufV"
    return isinstance(value, Number | np.generic) and np.asarray(value).dtype.kind in kinds


def vjp(f: Callable[..., Array], /, *args: Any, **kwargs: Any) -> tuple[Array, Pullback]:
    """Run an operator, and keep what makes its backward pass cheap.

    Parameters
    ----------
    f : callable
        A function of this package that has a ``_backward``, such as `psa`.
    *args, **kwargs
        Its arguments.

    Returns
    -------
    y : array
        ``f(*args, **kwargs)``.
    pullback : callable
        ``pullback(dy)`` or ``pullback(dy, wrt=...)`` returns what ``f_backward`` would, any
        number of times. Where that is one array, it takes ``out=`` too. For a result
        without axes, `dy` may be a number.

    Notes
    -----
    Leave the inputs and `y` unchanged until the last pullback. An input that the call itself
    overwrites, through ``out=``, is copied first.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> x, attention = np.array([[[[1.0, 3.0]]]]), np.zeros((1, 3, 1, 2))
    >>> y, pullback = ck.vjp(ck.psa, x, attention)
    >>> pullback(np.ones_like(y), wrt="x")
    PsaGradients(dx=array([[[[1., 1.]]]]), dattention=None)
    """
    try:
        operator_type, signature = _OPERATORS[f]
    except (KeyError, TypeError):
        raise TypeError(
            f"vjp: f must be a cupy_kernels function that has a _backward, not {f!r}"
        ) from None
    function = f.__name__
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{function}: {error}") from None
    bound.apply_defaults()
    options = bound.arguments
    out = options.pop("out")
    call = operator_type.make_call(
        function, {name: options.pop(name) for name in operator_type.inputs}
    )
    operator: Operator = operator_type(call, *options.values())
    y, saved = operator.evaluate(out, for_pullback=True)
    operator.prepare_pullback()

    def pullback(dy: Array, *, wrt: Wrt = None, out: Array | None = None) -> Any:
        if operator.shape == () and _is_number(dy, call):
            dy = call.scalar(dy)
        backward_call = operator.make_call(f"{function}_backward", call.arrays | {"dy": dy})
        return operator.gradients(backward_call, saved, wrt=wrt, out=out)

    return y, pullback
