"""Long filters, wide pooling windows and thin layers against PyTorch eager."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch

import cupy_kernels as ck
from benchmarks import conv, pooling
from benchmarks.case import Case
from benchmarks.conv import Layer

LONG = [
    Layer((1, 1, 2**22), (1, 1, 129)),
    Layer((1, 4, 2**20), (4, 1, 1025)),
    Layer((16, 256, 4096), (256, 1, 127), padding=63),
    Layer((1, 3, 2048, 2048), (3, 1, 1, 101), padding=(0, 50)),
    Layer((1, 2, 1024, 1024), (2, 1, 65, 65), padding=32),
    Layer((4, 512, 3199), (512, 1, 3), padding=128, dilation=128),
]
HALF = [LONG[2], Layer((32, 128, 56, 56), (128, 1, 31, 31), padding=15)]
THIN = Layer((16, 64, 256, 256), (1, 64, 3, 3), padding=1)
POOLS = [
    pooling.Layer("avg", (16, 1, 352, 352), (31, 1, 15)),
    pooling.Layer("max", (1, 1, 2048, 2048), (31, 1, 15)),
    pooling.Layer("max", (16, 512, 20, 20), (13, 1, 6)),
]
# FCN-32s's last layer.
UPSAMPLING = Layer((4, 21, 16, 16), (21, 21, 64, 64), stride=32)


def cases() -> Iterator[Case]:
    yield from conv.cases_of(LONG, "float32")
    yield from (replace(pooling.case_of("float32", layer), compiles=False) for layer in POOLS)
    yield from conv.cases_of(HALF, "float16")
    (thin,) = conv.cases_of([THIN], "float16", conv.LAST)
    yield replace(thin, name=f"{thin.name}, {thin.layout}", layout="")
    (upsampling,) = conv.cases_of([UPSAMPLING], "float32", is_extra=True)
    yield replace(
        upsampling,
        name=f"conv_transpose {upsampling.name}",
        function=ck.conv_transpose,
        peer=partial(torch.nn.functional.conv_transpose2d, **UPSAMPLING.options),
    )
