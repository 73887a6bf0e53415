"""All that the examples need in the place of a framework: a tape of pullbacks, and Adam."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any, TypeAlias

import numpy as np

import cupy_kernels as ck

Array: TypeAlias = Any


class Tape:
    """Runs operators through `ck.vjp`, and then their pullbacks in reverse."""

    def __init__(self) -> None:
        self._steps: list[tuple[Array, Sequence[Array], Callable[[Array], Any]]] = []

    def __call__(self, f: Callable[..., Array], *args: Any, **kwargs: Any) -> Array:
        y, pullback = ck.vjp(f, *args, **kwargs)
        # Gradients come in the order of the arguments, and batch norm takes two by keyword.
        self._steps.append((y, [*args, kwargs.get("weight"), kwargs.get("bias")], pullback))
        return y

    def concatenate(self, a: Array, b: Array) -> Array:
        """Along the channels."""
        y, count = np.concatenate([a, b], axis=1), a.shape[1]
        self._steps.append((y, [a, b], lambda dy: (dy[:, :count], dy[:, count:])))
        return y

    def gradients(self, loss: Array, weights: Mapping[str, Array]) -> dict[str, Array]:
        found: dict[int, Array] = {id(loss): 1.0}
        for y, inputs, pullback in reversed(self._steps):
            result = pullback(found.pop(id(y)))
            for x, dx in zip(
                inputs, result if isinstance(result, tuple) else [result], strict=False
            ):
                if dx is not None:
                    found[id(x)] = found[id(x)] + dx if id(x) in found else dx
        return {name: found[id(array)] for name, array in weights.items()}


class Network:
    """Layers that make their arrays when they are first used."""

    def __init__(self, xp: Any) -> None:
        self.xp, self.random = xp, np.random.default_rng(0)
        self.weights: dict[str, Array] = {}
        self.statistics: dict[str, Array] = {}
        self.optimizer = Adam(self.weights)
        self.tape, self.is_training = Tape(), False

    def layers(self, x: Array) -> Array:
        raise NotImplementedError

    def _array(
        self, store: dict[str, Array], name: str, shape: Any, mean: float, std: float = 0
    ) -> Array:
        if name not in store:
            store[name] = self.xp.asarray(self.random.normal(mean, std, shape), "float32")
        return store[name]

    def _kernel(self, name: str, x: Array, channels: int, size: int) -> Array:
        shape = channels, x.shape[1], *[size] * (x.ndim - 2)
        return self._array(self.weights, f"{name}.w", shape, 0, prod(shape[1:]) ** -0.5)

    def conv(self, name: str, x: Array, channels: int, size: int = 1, **options: Any) -> Array:
        bias = self._array(self.weights, f"{name}.bias", channels, 0)
        return self.tape(ck.conv, x, self._kernel(name, x, channels, size), bias, **options)

    def conv_norm_relu(
        self, name: str, x: Array, channels: int, size: int = 1, stride: int = 1
    ) -> Array:
        w = self._kernel(name, x, channels, size)
        return self.tape(
            ck.batch_norm,
            self.tape(ck.conv, x, w, stride=stride, padding="same"),
            training=self.is_training,
            weight=self._array(self.weights, f"{name}.weight", channels, 1),
            bias=self._array(self.weights, f"{name}.bias", channels, 0),
            running_mean=self._array(self.statistics, f"{name}.mean", channels, 0),
            running_var=self._array(self.statistics, f"{name}.var", channels, 1),
            activation="relu",
        )

    def predict(self, x: Array) -> Array:
        self.tape, self.is_training = Tape(), False
        return self.layers(self.xp.asarray(x)).argmax(axis=1)

    def train_step(self, x: Array, labels: Array, rate: float) -> float:
        self.tape, self.is_training = Tape(), True
        loss = self.tape(ck.cross_entropy, self.layers(self.xp.asarray(x)), self.xp.asarray(labels))
        self.optimizer.step(self.tape.gradients(loss, self.weights), rate)
        return float(loss)


class Adam:
    """Kingma and Ba's optimiser. It updates the weights in place."""

    def __init__(
        self,
        weights: Mapping[str, Array],
        memories: tuple[float, float] = (0.9, 0.99),
        floor: float = 1e-8,
    ) -> None:
        self._weights, self._memories, self._floor = weights, memories, floor
        self._moments: dict[str, tuple[Array, Array]] = {}
        self._steps = 0

    def step(self, gradients: Mapping[str, Array], rate: float) -> None:
        self._steps += 1
        first, second = self._memories
        for name, gradient in gradients.items():
            mean, square = self._moments.get(name, (0, 0))
            mean = first * mean + (1 - first) * gradient
            square = second * square + (1 - second) * gradient**2
            self._moments[name] = mean, square
            scale = (square / (1 - second**self._steps)) ** 0.5 + self._floor
            self._weights[name][...] -= rate / (1 - first**self._steps) * mean / scale
