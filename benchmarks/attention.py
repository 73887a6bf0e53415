"""Fused attention against the fastest of the backends of PyTorch's scaled_dot_product_attention."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import cupy_kernels as ck
from benchmarks.case import Case, Tensor

F = torch.nn.functional
BACKENDS = {
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}


class Layer(NamedTuple):
    """`option` is "causal", "mask", "bias" or "decoding", which has one query."""

    batch: int
    heads: int
    length: int
    dim: int
    option: str = ""

    @property
    def name(self) -> str:
        return f"{'x'.join(map(str, self[:4]))} {self.option}".strip()


CASES = [
    Layer(64, 12, 197, 64),
    Layer(16, 12, 1024, 64, "causal"),
    Layer(4, 16, 4096, 64),
    Layer(2, 16, 4096, 128),
    Layer(1, 12, 8192, 128, "causal"),
    Layer(1024, 4, 49, 32),
]
EXTRA = [
    Layer(16, 12, 1024, 64, "mask"),
    Layer(16, 12, 1024, 64, "bias"),
    Layer(1, 32, 32768, 128, "decoding"),
]


def _inputs(layer: Layer, precision: str) -> list[Tensor]:
    batch, heads, length, dim, option = layer
    lengths = 1 if option == "decoding" else length, length, length
    tensors = [torch.randn(batch, heads, n, dim, device="cuda") for n in lengths]
    if option == "mask":
        tensors.append(torch.rand(batch, 1, length, length, device="cuda") < 0.8)
    if option == "bias":
        shape, dtype = (1, heads, length, length), getattr(torch, precision)
        tensors.append(torch.randn(shape, dtype=dtype, device="cuda"))
    return tensors


def _case(precision: str, layer: Layer, is_extra: bool) -> Case:
    is_causal = layer.option == "causal"

    def peer(*tensors: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(*tensors, is_causal=is_causal)

    def preferring(backend: SDPBackend, *tensors: Tensor) -> Tensor:
        """A backend that cannot take the call leaves it to the memory-efficient one."""
        backends = list(dict.fromkeys([backend, SDPBackend.EFFICIENT_ATTENTION]))
        with sdpa_kernel(backends, set_priority=True):
            return peer(*tensors)

    return Case(
        layer.name,
        precision,
        ck.attention,
        {"causal": is_causal},
        partial(_inputs, layer, precision),
        peer,
        lambda *_: {},
        backends={name: partial(preferring, backend) for name, backend in BACKENDS.items()},
        compiles=False,
        keywords=(layer.option,) * (layer.option in ("mask", "bias")),
        states=layer.option == "mask",
        is_extra=is_extra,
    )


def cases() -> Iterator[Case]:
    for layers in CASES, EXTRA:
        for precision in "float32", "bfloat16", "float16":
            yield from (_case(precision, layer, layers is EXTRA) for layer in layers)
