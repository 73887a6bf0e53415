"""The fused operator."""

from typing import NamedTuple

from cupy_kernels._core import arrays, checks
from cupy_kernels._core.call import INDICES, Call, Input
from cupy_kernels._core.functions import Wrt, gradient_of, run, runs
from cupy_kernels._core.operator import Autocast, Saved
from cupy_kernels._ops.rank.problem import MAX_ROW_LENGTH, RankAttention
from cupy_kernels._ops.rank.table import TableOperator
from cupy_kernels._types import Array


class RankAttentionGradients(NamedTuple):
    """The gradients of `rank_attention`. One that ``wrt=`` leaves out is None."""

    dx: Array
    dparam: Array


class _RankAttention(TableOperator):
    inputs = {"x": Input(), "param": Input(may_be_float32=True), "rank_offset": INDICES}
    saves = ("index",)
    saves_have_gaps = True
    gradients_type = RankAttentionGradients
    autocast = Autocast.LOW_PRECISION

    def __init__(self, call: Call, check: bool, tf32: bool) -> None:
        super().__init__(call, check)
        features, outputs = self.block_shape(self.features_of_x())
        if max(features, outputs) > MAX_ROW_LENGTH:
            raise ValueError(
                f"{call.function}: D and O can be up to {MAX_ROW_LENGTH}, "
                f"but are {features} and {outputs}"
            )
        tf32 = checks.flag(call.function, "tf32", tf32)
        self.problem = RankAttention(self.rows, self.ranks, features, outputs, tf32)
        self.shapes = {"y": (self.rows, outputs)}
        self.has_terms = self.rows * features * outputs > 0

    def forward(self, y: Array) -> Saved | None:
        call = self.call
        inputs = call["x"], self.checked_table(), call.matrix_operand("param")
        if not self.has_terms:
            arrays.fill(y, 0)
            return None
        index = self.backend.rank_attention(self.problem, *inputs, y, keeps_index=call.is_pullback)
        return {"index": index}

    def backward(self, dy: Array, dx: Array | None, dparam: Array | None) -> None:
        call, param = self.call, self.call.matrix_operand("param")
        inputs = dy, call["x"], self.checked_table(), param, call.saved["index"]
        if self.has_terms:
            self.backend.rank_attention_backward(self.problem, *inputs, dx, dparam)
            return
        for gradient in dx, dparam:
            if gradient is not None:
                arrays.fill(gradient, 0)


@runs(_RankAttention)
def rank_attention(
    x: Array,
    rank_offset: Array,
    param: Array,
    *,
    check: bool = True,
    tf32: bool = False,
    out: Array | None = None,
) -> Array:
    """Sum each instance's peers, through weights that depend on its rank and on theirs.

    With ``W = param.reshape(R, R, D, O)``::

        y[i] = sum over the present slots of row i of x[peer row] @ W[own rank - 1, peer rank - 1]

    Parameters
    ----------
    x : array, (n, D)
        The features of the instances.
    rank_offset : integer array, (n, 2R + 1)
        Row i is its own rank, then R slots of (peer rank, peer row). Ranks start at 1 and rows
        at 0. A rank of 0 or less means absent. See `make_rank_offset`.
    param : array, (R * R * D, O) or (R, R, D, O)
        One block of weights for each two ranks. Beside a half `x` it may be float32. It is then
        rounded to the half type, and its gradient is float32.
    check : bool
        Raise IndexError for a rank above R or a peer row outside the table. On a GPU this waits
        for the stream. Without it, such a slot or instance counts as absent.
    tf32 : bool
        Allow the GPU's products an error of TF32's size, about 1e-3.
    out : array, optional
        Where to write the result. It may be strided, or overlap an input.

    Returns
    -------
    y : array, (n, O)

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> table = ck.make_rank_offset([7, 7], [1, 2], max_rank=2)
    >>> ck.rank_attention([[1.0], [2.0]], table, [[1.0], [10.0], [100.0], [1000.0]]).ravel()
    array([  21., 2100.])
    """
    return run(rank_attention, locals())


@gradient_of(rank_attention)
def rank_attention_backward(
    dy: Array,
    x: Array,
    rank_offset: Array,
    param: Array,
    *,
    check: bool = True,
    tf32: bool = False,
    wrt: Wrt = None,
) -> RankAttentionGradients:
    """The gradients of `rank_attention`. In training, `vjp` saves reading the table again.

    Parameters
    ----------
    dy : array, (n, O)
        The gradient of the result.
    x, rank_offset, param, check, tf32
        As given to `rank_attention`.
    wrt : str or sequence of str, optional
        Compute only the gradients of these arguments: "x", "param" or both.

    Returns
    -------
    dx, dparam : named tuple of arrays
        Each is shaped like its argument. A pair adds to the block of its two ranks, whichever
        slot holds it.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> table, param = [[2, 2, 0, -1, -1]], [[10], [20], [30], [40]]
    >>> dx, dparam = ck.rank_attention_backward([[1]], [[3]], table, param)
    >>> dx.ravel(), dparam.ravel()
    (array([40.]), array([0., 0., 0., 3.]))
    """
    gradients: RankAttentionGradients = run(rank_attention_backward, locals())
    return gradients
