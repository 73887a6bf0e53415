"""Dropout (Srivastava et al., 2014) and alpha dropout (Klambauer et al., 2017)."""

from collections.abc import Mapping
from typing import (
    ClassVar,
    SupportsFloat,
)

from cupy_kernels._blocks.activations.problem import IDENTITY, SELU_LOWEST, Activation
from cupy_kernels._core.call import Call
from cupy_kernels._core.chunks import Axes, except_along
from cupy_kernels._core.functions import gradient_of, run, runs
from cupy_kernels._core.operator import Arguments, Operator
from cupy_kernels._core.random import SeedArgument
from cupy_kernels._core.scalars import ScalarChecks
from cupy_kernels._ops.dropout import cuda, reference
from cupy_kernels._types import Array


class Dropout(Operator):
    unread = {"x": None}
    scalars = "p", "training", "seed"
    backends = reference, cuda
    works_in_place = True
    formula: ClassVar[str] = "dropout"

    def __init__(self, call: Call) -> None:
        self.call, self.shapes = call, {"y": call["x"].shape}
        self.problem = Activation(*call.scalars)

    @classmethod
    def check_scalars(cls, check: ScalarChecks, arguments: Arguments) -> Activation:
        p = check.probability("p", arguments["p"])
        drops = check.flag("training", arguments["training"]) and p > 0
        draws = check.draws(arguments["seed"], is_needed=drops)
        if not drops:
            return IDENTITY
        return Activation(cls.formula, p, cls.scale(p) if p < 1 else 0.0, *draws)

    @staticmethod
    def scale(p: float) -> float:
        """What keeps the mean."""
        return 1 / (1 - p)

    def forward(self, y: Array) -> None:
        self.backend.dropout(self.problem, self.call["x"], y)

    def backward(self, dy: Array, dx: Array) -> None:
        problem = self.problem
        problem = problem if problem.is_identity else problem._replace(formula="dropout_gradient")
        self.backend.dropout(problem, dy, dx)

    def chunk_axes(self) -> Mapping[str, Axes]:
        return dict.fromkeys(["x", "y"], except_along((), len(self.shapes["y"])))


class AlphaDropout(Dropout):
    formula = "alpha_dropout"

    @staticmethod
    def scale(p: float) -> float:
        """What keeps the variance."""
        return float(((1 - p) * (1 + p * SELU_LOWEST**2)) ** -0.5)


@runs(Dropout)
def dropout(
    x: Array,
    p: SupportsFloat = 0.5,
    *,
    training: bool = True,
    seed: SeedArgument = None,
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
    return run(dropout, locals())


@gradient_of(dropout)
def dropout_backward(
    dy: Array,
    x: Array,
    p: SupportsFloat = 0.5,
    *,
    training: bool = True,
    seed: SeedArgument = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `dropout`. It needs the same `seed`, and does not read `x`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.dropout_backward([3.0, 3.0], [1.0, 1.0], seed=0)
    array([0., 6.])
    """
    return run(dropout_backward, locals())


@runs(AlphaDropout)
def alpha_dropout(
    x: Array,
    p: SupportsFloat = 0.5,
    *,
    training: bool = True,
    seed: SeedArgument = None,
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
    return run(alpha_dropout, locals())


@gradient_of(alpha_dropout)
def alpha_dropout_backward(
    dy: Array,
    x: Array,
    p: SupportsFloat = 0.5,
    *,
    training: bool = True,
    seed: SeedArgument = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `alpha_dropout`. It needs the same `seed`, and does not read `x`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.alpha_dropout_backward([1.0, 1.0], [1.0, 1.0], seed=0).round(4)
    array([0.    , 0.8864])
    """
    return run(alpha_dropout_backward, locals())
