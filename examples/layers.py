"""Layers as dicts of arrays, for the examples that train a network."""

from math import prod
from typing import Any, TypeAlias

import numpy as np

import cupy_kernels as ck

Array: TypeAlias = Any
Layer: TypeAlias = dict[str, Array]
Layers: TypeAlias = dict[str, Layer]


def weights(xp: Any, random: np.random.Generator, *shape: int) -> Layer:
    """For `conv` or `linear`: (outputs, inputs, window...), drawn as LeCun does."""
    w = random.normal(0, prod(shape[1:]) ** -0.5, shape)
    return {"w": xp.asarray(w, "float32"), "bias": xp.zeros(shape[0], "float32")}


def normed_weights(xp: Any, random: np.random.Generator, *shape: int) -> Layer:
    """For `conv_norm_relu`, in which the bias is the norm's."""
    return weights(xp, random, *shape) | {"weight": xp.ones(shape[0], "float32")}


def running_statistics(params: Layers) -> Layers:
    """They have no gradient, so they stay apart from the parameters."""
    return {
        name: {"running_mean": 0 * layer["weight"], "running_var": 0 * layer["weight"] + 1}
        for name, layer in params.items()
        if "weight" in layer
    }


def conv_norm_relu(
    x: Array, layer: Layer, running: Layer, training: bool, stride: int = 1
) -> Array:
    return ck.batch_norm(
        ck.conv(x, layer["w"], stride=stride, padding="same"),
        weight=layer["weight"],
        bias=layer["bias"],
        training=training,
        activation="relu",
        **running,
    )
