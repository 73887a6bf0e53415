"""What the tile heuristics need to know about a GEMM."""

from statistics import fmean
from typing import NamedTuple, Protocol

from cupy_kernels._blocks.divisor import ceil_div, evened
from cupy_kernels._types import DType


class TileShape(Protocol):
    """The block tile of either GEMM."""

    @property
    def m(self) -> int: ...
    @property
    def n(self) -> int: ...
    @property
    def k(self) -> int: ...


# How many tiles along M take their turn before the next along N, once a row of tiles is longer.
RASTER_TILES = 16


def raster_group(m_tiles: int, n_tiles: int) -> int:
    """The tiles that run at one time should be a square, which reads the least of A and B."""
    return evened(m_tiles, RASTER_TILES) if n_tiles > RASTER_TILES else 1


class GemmProblem(NamedTuple):
    """`batch` products of M x K by K x N, for each (M, K) of `subproblems`.

    Tiles were timed separately for weight gradients (`is_wgrad`). `max_slices` limits split-K, and
    with `needs_reduction` even a single slice goes through the workspace.
    """

    subproblems: tuple[tuple[int, int], ...]
    n: int
    dtype: DType
    tf32: bool = False
    batch: int = 1
    a_k_major: bool = True
    b_k_major: bool = True
    is_wgrad: bool = False
    max_slices: int = 1
    needs_reduction: bool = False

    def tile_counts(self, tile: TileShape) -> list[int]:
        """The tiles of D in each subproblem."""
        n_tiles = ceil_div(self.n, tile.n) * self.batch
        return [ceil_div(m, tile.m) * n_tiles for m, _ in self.subproblems]

    def mean_k_tiles(self, tile: TileShape, slices: int) -> float:
        """The mean length of a main loop."""
        k_tiles = [ceil_div(ceil_div(k, tile.k), slices) for _, k in self.subproblems]
        return fmean(k_tiles, self.tile_counts(tile))
