"""What a differentiated function gets in the place of an array.

It is no ndarray and exposes no memory, so nothing can use its values behind the tape's back. All
that it can do is looked up in RULES, which `_autodiff/rules/` fills.
"""

import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from operator import attrgetter, getitem
from typing import Any, NoReturn, TypeVar

import numpy as np

from cupy_kernels._types import Array

# By the NumPy function that each stands for.
RULES: dict[Any, Callable[..., Any]] = {}
_Rule = TypeVar("_Rule", bound=Callable[..., Any])


def rule(*functions: Any) -> Callable[[_Rule], _Rule]:
    def register(f: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(functions, f))
        return f

    return register


class _Current(threading.local):
    # Stands for the call of `grad` that this thread is in, and numbers its steps.
    trace: Iterator[int] | None = None
    # The runs of checkpointed functions that it is in, from the outermost on.
    checkpoints: tuple[Any, ...] = ()


current = _Current()


class _MissingAttributeError(TypeError, AttributeError):
    """`hasattr` must still work, since libraries probe for their protocols."""


def refusal(what: str, kind: type[TypeError] = TypeError) -> TypeError:
    return kind(
        f"{what} does not take a traced array, whose gradient would be lost. Use the functions of "
        "cupy_kernels or NumPy that have gradients, or wrap the code in ck.custom_vjp. To read a "
        "value, return it with has_aux=True, or pass it through ck.stop_gradient first"
    )


def in_place_refusal(what: str) -> TypeError:
    return TypeError(
        f"{what} writes in place, which a gradient cannot follow. Make a new array, as in "
        "y = y + x or np.where(mask, new, y), or wrap the code in ck.custom_vjp"
    )


def stale_refusal() -> TypeError:
    return TypeError(
        "a traced array was used outside the function, or the thread, that it was traced in. "
        "Return it with has_aux=True, or pass it as an argument to a function with a ck.custom_vjp"
    )


