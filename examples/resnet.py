"""ResNet-18 for inference, from weights with the names that timm and torchvision give them."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

import cupy_kernels as ck

Array: TypeAlias = Any

BLOCKS = [f"layer{stage}.{block}" for stage in (1, 2, 3, 4) for block in (0, 1)]


def folded(weights: Mapping[str, Array]) -> dict[str, tuple[Array, Array]]:
    """Each convolution's kernel and bias, with the batch norm after it multiplied in."""
    layers = {"fc": (weights["fc.weight"][..., None, None], weights["fc.bias"])}
    for name in (key.removesuffix(".weight") for key, w in weights.items() if w.ndim == 4):
        norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        bias = weights[f"{norm}.bias"] - scale * weights[f"{norm}.running_mean"]
        layers[name] = weights[f"{name}.weight"] * scale[:, None, None, None], bias
    return layers


def channels_last(put: Callable[[Array], Array], array: Array) -> Array:
    """`put` copies to the device. Convolutions read this layout as it is."""
    return put(np.ascontiguousarray(array.transpose(0, 2, 3, 1))).transpose(0, 3, 1, 2)


def resnet18(layers: Mapping[str, tuple[Array, Array]], x: Array) -> Array:
    """The logits, (N, 1000)."""
    x = ck.conv(x, *layers["conv1"], stride=2, padding=3, activation="relu")
    x = ck.max_pool(x, 3, stride=2, padding=1)
    for block in BLOCKS:
        shortcut = layers.get(f"{block}.downsample.0")
        stride = 2 if shortcut else 1
        y = ck.conv(x, *layers[f"{block}.conv1"], stride=stride, padding=1, activation="relu")
        x = ck.conv(x, *shortcut, stride=stride) if shortcut else x
        x = ck.conv(y, *layers[f"{block}.conv2"], padding=1, activation="relu", residual=x)
    return ck.conv(ck.adaptive_avg_pool(x, 1), *layers["fc"]).reshape(len(x), -1)
