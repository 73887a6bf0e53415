"""A network's parameters, as a dict of layers that are each an operator's keyword arguments."""

from math import prod
from typing import Any, TypeAlias

import numpy as np

import cupy_kernels as ck

Array: TypeAlias = Any
Layers: TypeAlias = dict[str, dict[str, Array]]
Shapes: TypeAlias = dict[str, dict[str, tuple[int, ...]]]


def norm(channels: int) -> dict[str, tuple[int, ...]]:
    return {"weight": (channels,), "bias": (channels,)}


def biased(*shape: int) -> dict[str, tuple[int, ...]]:
    return {"w": shape, "bias": shape[:1]}


def normed(name: str, *shape: int) -> Shapes:
    """A convolution, and the norm that follows it."""
    return {name: {"w": shape}, f"{name}.norm": norm(shape[0])}


def initial(shapes: Shapes, random: np.random.Generator) -> Layers:
    """As NumPy arrays. Matrices and kernels are drawn as LeCun does."""

    def drawn(key: str, shape: tuple[int, ...]) -> Array:
        if key == "w":
            return random.standard_normal(shape, np.float32) * prod(shape[1:]) ** -0.5
        return np.full(shape, key == "weight", np.float32)

    return {name: {k: drawn(k, s) for k, s in layer.items()} for name, layer in shapes.items()}


def running_statistics(xp: Any, shapes: Shapes) -> Layers:
    """For batch norm. They have no gradient, so they stay apart from the parameters."""
    return {
        name: {"running_mean": xp.zeros(size, "float32"), "running_var": xp.ones(size, "float32")}
        for name, layer in shapes.items()
        if (size := layer.get("weight"))
    }


def conv_batch_norm(
    params: Layers,
    running: Layers,
    name: str,
    x: Array,
    stride: int = 1,
    activation: str | None = "relu",
    residual: Array | None = None,
) -> Array:
    w, channels = params[name]["w"], params[f"{name}.norm"] | running[f"{name}.norm"]
    x = ck.conv(x, w, stride=stride, padding=w.shape[-1] // 2)
    return ck.batch_norm(x, training=True, activation=activation, residual=residual, **channels)
