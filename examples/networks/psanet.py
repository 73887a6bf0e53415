"""PSANet's bi-directional head (Zhao et al., 2018), on the features of a dilated ResNet."""

from functools import partial
from typing import Literal, TypeAlias

import numpy as np

import cupy_kernels as ck
from examples.networks.parameters import Array, Layers, Shapes, biased, conv_batch_norm, normed

Mode: TypeAlias = Literal["collect", "distribute"]
MODES: tuple[Mode, ...] = "collect", "distribute"


def shapes(width: int = 512, mask: int = 89, classes: int = 19) -> Shapes:
    layers: Shapes = {}
    for mode in MODES:
        layers |= normed(f"{mode}.reduce", width, 4 * width, 1, 1)
        layers |= normed(f"{mode}.adapt", width, width, 1, 1)
        layers[f"{mode}.attention"] = {"w": (mask * mask, width, 1, 1)}
    layers |= normed("project", 4 * width, 2 * width, 1, 1)
    return layers | normed("mix", width, 8 * width, 3, 3) | {"head": biased(classes, width, 1, 1)}


def loss(params: Layers, running: Layers, features: Array, labels: Array) -> Array:
    def branch(mode: Mode) -> Array:
        x = ck.resize(layer(f"{mode}.reduce", features), (side + 1) // 2, align_corners=True)
        attention = ck.conv(layer(f"{mode}.adapt", x), **params[f"{mode}.attention"])
        return ck.psa(x, attention, mode=mode)

    layer, side = partial(conv_batch_norm, params, running), features.shape[-1]
    # As a plain array, it would be copied for the backward pass.
    features = ck.stop_gradient(features)
    x = layer("project", np.concatenate([branch(mode) for mode in MODES], axis=1))
    x = ck.resize(x, side, align_corners=True)
    x = layer("mix", np.concatenate([features, x], axis=1))
    return ck.cross_entropy(ck.conv(x, **params["head"]), labels)