def _dispatch(f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if kwargs.pop("out", None) is not None:
        raise in_place_refusal(f"{f.__name__} with out=, or an assignment such as +=,")
    if (found := RULES.get(f)) is None:
        raise refusal(f.__name__)
    try:
        return found(*args, **kwargs)
    except TypeError:
        # `inspect` is slow, and so only words the errors.
        try:
            inspect.signature(found).bind(*args, **kwargs)
        except TypeError as error:
            raise refusal(f"{f.__name__} with these arguments ({error})") from None
        raise


def _method(f: Any) -> Any:
    return lambda *args, **kwargs: _dispatch(f, args, kwargs)


def _operator(f: Any) -> Any:
    return lambda *args: RULES[f](*args)


def _operators(f: Any) -> tuple[Any, Any]:
    return _operator(f), lambda self, other: RULES[f](other, self)


def _reading(what: str, read: Callable[..., Any]) -> Any:
    """A method that only a constant has."""

    def method(self: "Traced", *args: Any, **kwargs: Any) -> Any:
        if self.node is not None:
            raise refusal(what) if self.trace is current.trace else stale_refusal()
        return read(value_of(self), *args, **kwargs)

    return method


def _packed(items: tuple[Any, ...]) -> Any:
    return items[0] if len(items) == 1 else items


class Traced:
    """`value` is result `index` of step `order` of its `trace`. A constant has no `node`."""

    __slots__ = ("index", "node", "order", "trace", "value")

    def __init__(self, value: Array, trace: object, order: int, node: Any, index: int = 0) -> None:
        self.value, self.trace, self.order, self.node, self.index = value, trace, order, node, index

    shape: Any = property(attrgetter("value.shape"))
    ndim: Any = property(attrgetter("value.ndim"))
    size: Any = property(attrgetter("value.size"))
    dtype: Any = property(attrgetter("value.dtype"))
    itemsize: Any = property(attrgetter("value.itemsize"))
    T: Any = property(_operator(np.transpose))
    mT: Any = property(_operator(np.matrix_transpose))
    real: Any = property(_operator(np.real))
    imag: Any = property(_operator(np.imag))

    __add__, __radd__ = _operators(np.add)
    __sub__, __rsub__ = _operators(np.subtract)
    __mul__, __rmul__ = _operators(np.multiply)
    __truediv__, __rtruediv__ = _operators(np.divide)
    __pow__, __rpow__ = _operators(np.power)
    __matmul__, __rmatmul__ = _operators(np.matmul)
    __floordiv__ = __rfloordiv__ = _method(np.floor_divide)
    __mod__ = __rmod__ = _method(np.remainder)
    __lt__, __gt__ = _operators(np.less)
    __le__, __ge__ = _operators(np.less_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __neg__, __pos__, __abs__ = map(_operator, (np.negative, np.positive, np.absolute))
    __getitem__ = _operator(getitem)

    astype, clip, copy, take = map(_method, (np.astype, np.clip, np.copy, np.take))
    conj = conjugate = _method(np.conjugate)
    ravel = flatten = _method(np.ravel)
    squeeze, swapaxes = _method(np.squeeze), _method(np.swapaxes)
    sum, mean, var, std = map(_method, (np.sum, np.mean, np.var, np.std))
    max, min, argmax, argmin = map(_method, (np.max, np.min, np.argmax, np.argmin))

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return _dispatch(np.reshape, (self, _packed(shape)), options)

    def transpose(self, *axes: Any) -> Any:
        return RULES[np.transpose](self, _packed(axes) if axes else None)

    __bool__ = _reading("bool()", lambda value: bool(value.item()))
    __int__ = _reading("int()", lambda value: int(value.item()))
    __float__ = _reading("float()", lambda value: float(value.item()))
    __complex__ = _reading("complex()", lambda value: complex(value.item()))
    __array__ = _reading("np.asarray", lambda value, dtype=None, copy=None: np.array(value, dtype))
    item = _reading("item()", lambda value: value.item())
    get = _reading("get()", lambda value: value.get())

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __setitem__(self, index: object, value: object) -> NoReturn:
        raise in_place_refusal("item assignment")

    def __getattr__(self, name: str) -> NoReturn:
        raise refusal(f"the attribute {name}", _MissingAttributeError)

    def __copy__(self, memo: object = None) -> "Traced":
        return self

    __deepcopy__ = __copy__

    def __reduce__(self) -> NoReturn:
        raise refusal("pickle")

    def __repr__(self) -> str:
        return f"Traced({self.value!r})"

    def __format__(self, spec: str) -> str:
        return format(self.value.item(), spec) if spec else repr(self)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        if method != "__call__":
            raise refusal(f"{ufunc.__name__}.{method}")
        return _dispatch(ufunc, args, kwargs)

    def __array_function__(self, f: Any, types: object, args: Any, kwargs: Any) -> Any:
        return _dispatch(f, args, dict(kwargs))

    def __cupy_override_elementwise_kernel__(self, kernel: Any, *args: Any, **kwargs: Any) -> Any:
        """How `cupy.exp(x)` and the like get here."""
        name = kernel.name.removeprefix("cupy_")
        ufunc = getattr(np, name, None)
        if (
            not isinstance(ufunc, np.ufunc)
            or getattr(sys.modules["cupy"], name, None) is not kernel
        ):
            raise refusal(f"the kernel {kernel.name}")
        return _dispatch(ufunc, args[: ufunc.nin], {"out": args[ufunc.nin :] or None} | kwargs)


def value_of(x: Any) -> Any:
    """For results that have no gradient. Anything but a traced array is given back."""
    if type(x) is not Traced:
        return x
    if x.trace is not current.trace:
        raise stale_refusal()
    return x.value


def has_gradient(x: object) -> bool:
    return type(x) is Traced and x.node is not None
