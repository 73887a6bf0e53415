"""The steps of PaddlePaddle's method, which copies the inputs and the weights for each slot."""

from typing import ClassVar

from cupy_kernels._core import checks
from cupy_kernels._core.call import Call
from cupy_kernels._core.vjp import differentiable
from cupy_kernels._ops.rank.table import TableOperator, backend_of
from cupy_kernels._types import Array


class _BuildingBlock(TableOperator):
    by_block: ClassVar[bool] = True

    def expand(self, call: Call, source: Array, result: Array) -> None:
        table = self.checked_table(call)
        if result.size:
            backend_of(call).expand(source, table, result, by_block=self.by_block)

    def merge(self, call: Call, expanded: Array, result: Array) -> None:
        table = self.checked_table(call)
        if expanded.size:
            backend_of(call).merge(expanded, table, result, by_block=self.by_block)
        else:
            call.fill(result, 0)

    def forward(self, y: Array) -> None:
        self.expand(self.call, self.call.arrays[self.inputs[0]], y)

    def backward(self, call: Call, saved: None, gradients: list[Array | None]) -> None:
        self.merge(call, call.arrays["dy"], *gradients)


class _ExpandInput(_BuildingBlock):
    inputs = ("x",)
    by_block = False

    def __init__(self, call: Call, check: bool) -> None:
        super().__init__(call, check)
        self.shape = self.rows, self.ranks * self.features_of_x()


class _ExpandParam(_BuildingBlock):
    inputs = ("param",)

    def __init__(self, call: Call, check: bool) -> None:
        super().__init__(call, check)
        features, outputs = self.block_shape()
        self.shape = self.rows * self.ranks * features, outputs


class _MergeParamGrad(_BuildingBlock):
    inputs = ("expanded_grad",)

    def __init__(self, call: Call, check: bool) -> None:
        super().__init__(call, check)
        expanded, slots = call.arrays["expanded_grad"], self.rows * self.ranks
        checks.rank(call.function, "expanded_grad", expanded, ("n*R*D", "O"))
        features = len(expanded) // slots if slots else 0
        if features * slots != len(expanded):
            raise ValueError(
                f"{call.function}: expanded_grad has {len(expanded)} rows, but must have "
                f"the same number for each of the {slots} slots of rank_offset"
            )
        self.shape = self.ranks**2 * features, expanded.shape[1]

    def forward(self, y: Array) -> None:
        self.merge(self.call, self.call.arrays["expanded_grad"], y)


@differentiable(_ExpandInput)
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
    return _ExpandInput.apply("rank_expand_input", (x, rank_offset), (check,), out)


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
    arrays = x, rank_offset, dy
    return _ExpandInput.apply_backward("rank_expand_input_backward", arrays, (check,), out)


@differentiable(_ExpandParam)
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
    return _ExpandParam.apply("rank_expand_param", (param, rank_offset), (check,), out)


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
    arrays = param, rank_offset, dy
    return _ExpandParam.apply_backward("rank_expand_param_backward", arrays, (check,), out)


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
    arrays = expanded_grad, rank_offset
    return _MergeParamGrad.apply("rank_merge_param_grad", arrays, (check,), out)
