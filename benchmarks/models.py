"""Cross-entropy, dropout and resizing against PyTorch eager, and a whole ResNet-18."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import product
from math import prod

import cupy
import torch

import cupy_kernels as ck
from benchmarks.case import Case, Probe, Tensor
from benchmarks.memory import PRECISIONS, floors, normal_input, title
from benchmarks.timing import Work
from cupy_kernels._blocks.activations.problem import SELU_LOWEST
from cupy_kernels._types import Array, Shape
from examples.resnet import BLOCKS, resnet18

F = torch.nn.functional
P, SEED = 0.25, 1

# The shape of x, and whether it is channels-last.
LOGITS = [
    ((4096, 50257), False),
    ((65536, 1000), False),
    ((256, 10), False),
    ((16, 19, 473, 473), False),
    ((16, 150, 128, 128), True),
]
DROPPED = [((32768, 4096), False), ((128, 256, 56, 56), True)]
RESIZED = [
    ("bilinear", (16, 256, 64, 64), False, 128),
    ("bilinear", (16, 256, 64, 64), True, 128),
    ("bilinear", (16, 19, 60, 60), False, 473),
    ("bilinear", (16, 512, 2, 2), False, 60),
    ("bilinear", (64, 3, 512, 512), False, 224),
    ("nearest", (16, 256, 64, 64), False, 128),
    ("nearest", (16, 256, 64, 64), True, 128),
]


def _floors(outputs: int, reads_x_again: bool, x: Array, *_: Array) -> dict[str, Work]:
    traffic = x.nbytes + outputs * x.itemsize
    return floors(traffic, traffic + x.nbytes * reads_x_again)


def _labelled(shape: Shape, is_last: bool) -> list[Tensor]:
    labels = torch.randint(shape[1], (shape[0], *shape[2:]), device="cuda")
    return [*normal_input(shape, is_last), labels]


def _dropped_exactly(name: str, x: Tensor) -> Tensor:
    kept = torch.from_dlpack(ck.dropout(cupy.ones(x.shape, "float32"), P, seed=SEED)) > 0
    if name == "dropout":
        return x * kept / (1 - P)
    shifted = torch.where(kept, x, SELU_LOWEST) - SELU_LOWEST * P
    return shifted * ((1 - P) * (1 + P * SELU_LOWEST**2)) ** -0.5


def _operators(precision: str) -> Iterator[Case]:
    case = partial(Case, precision=precision, compiles=False)
    for shape, is_last in LOGITS:
        # A mean's gradient would be subnormal in float16.
        yield case(
            f"cross_entropy {title(shape, is_last)}",
            function=ck.cross_entropy,
            options={"reduction": "none" if precision == "float16" else "mean"},
            inputs=partial(_labelled, shape, is_last),
            peer=partial(F.cross_entropy, reduction="none" if precision == "float16" else "mean"),
            floors=partial(_floors, 0, True),
            keywords=("labels",),
            states=1,
        )
    for name, (shape, is_last) in product(("dropout", "alpha_dropout"), DROPPED):
        yield case(
            f"{name} {title(shape, is_last)}",
            function=getattr(ck, name),
            options={"p": P, "seed": SEED},
            inputs=partial(normal_input, shape, is_last),
            peer=partial(getattr(F, name), p=P, training=True),
            floors=partial(_floors, prod(shape), False),
            exact=partial(_dropped_exactly, name),
        )
    for mode, shape, is_last, size in RESIZED:
        yield case(
            f"{mode} to {size} {title(shape, is_last)}",
            function=ck.resize,
            options={"size": size, "mode": mode},
            inputs=partial(normal_input, shape, is_last),
            peer=partial(F.interpolate, size=size, mode=mode),
            floors=partial(_floors, prod(shape[:2]) * size**2, False),
        )


def _random_layers(
    dtype: torch.dtype, form: torch.memory_format
) -> dict[str, tuple[Tensor, Tensor]]:
    shapes = {"conv1": (64, 3, 7, 7), "fc": (1000, 512, 1, 1)}
    for index, block in enumerate(BLOCKS):
        width, before = (64 << max(i, 0) // 2 for i in (index, index - 1))
        shapes |= {f"{block}.conv1": (width, before, 3, 3), f"{block}.conv2": (width, width, 3, 3)}
        shapes |= {f"{block}.downsample.0": (width, before, 1, 1)} if width > before else {}
    normal = partial(torch.randn, device="cuda", dtype=dtype)
    return {
        name: ((normal(s) * prod(s[1:]) ** -0.5).contiguous(memory_format=form), normal(s[0]))
        for name, s in shapes.items()
    }


def _torch_resnet18(layers: Mapping[str, tuple[Tensor, Tensor]], x: Tensor) -> Tensor:
    x = F.max_pool2d(F.conv2d(x, *layers["conv1"], 2, 3).relu_(), 3, 2, 1)
    for block in BLOCKS:
        shortcut = layers.get(f"{block}.downsample.0")
        stride = 2 if shortcut else 1
        y = F.conv2d(x, *layers[f"{block}.conv1"], stride, 1).relu_()
        y = F.conv2d(y, *layers[f"{block}.conv2"], 1, 1)
        x = y.add_(F.conv2d(x, *shortcut, stride) if shortcut else x).relu_()
    w, bias = layers["fc"]
    return F.linear(x.mean((2, 3)), w.flatten(1), bias)


def _network(
    precision: str, batch: int, is_last: bool, is_graph: bool
) -> dict[str, tuple[Work, Work]]:
    dtype = getattr(torch, precision)
    layers = _random_layers(dtype, torch.channels_last if is_last else torch.contiguous_format)
    x = normal_input((batch, 3, 224, 224), is_last)[0].to(dtype)
    shared = {name: (cupy.from_dlpack(w), cupy.from_dlpack(b)) for name, (w, b) in layers.items()}
    ours: Work = partial(resnet18, shared, cupy.from_dlpack(x))
    theirs: Work = partial(_torch_resnet18, layers, x)
    expected = _torch_resnet18(layers, x).double()
    if is_graph:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            theirs()
        ours, theirs = ck.capture(ours), graph.replay
    error = (torch.from_dlpack(ours()) - expected).norm() / expected.norm()
    if not error <= 16 * torch.finfo(dtype).eps:
        raise AssertionError(f"ResNet-18 differs from PyTorch's by {error:.2g}")
    return {"forward": (ours, theirs)}


def _small_calls(name: str) -> dict[str, tuple[Work, Work]]:
    x, labels = _labelled((8, 16, 8, 8), is_last=False)
    array, classes = cupy.from_dlpack(x), cupy.from_dlpack(labels)
    pairs: dict[str, tuple[Work, Work]] = {
        "cross_entropy": (
            partial(ck.cross_entropy, array, classes),
            partial(F.cross_entropy, x, labels),
        ),
        "dropout": (partial(ck.dropout, array), partial(F.dropout, x)),
        "resize": (partial(ck.resize, array, 16), partial(F.interpolate, x, 16, mode="bilinear")),
    }
    return {"forward": pairs[name]}


def cases() -> Iterator[Case | Probe]:
    for name in "cross_entropy", "dropout", "resize":
        yield Probe(name, "float32", "host", partial(_small_calls, name))
    for precision in PRECISIONS:
        yield from _operators(precision)
    for batch, is_last, is_graph, precision in product(
        (1, 64), (True, False), (False, True), PRECISIONS
    ):
        name = f"batch {batch}" + ", channels-last" * is_last + ", as graphs" * is_graph
        build = partial(_network, precision, batch, is_last, is_graph)
        yield Probe(name, precision, "waiting", build, has_new_kernels=not is_graph)
