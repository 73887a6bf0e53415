"""A 3-D U-Net (Cicek et al., 2016), with group norm and trilinear upsampling."""

import numpy as np

import cupy_kernels as ck
from examples.networks.parameters import Array, Layers, Shapes, biased, normed

LEVELS, GROUPS = 4, 8


def shapes(width: int = 32, classes: int = 4) -> Shapes:
    def block(name: str, outputs: int, inputs: int) -> Shapes:
        first = normed(f"{name}.first", outputs, inputs, 3, 3, 3)
        return first | normed(f"{name}.second", outputs, outputs, 3, 3, 3)

    layers = block("down.0", width, 1)
    for level in range(1, LEVELS):
        finer = width << level - 1
        layers |= block(f"down.{level}", 2 * finer, finer)
        layers |= block(f"up.{level - 1}", finer, 3 * finer)
    return layers | {"head": biased(classes, width, 1, 1, 1)}


def loss(params: Layers, volumes: Array, labels: Array) -> Array:
    def block(name: str, x: Array) -> Array:
        for layer in f"{name}.first", f"{name}.second":
            x = ck.conv(x, **params[layer], padding=1)
            x = ck.group_norm(x, GROUPS, **params[f"{layer}.norm"], activation="relu")
        return x

    skips = [block("down.0", volumes)]
    for level in range(1, LEVELS):
        skips.append(block(f"down.{level}", ck.max_pool(skips[-1], 2)))
    x = skips.pop()
    for level in reversed(range(LEVELS - 1)):
        x = ck.resize(x, scale_factor=2, mode="trilinear")
        x = block(f"up.{level}", np.concatenate([skips.pop(), x], axis=1))
    return ck.cross_entropy(ck.conv(x, **params["head"]), labels)
