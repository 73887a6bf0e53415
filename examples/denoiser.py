"""A denoiser made of two PSA branches. The same code runs on NumPy and CuPy arrays.

Each pixel's logit for a neighbour is a learned bias for their offset, minus learned multiples of
how much their surroundings differ: non-local means, with its constants found by gradient descent.
"""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

import cupy_kernels as ck
from examples.training import Adam

Array: TypeAlias = Any

MASK = 11
PATCHES = (1, 3, 7)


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


@dataclass
class Branch:
    """`parameters` holds one bias for each cell, then one slope for each patch size."""

    mode: Literal["collect", "distribute"]
    parameters: Array

    def attention(self, distances: Array) -> Array:
        bias, slopes = self.parameters[: MASK**2], self.parameters[MASK**2 :]
        # Pixels outside the mask have logit 0, so a larger image needs larger logits inside it.
        offset = float(np.log(distances.shape[3] * distances.shape[4]))
        penalty = (slopes.reshape(-1, 1, 1, 1, 1) * distances).sum(axis=0)
        return bias[:, None, None] + offset - penalty


class Denoiser:
    """The mean of a collecting branch and a distributing one, trained with Adam."""

    def __init__(self, xp: Any, sigma: float) -> None:
        self.xp, self.sigma = xp, sigma
        self.parameters = xp.zeros((2, MASK**2 + len(PATCHES)), np.float32)
        self.branches = (
            Branch("collect", self.parameters[0]),
            Branch("distribute", self.parameters[1]),
        )
        self._optimizer = Adam({"all": self.parameters}, memories=(0.8, 0.9), floor=1e-12)

    def attentions(self, noisy: Array) -> list[Array]:
        distances = patch_distances(self.xp, noisy, self.sigma)
        return [branch.attention(distances) for branch in self.branches]

    def __call__(self, noisy: Array) -> Array:
        pairs = zip(self.branches, self.attentions(noisy), strict=True)
        return sum(ck.psa(noisy, attention, MASK, mode=b.mode) for b, attention in pairs) / 2

    def loss_and_gradient(self, noisy: Array, clean: Array) -> tuple[float, Array]:
        """The mean squared error, and its gradient with respect to `parameters`."""
        xp, distances = self.xp, patch_distances(self.xp, noisy, self.sigma)
        passes = [
            ck.vjp(ck.psa, noisy, branch.attention(distances), MASK, mode=branch.mode)
            for branch in self.branches
        ]
        residual = sum(y for y, _ in passes) / 2 - clean
        gradients = []
        for _, pullback in passes:
            dattention = pullback(residual / residual.size, wrt="attention").dattention
            dslopes = -(distances * dattention).sum(axis=(1, 2, 3, 4))
            gradients.append(xp.concatenate([dattention.sum(axis=(0, 2, 3)), dslopes]))
        return float((residual**2).mean()), xp.stack(gradients)

    def train_step(self, noisy: Array, clean: Array, rate: float) -> float:
        loss, gradient = self.loss_and_gradient(noisy, clean)
        self._optimizer.step({"all": gradient}, rate)
        return loss
