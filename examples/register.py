"""Register two images: find, by gradient descent, the smooth warp that lays one on the other."""

import argparse
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from matplotlib.figure import Figure
from PIL import ImageOps
from tqdm import tqdm

import cupy_kernels as ck
from examples.common import array_library, parse_with_photo, positive, psnr, save, to_host

Array: TypeAlias = Any

# Control points along each axis, between which the displacement is cubic.
POINTS = 9
# From coarse to fine: a small image has no fine detail to get stuck on.
SHRINKS = 8, 4, 2, 1
STIFFNESS = 0.1


def pixel_centres(xp: Any, side: int) -> Array:
    """(1, side, side, 2): x and y, from -1 to 1."""
    centres = (2 * np.arange(side) + 1) / side - 1
    return xp.asarray(np.stack(np.meshgrid(centres, centres), -1)[None], "float32")


def positions(warp: dict[str, Array], centres: Array) -> Array:
    """Where each pixel is taken from: an affine map, plus a smooth displacement."""
    displacement = ck.resize(warp["points"], centres.shape[1:3], mode="cubic")
    return (
        centres
        + ck.linear(centres, warp["matrix"], warp["shift"])
        + np.moveaxis(displacement, 1, -1)
    )


def warped(warp: dict[str, Array], image: Array, centres: Array) -> Array:
    return ck.grid_sample(image, positions(warp, centres), padding_mode="reflection")


def mismatch(warp: dict[str, Array], moving: Array, fixed: Array, centres: Array) -> Array:
    points = warp["points"]
    bending = sum(((p[..., 1:] - p[..., :-1]) ** 2).mean() for p in (points, points.swapaxes(2, 3)))
    return ((warped(warp, moving, centres) - fixed) ** 2).mean() + STIFFNESS * bending


def register(xp: Any, moving: Array, fixed: Array, steps: int) -> dict[str, Array]:
    shapes = {"matrix": (2, 2), "shift": (2,), "points": (1, 2, POINTS, POINTS)}
    warp = {name: xp.zeros(shape, "float32") for name, shape in shapes.items()}
    for shrink in tqdm(SHRINKS, desc="registering", unit="level"):
        side, state = max(fixed.shape[-1] // shrink, 1), ck.adam_state(warp)
        images = [ck.resize(image, side, antialias=True) for image in (moving, fixed)]
        centres = pixel_centres(xp, side)
        for step in range(steps):
            gradients = ck.grad(mismatch)(warp, *images, centres)
            ck.adam_step(warp, gradients, state, lr=0.002 * shrink * (1 - step / steps))
    return warp


def hidden_warp(xp: Any) -> dict[str, Array]:
    """A turn, a zoom, a shift and a wobble."""
    points = np.random.default_rng(0).normal(0, 0.03, (1, 2, 5, 5))
    warp = {"matrix": [[-0.1, -0.13], [0.13, -0.1]], "shift": [0.06, -0.04], "points": points}
    return {name: xp.asarray(value, "float32") for name, value in warp.items()}


def draw(fixed: Array, others: dict[str, Array]) -> Figure:
    figure = Figure(figsize=(12, 4.4), layout="constrained")
    # Where two grey images agree, their overlay is grey too.
    overlays = {title: np.stack([fixed, image, fixed], -1) for title, image in others.items()}
    pictures = {"the fixed image": np.stack([fixed] * 3, -1)} | overlays
    for axes, (title, picture) in zip(figure.subplots(1, 3), pictures.items(), strict=True):
        axes.imshow(picture.clip(0, 1))
        axes.set(title=title, xticks=[], yticks=[])
    return figure


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.register", description=__doc__)
    parser.add_argument("--steps", type=positive, default=100, help="at each of four sizes")
    parser.add_argument("--size", type=positive, default=256, help="the side of the images")
    options, photo = parse_with_photo(parser, Path("build/registration.png"), arguments)
    grey = np.asarray(ImageOps.fit(photo.convert("L"), (options.size,) * 2), np.float32) / 255

    xp = array_library()
    moving, centres, truth = (
        xp.asarray(grey[None, None]),
        pixel_centres(xp, options.size),
        hidden_warp(xp),
    )
    fixed = warped(truth, moving, centres)
    found = register(xp, moving, fixed, options.steps)

    results, target = {}, to_host(fixed)[0, 0]
    for name, warp in ("before", {k: 0 * v for k, v in found.items()}), ("after", found):
        image = to_host(warped(warp, moving, centres))[0, 0]
        misses = to_host(positions(warp, centres) - positions(truth, centres)) * options.size / 2
        error = np.median(np.linalg.norm(misses, axis=-1))
        results[
            f"{name}: {psnr(((image - target) ** 2).mean()):.1f} dB, {error:.2f} pixels off"
        ] = image
    print("; ".join(results))
    save(draw(target, results), options.output)


if __name__ == "__main__":
    main()
