"""What every operator shares: `out=`, `wrt=`, the shape of gradients, and `vjp`."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Protocol, TypeAlias, TypeVar

from cupy_kernels._ops.call import Call
from cupy_kernels._types import Array, Shape

Wrt: TypeAlias = str | Iterable[str] | None
_Function = TypeVar("_Function", bound=Callable[..., Array])


class Operator(ABC):
    """One validated call. A subclass's constructor checks the options and sets `shape`.

    Its constructor takes a `Call` of the arrays, then the public function's other arguments by
    their own names. The result's axes lie in memory as those of the first of `inputs` do.
    """

    inputs: ClassVar[tuple[str, ...]]
    # The named tuple that holds the gradients, if there are several.
    gradients_type: ClassVar[Any] = None

    call: Call
    shape: Shape

    @abstractmethod
    def forward(self, y: Array) -> object:
        """Write the result, and return what would make `backward` cheaper."""

    @abstractmethod
    def backward(self, call: Call, saved: Any, gradients: list[Array | None]) -> None:
        """Write each gradient that is not None. `call` holds `dy` too, and `saved` may be None."""

    @staticmethod
    @abstractmethod
    def can_write(array: Array) -> bool:
        """Whether the backends can write a result with these strides. C order must pass."""

    def evaluate(self, out: Array | None, *, for_pullback: bool = False) -> tuple[Array, object]:
        """The result, and what the forward pass saved."""
        if out is not None:
            self.call.check_out(out, self.shape)
        return self.call.run(self._evaluate, out, for_pullback)

    def _evaluate(self, out: Array | None, for_pullback: bool) -> tuple[Array, object]:
        call = self.call
        if for_pullback and out is not None:
            for name in call.overlapping(out):
                call.arrays[name] = call.copy(call.arrays[name])
        result, written = self._places(call, self.shape, self.inputs[0], out)
        saved = self.forward(written)
        if written is not result:
            call.assign(result, written)
        return result, saved

    def _places(self, call: Call, shape: Shape, like: str, out: Array | None) -> tuple[Array, Array]:
        """The array to return, and the one for the backend to write: the same where possible."""
        result = call.empty(shape, call.arrays[like]) if out is None else out
        is_direct = self.can_write(result) and (out is None or call.can_write(out))
        return result, result if is_direct else call.empty(shape)

    def gradients(
        self, call: Call, saved: object = None, *, wrt: Wrt = None, out: Array | None = None
    ) -> Any:
        """What `f_backward` returns. `call` holds the inputs and `dy`."""
        if (shape := call.arrays["dy"].shape) != self.shape:
            raise ValueError(
                f"{call.function}: dy has shape {shape}, but the result has shape {self.shape}"
            )
        wanted = self._wanted(call.function, wrt)
        if out is not None:
            if self.gradients_type is not None:
                raise ValueError(f"{call.function}: out takes one array, but a tuple is returned")
            call.check_out(out, call.arrays[self.inputs[0]].shape)
        results = call.run(self._gradients, call, saved, wanted, out)
        return results[0] if self.gradients_type is None else self.gradients_type(*results)

    def _gradients(
        self, call: Call, saved: object, wanted: tuple[str, ...], out: Array | None
    ) -> list[Array | None]:
        places = [
            self._places(call, call.arrays[name].shape, name, out) if name in wanted else (None,) * 2
            for name in self.inputs
        ]
        self.backward(call, saved, [written for _, written in places])
        for result, written in places:
            if written is not result:
                call.assign(result, written)
        return [result for result, _ in places]

    def _wanted(self, function: str, wrt: Wrt) -> tuple[str, ...]:
        if wrt is None:
            return self.inputs
        if not isinstance(wrt, Iterable):
            raise TypeError(f"{function}: wrt must be a name or several names, not {wrt!r}")
        names = (wrt,) if isinstance(wrt, str) else tuple(wrt)
        if not names or not all(isinstance(name, str) and name in self.inputs for name in names):
            raise ValueError(f"{function}: wrt must name some of {self.inputs}, not {wrt!r}")
        return names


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
        number of times. Where that is one array, it takes ``out=`` too.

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
    call = Call(function, **{name: options.pop(name) for name in operator_type.inputs})
    operator: Operator = operator_type(call, **options)
    y, saved = operator.evaluate(out, for_pullback=True)

    def pullback(dy: Array, *, wrt: Wrt = None, out: Array | None = None) -> Any:
        backward_call = Call(f"{function}_backward", **call.arrays, dy=dy)
        return operator.gradients(backward_call, saved, wrt=wrt, out=out)

    return y, pullback
