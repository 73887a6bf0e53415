"""Softmax and log-softmax against PyTorch's."""

from collections.abc import Iterator
from functools import partial

import torch

import cupy_kernels as ck
from benchmarks.case import Case, Function
from benchmarks.memory import PRECISIONS, normal_input, same_size_floors, title
from cupy_kernels._types import Shape

CASES = [
    ((4194304, 32), 1),
    ((131072, 1000), 1),
    ((32768, 4096), 1),
    ((4096, 32768), 1),
    ((1024, 131072), 1),
    ((16, 150, 256, 256), 1),
    ((16384, 8192), 0),
]
# A function, a shape, and whether it is channels-last. All are along axis 1.
EXTRA = [
    ("log_softmax", (131072, 1000), False),
    ("log_softmax", (4096, 32768), False),
    ("softmax", (16, 150, 256, 256), True),
    ("softmax", (8000000, 10), False),
    ("softmax", (131071, 1001), False),
    ("softmax", (2048, 50257), False),
    ("softmax", (16, 21, 513, 513), False),
    # Probabilities this small would underflow float16.
    ("log_softmax", (8, 16777216), False),
]


def _peer(name: str, axis: int, is_last: bool) -> Function:
    function = getattr(torch, name)
    if is_last:
        # Called plainly, PyTorch's would change the layout.
        return lambda x: function(x.movedim(axis, -1), -1).movedim(-1, axis)
    return lambda x: function(x, axis)


def _case(
    precision: str, name: str, shape: Shape, axis: int, is_last: bool, is_extra: bool
) -> Case:
    return Case(
        f"{name} axis={axis} {title(shape, is_last)}",
        precision,
        getattr(ck, name),
        {"axis": axis},
        partial(normal_input, shape, is_last),
        _peer(name, axis, is_last),
        same_size_floors,
        is_extra=is_extra,
    )


def cases() -> Iterator[Case]:
    for precision in PRECISIONS:
        for shape, axis in CASES:
            yield _case(precision, "softmax", shape, axis, is_last=False, is_extra=False)
    for precision in PRECISIONS:
        for name, shape, is_last in EXTRA:
            yield _case(precision, name, shape, 1, is_last, is_extra=True)
