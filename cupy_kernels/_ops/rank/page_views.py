"""Building the table."""

from typing import SupportsIndex

from cupy_kernels._core import checks
from cupy_kernels._core.call import INDICES, Call
from cupy_kernels._core.functions import run, runs
from cupy_kernels._core.operator import Operator, Result
from cupy_kernels._ops.rank import cuda, reference
from cupy_kernels._ops.rank.table import check_table_size
from cupy_kernels._types import INT32, Array


class _MakeTable(Operator):
    inputs = {"page_view": INDICES, "rank": INDICES}
    results = {"y": Result(dtype=INT32)}
    backends = reference, cuda

    def __init__(self, call: Call, max_rank: int) -> None:
        function, (page_view, rank) = call.function, call.arrays.values()
        checks.rank(function, "page_view", page_view, ("n",))
        if rank.shape != page_view.shape:
            raise ValueError(
                f"{function}: rank has shape {rank.shape}, but page_view has {page_view.shape}"
            )
        if not checks.is_int(max_rank):
            raise TypeError(f"{function}: max_rank must be an int, not {max_rank!r}")
        if max_rank < 1:
            raise ValueError(f"{function}: max_rank must be at least 1, not {max_rank}")
        check_table_size(function, len(rank), int(max_rank))
        self.call, self.shapes = call, {"y": (len(rank), 2 * int(max_rank) + 1)}

    @staticmethod
    def can_write(array: Array) -> bool:
        return bool(array.flags.c_contiguous)

    def forward(self, y: Array) -> None:
        if y.size:
            self.backend.make_table(*self.call.arrays.values(), y)


@runs(_MakeTable)
def make_rank_offset(
    page_view: Array, rank: Array, max_rank: SupportsIndex = 3, *, out: Array | None = None
) -> Array:
    """The table for `rank_attention` in which the instances of a page view list each other.

    Parameters
    ----------
    page_view : integer array, (n,)
        Each instance's page view, as any ids in any order.
    rank : integer array, (n,)
        Each instance's place on its page, from 1. Outside 1 to R, the instance takes no part.
    max_rank : int
        R.
    out : int32 array, optional
        Where to write the table.

    Returns
    -------
    rank_offset : int32 array, (n, 2R + 1)
        Slot k holds the page view's instance of rank k + 1, or the last such one. An instance
        lists itself too. Everything else is -1.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.make_rank_offset([7, 7, 7, 9], [2, 1, 4, 3])
    array([[ 2,  1,  1,  2,  0, -1, -1],
           [ 1,  1,  1,  2,  0, -1, -1],
           [-1, -1, -1, -1, -1, -1, -1],
           [ 3, -1, -1, -1, -1,  3,  3]], dtype=int32)
    """
    return run(make_rank_offset, locals())
