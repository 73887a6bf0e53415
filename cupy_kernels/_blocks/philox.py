"""The Philox4x32-10 generator (Salmon et al., SC 2011)."""

from collections.abc import Sequence
from math import prod

import numpy as np

from cupy_kernels._blocks.activations.problem import Draws
from cupy_kernels._types import Array, Shape

_LOW = 0xFFFFFFFF


def philox(key: int, counter: Sequence[Array]) -> list[Array]:
    """Four 32-bit words from four, each held in a uint64 array."""
    (a, b, c, d), key_low, key_high = counter, key & _LOW, key >> 32
    for _ in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b = (second >> 32) ^ b ^ key_low, second & _LOW
        c, d = (first >> 32) ^ d ^ key_high, first & _LOW
        key_low, key_high = (key_low + 0x9E3779B9) & _LOW, (key_high + 0xBB67AE85) & _LOW
    return [a, b, c, d]


def _words(seed: int | Array, blocks: Array) -> list[Array]:
    zeros = np.zeros_like(blocks)
    return philox(seed, (blocks & _LOW, blocks >> 32, zeros, zeros))


def uniform(draws: Draws, shape: Shape) -> Array:
    """Number i of the stream is word i % 4 of the block whose counter is i // 4, in [0, 1)."""
    count, (block, skipped) = prod(shape), divmod(draws.first, 4)
    blocks = block + np.arange((skipped + count + 3) // 4, dtype=np.uint64)
    words = np.stack(_words(draws.seed, blocks), axis=1)
    return (words.ravel()[skipped : skipped + count] >> 8).reshape(shape) / 2**24


def uniform_at(draws: Draws, indices: Array) -> Array:
    """The same for any elements. Each takes a whole block."""
    blocks, word = np.divmod(indices + draws.first, 4)
    return (np.choose(word, _words(draws.seed, blocks.astype(np.uint64))) >> 8) / 2**24
