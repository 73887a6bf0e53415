"""The geometry and options of point-wise spatial attention."""

from typing import NamedTuple

from cupy_kernels._types import Array

# Kernels number pixels, cells and channels in 32 bits, and add a few such numbers together.
MAX_COUNT = 2**29


class Window(NamedTuple):
    """Cell (u, v) of owner (h, w) points at pixel (moves * h + u - centre_row, likewise for w).

    A compact mask is the image itself, and stays where it is: `moves` and the centre are 0.
    """

    height: int
    width: int
    mask_height: int
    mask_width: int
    centre_row: int
    centre_col: int
    moves: int

    @classmethod
    def centred(cls, height: int, width: int, mask_height: int, mask_width: int) -> "Window":
        """The usual window, around each owner."""
        centre = (mask_height - 1) // 2, (mask_width - 1) // 2
        return cls(height, width, mask_height, mask_width, *centre, 1)

    @classmethod
    def compact(cls, height: int, width: int) -> "Window":
        """One cell for each pixel of the image."""
        return cls(height, width, height, width, 0, 0, 0)

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def cells(self) -> int:
        return self.mask_height * self.mask_width

    @property
    def headroom(self) -> float:
        """A power of two. A sum over pixels whose terms are divided by it cannot overflow."""
        return float(1 << self.pixels.bit_length())


class Psa(NamedTuple):
    """One call's options. The defaults describe `psa_mask`."""

    window: Window
    distribute: bool
    softmax: bool = False
    normalization: float = 1.0
    tf32: bool = False


class Kept(NamedTuple):
    """What the GPU's forward pass leaves for the backward pass.

    `weights` are the dense path's matrix, unless that was made in blocks. The windowed path has
    two softmax `statistics` for each pixel. Without a softmax, `y` is never read.
    """

    y: Array
    weights: Array | None = None
    statistics: Array | None = None


def flat(array: Array) -> Array:
    """(N, C, H, W) with its pixels numbered row by row."""
    images, channels, height, width = array.shape
    return array.reshape(images, channels, height * width)
