"""Batch norm against PyTorch's, with float32 parameters and running statistics."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch

import cupy_kernels as ck
from benchmarks.case import Case, Tensor
from benchmarks.memory import PRECISIONS, normal_input, same_size_floors, title
from cupy_kernels._types import Shape


class Layer(NamedTuple):
    shape: Shape
    training: bool = True
    is_channels_last: bool = False


CASES = [
    Layer((128, 64, 112, 112)),
    Layer((256, 1024, 14, 14)),
    Layer((256, 2048, 7, 7)),
    Layer((65536, 1024)),
]
EXTRA = [
    Layer((128, 64, 112, 112), training=False),
    Layer((256, 2048, 7, 7), training=False),
    Layer((128, 64, 112, 112), training=False, is_channels_last=True),
    Layer((128, 64, 112, 112), is_channels_last=True),
    Layer((256, 2048, 7, 7), is_channels_last=True),
    Layer((127, 97, 55, 55)),
    Layer((65537, 1001)),
]


def _inputs(layer: Layer) -> list[Tensor]:
    weight, bias, mean = (torch.randn(layer.shape[1], device="cuda") for _ in range(3))
    variance = 0.5 + torch.rand_like(mean)
    return [*normal_input(layer.shape, layer.is_channels_last), weight, bias, mean, variance]


def _case(precision: str, layer: Layer, is_extra: bool) -> Case:
    def peer(x: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        return torch.nn.functional.batch_norm(x, mean, variance, weight, bias, layer.training)

    mode = "training" if layer.training else "inference"
    return Case(
        f"{mode} {title(layer.shape, layer.is_channels_last)}",
        precision,
        ck.batch_norm,
        {"training": layer.training},
        partial(_inputs, layer),
        peer,
        same_size_floors,
        keywords=("weight", "bias", "running_mean", "running_var"),
        states=2,
        is_extra=is_extra,
    )


def cases() -> Iterator[Case]:
    for layers in (CASES, EXTRA):
        for precision in PRECISIONS:
            yield from (_case(precision, layer, layers is EXTRA) for layer in layers)
