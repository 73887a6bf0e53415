"""`vjp`, and the pullback that it returns."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import deepcopy
from typing import Any

from cupy_kernels._core.functions import GradientFunction, Wrt, differentiable
from cupy_kernels._types import Array


class Pullback:
    """Maps the gradients of an operator's results to those of its inputs."""

    __slots__ = ("_function", "_options", "_scalars", "inputs", "saved")

    def __init__(
        self,
        function: GradientFunction,
        inputs: Sequence[Any],
        saved: Sequence[Array | None],
        options: tuple[Any, ...],
        scalars: Any,
    ) -> None:
        self._function, self._options, self._scalars = function, options, scalars
        self.inputs, self.saved = inputs, saved

    def _run(
        self, upstream: Sequence[Any], destinations: Sequence[Any], wrt: Wrt, added: tuple[str, ...]
    ) -> Any:
        route = self._function.pullback_route
        values = *self.inputs, *upstream, *self.saved, *destinations
        settings = *self._options, None if wrt is None else route.wanted(wrt), added
        return route.call(values, settings, self._scalars)[0]

    def __call__(self, dy: Array, *, wrt: Wrt = None, out: Array | None = None) -> Any:
        """For several results, `dy` is a tuple of their gradients."""
        function = self._function
        upstream = (dy,) if function.operator.results_type is None else dy
        if len(upstream) != len(function.operator.results):
            raise ValueError(f"{function.name}: dy must hold a gradient for each result")
        gradients = self._run(upstream, function.destinations(out), wrt, ())
        return function.returned(gradients, self.inputs)

    def gradients(
        self,
        upstream: Sequence[Array],
        wrt: Collection[str],
        into: Mapping[str, Array] | None = None,
        added: Collection[str] = (),
    ) -> dict[str, Array]:
        """By the inputs' names. Those in `into` are written there, or added if `added` says so."""
        names = self._function.route.differentiable
        found = self._run(upstream, [(into or {}).get(name) for name in names], wrt, tuple(added))
        return {name: array for name, array in zip(names, found, strict=True) if name in wrt}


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
    Leave the input arrays unchanged until the last pullback. `y` may be changed or dropped at once.
    The pullback has its own copies of the options, of scalars and seeds, and of running statistics.
    An input that the call itself overwrites, through ``out=``, is copied first.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> x, attention = np.array([[[[1.0, 3.0]]]]), np.zeros((1, 3, 1, 2))
    >>> y, pullback = ck.vjp(ck.psa, x, attention)
    >>> pullback(np.ones_like(y), wrt="x")
    PsaGradients(dx=array([[[[1., 1.]]]]), dattention=None)
    """
    function, gradient = differentiable("vjp", f)
    arguments, route = function.bind(args, kwargs), function.saving_route
    _, values, options = function.request(arguments)
    options = route.plain(options)
    outputs, scalars = route.call(values, options, arguments)
    count = len(function.operator.inputs)
    inputs = [
        copy if copy is not None else deepcopy(value) if isinstance(value, list) else value
        for copy, value in zip(outputs[-count:], values, strict=False)
    ]
    saved = outputs[len(function.operator.results) : -count]
    return function.returned(outputs), Pullback(gradient, inputs, saved, options, scalars)
