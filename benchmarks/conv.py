"""Convolution against cuDNN, through PyTorch."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch

import cupy_kernels as ck
from benchmarks.case import Case, Tensor
from benchmarks.memory import title
from cupy_kernels._types import Shape


class Layer(NamedTuple):
    x: Shape
    w: Shape
    stride: int = 1
    padding: int | Shape = 0
    dilation: int = 1

    @property
    def options(self) -> dict[str, int | Shape]:
        steps = {"stride": self.stride, "padding": self.padding, "dilation": self.dilation}
        return steps | {"groups": self.x[1] // self.w[1]}

    @property
    def name(self) -> str:
        usual = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1}
        notes = [f"{key[0]}{n}" for key, n in self.options.items() if n != usual[key]]
        return " ".join([f"{title(self.x)} by {title(self.w)}", *notes])


DENSE = [
    Layer((64, 3, 224, 224), (64, 3, 7, 7), 2, 3),
    Layer((64, 64, 56, 56), (64, 64, 3, 3), 1, 1),
    Layer((64, 128, 28, 28), (128, 128, 3, 3), 1, 1),
    Layer((64, 256, 14, 14), (256, 256, 3, 3), 1, 1),
    Layer((64, 512, 7, 7), (512, 512, 3, 3), 1, 1),
    Layer((64, 128, 56, 56), (128, 128, 3, 3), 2, 1),
    Layer((64, 256, 56, 56), (64, 256, 1, 1)),
    Layer((8, 256, 60, 60), (256, 256, 3, 3), 1, 2, 2),
    Layer((32, 256, 4096), (256, 256, 3), 1, 1),
    Layer((2, 32, 64, 64, 64), (32, 32, 3, 3, 3), 1, 1),
]
DEPTHWISE = [
    Layer((64, 144, 56, 56), (144, 1, 3, 3), 1, 1),
    Layer((64, 96, 56, 56), (96, 1, 7, 7), 1, 3),
]
# Batch 1, odd channels, small groups, a strided 1x1 kernel, patches, and other depthwise layers.
EXTRA = [
    Layer((1, 64, 56, 56), (64, 64, 3, 3), 1, 1),
    Layer((1, 512, 7, 7), (512, 512, 3, 3), 1, 1),
    Layer((32, 75, 45, 45), (99, 75, 3, 3), 1, 1),
    Layer((64, 128, 56, 56), (128, 4, 3, 3), 1, 1),
    Layer((64, 512, 14, 14), (512, 16, 3, 3), 1, 1),
    Layer((64, 256, 56, 56), (512, 256, 1, 1), 2),
    Layer((64, 3, 224, 224), (768, 3, 16, 16), 16),
    Layer((64, 96, 112, 112), (96, 1, 3, 3), 2, 1),
    Layer((128, 576, 14, 14), (576, 1, 5, 5), 1, 2),
]
WIDE = [DENSE[i] for i in (0, 2, 4, 5, 6)] + DEPTHWISE[:1]
LAST = "channels-last"


def _inputs(layer: Layer, precision: str, layout: str) -> list[Tensor]:
    dtype = torch.complex64 if precision == "complex64" else torch.float32
    tensors = [torch.randn(shape, dtype=dtype, device="cuda") for shape in (layer.x, layer.w)]
    if not layout:
        return tensors
    form = torch.channels_last if len(layer.x) == 4 else torch.channels_last_3d
    return [tensor.contiguous(memory_format=form) for tensor in tensors]


def cases_of(
    layers: list[Layer], precision: str, layout: str = "", kind: str = "", is_extra: bool = False
) -> Iterator[Case]:
    # PyTorch has no channels-last layout for one axis.
    for layer in (layer for layer in layers if len(layer.x) > 3 or not layout):
        yield Case(
            layer.name,
            precision,
            ck.conv,
            layer.options | {"tf32": precision == "tf32"},
            partial(_inputs, layer, precision, layout),
            partial(getattr(torch.nn.functional, f"conv{len(layer.x) - 2}d"), **layer.options),
            lambda x, w: {},
            compiles=False,
            apart=("x", "w"),
            is_extra=is_extra,
            layout=layout,
            kind=kind,
        )


def cases() -> Iterator[Case]:
    for precision, layout in ("float32", ""), ("tf32", ""), ("float16", ""), ("float16", LAST):
        yield from cases_of(DENSE, precision, layout)
    for precision, layout in ("float32", ""), ("float16", ""), ("float16", LAST):
        yield from cases_of(DEPTHWISE, precision, layout, "depthwise")
    yield from cases_of(DEPTHWISE, "float32", LAST, "depthwise", is_extra=True)
    for precision, layout in ("float32", ""), ("float16", ""), ("float16", LAST):
        yield from cases_of(EXTRA, precision, layout, is_extra=True)
    for precision in "float64", "complex64":
        yield from cases_of(WIDE, precision, is_extra=True)
