"""Train PSANet's bi-directional head to segment simulated scenes.

A scene has grey discs and one small coloured lamp, and every disc belongs to the class of the
lamp's colour. Only a network that carries the colour across the image can tell.
"""

import argparse
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.figure import Figure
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

SIDE, BATCH, SHRUNK = 32, 16, 6
MODES: tuple[Literal["collect", "distribute"], ...] = "collect", "distribute"
# The background, and then each lamp.
COLOURS = np.array([[0, 0, 0], [1, 0.2, 0.2], [0.2, 1, 0.2], [0.3, 0.4, 1]])


def scenes(random: np.random.Generator, count: int) -> tuple[Array, Array]:
    rows, cols = np.indices((SIDE, SIDE))
    centres = random.uniform(3, SIDE - 3, (2, 4, count, 1, 1))
    distances = np.hypot(rows - centres[0], cols - centres[1])
    is_lamp, classes = distances[0] < 2.5, random.integers(1, len(COLOURS), (count, 1, 1))
    is_disc = (distances[1:] < 5).any(axis=0) & ~is_lamp
    images = COLOURS[classes * is_lamp] + 0.6 * is_disc[..., None]
    images += random.normal(0, 0.05, images.shape)
    return images.astype(np.float32).transpose(0, 3, 1, 2), classes * is_disc


def initial_params(xp: Any, *, has_head: bool) -> Layers:
    random = np.random.default_rng(0)
    normed = {"stem": (12, 3, 3, 3), "mix": (16, 24 if has_head else 12, 3, 3)}
    plain = {"classes": (len(COLOURS), 16, 1, 1)}
    for mode in MODES if has_head else ():
        normed |= {f"{mode}.reduce": (8, 12, 1, 1), f"{mode}.adapt": (8, 8, 1, 1)}
        plain[f"{mode}.attention"] = (2 * SHRUNK - 1) ** 2, 8, 1, 1
        normed["project"] = 12, 16, 1, 1
    params = {name: normed_weights(xp, random, *shape) for name, shape in normed.items()}
    return params | {name: weights(xp, random, *shape) for name, shape in plain.items()}


def network(params: Layers, running: Layers, x: Array, *, training: bool) -> Array:
    def layer(name: str, x: Array, stride: int = 1) -> Array:
        return conv_norm_relu(x, params[name], running[name], training, stride)

    features = layer("stem", x, stride=2)
    if "project" in params:
        branches = []
        for mode in MODES:
            x = ck.resize(layer(f"{mode}.reduce", features), SHRUNK, align_corners=True)
            attention = ck.conv(layer(f"{mode}.adapt", x), **params[f"{mode}.attention"])
            branches.append(ck.psa(x, attention, mode=mode))
        context = layer("project", np.concatenate(branches, axis=1))
        context = ck.resize(context, features.shape[2:], align_corners=True)
        features = np.concatenate([features, context], axis=1)
    return ck.resize(ck.conv(layer("mix", features), **params["classes"]), SIDE)


def loss(params: Layers, running: Layers, images: Array, classes: Array) -> Array:
    return ck.cross_entropy(network(params, running, images, training=True), classes)


def train(xp: Any, name: str, params: Layers, steps: int) -> Layers:
    """Returns the running statistics."""
    random, running, state = (
        np.random.default_rng(0),
        running_statistics(params),
        ck.adam_state(params),
    )
    for step in tqdm(range(steps), desc=name):
        gradients = ck.grad(loss)(params, running, *map(xp.asarray, scenes(random, BATCH)))
        ck.adam_step(params, gradients, state, lr=0.02 * (1 - step / steps), betas=(0.9, 0.99))
    return running


def draw(images: Array, answers: dict[str, Array]) -> Figure:
    rows = {"scene": images.transpose(0, 2, 3, 1).clip(0, 1)}
    rows |= {name: COLOURS[classes] for name, classes in answers.items()}
    figure = Figure(figsize=(10, 5), layout="constrained")
    for line, (name, pictures) in zip(figure.subplots(len(rows), 8), rows.items(), strict=True):
        line[0].set_ylabel(name)
        for axes, picture in zip(line, pictures, strict=False):
            axes.imshow(picture)
            axes.set(xticks=[], yticks=[])
    return figure


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.psa_head", description=__doc__)
    parser.add_argument("--steps", type=positive, default=300, help="batches of simulated scenes")
    parser.add_argument("--output", type=png_path, default="build/psa_head.png")
    options = parser.parse_args(arguments)

    xp, answers = array_library(), {}
    images, truth = scenes(np.random.default_rng(1), 128)
    for name in "with PSA", "without":
        params = initial_params(xp, has_head=name == "with PSA")
        running = train(xp, name, params, options.steps)
        logits = network(params, running, xp.asarray(images), training=False)
        answers[name] = to_host(logits).argmax(axis=1)
    for name, classes in answers.items():
        print(f"{(classes == truth)[truth > 0].mean():.1%} of held-out disc pixels right, {name}")
    save(draw(images, {"truth": truth} | answers), options.output)


if __name__ == "__main__":
    main()
