"""gather and scatter against PyTorch's embedding and index_add, and their growth."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import cupy
import torch

import cupy_kernels as ck
from benchmarks.case import Case, Function, Probe, Tensor
from benchmarks.memory import copy_of, floors
from benchmarks.timing import Work
from cupy_kernels._types import Array


class Table(NamedTuple):
    """Skewed indices are distributed as words are."""

    items: int
    spread: str
    rows: int
    columns: int

    def __str__(self) -> str:
        return f"{self.items} {self.spread} rows, table {self.rows}x{self.columns}"

    def indices(self) -> Tensor:
        uniform = torch.rand(self.items, dtype=torch.float64, device="cuda")
        spreads = {"skewed": self.rows**uniform - 1, "uniform": self.rows * uniform}
        return spreads.get(self.spread, 0 * uniform).long()


CASES = [Table(65536, "skewed", 50257, 768), Table(4194304, "uniform", 200000, 64)]
EXTRA = [
    Table(4096, "skewed", 32000, 4096),
    Table(1048576, "equal", 1000, 128),
    Table(1048576, "uniform", 100000, 33),
    Table(16777216, "uniform", 1000000, 1),
]


def _inputs(table: Table, rows: int) -> list[Tensor]:
    return [torch.randn(rows, table.columns, device="cuda"), table.indices()]


def _index_add(rows: int, x: Tensor, indices: Tensor) -> Tensor:
    return x.new_zeros(rows, x.shape[1]).index_add_(0, indices, x)


def _floors(table: Table, x: Array, indices: Array) -> dict[str, Work]:
    traffic = (table.items + table.rows) * table.columns * x.itemsize + indices.nbytes
    return floors(traffic, traffic)


def _cases(precision: str, table: Table, is_extra: bool) -> Iterator[Case]:
    kinds: list[tuple[Function, dict[str, Any], int, Function]] = [
        (ck.gather, {}, table.rows, lambda x, indices: torch.nn.functional.embedding(indices, x)),
        (ck.scatter, {"size": table.rows}, table.items, partial(_index_add, table.rows)),
    ]
    for function, options, rows, peer in kinds:
        yield Case(
            f"{function.__name__} {table}",
            precision,
            function,
            options | {"check": False},
            partial(_inputs, table, rows),
            peer,
            partial(_floors, table),
            keywords=("indices",),
            states=1,
            is_extra=is_extra,
        )


def _growth(table: Table) -> dict[str, tuple[Work, Work]]:
    x, indices = map(cupy.from_dlpack, _inputs(table, table.items))
    work = partial(ck.scatter, x, indices, table.rows, check=False)
    if not cupy.isclose(work().sum(dtype=float), x.sum(dtype=float), 0, 1e-5 * table.items**0.5):
        raise AssertionError(f"scatter {table}: the sums are wrong")
    return {"forward": (work, copy_of(x.nbytes + indices.nbytes))}


def cases() -> Iterator[Case | Probe]:
    for tables in CASES, EXTRA:
        for precision in "float32", "bfloat16":
            for table in tables:
                yield from _cases(precision, table, tables is EXTRA)
    for spread in "uniform", "equal":
        for table in (Table(10**power, spread, 10 ** (power - 1), 4) for power in (6, 7, 8)):
            build = partial(_growth, table)
            yield Probe(f"scatter {table}", "float32", "growth", build, True, table.items < 10**7)
