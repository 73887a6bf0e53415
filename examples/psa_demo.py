"""Fit point-wise spatial attention to denoise a photograph, and draw what it attends to."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from tqdm import tqdm

import cupy_kernels as ck
from examples.common import array_library, parse_with_photo, psnr, save, to_host
from examples.denoiser import (
    MASK,
    Array,
    Params,
    attention,
    denoise,
    initial_params,
    patch_distances,
    squared_error,
)

SIGMA = 0.1
CROP, BATCH = 24, 4
# Where the pixels whose maps are drawn lie in the held-out square, as fractions of its side.
PROBES = ((0.23, 0.2), (0.33, 0.39), (0.5, 0.66), (0.82, 0.38))
COLOURS = ("#e6194b", "#3cb44b", "#ffe119", "#42d4f4")


def square_of(photo: Image.Image, side: int) -> Array:
    """A (3, side, side) square from the photograph, with values from 0 to 1."""
    square = ImageOps.fit(photo, (side, side), centering=(0.5, 0))
    return np.asarray(square, np.float32).transpose(2, 0, 1) / 255


def training_crops(photo: Array, held_out: slice, random: np.random.Generator) -> Iterator[Array]:
    """Crops that share no pixel with the held-out square."""
    while True:
        row, col = corner = random.integers(photo.shape[1] - CROP + 1, size=2)
        if not all(held_out.start - CROP < start < held_out.stop for start in corner):
            yield photo[:, row : row + CROP, col : col + CROP]


def add_noise(clean: Array, random: np.random.Generator) -> Array:
    return clean + SIGMA * random.standard_normal(clean.shape, np.float32)


def fit(xp: Any, crops: Iterator[Array], steps: int, random: np.random.Generator) -> Params:
    state = ck.adam_state(params := initial_params(xp))
    for step in (bar := tqdm(range(steps), desc="fitting", unit="step")):
        clean = np.stack([next(crops) for _ in range(BATCH)])
        noisy = xp.asarray(add_noise(clean, random))
        batch = noisy, patch_distances(xp, noisy, SIGMA), xp.asarray(clean)
        loss, gradients = ck.value_and_grad(squared_error)(params, *batch)
        rate = 0.15 * (1 - step / steps)
        ck.adam_step(params, gradients, state, lr=rate, betas=(0.8, 0.9), eps=1e-12)
        bar.set_postfix_str(f"{psnr(float(loss)):.1f} dB", refresh=False)
    return params


def attention_maps(
    xp: Any, params: Params, distances: Array, pixels: list[tuple[int, int]]
) -> list[Array]:
    """What each pixel takes from the others in one branch, and gives to them in the other."""
    marks = xp.zeros((1, len(pixels), *distances.shape[3:]), np.float32)
    for channel, (row, col) in enumerate(pixels):
        marks[0, channel, row, col] = 1
    collect, distribute = (attention(branch, distances) for branch in params.values())
    taken = ck.psa_backward(marks, marks, collect, MASK, wrt="x").dx
    given = ck.psa(marks, distribute, MASK, mode="distribute")
    return [to_host(maps[0]) for maps in (taken, given)]


def draw(images: dict[str, Array], pixels: list[tuple[int, int]], maps: list[Array]) -> Figure:
    figure = Figure(figsize=(12, 8.9), layout="constrained")
    halves = figure.add_gridspec(2, 1)
    top, bottom = map(figure.add_subfigure, (halves[0], halves[1]))
    for axes, (title, image) in zip(top.subplots(1, 3), images.items(), strict=True):
        axes.imshow(image.transpose(1, 2, 0).clip(0, 1))
        axes.set(title=title, xticks=[], yticks=[])
    rows, cols = zip(*pixels, strict=True)
    top.axes[0].scatter(cols, rows, s=250, marker="s", facecolors="none", edgecolors=COLOURS, lw=2)

    clean, reach = next(iter(images.values())).transpose(1, 2, 0), MASK // 2 + 2
    grid = bottom.subplots(2, 6).reshape(len(pixels), 3)
    for channel, ((row, col), panels) in enumerate(zip(pixels, grid, strict=True)):
        shown = {
            "pixel": clean,
            "collects from": maps[0][channel],
            "distributes to": maps[1][channel],
        }
        for axes, (title, image) in zip(panels, shown.items(), strict=True):
            axes.imshow(image, cmap="magma")
            axes.plot(col, row, "+", color=COLOURS[channel])
            axes.set(xlim=(col - reach, col + reach), ylim=(row + reach, row - reach))
            axes.set(title=title, xticks=[], yticks=[])
            axes.spines[:].set(color=COLOURS[channel], linewidth=3)
    return figure


def parse(arguments: list[str] | None) -> tuple[argparse.Namespace, Array]:
    parser = argparse.ArgumentParser("python -m examples.psa_demo", description=__doc__)
    parser.add_argument("--steps", type=int, default=120)
    parser.add_argument("--size", type=int, default=128, help="side of the held-out square")
    options, photo = parse_with_photo(parser, Path("build/psa_demo.png"), arguments)
    if options.steps < 1 or options.size < 2 * CROP:
        parser.error(f"--steps must be at least 1, and --size at least {2 * CROP}")
    return options, square_of(photo, 2 * options.size)


def main(arguments: list[str] | None = None) -> None:
    options, photo = parse(arguments)
    xp = array_library()
    random, size = np.random.default_rng(0), options.size
    held_out = slice(size // 2, size // 2 + size)
    params = fit(xp, training_crops(photo, held_out, random), options.steps, random)

    print(f"Denoising {size} x {size} pixels that the fit never saw.", flush=True)
    clean = photo[:, held_out, held_out]
    noisy = add_noise(clean, random)
    batch = xp.asarray(noisy[None])
    distances = patch_distances(xp, batch, SIGMA)
    results = {"noisy": noisy, "denoised": to_host(denoise(params, batch, distances))[0]}
    scored = {f"{k}: {psnr(((v - clean) ** 2).mean()):.1f} dB": v for k, v in results.items()}
    pixels = [(int(row * size), int(col * size)) for row, col in PROBES]
    maps = attention_maps(xp, params, distances, pixels)
    figure = draw({"original": clean} | scored, pixels, maps)
    print(", ".join(scored))
    save(figure, options.output)


if __name__ == "__main__":
    main()
