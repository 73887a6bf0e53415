"""`grad`, `vjp`, and the functions that steer them."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

from cupy_kernels._autodiff import compute, custom, operands, rules  # noqa: F401
from cupy_kernels._autodiff.arguments import TracedCall, as_arrays, checked_upstream, untraced
from cupy_kernels._autodiff.checkpoint import run_checkpointed
from cupy_kernels._autodiff.tape import primitive
from cupy_kernels._core import arrays, checks, functions, host, trees
from cupy_kernels._core.options import plain
from cupy_kernels._core.traced import Traced, current, has_gradient
from cupy_kernels._core.trees import Tree
from cupy_kernels._core.vjp import with_pullback
from cupy_kernels._runtime import foreign
from cupy_kernels._runtime.device import is_device_array
from cupy_kernels._runtime.extent import Form
from cupy_kernels._types import Array, name_of

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _require_callable(function: str, name: str, f: object) -> None:
    if not callable(f):
        raise TypeError(f"{function}: {name} must be callable, not {type(f).__name__}")


def _positions(function: str, argnums: Sequence[int], count: int) -> list[int]:
    if not all(-count <= position < count for position in argnums):
        raise TypeError(f"{function}: argnums is {argnums}, but {count} arguments came by position")
    positions = [position % count for position in argnums]
    checks.require(function, len(set(positions)) == len(positions), "argnums must differ", argnums)
    return positions


def _check_loss(function: str, loss: Any) -> None:
    if not (type(loss) is Traced or isinstance(loss, float | int) or operands.is_float(loss)):
        hint = ". To return more, pass has_aux=True" * isinstance(loss, tuple)
        raise TypeError(f"{function}: f must return a number, not {type(loss).__name__}{hint}")
    if getattr(loss, "shape", ()) != ():
        raise TypeError(
            f"{function}: f must return a number, not an array of shape {loss.shape}. "
            "Take its sum or mean, or use ck.vjp"
        )
    if hasattr(loss, "dtype") and loss.dtype.kind == "c":
        raise TypeError(f"{function}: f must return a real number, not {name_of(loss.dtype)}")


def _differentiated(function: str, f: Any, argnums: Any, has_aux: bool) -> Callable[..., Any]:
    _require_callable(function, "f", f)
    argnums = plain(function, argnums)
    has_aux = checks.flag(function, "has_aux", plain(function, has_aux))
    if not all(map(checks.is_int, listed := checks.as_items(argnums, 1))):
        raise TypeError(f"{function}: argnums must be an int or several, not {argnums!r}")

    def value_and_gradients(*args: Any, **kwargs: Any) -> tuple[Any, Tree]:
        positions = _positions(function, listed, len(args))
        chosen = tuple(args[position] for position in positions)
        structure = trees.skeleton(chosen)

        def with_leaves(*leaves: Any) -> Any:
            for i, leaf in enumerate(leaves):
                if type(leaf) is not Traced:
                    path = trees.paths(dict(zip(positions, structure, strict=True)))[i]
                    given = getattr(leaf, "dtype", type(leaf).__name__)
                    raise TypeError(f"{function}: args{path} must be a float array, not {given}")
            traced = dict(zip(positions, trees.rebuilt(structure, leaves), strict=True))
            return f(*[traced.get(position, arg) for position, arg in enumerate(args)], **kwargs)

        with foreign.borrowed(function, trees.leaves(chosen)) as views:
            call = TracedCall(function, with_leaves, as_arrays(function, views))
            if has_aux and not (isinstance(call.result, tuple | list) and len(call.result) == 2):
                raise TypeError(f"{function}: with has_aux=True, f must return (loss, aux)")
            _check_loss(function, loss := call.result[0] if has_aux else call.result)
            seeds = []
            if has_gradient(loss):
                one = compute.full(loss.value, (), compute.widened(loss.dtype), 1.0)
                seeds.append((loss.node, loss.index, one))
            gradients = trees.rebuilt(structure, call.gradients(seeds, frees=True))
        return untraced(call.result), gradients if listed is argnums else gradients[0]

    return value_and_gradients


def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """As `grad`, but the new function returns ``(f's result, the gradients)``.

    With `has_aux`, that is ``((loss, aux), gradients)``.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> ck.value_and_grad(lambda x: (x * x).sum())(np.array([1.0, 2.0]))
    (array(5.), array([2., 4.]))
    """
    return _differentiated("value_and_grad", f, argnums, has_aux)


def grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that takes the arguments of `f`, and returns the gradients of its result.

    Parameters
    ----------
    f : callable
        Ordinary Python, which runs once a call and returns a real number. It is given traced
        arrays. They take our operators, arithmetic and many of NumPy's functions, and raise
        TypeError for anything that would lose a gradient.
    argnums : int or tuple of ints
        The arguments to differentiate. Each is a float or complex array, or nested dicts, lists
        and tuples of them. Its gradient has that structure, and each array's dtype and layout.
        A tuple gives a tuple.
    has_aux : bool
        `f` returns ``(loss, aux)``, and the new function ``(gradients, aux)``.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> def loss(params, x):
    ...     return ck.relu(x * params["scale"] + x).sum()
    >>> ck.grad(loss)({"scale": np.array([1.0, 1.0])}, np.array([3.0, -4.0]))
    {'scale': array([3., 0.])}
    """
    both = _differentiated("grad", f, argnums, has_aux)

    def gradients_alone(*args: Any, **kwargs: Any) -> Any:
        result, gradients = both(*args, **kwargs)
        return (gradients, result[1]) if has_aux else gradients

    return gradients_alone


def _vjp_of_any(f: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, Callable[..., Any]]:
    structure = trees.skeleton(args)
    with foreign.borrowed("vjp", trees.leaves(args)) as views:
        call = TracedCall(
            "vjp",
            lambda *leaves: f(*trees.rebuilt(structure, leaves), **kwargs),
            as_arrays("vjp", views),
        )
        operands.check_results("vjp", call.result)
        # A step's pullback may read its result, and the caller is free to change that.
        y, result = untraced(call.result, arrays.snapshot), trees.skeleton(call.result)
    ends = {
        i: (x.node, x.index, compute.empty(x.value, (0,), x.dtype))
        for i, x in enumerate(trees.leaves(call.result))
        if has_gradient(x)
    }
    del call.result

    def pullback(dy: Tree) -> tuple[Tree, ...]:
        # A list may stand for an array, so `dy` is followed no deeper than the result.
        given = trees.matched("vjp: dy", result, dy)
        seeds = [
            (node, index, checked_upstream(given[i], Form._make(node.forms[index]), beside))
            for i, (node, index, beside) in ends.items()
            if given[i] is not None
        ]
        gradients: tuple[Tree, ...] = trees.rebuilt(structure, call.gradients(seeds, frees=False))
        return gradients

    return y, pullback


def vjp(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    """Run a function, and keep what makes its backward pass cheap.

    Parameters
    ----------
    f : callable
        An operator of this package that has a ``_backward``, such as `psa`. Or else any function
        that `grad` takes, which may return any arrays, nested or not.
    *args, **kwargs
        Its arguments.

    Returns
    -------
    y : array
        ``f(*args, **kwargs)``.
    pullback : callable
        It may be called any number of times. For a result without axes, `dy` may be a number.
        For an operator, ``pullback(dy)`` or ``pullback(dy, wrt=...)`` returns what ``f_backward``
        would, and takes ``out=`` where that is one array. For any other function,
        ``pullback(dy)`` returns a tuple with a gradient for each of `args`, or None for one that
        holds no floats.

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
    >>> y, pullback = ck.vjp(lambda a, b: a * b, np.array([1.0, 2.0]), np.array(3.0))
    >>> pullback([1, 1])
    (array([3., 3.]), array(3.))
    """
    if functions.find(f) is None:
        _require_callable("vjp", "f", f)
        return _vjp_of_any(f, args, kwargs)
    function = functions.differentiable("vjp", f)[0]
    return with_pullback(function, function.bind(args, kwargs))


def custom_vjp(f: _Function, forward: Callable[..., tuple[Any, Callable[..., Any]]]) -> _Function:
    """Give `f` a gradient of your own: the way to bring any CuPy code into `grad`.

    Parameters
    ----------
    f : callable
        It runs when no argument is traced.
    forward : callable
        It runs otherwise, on plain arrays that it must not change, and returns ``(y, pullback)``.
        ``pullback(dy)`` returns a tuple with a gradient or None for each positional argument.
        For one argument it may return the gradient alone. Arguments and `y` may be nested.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> def forward(x):
    ...     return np.cumsum(x), lambda dy: np.cumsum(dy[::-1])[::-1]
    >>> cumsum = ck.custom_vjp(np.cumsum, forward)
    >>> ck.grad(lambda x: cumsum(x).sum())(np.zeros(3))
    array([3., 2., 1.])
    """
    _require_callable("custom_vjp", "f", f)
    _require_callable("custom_vjp", "forward", forward)

    @wraps(f)
    def differentiable(*args: Any, **kwargs: Any) -> Any:
        return custom.call(f, forward, args, kwargs)

    return cast(_Function, differentiable)


@primitive
def _stopped(x: Traced) -> tuple[Array, None]:
    return x.value, None


def _constant(x: Any) -> Any:
    if type(x) is Traced:
        return _stopped(x)
    if not (operands.is_float(x) and x.ndim):
        return x
    value = x if is_device_array(x) else host.as_array("stop_gradient", "x", x)
    return Traced(value, current.trace, -1, None)


def stop_gradient(x: Tree) -> Tree:
    """`x` as a constant, which has no gradient. Outside a differentiated function it is `x`.

    A traced array's value can then be read, with ``float`` say. A plain float array becomes a
    traced constant, which is never copied, so it must stay unchanged until the backward pass.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.grad(lambda x: x * ck.stop_gradient(x))(3.0)
    array(3.)
    """
    return x if current.trace is None else trees.mapped(_constant, x)


def checkpoint(f: _Function) -> _Function:
    """`f`, but a gradient keeps only what it takes from outside, and runs it again for the rest.

    The second run has the same random draws, and leaves running statistics alone.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> block = ck.checkpoint(lambda x: np.exp(2 * x))
    >>> ck.grad(lambda x: block(x).sum())(np.zeros(2))
    array([2., 2.])
    """
    _require_callable("checkpoint", "f", f)

    @wraps(f)
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        return run_checkpointed(f, args, kwargs)

    return cast(_Function, checkpointed)
