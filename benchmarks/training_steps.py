"""The networks that are timed, with their data. PyTorch is not needed here."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401
import numpy as np

import cupy_kernels as ck
from cupy_kernels._types import Array, Shape
from examples.networks import gpt2, psanet, resnet50, unet
from examples.networks.parameters import Layers, initial, running_statistics

# A residual branch starts small. Otherwise rounding errors grow until the gradients are noise.
BRANCH_WEIGHT = 0.1


class Network(NamedTuple):
    """The labels have the shape `label_shape`, and lie below `classes`."""

    title: str
    precision: str
    module: ModuleType
    shape: Shape
    label_shape: Shape
    classes: int
    is_channels_last: bool = False

    @property
    def name(self) -> str:
        layout = ", channels-last" * self.is_channels_last
        return f"{self.title}, {'x'.join(map(str, self.shape))}{layout}"

    @property
    def label(self) -> str:
        return f"{self.precision} {self.name}"

    def _placed(self, xp: Any, array: Array, dtype: str) -> Array:
        if not (self.is_channels_last and array.ndim > 2):
            return xp.asarray(array).astype(dtype)
        last = xp.asarray(np.moveaxis(array, 1, -1).copy())
        return xp.moveaxis(last.astype(dtype), -1, 1)

    def params(self, xp: Any, dtype: str) -> Layers:
        """As in PyTorch's practice, batch norm's are float32 in any case."""
        params = initial(self.module.shapes(), np.random.default_rng(0))
        for name, layer in params.items():
            if name.endswith("expand.norm"):
                layer["weight"] *= BRANCH_WEIGHT
            own = "float32" if self.module in (resnet50, psanet) and "weight" in layer else dtype
            params[name] = {key: self._placed(xp, array, own) for key, array in layer.items()}
        return params

    def arguments(self, xp: Any) -> tuple[Any, ...]:
        """What its loss takes after the parameters."""
        random = np.random.default_rng(1)
        labels = xp.asarray(random.integers(self.classes, size=self.label_shape))
        if self.module is gpt2:
            return (
                self.precision,
                xp.asarray(random.integers(self.classes, size=self.shape)),
                labels,
            )
        x = self._placed(xp, random.standard_normal(self.shape, np.float32), self.precision)
        if self.module is unet:
            return x, labels
        return running_statistics(xp, self.module.shapes()), x, labels

    def inputs(self, xp: Any) -> tuple[Any, ...]:
        return self.params(xp, self.precision), *self.arguments(xp)

    @property
    def value_and_grad(self) -> Callable[..., Any]:
        return ck.value_and_grad(self.module.loss)


NETWORKS = [
    Network("ResNet-50", "float32", resnet50, (64, 3, 224, 224), (64,), 1000),
    Network("ResNet-50", "bfloat16", resnet50, (128, 3, 224, 224), (128,), 1000, True),
    Network("GPT-2 small", "bfloat16", gpt2, (16, 1024), (16, 1024), 50257),
    Network("3-D U-Net", "bfloat16", unet, (2, 1, 96, 96, 96), (2, 96, 96, 96), 4, True),
    Network("PSANet's head", "bfloat16", psanet, (4, 2048, 89, 89), (4, 89, 89), 19),
]
