"""Layer, RMS, group and instance norm, and gated linear units, against PyTorch's."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch

import cupy_kernels as ck
from benchmarks.case import Case, Function, Tensor
from benchmarks.memory import floors, normal_input, same_size_floors, title
from cupy_kernels._types import Shape

F = torch.nn.functional
GROUPS = 32


class Layer(NamedTuple):
    """The parameters lie along axis 1."""

    kind: str
    shape: Shape
    is_channels_last: bool = False


CASES = [
    Layer("layer", (65536, 768)),
    Layer("layer", (401408, 96)),
    Layer("layer", (4096, 16384)),
    Layer("rms", (16384, 4096)),
    Layer("group", (32, 320, 64, 64)),
    Layer("group", (32, 320, 64, 64), is_channels_last=True),
    Layer("group", (2, 32, 128, 128, 128)),
]
EXTRA = [
    Layer("layer", (4096, 1024)),
    Layer("layer", (30000, 1001)),
    Layer("layer", (128, 96, 56, 56)),
    Layer("group", (32, 1280, 16, 16), is_channels_last=True),
    Layer("instance", (16, 64, 256, 256)),
]


def _layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(x.movedim(1, -1), weight.shape, weight, bias).movedim(-1, 1).contiguous()


def _group_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    y = F.silu(F.group_norm(x, GROUPS, weight, bias))
    return y if x.is_contiguous() else y.contiguous(memory_format=torch.channels_last)


# Our function and its options, and PyTorch's.
KINDS: dict[str, tuple[Function, dict[str, object], Function]] = {
    "layer": (ck.layer_norm, {"axis": 1}, _layer_norm),
    "rms": (ck.rms_norm, {}, lambda x, weight: F.rms_norm(x, weight.shape, weight, 1e-6)),
    "group": (
        ck.group_norm,
        {"groups": GROUPS, "activation": "silu"},
        _group_norm,
    ),
    "instance": (ck.instance_norm, {}, lambda x, w, b: F.instance_norm(x, weight=w, bias=b)),
}


def _inputs(layer: Layer, parameters: int, precision: str) -> list[Tensor]:
    affine = torch.randn(parameters, layer.shape[1], device="cuda").to(getattr(torch, precision))
    return [*normal_input(layer.shape, layer.is_channels_last), *(row.clone() for row in affine)]


def _case(precision: str, layer: Layer, is_extra: bool) -> Case:
    function, options, peer = KINDS[layer.kind]
    keywords = ("weight",) if layer.kind == "rms" else ("weight", "bias")
    about = f"group {GROUPS} silu" if layer.kind == "group" else layer.kind
    return Case(
        f"{about} {title(layer.shape, layer.is_channels_last)}",
        precision,
        function,
        options,
        partial(_inputs, layer, len(keywords), precision),
        peer,
        same_size_floors,
        keywords=keywords,
        is_extra=is_extra,
    )


def _swiglu(x: Tensor) -> Tensor:
    values, gates = x.chunk(2, -1)
    return values * F.silu(gates)


def cases() -> Iterator[Case]:
    for layers in CASES, EXTRA:
        for precision in "float32", "bfloat16":
            yield from (_case(precision, layer, layers is EXTRA) for layer in layers)
    for precision in "float32", "bfloat16":
        yield Case(
            "glu silu 8192x8192",
            precision,
            ck.glu,
            {"activation": "silu"},
            partial(normal_input, (8192, 8192)),
            _swiglu,
            lambda x: floors(3 * x.nbytes // 2, 5 * x.nbytes // 2),
            is_extra=True,
        )
