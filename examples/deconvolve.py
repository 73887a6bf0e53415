"""Blur a photograph as a shaking camera would, and restore it by Richardson-Lucy deconvolution."""

import argparse
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

import cupy_kernels as ck
from examples.common import array_library, parse_with_photo, positive, psnr, save, to_host

Array: TypeAlias = Any

AXES = 1, 2
PSF_SIDE = 25
# The photons that a white pixel collects. Fewer would make more noise.
PHOTONS = 20_000
# Keeps black pixels from dividing by zero.
DARKEST = 1e-6


def camera_shake() -> Array:
    """A point spread function: the time that a wandering point of light spends in each pixel."""
    time = np.linspace(0, 1, 4000)
    path = np.sin(5.5 * time) * (1 - 0.4 * time), 1.8 * time - 0.9
    psf = np.histogram2d(*path, PSF_SIDE, [(-1, 1)] * 2)[0]
    return (psf / psf.sum()).astype(np.float32)


def richardson_lucy(observed: Array, psf: Array, steps: int) -> Array:
    def adjoint(image: Array) -> Array:
        # Near a reflecting edge, this differs from correlating with the same function.
        return ck.ndimage.convolve_backward(image, observed, psf, axes=AXES, wrt="input").dinput

    estimate, sensitivity = observed.copy(), adjoint(np.ones_like(observed))
    for _ in tqdm(range(steps), desc="deconvolving", unit="step"):
        predicted = ck.ndimage.convolve(estimate, psf, axes=AXES)
        estimate *= adjoint(observed / predicted.clip(DARKEST)) / sensitivity.clip(DARKEST)
    return estimate


def draw(images: dict[str, Array], psf: Array) -> Figure:
    figure = Figure(figsize=(12, 5.1), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(1, 3), images.items(), strict=True):
        axes.imshow(image.transpose(1, 2, 0).clip(0, 1))
        axes.set(title=title, xticks=[], yticks=[])
    inset = figure.axes[1].inset_axes((0.02, 0.02, 0.22, 0.22), xticks=[], yticks=[])
    inset.imshow(psf, cmap="magma")
    return figure


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.deconvolve", description=__doc__)
    parser.add_argument("--steps", type=positive, default=60)
    parser.add_argument("--size", type=positive, default=600, help="the longer side, at most")
    options, photo = parse_with_photo(parser, Path("build/deconvolution.png"), arguments)
    photo.thumbnail((options.size, options.size))
    clean, psf = np.asarray(photo, np.float32).transpose(2, 0, 1).copy() / 255, camera_shake()

    xp = array_library()
    light = to_host(ck.ndimage.convolve(xp.asarray(clean), xp.asarray(psf), axes=AXES))
    observed = (np.random.default_rng(0).poisson(PHOTONS * light) / PHOTONS).astype(np.float32)
    restored = richardson_lucy(xp.asarray(observed), xp.asarray(psf), options.steps)

    results = {"blurred": observed, "restored": to_host(restored)}
    scored = {f"{k}: {psnr(((v - clean) ** 2).mean()):.1f} dB": v for k, v in results.items()}
    print(", ".join(scored))
    save(draw({"original": clean} | scored, psf), options.output)


if __name__ == "__main__":
    main()
