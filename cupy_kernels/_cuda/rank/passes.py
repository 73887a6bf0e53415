"""The two passes of rank attention."""

from cupy_kernels._cuda import dense
from cupy_kernels._cuda.rank import plan, products
from cupy_kernels._cuda.rank.index import Index, Needs
from cupy_kernels._cuda.rank.table import Table
from cupy_kernels._problems.rank import RankAttention
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.together import launch
from cupy_kernels._types import Array

_EVERYTHING = Needs(y=True, dx=True, dparam=True)


def rank_attention(
    problem: RankAttention, x: Array, table: Array, param: Array, y: Array, *, keeps_index: bool
) -> Array | None:
    """Returns what the gradients need to know about the table, if asked to."""
    job = plan.Job(problem, x.dtype, device_of(x))
    needs = _EVERYTHING if keeps_index else Needs(y=True, dx=False, dparam=False)
    index = Index(Table(table), plan.grouping(job), needs)
    with dense.written(y) as result:
        index.build(products.multiply_tiles(job, index, (dense.read(x), dense.read(param), result)))
    return index.ints if keeps_index else None


def rank_attention_backward(
    problem: RankAttention,
    dy: Array,
    x: Array,
    table: Array,
    param: Array,
    kept: Array | None,
    dx: Array | None,
    dparam: Array | None,
) -> None:
    job = plan.Job(problem, x.dtype, device_of(x))
    needs = Needs(False, dx is not None, dparam is not None) if kept is None else _EVERYTHING
    index = Index(Table(table), plan.grouping(job), needs, kept)
    if kept is None:
        index.build()
    dy, gradients = dense.read(dy), []
    with dense.written(dx) as for_x, dense.written(dparam) as for_param:
        if dparam is not None:
            gradients.append(products.param_gradient(job, index, dense.read(x), dy, for_param))
        if dx is not None:
            gradients.append(products.input_gradient(job, index, dy, dense.read(param), for_x))
        for step in zip(*gradients, strict=True):
            launch(job.device, *step)
