"""Train a CNN and a deep SELU network on scikit-learn's handwritten digits."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from tqdm import tqdm

import cupy_kernels as ck
from examples.common import array_library, png_path, positive, save, to_host
from examples.layers import (
    Array,
    Layers,
    conv_norm_relu,
    normed_weights,
    running_statistics,
    weights,
)

# From the parameters, the running statistics, images, and a seed if it is training, to logits.
Network: TypeAlias = Callable[[Layers, Layers, Array, int | None], Array]

BATCH, HELD_OUT, DEPTH = 32, 357, 8


def cnn_params(xp: Any, random: np.random.Generator) -> Layers:
    shapes = {"first": (16, 1), "second": (32, 16), "third": (64, 32)}
    params = {name: normed_weights(xp, random, *shape, 3, 3) for name, shape in shapes.items()}
    return params | {"classes": weights(xp, random, 10, 256)}


def cnn(params: Layers, running: Layers, x: Array, seed: int | None) -> Array:
    def layer(name: str, x: Array) -> Array:
        return conv_norm_relu(x, params[name], running[name], seed is not None)

    x = ck.max_pool(layer("second", layer("first", x)), 2)
    x = ck.dropout(ck.avg_pool(layer("third", x), 2), 0.2, training=seed is not None, seed=seed)
    return ck.linear(x.reshape(len(x), -1), **params["classes"])


def selu_params(xp: Any, random: np.random.Generator) -> Layers:
    params = {f"dense {i}": weights(xp, random, 96, 96 if i else 64) for i in range(DEPTH)}
    return params | {"classes": weights(xp, random, 10, 96)}


def selu_network(params: Layers, running: Layers, x: Array, seed: int | None) -> Array:
    """Dense layers, which SELU keeps normalised."""
    x = x.reshape(len(x), -1)
    for i in range(DEPTH):
        x = ck.linear(x, **params[f"dense {i}"], activation="selu")
        x = x if seed is None else ck.alpha_dropout(x, 0.02, seed=seed + i)
    return ck.linear(x, **params["classes"])


def train(
    name: str, network: Network, params: Layers, images: Array, labels: Array, epochs: int
) -> list[Array]:
    """Returns the answers for the held-out images after each epoch."""
    running, state = running_statistics(params), ck.adam_state(params)
    random, answers = np.random.default_rng(0), []

    def loss(params: Layers, batch: Array) -> Array:
        logits = network(params, running, images[batch], int(random.integers(2**62)))
        return ck.cross_entropy(logits, labels[batch])

    for epoch in tqdm(range(epochs), desc=name, unit="epoch"):
        for batch in random.permutation(np.arange(HELD_OUT, len(images))).reshape(-1, BATCH):
            ck.adam_step(
                params, ck.grad(loss)(params, batch), state, lr=0.003 * (1 - epoch / epochs)
            )
        answers.append(to_host(network(params, running, images[:HELD_OUT], None)).argmax(axis=1))
    return answers


def draw(curves: dict[str, list[float]], images: Array, guesses: Array, labels: Array) -> Figure:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    left, right = figure.subfigures(1, 2, squeeze=False)[0]
    axes = left.subplots()
    for name, curve in curves.items():
        axes.plot(range(1, len(curve) + 1), curve, marker=".", label=name)
    axes.set(xlabel="epoch", ylabel="held-out accuracy")
    axes.legend()
    right.suptitle("The CNN's answers, with its mistakes first")
    for axes, i in zip(right.subplots(3, 6).flat, np.argsort(guesses == labels), strict=False):
        axes.imshow(images[i, 0], cmap="gray_r")
        axes.set_title(guesses[i], color="black" if guesses[i] == labels[i] else "red")
        axes.axis("off")
    return figure


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.digits", description=__doc__)
    parser.add_argument("--epochs", type=positive, default=10)
    parser.add_argument("--output", type=png_path, default="build/digits.png")
    options = parser.parse_args(arguments)

    xp, digits = array_library(), load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images = digits.images[order, None].astype(np.float32)
    images = (images - images[HELD_OUT:].mean()) / images[HELD_OUT:].std()
    labels, random = digits.target[order], np.random.default_rng(0)
    networks = {"CNN": (cnn, cnn_params), "SELU network": (selu_network, selu_params)}
    data = xp.asarray(images), xp.asarray(labels)
    answers = {
        name: train(name, network, start(xp, random), *data, options.epochs)
        for name, (network, start) in networks.items()
    }
    curves = {name: [np.mean(a == labels[:HELD_OUT]) for a in answers[name]] for name in answers}
    for name, curve in curves.items():
        print(f"{name}: {curve[-1]:.1%} of {HELD_OUT} held-out digits")
    save(draw(curves, images, answers["CNN"][-1], labels[:HELD_OUT]), options.output)


if __name__ == "__main__":
    main()
