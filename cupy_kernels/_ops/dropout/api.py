"""Dropout (Srivastava et al., 2014) and alpha dropout (Klambauer et al., 2017)."""

from typing import Any, SupportsFloat

from cupy_kernels._blocks.activations import cuda
from cupy_kernels._blocks.activations.problem import SELU_LOWEST, Activation
from cupy_kernels._core import activations as parameters
from cupy_kernels._core import checks, seeds
from cupy_kernels._core.call import Call
from cupy_kernels._core.operator import Operator
from cupy_kernels._core.seeds import Seed
from cupy_kernels._core.vjp import differentiable
from cupy_kernels._ops.dropout import reference
from cupy_kernels._types import Array


def _scale(formula: str, p: float) -> float:
    """What keeps the mean, or for alpha dropout the variance. With nothing kept there is none."""
    if p == 1:
        return 0.0
    return (
        1 / (1 - p) if formula == "dropout" else float((1 - p) * (1 + p * SELU_LOWEST**2)) ** -0.5
    )


class _Dropout(Operator):
    inputs = ("x",)
    works_in_place = True

    def __init__(self, call: Call, p: SupportsFloat, training: bool, seed: Seed) -> None:
        self.call, self.shape = call, call.arrays["x"].shape
        formula, share = call.function.removesuffix("_backward"), parameters.real(call, "p", p)
        call.require(0 <= share <= 1, "p must be from 0 to 1", p)
        drops = checks.flag(call.function, "training", training) and share > 0
        draws = seeds.draws(call, seed, is_needed=drops)
        scale = _scale(formula, share)
        self.problem = Activation(formula, share, scale, draws) if drops else Activation("identity")

    def _run(self, problem: Activation, source: Array, target: Any) -> None:
        (reference if self.call.device is None else cuda).dropout(problem, source, target)

    def forward(self, y: Array) -> None:
        self._run(self.problem, self.call.arrays["x"], y)

    def backward(self, call: Call, saved: None, gradients: list[Array | None]) -> None:
        problem = self.problem
        problem = problem._replace(formula="dropout_gradient") if problem.draws else problem
        self._run(problem, call.arrays["dy"], *gradients)


@differentiable(_Dropout, keeps_state=False)
def dropout(
    x: Array,
    p: SupportsFloat = 0.5,
    *,
    training: bool = True,
    seed: Seed = None,
    out: Array | None = None,
) -> Array:
    """Set each element to 0 with probability `p`, and divide the others by ``1 - p``.

    Parameters
    ----------
    x : array
        Of any shape. NaN stays NaN, even where it is dropped.
    p : float
        From 0 to 1.
    training : bool
        Without it, the result is a copy of `x`.
    seed : int or array, optional
        As in `rrelu`: the same seed drops the same elements on every backend and for any strides.
    out : array, optional
        Where to write the result. It may be `x`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.dropout([1.0, 1.0, 1.0, 1.0], seed=0)
    array([0., 2., 2., 2.])
    """
    return seeds.apply(_Dropout.apply, "dropout", (x,), (p, training, seed), out)


def dropout_backward(
    dy: Array,
    x: Array,
    p: SupportsFloat = 0.5,
    *,
    training: bool = True,
    seed: Seed = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `dropout`. It needs the same `seed`, and does not read `x`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.dropout_backward([3.0, 3.0], [1.0, 1.0], seed=0)
    array([0., 6.])
    """
    return seeds.apply(
        _Dropout.apply_backward, "dropout_backward", (x, dy), (p, training, seed), out
    )


@differentiable(_Dropout, keeps_state=False)
def alpha_dropout(
    x: Array,
    p: SupportsFloat = 0.5,
    *,
    training: bool = True,
    seed: Seed = None,
    out: Array | None = None,
) -> Array:
    """The dropout for `selu`, which keeps a mean of 0 and a variance of 1.

    A dropped element takes SELU's lowest value m = -1.7581. All are then shifted by ``-m p`` and
    divided by ``sqrt((1 - p) (1 + p m^2))``. The arguments are those of `dropout`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.alpha_dropout([1.0, 1.0], seed=0).round(4)
    array([-0.7792,  1.6656])
    """
    return seeds.apply(_Dropout.apply, "alpha_dropout", (x,), (p, training, seed), out)


def alpha_dropout_backward(
    dy: Array,
    x: Array,
    p: SupportsFloat = 0.5,
    *,
    training: bool = True,
    seed: Seed = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `alpha_dropout`. It needs the same `seed`, and does not read `x`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.alpha_dropout_backward([1.0, 1.0], [1.0, 1.0], seed=0).round(4)
    array([0.    , 0.8864])
    """
    return seeds.apply(
        _Dropout.apply_backward, "alpha_dropout_backward", (x, dy), (p, training, seed), out
    )
