"""Dense layers against cuBLAS, through PyTorch, with the activation fused by torch.compile."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch

import cupy_kernels as ck
from benchmarks.case import Case, Tensor

F = torch.nn.functional


class Layer(NamedTuple):
    rows: int
    inputs: int
    outputs: int
    activation: str | None = None
    has_residual: bool = False

    @property
    def name(self) -> str:
        words = f"{self.rows}x{self.inputs} to {self.outputs}", self.activation
        return " ".join(filter(None, (*words, "residual" * self.has_residual)))


CASES = [
    Layer(16384, 768, 3072, "gelu"),
    Layer(16384, 3072, 768),
    Layer(8192, 4096, 4096),
    Layer(200704, 96, 384, "gelu"),
    Layer(64, 2048, 1000),
]
EXTRA = [
    Layer(1, 4096, 4096),
    Layer(16, 4096, 14336),
    Layer(512, 768, 768, "relu"),
    Layer(16384, 768, 768, has_residual=True),
    Layer(4096, 768, 50257),
]


def _inputs(layer: Layer, precision: str) -> list[Tensor]:
    rows, inputs, outputs, *_ = layer
    shapes = (rows, inputs), (outputs, inputs), (outputs,), *[(rows, outputs)] * layer.has_residual
    x, w, *addends = (torch.randn(shape, device="cuda") for shape in shapes)
    return [x, w * inputs**-0.5, *(addend.to(getattr(torch, precision)) for addend in addends)]


def _case(precision: str, layer: Layer, is_extra: bool) -> Case:
    def peer(x: Tensor, w: Tensor, bias: Tensor, residual: Tensor = None) -> Tensor:
        z = F.linear(x, w, bias) if residual is None else F.linear(x, w, bias) + residual
        return z if layer.activation is None else getattr(F, layer.activation)(z)

    return Case(
        layer.name,
        precision,
        ck.linear,
        {"activation": layer.activation},
        partial(_inputs, layer, precision),
        peer,
        lambda *_: {},
        keywords=("residual",) * layer.has_residual,
        is_extra=is_extra,
    )


def cases() -> Iterator[Case]:
    for layers in CASES, EXTRA:
        for precision in "float32", "bfloat16":
            yield from (_case(precision, layer, layers is EXTRA) for layer in layers)
