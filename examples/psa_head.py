"""Train PSANet's bi-directional head to segment simulated scenes.

A scene has grey discs and one small coloured lamp, and every disc belongs to the class of the
lamp's colour. Only a network that carries the colour across the image can tell.
"""

import argparse
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

import cupy_kernels as ck
from examples.common import array_library, png_path, positive, save, to_host
from examples.training import Array, Network

SIDE, BATCH, SHRUNK = 32, 16, 6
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


class Local(Network):
    """The same network without the head."""

    def head(self, features: Array) -> Array:
        return features

    def layers(self, x: Array) -> Array:
        features = self.conv_norm_relu("stem", x, 12, 3, stride=2)
        mixed = self.conv_norm_relu("mix", self.head(features), 16, 3)
        return self.tape(ck.resize, self.conv("classes", mixed, len(COLOURS)), SIDE)


class PsaNet(Local):
    def branch(self, features: Array, mode: str) -> Array:
        x = self.conv_norm_relu(f"{mode}.reduce", features, 8)
        x = self.tape(ck.resize, x, SHRUNK, align_corners=True)
        hidden = self.conv_norm_relu(f"{mode}.adapt", x, 8)
        attention = self.conv(f"{mode}.attention", hidden, (2 * SHRUNK - 1) ** 2)
        return self.tape(ck.psa, x, attention, mode=mode)

    def head(self, features: Array) -> Array:
        both = self.tape.concatenate(*(self.branch(features, m) for m in ("collect", "distribute")))
        context = self.conv_norm_relu("project", both, features.shape[1])
        context = self.tape(ck.resize, context, features.shape[2:], align_corners=True)
        return self.tape.concatenate(features, context)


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

    xp, random = array_library(), np.random.default_rng(0)
    networks = {"with PSA": PsaNet(xp), "without": Local(xp)}
    for step in tqdm(range(options.steps), desc="Training"):
        batch = scenes(random, BATCH)
        for network in networks.values():
            network.train_step(*batch, rate=0.02 * (1 - step / options.steps))

    images, truth = scenes(random, 128)
    answers = {name: to_host(network.predict(images)) for name, network in networks.items()}
    for name, classes in answers.items():
        print(f"{(classes == truth)[truth > 0].mean():.1%} of held-out disc pixels right, {name}")
    save(draw(images, {"truth": truth} | answers), options.output)


if __name__ == "__main__":
    main()
