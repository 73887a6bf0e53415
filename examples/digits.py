"""Train a CNN and a deep SELU network on scikit-learn's handwritten digits."""

import argparse
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from tqdm import tqdm

import cupy_kernels as ck
from examples.common import array_library, png_path, positive, save, to_host
from examples.training import Array, Network

BATCH, HELD_OUT = 32, 357


class Cnn(Network):
    def layers(self, x: Array) -> Array:
        x = self.conv_norm_relu("first", x, 16, 3)
        x = self.tape(ck.max_pool, self.conv_norm_relu("second", x, 32, 3), 2)
        x = self.tape(ck.avg_pool, self.conv_norm_relu("third", x, 64, 3), 2)
        x = self.tape(
            ck.dropout, x, 0.2, training=self.is_training, seed=self.random.integers(2**63)
        )
        return self.conv("classes", x, 10, 2)


class SeluNetwork(Network):
    """Eight dense layers, which SELU keeps normalised. A kernel as large as its input is one."""

    def layers(self, x: Array) -> Array:
        for depth in range(8):
            x = self.conv(f"dense {depth}", x, 96, x.shape[-1], activation="selu")
            seed = self.random.integers(2**63)
            x = self.tape(ck.alpha_dropout, x, 0.02, training=self.is_training, seed=seed)
        return self.conv("classes", x, 10)


def train(network: Network, name: str, images: Array, labels: Array, epochs: int) -> list[float]:
    """Returns the held-out accuracy after each epoch."""
    accuracies = []
    for epoch in (bar := tqdm(range(epochs), desc=name, unit="epoch")):
        for batch in network.random.permutation(np.arange(HELD_OUT, len(images))).reshape(
            -1, BATCH
        ):
            network.train_step(images[batch], labels[batch], 0.003 * (1 - epoch / epochs))
        accuracies.append(np.mean(to_host(network.predict(images[:HELD_OUT])) == labels[:HELD_OUT]))
        bar.set_postfix_str(f"{accuracies[-1]:.1%} held out", refresh=False)
    return accuracies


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
    labels = digits.target[order, None, None]
    networks = {"CNN": Cnn(xp), "SELU network": SeluNetwork(xp)}
    curves = {name: train(n, name, images, labels, options.epochs) for name, n in networks.items()}
    for name, curve in curves.items():
        print(f"{name}: {curve[-1]:.1%} of {HELD_OUT} held-out digits")
    guesses = to_host(networks["CNN"].predict(images[:HELD_OUT])).ravel()
    save(draw(curves, images, guesses, labels[:HELD_OUT].ravel()), options.output)


if __name__ == "__main__":
    main()
