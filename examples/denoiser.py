"""A denoiser made of two PSA branches. The same code runs on NumPy and CuPy arrays.

Each pixel's logit for a neighbour is a learned bias for their offset, minus learned multiples of
how much their surroundings differ: non-local means, with its constants found by gradient descent.
"""

from typing import Any, Literal, TypeAlias

import numpy as np

import cupy_kernels as ck

Array: TypeAlias = Any
Params: TypeAlias = dict[str, dict[str, Array]]

MASK = 11
PATCHES = (1, 3, 7)
MODES: tuple[Literal["collect", "distribute"], ...] = "collect", "distribute"


def _box_mean(xp: Any, image: Array, size: int) -> Array:
    for _ in range(2):
        padded = xp.pad(image, [(0, 0)] * 3 + [(size // 2, size // 2)], mode="edge")
        width = image.shape[3]
        total: Array = sum(padded[..., i : i + width] for i in range(size))
        image = total.swapaxes(2, 3) / size
    return image


def patch_distances(xp: Any, noisy: Array, sigma: float) -> Array:
    """(patch size, N, cell, H, W): 0 where two patches differ only by the noise."""
    height, width = noisy.shape[2:]
    padded = xp.pad(noisy, [(0, 0)] * 2 + [(MASK // 2, MASK // 2)] * 2, mode="reflect")
    shifted = xp.stack(
        [padded[..., u : u + height, v : v + width] for u, v in np.ndindex(MASK, MASK)], axis=1
    )
    excess = ((shifted - noisy[:, None]) ** 2).mean(axis=2) / (2 * sigma**2) - 1
    excess[:, MASK**2 // 2] = 0
    return xp.stack([_box_mean(xp, excess, size) for size in PATCHES])


def initial_params(xp: Any) -> Params:
    """Each branch has one bias for each cell, and one slope for each patch size."""
    shapes = {"bias": (MASK**2, 1, 1), "slopes": (len(PATCHES), 1, 1, 1, 1)}
    return {mode: {k: xp.zeros(shape, "float32") for k, shape in shapes.items()} for mode in MODES}


def attention(branch: dict[str, Array], distances: Array) -> Array:
    # Pixels outside the mask have logit 0, so a larger image needs larger logits inside it.
    offset = float(np.log(distances.shape[3] * distances.shape[4]))
    return branch["bias"] + offset - (branch["slopes"] * distances).sum(axis=0)


def denoise(params: Params, noisy: Array, distances: Array) -> Array:
    """The mean of a collecting branch and a distributing one."""
    return sum(ck.psa(noisy, attention(params[m], distances), MASK, mode=m) for m in MODES) / 2


def squared_error(params: Params, noisy: Array, distances: Array, clean: Array) -> Array:
    return ((denoise(params, noisy, distances) - clean) ** 2).mean()
