"""The steps of PaddlePaddle's method, which copies the inputs and the weights for each slot."""

from typing import ClassVar

from cupy_kernels._core import arrays, checks
from cupy_kernels._core.call import INDICES, Call, Input
from cupy_kernels._core.functions import gradient_of, run, runs
from cupy_kernels._ops.rank.table import TableOperator
from cupy_kernels._types import Array


class _BuildingBlock(TableOperator):
    by_block: ClassVar[bool] = True

    def expand(self, source: Array, result: Array) -> None:
        table = self.checked_table()
        if result.size:
            self.backend.expand(source, table, result, by_block=self.by_block)

    def merge(self, expanded: Array, result: Array) -> None:
        table = self.checked_table()
        if expanded.size:
            self.backend.merge(expanded, table, result, by_block=self.by_block)
        else:
            arrays.fill(result, 0)


class _ExpandInput(_BuildingBlock):
    inputs = {"x": Input(), "rank_offset": INDICES}
    by_block = False

    def __init__(self, call: Call, check: bool) -> None:
        super().__init__(call, check)
        self.shapes = {"y": (self.rows, self.ranks * self.features_of_x())}

    def forward(self, y: Array) -> None:
        self.expand(self.call["x"], y)

    def backward(self, dy: Array, dx: Array) -> None:
        self.merge(dy, dx)


class _ExpandParam(_BuildingBlock):
    inputs = {"param": Input(), "rank_offset": INDICES}

    def __init__(self, call: Call, check: bool) -> None:
        super().__init__(call, check)
        features, outputs = self.block_shape()
        self.shapes = {"y": (self.rows * self.ranks * features, outputs)}

    def forward(self, y: Array) -> None:
        self.expand(self.call["param"], y)

    def backward(self, dy: Array, dparam: Array) -> None:
        self.merge(dy, dparam)


class _MergeParamGrad(_BuildingBlock):
    inputs = {"expanded_grad": Input(), "rank_offset": INDICES}

    def __init__(self, call: Call, check: bool) -> None:
        super().__init__(call, check)
        expanded, slots = call["expanded_grad"], self.rows * self.ranks
        checks.rank(call.function, "expanded_grad", expanded, ("n*R*D", "O"))
        features = len(expanded) // slots if slots else 0
        if features * slots != len(expanded):
            raise ValueError(
                f"{call.function}: expanded_grad has {len(expanded)} rows, but must have "
                f"the same number for each of the {slots} slots of rank_offset"
            )
        self.shapes = {"y": (self.ranks**2 * features, expanded.shape[1])}

    def forward(self, y: Array) -> None:
        self.merge(self.call["expanded_grad"], y)


@runs(_ExpandInput)
def rank_expand_input(
    x: Array, rank_offset: Array, *, check: bool = True, out: Array | None = None
) -> Array:
    """Lay each instance's peers side by side, slot by slot, with zeros for the absent ones.

    The arguments are those of `rank_attention`, and the result has shape (n, R * D).

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.rank_expand_input([[1, 2], [3, 4]], [[1, 1, 0, 2, 1], [2, -1, -1, 1, 0]])
    array([[1., 2., 3., 4.],
           [0., 0., 1., 2.]])
    """
    return run(rank_expand_input, locals())


@gradient_of(rank_expand_input)
def rank_expand_input_backward(
    dy: Array, x: Array, rank_offset: Array, *, check: bool = True, out: Array | None = None
) -> Array:
    """The gradient of `rank_expand_input`: each row sums `dy` over the slots that list it.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> table = [[1, 1, 0, 2, 1], [2, -1, -1, 1, 0]]
    >>> ck.rank_expand_input_backward([[1, 2], [4, 8]], [[0], [0]], table).ravel()
    array([9., 2.])
    """
    return run(rank_expand_input_backward, locals())


@runs(_ExpandParam)
def rank_expand_param(
    param: Array, rank_offset: Array, *, check: bool = True, out: Array | None = None
) -> Array:
    """Stack the block of weights of each slot, with zeros for the absent ones.

    The arguments are those of `rank_attention`, and the result has shape (n * R * D, O). That
    is R * O times the size of `x`, which `rank_attention` itself never needs.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> table = [[1, 1, 0, 2, 1], [2, -1, -1, 1, 0]]
    >>> ck.rank_expand_param([[10], [20], [30], [40]], table).ravel()
    array([10., 20.,  0., 30.])
    """
    return run(rank_expand_param, locals())


@gradient_of(rank_expand_param)
def rank_expand_param_backward(
    dy: Array, param: Array, rank_offset: Array, *, check: bool = True, out: Array | None = None
) -> Array:
    """The gradient of `rank_expand_param`: `rank_merge_param_grad`, in the shape of `param`.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> ck.rank_expand_param_backward([[5], [6]], np.zeros((1, 1, 1, 1)), [[1, 1, 0], [1, 1, 0]])
    array([[[[11.]]]])
    """
    return run(rank_expand_param_backward, locals())


@runs(_MergeParamGrad)
def rank_merge_param_grad(
    expanded_grad: Array, rank_offset: Array, *, check: bool = True, out: Array | None = None
) -> Array:
    """The adjoint of `rank_expand_param`: add each slot's block to that of its two ranks.

    Parameters
    ----------
    expanded_grad : array, (n * R * D, O)
        The blocks of absent slots are never read.
    rank_offset, check, out
        As for `rank_attention`.

    Returns
    -------
    dparam : array, (R * R * D, O)
        For n = 0 the arguments do not tell D, and it is taken as 0.
        `rank_expand_param_backward` knows it from `param`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> table = [[1, 1, 0, 2, 1], [2, -1, -1, 1, 0]]
    >>> ck.rank_merge_param_grad([[1], [2], [4], [8]], table).ravel()
    array([1., 2., 8., 0.])
    """
    return run(rank_merge_param_grad, locals())
