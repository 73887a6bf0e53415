"""Point-wise spatial attention in PyTorch: a gather, a softmax and a product."""

from typing import Any

import torch

from benchmarks.case import Tensor


def logit_index(
    height: int, width: int, mask: int, mode: str, device: Any = "cuda"
) -> tuple[Tensor, Tensor | None]:
    """Where each M[source, target] is in one image's attention, and which entries are inside."""
    pixels, centre = height * width, (mask - 1) // 2
    pixel = torch.arange(pixels, device=device)
    source, target = pixel[:, None], pixel[None, :]
    owner, other = (target, source) if mode == "collect" else (source, target)
    u = other // width - owner // width + centre
    v = other % width - owner % width + centre
    if max(height, width) - 1 <= centre:
        return ((u * mask + v) * pixels + owner).flatten(), None
    inside = (u >= 0) & (u < mask) & (v >= 0) & (v < mask)
    # Outside entries that shared an index would make the backward pass queue on one address.
    spread = (source * pixels + target) % (mask * mask * pixels)
    return torch.where(inside, (u * mask + v) * pixels + owner, spread).flatten(), inside


def attend(index: Tensor, inside: Tensor | None, x: Tensor, attention: Tensor) -> Tensor:
    images, _, height, width = x.shape
    logits = attention.flatten(1).gather(1, index.expand(images, -1))
    logits = logits.view(images, height * width, height * width)
    if inside is not None:
        logits = torch.where(inside, logits, 0)
    return torch.bmm(x.flatten(2), logits.softmax(dim=1)).view(x.shape)
