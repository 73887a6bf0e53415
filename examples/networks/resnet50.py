"""ResNet-50 (He et al., 2016), with each stride on a 3x3 convolution as in torchvision."""

from collections.abc import Iterator
from functools import partial

import cupy_kernels as ck
from examples.networks.parameters import Array, Layers, Shapes, biased, conv_batch_norm, normed

DEPTHS = 3, 4, 6, 3


def bottlenecks() -> Iterator[tuple[str, int, int]]:
    """The name, the stage and the stride of each."""
    for stage, depth in enumerate(DEPTHS):
        for block in range(depth):
            yield f"{stage}.{block}", stage, 2 if stage and not block else 1


def shapes(width: int = 64, classes: int = 1000) -> Shapes:
    layers = normed("stem", inputs := width, 3, 7, 7)
    for name, stage, _ in bottlenecks():
        narrow, wide = width << stage, 4 * width << stage
        layers |= normed(f"{name}.reduce", narrow, inputs, 1, 1)
        layers |= normed(f"{name}.spatial", narrow, narrow, 3, 3)
        layers |= normed(f"{name}.expand", wide, narrow, 1, 1)
        if inputs != wide:
            layers |= normed(f"{name}.shortcut", wide, inputs, 1, 1)
        inputs = wide
    return layers | {"head": biased(classes, inputs)}


def loss(params: Layers, running: Layers, images: Array, labels: Array) -> Array:
    layer = partial(conv_batch_norm, params, running)
    x = ck.max_pool(layer("stem", images, stride=2), 3, stride=2, padding=1)
    for name, _, stride in bottlenecks():
        y = layer(f"{name}.spatial", layer(f"{name}.reduce", x), stride)
        if f"{name}.shortcut" in params:
            x = layer(f"{name}.shortcut", x, stride, activation=None)
        x = layer(f"{name}.expand", y, residual=x)
    return ck.cross_entropy(ck.linear(x.mean((2, 3)), **params["head"]), labels)
