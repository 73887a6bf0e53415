"""`gather` and `scatter`, each of which is the other's adjoint."""

from collections.abc import Mapping
from typing import Any, Literal, SupportsIndex, TypeAlias, get_args

from cupy_kernels._core import arrays, checks
from cupy_kernels._core.call import INDICES, Call, Input
from cupy_kernels._core.chunks import Axes, except_along
from cupy_kernels._core.functions import gradient_of, run, runs
from cupy_kernels._core.operator import Operator, Saved
from cupy_kernels._ops.indexing import cuda, reference
from cupy_kernels._ops.indexing.problem import Indexing, Reduce
from cupy_kernels._types import Array, DType

ReduceName: TypeAlias = Literal["sum", "mean", "max", "min"]

# The sort numbers the indices, and the rows that they name, in 32 bits.
MOST_INDICES, MOST_ROWS = 2**30, 2**31 - 1


class _Indexed(Operator):
    inputs = {"x": Input(), "indices": INDICES}
    backends = reference, cuda
    takes_complex = True

    problem: Indexing

    def __init__(self, call: Call, check: bool) -> None:
        self.call = call
        # A pullback's forward pass has checked them.
        is_checked = call.is_pullback and call["dy"] is not None
        self.checks = checks.flag(call.function, "check", check) and not is_checked

    def form_of(self, result: str) -> tuple[DType, Array | None]:
        return self.call.dtype, self.call["x"] if self.call["indices"].ndim == 1 else None

    def _require_sortable(self) -> None:
        call, rows = self.call, self.problem.rows
        count = call["indices"].size
        call.require(count <= MOST_INDICES, f"takes up to {MOST_INDICES} indices", count)
        call.require(rows <= MOST_ROWS, f"takes up to {MOST_ROWS} rows", rows)

    def _is_trivial(self, source: Array, out: Array) -> bool:
        """Checks the indices, and writes the result if nothing contributes to it."""
        if self.checks and self.call["indices"].size:
            self.backend.check(self.call.function, self.call["indices"], self.problem.rows)
        if out.size and not source.size:
            arrays.fill(out, 0)
        return not (out.size and source.size)


class _Gather(_Indexed):
    def __init__(self, call: Call, axis: object, check: bool) -> None:
        super().__init__(call, check)
        call.keep_integers()
        shape = call["x"].shape
        axis = checks.axis(call.function, axis, len(shape))
        self.problem = Indexing(axis, shape[axis])
        self.shapes = {"y": shape[:axis] + call["indices"].shape + shape[axis + 1 :]}
        if call["dy"] is not None:
            self._require_sortable()

    def forward(self, y: Array) -> None:
        if not self._is_trivial(self.call["x"], y):
            self.backend.gather(self.problem, self.call["x"], self.call["indices"], None, y)

    def backward(self, dy: Array, dx: Array) -> None:
        if not self._is_trivial(dy, dx):
            self.backend.scatter(self.problem, dy, self.call["indices"], dx, saves=False)

    def chunk_axes(self) -> Mapping[str, Axes]:
        axis = self.problem.axis
        x = except_along([axis], self.call["x"].ndim)
        return {"x": x, "y": x[:axis] + (None,) * self.call["indices"].ndim + x[axis + 1 :]}


