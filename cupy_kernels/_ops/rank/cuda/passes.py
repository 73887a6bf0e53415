"""The two passes of rank attention."""

from cupy_kernels._blocks.divisor import round_up
from cupy_kernels._blocks.padding import padded
from cupy_kernels._ops.rank.cuda import plan, products
from cupy_kernels._ops.rank.cuda.index import Index, Needs
from cupy_kernels._ops.rank.cuda.table import Table
from cupy_kernels._ops.rank.problem import RankAttention
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.fusion import launch
from cupy_kernels._types import Array, Shape

_EVERYTHING = Needs(y=True, dx=True, dparam=True)


def _padded_job(problem: RankAttention, x: Array) -> plan.Job:
    pack = PACK_BYTES // x.itemsize
    features, outputs = (round_up(length, pack) for length in (problem.features, problem.outputs))
    return plan.Job(problem._replace(features=features, outputs=outputs), x.dtype, device_of(x))


def _shapes(*problems: RankAttention) -> list[tuple[Shape, ...]]:
    """Those of x, of param and of y as batches of matrices, in each problem."""
    shapes = (((1, n, d), (r * r, d, o), (1, n, o)) for n, r, d, o, _ in problems)
    return list(zip(*shapes, strict=True))


def rank_attention(
    problem: RankAttention, x: Array, table: Array, param: Array, y: Array, *, keeps_index: bool
) -> Array | None:
    """Returns what the gradients need to know about the table, if asked to."""
    job = _padded_job(problem, x)
    like_x, like_param, like_y = _shapes(problem, job.problem)
    needs = _EVERYTHING if keeps_index else Needs(y=True, dx=False, dparam=False)
    index = Index(Table(table), plan.grouping(job), needs)
    with padded(job.device, [(x, like_x), (param, like_param)], [(y, like_y)]) as arrays:
        index.build(beside=products.multiply_tiles(job, index, arrays))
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
    job = _padded_job(problem, x)
    like_x, like_param, like_y = _shapes(problem, job.problem)
    needs = Needs(False, dx is not None, dparam is not None) if kept is None else _EVERYTHING
    index = Index(Table(table), plan.grouping(job), needs, kept)
    if kept is None:
        index.build()
    x, param = None if dparam is None else x, None if dx is None else param
    inputs = [(dy, like_y), (x, like_x), (param, like_param)]
    with padded(job.device, inputs, [(dx, like_x), (dparam, like_param)]) as arrays:
        dy, x, param, dx, dparam = arrays
        gradients = [] if dparam is None else [products.param_gradient(job, index, x, dy, dparam)]
        gradients += [] if dx is None else [products.input_gradient(job, index, dy, param, dx)]
        for step in zip(*gradients, strict=True):
            launch(job.device, *step)
