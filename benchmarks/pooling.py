"""Pooling against PyTorch's."""

from collections.abc import Iterator
from functools import partial
from math import prod
from typing import NamedTuple

import torch

import cupy_kernels as ck
from benchmarks.case import Case
from benchmarks.memory import PRECISIONS, floors, normal_input, title
from benchmarks.timing import Work
from cupy_kernels._types import Array, Shape


class Layer(NamedTuple):
    """`sizes` are the window, stride and padding, or for "adaptive_avg" the output's size."""

    kind: str
    shape: Shape
    sizes: tuple[int, ...]
    is_channels_last: bool = False

    def outputs(self, size: int) -> int:
        if self.kind == "adaptive_avg":
            return self.sizes[0]
        window, stride, padding = self.sizes
        return (size + 2 * padding - window) // stride + 1


STEM = 128, 64, 112, 112
CASES = [
    Layer("max", STEM, (3, 2, 1)),
    Layer("max", STEM, (2, 2, 0)),
    Layer("avg", STEM, (2, 2, 0)),
    Layer("avg", (128, 256, 28, 28), (3, 1, 1)),
    Layer("max", (8, 32, 64, 64, 64), (2, 2, 0)),
]
EXTRA = [
    Layer("max", STEM, (3, 2, 1), is_channels_last=True),
    Layer("avg", (128, 256, 28, 28), (3, 1, 1), is_channels_last=True),
    Layer("max", (256, 96, 55, 55), (3, 2, 0)),
    Layer("avg", (64, 512, 35, 35), (5, 3, 0)),
    Layer("max", (64, 512, 20, 20), (13, 1, 6)),
    Layer("adaptive_avg", (1024, 2048, 7, 7), (1,)),
    Layer("adaptive_avg", (1024, 2048, 7, 7), (1,), is_channels_last=True),
    Layer("adaptive_avg", (16, 2048, 60, 60), (7,)),
]


def _floors(layer: Layer, x: Array) -> dict[str, Work]:
    outputs = prod(x.shape[:2]) * prod(map(layer.outputs, x.shape[2:]))
    traffic = x.nbytes + outputs * x.itemsize
    return floors(traffic, traffic, outputs if layer.kind == "max" else 0)


def case_of(precision: str, layer: Layer, is_extra: bool = False) -> Case:
    is_adaptive = layer.kind == "adaptive_avg"
    names = ["output_size"] if is_adaptive else ["window", "stride", "padding"]
    sizes = ("to {}" if is_adaptive else "k{} s{} p{}").format(*layer.sizes)
    function = getattr(torch.nn.functional, f"{layer.kind}_pool{len(layer.shape) - 2}d")
    return Case(
        f"{layer.kind} {sizes} {title(layer.shape, layer.is_channels_last)}",
        precision,
        getattr(ck, f"{layer.kind}_pool"),
        dict(zip(names, layer.sizes, strict=True)),
        partial(normal_input, layer.shape, layer.is_channels_last),
        lambda x: function(x, *layer.sizes),
        partial(_floors, layer),
        is_extra=is_extra,
    )


def cases() -> Iterator[Case]:
    for layers in (CASES, EXTRA):
        for precision in PRECISIONS:
            yield from (case_of(precision, layer, layers is EXTRA) for layer in layers)
