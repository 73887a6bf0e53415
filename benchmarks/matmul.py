"""Batched products against torch.bmm."""

from collections.abc import Iterator
from functools import partial

import torch

import cupy_kernels as ck
from benchmarks.case import Case, Tensor
from benchmarks.memory import title
from cupy_kernels._types import Shape

# The batch, M, K and N.
CASES = [
    (4096, 32, 32, 32),
    (512, 128, 128, 128),
    (48, 1024, 64, 1024),
    (64, 512, 512, 512),
    (8, 2048, 2048, 2048),
]
EXTRA = [(768, 197, 64, 197), (48, 1024, 1024, 64), (256, 1, 128, 4096)]


def _inputs(sizes: Shape, precision: str) -> list[Tensor]:
    batch, m, k, n = sizes
    dtype = torch.complex64 if precision == "complex64" else torch.float32
    return [torch.randn((batch, *shape), dtype=dtype, device="cuda") for shape in ((m, k), (k, n))]


def _case(precision: str, sizes: Shape, is_extra: bool) -> Case:
    return Case(
        f"{sizes[0]}x({title(sizes[1:])})",
        precision,
        ck.matmul,
        {},
        partial(_inputs, sizes, precision),
        torch.bmm,
        lambda *_: {},
        compiles=False,
        is_extra=is_extra,
    )


def cases() -> Iterator[Case]:
    for shapes in CASES, EXTRA:
        for precision in "float32", "bfloat16":
            yield from (_case(precision, sizes, shapes is EXTRA) for sizes in shapes)
    for precision in "float64", "complex64":
        yield from (_case(precision, sizes, is_extra=True) for sizes in CASES[::3])
