"""Rank attention on page views of 1 to R items, and on less orderly tables."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import cupy
import torch

import cupy_kernels as ck
from benchmarks import memory
from benchmarks.case import Case, Probe, Tensor
from benchmarks.timing import Work
from cupy_kernels._types import Array


class Size(NamedTuple):
    n: int
    features: int
    outputs: int
    ranks: int

    def __str__(self) -> str:
        return "n={} D={} O={} R={}".format(*self)


SIZES = [
    Size(8192, 128, 64, 3),
    Size(32768, 256, 64, 3),
    Size(16384, 512, 128, 3),
    Size(16384, 128, 64, 8),
]
OTHER_SIZES = [Size(262144, 64, 16, 3), Size(20000, 301, 50, 5), Size(32768, 64, 64, 20)]


def _random(low: int, high: int, *shape: int) -> Tensor:
    return torch.randint(low, high, shape, device="cuda", dtype=torch.int32)


def _page_views(n: int, ranks: int) -> Tensor:
    sizes = _random(1, ranks + 1, n)
    page_view = torch.repeat_interleave(sizes)[:n]
    rank = torch.arange(n, device="cuda") - (sizes.cumsum(0) - sizes)[page_view] + 1
    table = ck.make_rank_offset(cupy.from_dlpack(page_view), cupy.from_dlpack(rank), ranks)
    return torch.from_dlpack(table)


def _random_pairs(n: int, ranks: int) -> Tensor:
    table = _random(1, ranks + 1, n, 2 * ranks + 1)
    table[:, 2::2] = _random(0, n, n, ranks)
    return table


def _one_rank(n: int, ranks: int) -> Tensor:
    table = _page_views(n, ranks)
    table[:, 0] = 1
    table[:, 1::2].clamp_(max=1)
    return table


def _one_row(n: int, ranks: int) -> Tensor:
    table = _page_views(n, ranks)
    table[:, 2] = 0
    return table


OTHER_TABLES = {
    "all of rank 1": _one_rank,
    "all list one row": _one_row,
    "random pairs": _random_pairs,
}


def _inputs(size: Size, dtype: str, make: Callable[[int, int], Tensor] = _page_views) -> list[Any]:
    n, features, outputs, ranks = size
    x, param = (
        torch.randn(shape, device="cuda", dtype=getattr(torch, dtype))
        for shape in ((n, features), (ranks**2 * features, outputs))
    )
    return [x, param / features**0.5, make(n, ranks)]


def _peer(x: Tensor, param: Tensor, table: Tensor) -> Tensor:
    """Every row times all R*R blocks in one product, and then a gather."""
    (n, features), ranks, outputs = x.shape, table.shape[1] // 2, param.shape[1]
    weights = param.view(ranks**2, features, outputs).transpose(0, 1).reshape(features, -1)
    own, rank, peer = table[:, :1], table[:, 1::2], table[:, 2::2]
    is_present = (own > 0) & (rank > 0)
    # Absent slots that shared an index would make the backward pass queue on one address.
    spread = torch.arange(n * ranks, device="cuda", dtype=table.dtype).view(n, ranks)
    index = torch.where(is_present, (peer * ranks + own - 1) * ranks + rank - 1, spread)
    picked = (x @ weights).view(-1, outputs).index_select(0, index.flatten())
    return torch.where(is_present[..., None], picked.view(n, ranks, outputs), 0).sum(1)


def _traffic(x: Array, param: Array, table: Array) -> tuple[int, int]:
    """The bytes that each pass must move."""
    forward = x.nbytes + param.nbytes + table.nbytes + len(x) * param.shape[1] * x.itemsize
    return forward, forward + x.nbytes + param.nbytes


def _case(size: Size, precision: str, table: str = "", *, is_extra: bool = True) -> Case:
    dtype = "float32" if precision == "tf32" else precision
    return Case(
        name=f"{size}, {table}" if table else str(size),
        precision=precision,
        function=ck.rank_attention,
        options={"check": False, "tf32": precision == "tf32"},
        inputs=partial(_inputs, size, dtype, OTHER_TABLES.get(table, _page_views)),
        peer=_peer,
        floors=lambda *arrays: memory.floors(*_traffic(*arrays)),
        keywords=("param", "rank_offset"),
        states=1,
        is_extra=is_extra,
    )


class _Methods:
    """Ways to the same results, on one set of arrays."""

    def __init__(self, size: Size, dtype: str) -> None:
        self.x, self.param, self.table = map(cupy.from_dlpack, _inputs(size, dtype))
        self.dy = self.fused()

    def fused(self, check: bool = False) -> Array:
        return ck.rank_attention(self.x, self.table, self.param, check=check)

    def fused_both(self, check: bool = False) -> tuple[Array, ...]:
        y, pullback = ck.vjp(ck.rank_attention, self.x, self.table, self.param, check=check)
        return y, *pullback(self.dy)

    def expanded_both(self) -> tuple[Array, ...]:
        x, table, (n, outputs) = self.x, self.table, self.dy.shape
        inputs = ck.rank_expand_input(x, table, check=False)[:, None]
        weights = ck.rank_expand_param(self.param, table, check=False).reshape(n, -1, outputs)
        y, dinputs = (inputs @ weights)[:, 0], (weights @ self.dy[..., None])[..., 0]
        dweights = cupy.matmul(inputs.reshape(n, -1, 1), self.dy[:, None], out=weights)
        dx = ck.rank_expand_input_backward(dinputs, x, table, check=False)
        return y, dx, ck.rank_merge_param_grad(dweights.reshape(-1, outputs), table, check=False)


def _against_expanding(size: Size) -> Mapping[str, tuple[Work, Work]]:
    methods = _Methods(size, "float32")
    for fused, expanded in zip(methods.fused_both(), methods.expanded_both(), strict=True):
        if not cupy.linalg.norm(fused - expanded) <= 2e-6 * cupy.linalg.norm(fused):
            raise AssertionError(f"{size}: the two methods disagree")
    return {"both": (methods.fused_both, methods.expanded_both)}


def _against_copy(size: Size) -> Mapping[str, tuple[Work, Work]]:
    methods = _Methods(size, "float16")
    # The table's first rows, up to the end of a page view, are a problem of their own.
    rows = 1000 + int((methods.table[1000:1100, 0] == 1).argmax())
    start = (array.get() for array in (methods.x[:rows], methods.table[:rows], methods.param))
    cupy.testing.assert_allclose(methods.fused()[:rows], ck.rank_attention(*start), 2e-3, 1e-4)
    traffic = sum(_traffic(methods.x, methods.param, methods.table))
    return {"both": (methods.fused_both, memory.copy_of(traffic))}


def _against_no_check(size: Size, dtype: str) -> Mapping[str, tuple[Work, Work]]:
    methods = _Methods(size, dtype)
    works = {"forward": methods.fused, "both": methods.fused_both}
    return {stage: (partial(work, check=True), work) for stage, work in works.items()}


def cases() -> Iterator[Case | Probe]:
    for precision in (*memory.PRECISIONS, "tf32"):
        yield from (_case(size, precision, is_extra=False) for size in SIZES)
    for precision in memory.PRECISIONS:
        yield from (_case(SIZES[1], precision, table) for table in OTHER_TABLES)
        yield from (_case(size, precision) for size in OTHER_SIZES)
    for size in SIZES:
        yield Probe(str(size), "float32", "expand", partial(_against_expanding, size), weighs=True)
        for precision in memory.PRECISIONS:
            yield Probe(
                str(size), precision, "waiting", partial(_against_no_check, size, precision)
            )
    for size in (Size(10**power, 128, 64, 3) for power in (5, 6, 7)):
        yield Probe(str(size), "float16", "growth", partial(_against_copy, size), weighs=True)
