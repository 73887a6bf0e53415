"""`vjp`, and the list of the functions that it takes."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

from cupy_kernels._core import checks, seeds
from cupy_kernels._core.operator import Arrays, Operator, Options, Wrt
from cupy_kernels._core.scalars import as_dy, snapshot
from cupy_kernels._runtime import foreign, replay
from cupy_kernels._types import Array

_Function = TypeVar("_Function", bound=Callable[..., Array])


class Pullback(Protocol):
    """Maps the gradient of a result to the gradients of the arguments."""

    def __call__(self, dy: Array, *, wrt: Wrt = None, out: Array | None = None) -> Any: ...


class Entry(NamedTuple):
    operator: type[Operator]
    signature: inspect.Signature
    keeps_state: bool


_ENTRIES: dict[Callable[..., Array], Entry] = {}


def differentiable(
    operator: type[Operator], *, keeps_state: bool = True
) -> Callable[[_Function], _Function]:
    """Tell `vjp` which operator a public function runs. The function itself is unchanged.

    Without `keeps_state`, its `_backward` twin in the same module serves as the pullback.
    """

    def register(function: _Function) -> _Function:
        _ENTRIES[function] = Entry(operator, inspect.signature(function), keeps_state)
        return function

    return register


def entry_of(function: str, f: Any) -> Entry:
    try:
        return _ENTRIES[f]
    except (KeyError, TypeError):
        raise TypeError(
            f"{function}: f must be a cupy_kernels function that has a _backward, not {f!r}"
        ) from None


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
    Leave the input arrays and `y` unchanged until the last pullback. It has its own copies of the
    options, of a seed array and of running statistics. An input that the call itself overwrites,
    through ``out=``, is copied first.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> x, attention = np.array([[[[1.0, 3.0]]]]), np.zeros((1, 3, 1, 2))
    >>> y, pullback = ck.vjp(ck.psa, x, attention)
    >>> pullback(np.ones_like(y), wrt="x")
    PsaGradients(dx=array([[[[1., 1.]]]]), dattention=None)
    """
    entry = entry_of("vjp", f)
    if entry.keeps_state or "out" in kwargs:
        return _through_operator(f, entry, args, kwargs)
    return _through_twin(f, entry, args, kwargs)


def _through_twin(
    f: Callable[..., Array], entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Array, Pullback]:
    """For a function of one array. Plain calls are replayed, and so cost the host far less."""
    function, (source,), parameters = f.__name__, entry.operator.inputs, entry.signature.parameters
    if len(args) > 1:
        args = args[0], *snapshot(function, args[1:])
    for name, value in kwargs.items():
        if name != source:
            kwargs[name] = snapshot(function, value, copies_seeds=True)
    if "seed" in parameters and kwargs.get("seed") is None:
        training = kwargs.get("training", parameters["training"].default)
        kwargs["seed"] = seeds.fresh(args[0] if args else kwargs.get(source), training)
    y, backward = f(*args, **kwargs), f.__globals__[f"{function}_backward"]

    def pullback(dy: Array, *, wrt: Wrt = None, out: Array | None = None) -> Any:
        entry.operator.wanted(backward.__name__, wrt)
        return backward(dy, *args, **kwargs, out=out)

    return y, pullback


def _replayed(
    operator: type[Operator], function: str, arrays: Arrays, options: Options
) -> tuple[Array, Pullback]:
    y, saved = replay.call(operator.apply_saving, arrays, (function, options), None)

    def pullback(dy: Array, *, wrt: Wrt = None, out: Array | None = None) -> Any:
        name = f"{function}_backward"
        dy = dy if y.ndim else as_dy(name, dy, y)
        return replay.call(operator.apply_saved, (*arrays, dy, saved), (name, options, wrt), out)

    return y, pullback


def _through_operator(
    f: Callable[..., Array], entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Array, Pullback]:
    operator_type, signature, _ = entry
    function = f.__name__
    given = checks.bound(function, signature, args, kwargs)
    out = given.pop("out")
    arrays = {name: given.pop(name) for name in operator_type.inputs + operator_type.states}
    options = snapshot(function, tuple(given.values()), copies_seeds=True)
    if out is None and operator_type.saves_only_an_array(options):
        return _replayed(operator_type, function, tuple(arrays.values()), options)
    with foreign.borrowed(function, (*arrays.values(), out)) as (*views, out):
        call = operator_type.make_call(function, dict(zip(arrays, views, strict=True)))
        operator: Operator = operator_type(call, *options)
        y, saved = operator.evaluate(out, for_pullback=True)
    operator.prepare_pullback()
    lenders = [array for array in arrays.values() if foreign.is_foreign(array)]

    def pullback(dy: Array, *, wrt: Wrt = None, out: Array | None = None) -> Any:
        name = f"{function}_backward"
        dy = dy if y.ndim else as_dy(name, dy, y)
        with foreign.borrowed(name, (dy, out, *lenders)) as (dy, out, *_):
            backward_call = operator.make_call(name, call.arrays | {"dy": dy})
            return operator.gradients(backward_call, saved, wrt=wrt, out=out)

    return y, pullback