class _Scatter(_Indexed):
    saves = ("saved",)

    def __init__(self, call: Call, size: Any, axis: object, reduce: str, check: bool) -> None:
        super().__init__(call, check)
        function, shape, indices = call.function, call["x"].shape, call["indices"].shape
        if not checks.is_int(size):
            raise TypeError(f"{function}: size must be an int, not {size!r}")
        call.require(size >= 0, "size must not be negative", size)
        # It counts among the result's axes, as it does among those of gather's x.
        axis = checks.axis(function, axis, max(len(shape) - len(indices), 0) + 1)
        if (spanned := shape[axis : axis + len(indices)]) != indices:
            raise ValueError(
                f"{function}: indices has shape {indices}, "
                f"but x of shape {shape} has {spanned} from axis {axis} on"
            )
        kind = Reduce[checks.choice(function, "reduce", reduce, get_args(ReduceName)).upper()]
        if call.dtype.kind == "c":
            call.require(kind <= Reduce.MEAN, f"{call.dtype} takes only 'sum' or 'mean'", reduce)
        self.problem = Indexing(axis, size, kind)
        self.shapes = {"y": (*shape[:axis], size, *shape[axis + len(indices) :])}
        self._require_sortable()

    def _scatter(self, y: Array, *, saves: bool) -> Array | None:
        arguments = self.problem, self.call["x"], self.call["indices"], y
        return self.backend.scatter(*arguments, saves=saves and self.problem.reduce != Reduce.SUM)

    def forward(self, y: Array) -> Saved | None:
        if self._is_trivial(self.call["x"], y):
            return None
        return {"saved": self._scatter(y, saves=self.call.is_pullback)}

    def backward(self, dy: Array, dx: Array) -> None:
        if self._is_trivial(dy, dx):
            return
        if (saved := self.call.saved["saved"]) is None and self.problem.reduce != Reduce.SUM:
            saved = self._scatter(self.call.empty(dy.shape, self.form_of("y")[1]), saves=True)
        self.backend.gather(self.problem, dy, self.call["indices"], saved, dx)

    def chunk_axes(self) -> Mapping[str, Axes]:
        """The chunks' sums are added up, so only a sum may be cut along the indices."""
        start, rank = self.problem.axis, self.call["x"].ndim
        stop = start + self.call["indices"].ndim
        x = except_along(() if self.problem.reduce is Reduce.SUM else range(start, stop), rank)
        return {"x": x, "indices": x[start:stop], "y": (*x[:start], None, *x[stop:])}


@runs(_Gather)
def gather(
    x: Array,
    indices: Array,
    axis: SupportsIndex = 0,
    *,
    check: bool = True,
    out: Array | None = None,
) -> Array:
    """The rows of `x` that `indices` name: ``np.take``, or an embedding.

    Parameters
    ----------
    x : array
        Real or complex. An integer or bool one keeps its dtype.
    indices : integer array
        Of any shape, which takes the place of `axis` in the result. A negative one counts from
        the end.
    axis : int
    check : bool
        Raise IndexError for an index out of range, which waits for the GPU. Without it, such an
        index reads 0 and has no gradient.
    out : array, optional
        Where to write the result.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.gather([10.0, 20.0, 30.0], [[0, 0], [-1, 1]])
    array([[10., 10.],
           [30., 20.]])
    """
    return run(gather, locals())


@gradient_of(gather)
def gather_backward(
    dy: Array,
    x: Array,
    indices: Array,
    axis: SupportsIndex = 0,
    *,
    check: bool = True,
    out: Array | None = None,
) -> Array:
    """The gradient of `gather`, which is a `scatter` of `dy`. No value of `x` matters.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.gather_backward([1, 2, 4], [10, 20, 30], [0, 0, 2])
    array([3., 0., 4.])
    """
    return run(gather_backward, locals())


@runs(_Scatter)
def scatter(
    x: Array,
    indices: Array,
    size: SupportsIndex,
    axis: SupportsIndex = 0,
    *,
    reduce: ReduceName = "sum",
    check: bool = True,
    out: Array | None = None,
) -> Array:
    """Combine the rows of `x` that have the same index. The sum is `gather`'s adjoint.

    Parameters
    ----------
    x : array
        Its axes from `axis` on have the shape of `indices`. In the result they become one.
    indices : integer array
        A negative one counts from the end.
    size : int
        The result's length along `axis`. A row that no index names is 0.
    axis : int
        A negative one counts from the result's last axis.
    reduce : "sum", "mean", "max" or "min"
        Half types are added in float32, in a fixed order. Complex data takes the first two.
    check : bool
        Raise IndexError for an index out of range, which waits for the GPU. Without it, such an
        index adds nothing.
    out : array, optional
        Where to write the result.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.scatter([1, 2, 4], [0, 0, 2], 4, reduce="mean")
    array([1.5, 0. , 4. , 0. ])
    """
    return run(scatter, locals())


@gradient_of(scatter)
def scatter_backward(
    dy: Array,
    x: Array,
    indices: Array,
    size: SupportsIndex,
    axis: SupportsIndex = 0,
    *,
    reduce: ReduceName = "sum",
    check: bool = True,
    out: Array | None = None,
) -> Array:
    """The gradient of `scatter`. Among equal extremes, the first takes it.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.scatter_backward([7, 9], [1, 5, 5], [0, 0, 0], 2, reduce="max")
    array([0., 7., 0.])
    """
    return run(scatter_backward, locals())
